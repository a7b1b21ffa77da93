"""The user's polygon layers, in metres."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj.exceptions import ProjError

from .errors import LayerError
from .geometry.frame import Frame, local_crs
from .geometry.modules import GIVEN, Modules, sides
from .raster.source import Raster

# A 1 GW plant has 1.8 million.
MAX_MODULES = 10_000_000
# From a roof tile to the largest module sold, with room for a loose outline.
MODULE_AREA_M2 = (0.1, 8.0)
LONGEST_MODULE_M = 10.0
# A line whose ends are this close is an outline, as drawings have them.
CLOSING_GAP_M = 0.01
# Their layers are folders or drawing layers of one document, not separate data sets.
_DOCUMENTS = (".kml", ".kmz")
# GDAL gives every KML placemark these.
_KML_COLUMNS = ["timestamp", "begin", "end", "altitudeMode", "tessellate", "extrude", "visibility", "drawOrder", "icon"]


def _layers(path: Path, layer: str | None, prefer: str) -> list[str]:
    listed = pyogrio.list_layers(path)
    names = [name for name, kind in listed if kind and "Point" not in kind]
    if layer is not None:
        if layer not in [name for name, kind in listed if kind]:
            raise LayerError(f"{path} has no layer {layer!r} with shapes. Choose from: {', '.join(names)}.")
        return [layer]
    if path.suffix.lower() in _DOCUMENTS:
        return names
    names = [name for name, kind in listed if name in names and "Line" not in kind] or names
    for name in (prefer, "panels"):
        if name in names:
            return [name]
    if len(names) > 1:
        raise LayerError(
            f'{path} has several layers ({", ".join(names)}). Name one, as in "{path.name}|layername={names[0]}".'
        )
    return names


def _read(source: Path, layer: str | None, prefer: str, most: int | None = None) -> gpd.GeoDataFrame:
    name, _, named = str(source).partition("|layername=")
    path = Path(name)
    if not path.exists():
        raise LayerError(f"{path} does not exist. Give the path of a GeoPackage, Shapefile, GeoJSON, KML or DXF.")
    try:
        names = _layers(path, layer or named or None, prefer)
        count = sum(pyogrio.read_info(path, name, force_feature_count=True)["features"] for name in names)
        if count > MAX_MODULES:
            raise LayerError(f"{path} has {count:,} shapes, and the limit is {MAX_MODULES:,}. Split the plant.")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about open rings and measures, which are mended here
            parts = [
                pyogrio.read_dataframe(path, name, max_features=most, force_2d=True, on_invalid="fix") for name in names
            ]
    except (DataSourceError, DataLayerError) as error:
        raise LayerError(
            f"{path} can't be read as a layer of polygons: it is another kind of file, or damaged. "
            "Give a GeoPackage, GeoJSON, KML or DXF, or a Shapefile with its .shx and .dbf beside it."
        ) from error
    table = pd.concat(parts, ignore_index=True) if parts else gpd.GeoDataFrame(geometry=[])
    if path.suffix.lower() in _DOCUMENTS:
        table = table.drop(columns=_KML_COLUMNS, errors="ignore")
        table = table.drop(columns=[name for name in table if table[name].isna().all() and name != "geometry"])
        # Programs make up a placemark's id; GDAL's is the layer's name and a number. People give it a name.
        if "id" in table and ("Name" in table or table["id"].astype(str).str.fullmatch(r".+\.\d+").all()):
            table = table.drop(columns="id")
    # These are a format's stand-ins: GeoPackage's undefined CRS, or GeoJSON's degrees on what are metres.
    if table.crs and (table.crs.is_engineering or (table.crs.is_geographic and abs(table.total_bounds).max() > 360)):
        table = table.set_crs(None, allow_override=True)
    return table


def _parts(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Single geometries, and the index that each came from. A collection may hold a multipolygon."""
    outer, rows = shapely.get_parts(geometries, return_index=True)
    inner, within = shapely.get_parts(outer, return_index=True)
    return inner, rows[within]


