"""The metres that every stage works in."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely
from pyproj import CRS, Transformer

if TYPE_CHECKING:
    from geopandas import GeoSeries

LONLAT = CRS.from_epsg(4326)
# UTM and national grids are true to scale within this, also well outside their zones.
TRUE_SCALE_TOLERANCE = 0.01


@lru_cache(maxsize=32)
def _transformer(source_wkt: str, target_wkt: str) -> Transformer:
    return Transformer.from_crs(source_wkt, target_wkt, always_xy=True)


def reproject(xy: Any, source: CRS, target: CRS) -> np.ndarray:
    """(..., 2) points from one CRS in another; infinite where they have no place in it."""
    xy = np.asarray(xy, dtype=float)
    # A plane that is not tied to the Earth can't be transformed, and a GeoPackage spells it differently.
    if source.srs == target.srs or (source.is_engineering and target.is_engineering):
        return xy
    return np.column_stack(_transformer(source.srs, target.srs).transform(*xy.reshape(-1, 2).T)).reshape(xy.shape)


def local_crs(name: str, unit_m: float) -> CRS:
    """A plane that is not tied to the Earth."""
    return CRS(f'LOCAL_CS["{name}",UNIT["{name.lower()} unit",{unit_m!r}],AXIS["X",EAST],AXIS["Y",NORTH]]')


def apply(matrix: Any, xy: Any) -> np.ndarray:
    """An affine map (a, b, c, d, e, f) of (..., 2) points. Unlike `@`, it rounds a point alike in any array."""
    a, b, c, d, e, f = tuple(matrix)[:6]
    x, y = np.moveaxis(np.asarray(xy, dtype=float), -1, 0)
    return np.stack([a * x + b * y + c, d * x + e * y + f], axis=-1)


@dataclass(frozen=True)
class Frame:
    """Metres east and north, as an exact affine map of one CRS: rectangles stay straight in both."""

    crs: CRS
    matrix: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)  # from the CRS to metres

    @classmethod
    def at(cls, crs: Any, x: float, y: float) -> Frame:
        """The frame that is true to scale at a point: the CRS itself where its units are metres on the ground."""
        crs = CRS.from_user_input(crs).to_2d()
        unit = crs.axis_info[0].unit_conversion_factor
        if crs.geodetic_crs is None:
            return cls(crs, (unit, 0.0, 0.0, 0.0, unit, 0.0))
        step = 1e-6 / unit if crs.is_geographic else 10 / unit
        lon, lat = reproject([[x, y], [x + step, y], [x, y + step]], crs, LONLAT).T
        azimuth, _, metres = LONLAT.get_geod().inv(lon[[0, 0]], lat[[0, 0]], lon[1:], lat[1:])  # type: ignore[union-attr]
        jacobian = np.stack([np.sin(np.radians(azimuth)), np.cos(np.radians(azimuth))]) * metres / step
        if not np.isfinite(jacobian).all():
            raise ValueError(f"({x:g}, {y:g}) is not on the Earth in {crs.name}")
        if np.linalg.det(jacobian) > 0 and np.trace(jacobian) > 0:
            # Grid north will do, and keeps the raster's rows along x.
            scales = np.linalg.norm(jacobian, axis=0)
            if np.allclose(scales, 1, atol=TRUE_SCALE_TOLERANCE):
                return cls(crs)
            if abs(jacobian[:, 0] @ jacobian[:, 1]) < 1e-3 * scales.prod():
                jacobian = np.diag(scales)
        return cls(crs, tuple(np.column_stack([jacobian, -jacobian @ [x, y]]).ravel().tolist()))

    def to_crs(self, xy: Any, crs: Any = None) -> np.ndarray:
        """(..., 2) metres as coordinates in `crs`, by default the frame's own."""
        own = apply(np.linalg.inv(np.reshape([*self.matrix, 0, 0, 1], (3, 3))).ravel(), xy)
        return own if crs is None else reproject(own, self.crs, CRS.from_user_input(crs))

    def from_crs(self, xy: Any, crs: Any = None) -> np.ndarray:
        """(..., 2) coordinates in `crs`, by default the frame's own, as metres."""
        return apply(self.matrix, xy if crs is None else reproject(xy, CRS.from_user_input(crs), self.crs))

    def lonlat(self, xy: Any) -> np.ndarray:
        """WGS 84 longitude and latitude; NaN for a picture or a site grid that is not tied to the Earth."""
        return np.full(np.shape(xy), np.nan) if self.crs.geodetic_crs is None else self.to_crs(xy, LONLAT)

    def polygons(self, corners: np.ndarray) -> np.ndarray:
        """(N, 4, 2) corners in metres as shapely polygons in the frame's CRS."""
        return shapely.polygons(self.to_crs(corners))

    def geometries_in(self, geoseries: GeoSeries) -> np.ndarray:
        """Geometries as flat shapely ones in metres. Without a CRS, they are taken to be in the frame's."""
        return shapely.transform(geoseries.to_numpy(), lambda xy: self.from_crs(xy, geoseries.crs))
