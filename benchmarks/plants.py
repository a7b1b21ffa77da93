"""The simulated plants that speed is measured on. Each file is made once, and kept in a folder."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.transform import Affine
from rasterio.vrt import WarpedVRT

from pv_gis.simulate.files import RGB_SHIFT_M, write_rgb, write_thermal
from pv_gis.simulate.plant import Plant, make_plant
from pv_gis.work import start_work

MODULES = {"rooftop": 300, "5MW": 9_000, "20MW": 36_000}
# Surveys of real plants cover about this much ground for each module, roads and margins included.
GROUND_M2 = 11.0
SPARSE_PX = 100_000


def _made(path: Path, make: Callable[[Path], object]) -> Path:
    if not path.exists():
        scratch = path.with_stem("partial")
        make(scratch)
        scratch.rename(path)
    return path


def _write_vrt(source: Path, places: list[tuple[int, int]], shape: tuple[int, int], path: Path) -> None:
    """A mosaic with a copy of `source` at each (row, column)."""
    with rasterio.open(source) as raster:
        size = f'xSize="{raster.width}" ySize="{raster.height}"'
        copies = "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="1">{source.name}</SourceFilename><SourceBand>1</SourceBand>'
            f'<SrcRect xOff="0" yOff="0" {size}/><DstRect xOff="{left}" yOff="{top}" {size}/></SimpleSource>'
            for top, left in places
        )
        path.write_text(
            f'<VRTDataset rasterXSize="{shape[1]}" rasterYSize="{shape[0]}"><SRS>{raster.crs}</SRS>'
            f"<GeoTransform>{','.join(map(str, raster.transform.to_gdal()))}</GeoTransform>"
            '<VRTRasterBand dataType="Float32" band="1"><NoDataValue>nan</NoDataValue><UnitType>degC</UnitType>'
            f"{copies}</VRTRasterBand></VRTDataset>"
        )


@dataclass(frozen=True)
class Plants:
    """One plant in several forms, all float32 with DEFLATE at 3 cm, and unrounded like a blended mosaic."""

    folder: Path
    size: str

    @cached_property
    def plant(self) -> Plant:
        plant = make_plant(MODULES[self.size], seed=20, angles_deg=(4,), fault_share=0.01, rounding_k=0)
        low, high = np.reshape(plant.bounds, (2, 2))
        margin = (high - low) * max(np.sqrt(len(plant) * GROUND_M2 / np.prod(high - low)) - 1, 0) / 2
        return replace(plant, bounds=tuple(np.round([*low - margin, *high + margin])))

    def _path(self, name: str) -> Path:
        return self.folder / f"{self.size}-{name}"

    def tiles(self) -> Path:
        with start_work() as work:
            return _made(self._path("tiles.tif"), partial(write_thermal, self.plant, work=work))

    def rgb(self) -> Path:
        with start_work() as work:
            return _made(self._path("rgb.tif"), partial(write_rgb, self.plant, shift_m=RGB_SHIFT_M, work=work))

    def strips(self) -> Path:
        copy = partial(rasterio.shutil.copy, self.tiles(), blockysize=1, compress="deflate", zlevel=3, bigtiff="yes")
        return _made(self._path("strips.tif"), copy)

    def degrees(self) -> Path:
        """As many pixels as in UTM, so they are not square in degrees."""
        with rasterio.open(self.tiles()) as source, WarpedVRT(source, crs="EPSG:4326") as nominal:
            grid = nominal.transform * Affine.scale(nominal.width / source.width, nominal.height / source.height)
            with WarpedVRT(source, crs="EPSG:4326", transform=grid, width=source.width, height=source.height) as warped:
                copy = partial(rasterio.shutil.copy, warped, tiled=True, compress="deflate", zlevel=3, bigtiff="yes")
                return _made(self._path("degrees.tif"), copy)

    def tenfold(self) -> Path:
        with rasterio.open(self.tiles()) as raster:
            height, width = raster.shape
        places = [(row * height, col * width) for row in range(2) for col in range(5)]
        return _made(self._path("tenfold.vrt"), partial(_write_vrt, self.tiles(), places, (2 * height, 5 * width)))

    def sparse(self) -> Path:
        """The plant in a corner of a huge raster that is otherwise empty."""

        def write(path: Path) -> None:
            with rasterio.open(self.tiles()) as source:
                profile = source.profile | {
                    "width": SPARSE_PX,
                    "height": SPARSE_PX,
                    "sparse_ok": True,
                    "bigtiff": "yes",
                }
                with rasterio.open(path, "w", zlevel=3, **profile) as sparse:
                    sparse.units = source.units
                    for _, window in source.block_windows():
                        sparse.write(source.read(window=window), window=window)

        return _made(self._path("sparse.tif"), write)
