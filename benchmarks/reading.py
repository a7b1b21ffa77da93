"""What opening a raster and reading its tiles and module crops cost, in CPU seconds, beside a bare read.

python benchmarks/reading.py [SIDE_PX]
"""

from __future__ import annotations

import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rasterio
from affine import Affine
from rasterio.windows import Window

from pv_gis.raster.crops import batches, read_crops
from pv_gis.raster.source import open_thermal
from pv_gis.raster.tiles import plan_tiles, read_tile
from pv_gis.simulate.files import write_thermal
from pv_gis.simulate.plant import make_plant

UTM = {"crs": "EPSG:32633", "transform": Affine(0.03, 0, 500_000, 0, -0.03, 4_500_000)}
FORMS: dict[str, dict[str, Any]] = {
    "tiles, UTM": UTM | {"tiled": True},
    "one-row strips": UTM | {"blockysize": 1},
    "tiles, degrees": {"crs": "EPSG:4326", "transform": Affine(3.1e-7, 0, 15, 0, -3.1e-7, 40), "tiled": True},
    "rotated": UTM | {"transform": UTM["transform"] * Affine.rotation(30), "tiled": True},
    "in 100,000 × 100,000": UTM | {"tiled": True, "sparse_ok": True, "width": 100_000, "height": 100_000},
}


def write(path: Path, field: np.ndarray, side_px: int, form: dict[str, Any]) -> Path:
    """A field of modules, repeated to fill a square."""
    profile = {"width": side_px, "height": side_px, "count": 1, "dtype": "float32", "nodata": np.nan} | form
    with rasterio.open(path, "w", compress="deflate", zlevel=1, **profile) as raster:
        for top in range(0, side_px, 1024):
            rows = np.arange(top, min(top + 1024, side_px))
            band = field.take(rows, 0, mode="wrap").take(np.arange(side_px), 1, mode="wrap")
            raster.write(band, 1, window=Window(0, top, side_px, len(rows)))
    return path


def cpu_s(task: Callable[[Any], object], items: Callable[[], Iterable[Any]]) -> float:
    start = time.process_time()
    for item in items():
        task(item)
    return time.process_time() - start


def measure(path: Path, side_px: int) -> list[float]:
    """Seconds to open the raster, to read it as tiles, and to crop 40 % of it as modules."""
    (raster,) = open_thermal([path])
    origins = np.mgrid[: side_px - 35 : 35, : side_px - 66 : 66].T.reshape(-1, 1, 2)
    corners = raster.to_metres(origins[origins[:, 0, 1] % 330 < 132] + np.array([[0, 0], [34, 0], [34, 65], [0, 65]]))
    return [
        cpu_s(open_thermal, lambda: [[path]]),
        cpu_s(lambda patch: read_tile(raster, patch), lambda: plan_tiles(raster, 16, 1536)),
        cpu_s(lambda rows: read_crops(raster, corners[rows], (60, 30)), lambda: batches(raster, corners)),
    ]


def main(side_px: int = 10_240) -> None:
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        with rasterio.open(write_thermal(make_plant(400), Path(scratch, "field.tif"))) as source:
            field = source.read(1)[200:-200, 200:-200]
        paths = [write(Path(scratch, f"{n}.tif"), field, side_px, form) for n, form in enumerate(FORMS.values())]
        with rasterio.Env(GDAL_CACHEMAX=32 << 20), rasterio.open(paths[0]) as bare:
            bare_s = cpu_s(lambda block: bare.read(1, window=block[1]), bare.block_windows)
        print(f"{side_px**2 / 1e6:.0f} Mpx of float32, DEFLATE. Bare read of the tiled file: {bare_s:.2f} s")
        for name, path in zip(FORMS, paths, strict=True):
            open_s, tiles_s, crops_s = measure(path, side_px)
            print(f"{name:22} open {open_s:.2f} s  tiles {tiles_s / bare_s:.2f}×  crops {crops_s / bare_s:.2f}×")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