def _cleaned(geometries: np.ndarray) -> np.ndarray:
    """Valid polygons or multipolygons; None for what encloses nothing."""
    result = geometries.copy()
    odd = np.flatnonzero((shapely.get_type_id(result) != shapely.GeometryType.POLYGON) | ~shapely.is_valid(result))
    parts, rows = _parts(result[odd])
    lines = np.flatnonzero((shapely.get_dimensions(parts) == 1) & (shapely.get_num_points(parts) > 3))
    lines = lines[shapely.distance(*(shapely.get_point(parts[lines], end) for end in (0, -1))) <= CLOSING_GAP_M]
    if len(lines):
        points, ring = shapely.get_coordinates(parts[lines], return_index=True)
        parts[lines] = shapely.polygons(shapely.linearrings(points, indices=ring))
    parts, within = _parts(shapely.make_valid(parts))
    enclosing = shapely.area(parts) > 0
    result[odd] = None
    if enclosing.any():
        owners, owner = np.unique(odd[rows[within][enclosing]], return_inverse=True)
        joined = shapely.multipolygons(parts[enclosing], indices=owner)
        result[owners] = np.where(shapely.get_num_geometries(joined) == 1, shapely.get_geometry(joined, 0), joined)
        overlapping = owners[~shapely.is_valid(result[owners])]
        result[overlapping] = shapely.buffer(result[overlapping], 0)
    return result


def _labelled(texts: pd.Series, drawn: np.ndarray, polygons: np.ndarray) -> np.ndarray:
    """A drawing's texts, each also given to the smallest polygon around it, unless that has a text of its own."""
    names = texts.fillna("").to_numpy(dtype=object, copy=True)
    labels = np.flatnonzero((shapely.get_type_id(drawn) == shapely.GeometryType.POINT) & (names != ""))
    label, polygon = shapely.STRtree(polygons).query(drawn[labels], "within")
    pairs = pd.DataFrame({"label": labels[label], "polygon": polygon, "area": shapely.area(polygons[polygon])})
    pairs = pairs.sort_values(["area", "label"]).drop_duplicates("label").drop_duplicates("polygon")
    pairs = pairs[names[pairs["polygon"]] == ""]
    names[pairs["polygon"]] = names[pairs["label"]]
    names[names == ""] = None
    return names


def read_polygons(
    path: Path, frame: Frame, layer: str | None = None, prefer: str = "panels", empty_ok: bool = False
) -> gpd.GeoDataFrame:
    """A layer's valid polygons, in metres, with its own columns. Closed lines count; points and open lines don't.

    A layer without a CRS is taken to be in the frame's. Of several layers, the one called `prefer` or `panels` is
    read, unless `layer` or QGIS's `file|layername=name` names another.
    """
    table = _read(path, layer, prefer)
    try:
        drawn = frame.geometries_in(table.geometry)
    except (ProjError, shapely.errors.GEOSException):
        drawn = None
    if drawn is None or not np.isfinite(shapely.get_coordinates(drawn)).all():
        raise LayerError(
            f"{path} can't be laid over the raster: its coordinate system is wrong, or the raster has none. "
            "Save it in the raster's coordinate system."
        )
    polygons = _cleaned(drawn)
    kept = shapely.area(polygons) > 0
    if not kept.any() and not (empty_ok and table.empty):
        raise LayerError(f"{path} holds no polygons. Give a layer of outlines, not of points or open lines.")
    columns = pd.DataFrame(table.drop(columns=table.geometry.name))
    if Path(path).suffix.lower() == ".dxf":
        # A hatch's text is the name of its pattern, such as SOLID.
        texts = columns["Text"].mask(columns["SubClasses"].astype(str).str.contains("AcDbHatch"))
        columns["Text"] = _labelled(texts, drawn, polygons)
    return gpd.GeoDataFrame(columns[kept].reset_index(drop=True), geometry=polygons[kept])


def frame_of(path: Path) -> Frame:
    """The frame that is true to scale where a layer lies. Without a CRS, its coordinates are taken as metres."""
    table = _read(path, None, "panels", most=100)
    points = shapely.get_coordinates(table.geometry.to_numpy())
    if table.crs is None or not len(points):
        return Frame(table.crs or local_crs("Drawing", 1.0))
    try:
        return Frame.at(table.crs, *points.mean(axis=0))
    except (ValueError, ProjError) as error:
        raise LayerError(f"The coordinates in {path} don't fit its coordinate system. Assign the right one.") from error


def quads(geometries: np.ndarray) -> np.ndarray:
    """(N, 4, 2) clockwise corners: a convex quadrilateral's own, else those of the smallest rectangle around it."""
    geometries = np.asarray(geometries, dtype=object)
    hulls = shapely.convex_hull(geometries)
    other = shapely.get_num_coordinates(hulls) != 5
    hulls[other] = shapely.oriented_envelope(hulls[other])
    # A drawn quadrilateral keeps its first corner.
    plain = (shapely.get_num_coordinates(geometries) == 5) & (shapely.area(geometries) > 0.999 * shapely.area(hulls))
    corners = shapely.get_coordinates(np.where(plain, geometries, hulls)).reshape(-1, 5, 2)[:, :4]
    return np.where((np.linalg.det(sides(corners)) > 0)[:, None, None], corners[:, [0, 3, 2, 1]], corners)


def read_panels(path: Path, frame: Frame) -> tuple[Modules, pd.DataFrame]:
    """Given modules, and their own columns row for row. A multipolygon of several modules gives a row for each."""
    table = read_polygons(path, frame)
    geometries = table.geometry.to_numpy()
    parts, rows = shapely.get_parts(geometries, return_index=True)
    areas = shapely.area(parts)
    # The halves of a ring that crosses itself touch, and a sliver beside a module is not another one.
    largest = np.zeros(len(table))
    np.maximum.at(largest, rows, areas)
    sound = (areas > 0.25 * largest[rows]) & (shapely.get_num_coordinates(parts) > 4)
    whole = np.flatnonzero(np.bincount(rows[sound], minlength=len(table)) == 0)
    parts, rows = np.concatenate([parts[sound], geometries[whole]]), np.concatenate([rows[sound], whole])
    order = np.argsort(rows, kind="stable")
    corners = quads(parts[order])
    area_m2 = np.median(np.abs(np.linalg.det(sides(corners))))
    if not MODULE_AREA_M2[0] <= area_m2 <= MODULE_AREA_M2[1]:
        raise LayerError(
            f"The polygons in {path} are typically {area_m2:.2g} m², so they are not single modules. Give one polygon "
            "per module in the right coordinate system; give outlines of tables or fields with --area."
        )
    if too_long := (np.linalg.norm(sides(corners), axis=2).max(axis=1) > LONGEST_MODULE_M).sum():
        raise LayerError(
            f"{path} has polygons over {LONGEST_MODULE_M:g} m long ({too_long:,} of them), so they are not single "
            "modules. Remove the outlines of tables, fences and the like from the layer."
        )
    columns = pd.DataFrame(table.drop(columns="geometry")).iloc[rows[order]].reset_index(drop=True)
    return Modules.of(corners, origin=GIVEN), columns


def read_area(path: Path, frame: Frame) -> shapely.Geometry:
    """All of a layer's polygons as one geometry, in metres."""
    return shapely.union_all(read_polygons(path, frame, prefer="area").geometry.to_numpy())


def check_overlap(path: Path, shapes: np.ndarray | shapely.Geometry, rasters: Sequence[Raster]) -> None:
    """Refuses a layer none of whose shapes (or points) lies on a raster."""
    ground = shapely.union_all(shapely.polygons([raster.outline for raster in rasters]))
    shapely.prepare(ground)
    if not shapely.intersects(ground, shapes).any():
        raise LayerError(
            f"{path} does not overlap {rasters[0].path}: it lies {shapely.distance(ground, shapes).min():,.0f} m away. "
            "Give a layer of the same plant, and check its coordinate system."
        )
