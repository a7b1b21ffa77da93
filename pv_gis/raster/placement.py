"""Where a file lies on the ground, and whether its size and pixels are ones that can be worked with."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
from affine import Affine
from pyproj import CRS
from pyproj.exceptions import CRSError
from rasterio.io import DatasetReader

from ..errors import RasterError
from ..geometry.frame import local_crs

# A 1 GW plant has 22,000 million pixels at 3 cm.
MAX_PIXELS = 250_000_000_000
MAX_SIDE_PX = 1_000_000
MAX_BLOCK_BYTES = 400 << 20
MAX_BANDS = 16
# At 15 cm, a module is under 7 pixels wide.
MIN_GSD_M, MAX_GSD_M = 0.001, 0.15


def check_size(dataset: DatasetReader) -> None:
    path, (height, width) = dataset.name, dataset.shape
    if not 0 < dataset.count <= MAX_BANDS or dataset.dtypes[0].startswith("complex"):
        raise RasterError(
            f"{path} is not one picture with a few bands of numbers. Export the orthomosaic as a GeoTIFF."
        )
    if height * width > MAX_PIXELS or max(height, width) > MAX_SIDE_PX:
        raise RasterError(
            f"{path} is too large: {width:,} × {height:,} pixels. The limit is {MAX_SIDE_PX:,} a side and "
            f"{MAX_PIXELS // 10**9} gigapixels in all, over 10 GW at 3 cm. Clip it to the plant."
        )
    if math.prod(dataset.block_shapes[0]) * np.dtype(dataset.dtypes[0]).itemsize > MAX_BLOCK_BYTES:
        raise RasterError(f"{path} is stored in one piece, too large to unpack. Export it as a tiled GeoTIFF.")


def check_pixel_size(path: Path, gsd_m: float, coarsest_m: float) -> None:
    if not gsd_m >= 0.999 * MIN_GSD_M:
        raise RasterError(
            f"{path} claims pixels of {gsd_m * 1000:.2g} mm, which no survey has. Its coordinate system is "
            "probably wrong: assign the one that it was exported in."
        )
    if gsd_m > 1.01 * coarsest_m:
        raise RasterError(
            f"{path} has pixels of {gsd_m * 100:,.0f} cm, too coarse to show a module; the limit is "
            f"{coarsest_m * 100:.0f} cm. Export it at full resolution, or fly lower. If its pixels are really "
            "smaller, its coordinate system is wrong."
        )


def own_crs(dataset: DatasetReader) -> CRS | None:
    """The flat CRS in which the file is placed. GDAL doesn't read the .prj that goes with a world file."""
    sidecar = Path(dataset.name).with_suffix(".prj")
    if dataset.transform.is_identity or not (dataset.crs or sidecar.is_file()):
        return None
    try:
        return CRS(dataset.crs.to_wkt() if dataset.crs else sidecar.read_text("utf-8-sig", "replace")).to_2d()
    except CRSError as error:
        raise RasterError(
            f"The coordinate system of {dataset.name} can't be read. Assign it in QGIS, and export a GeoTIFF."
        ) from error


def picture_placement(dataset: DatasetReader, gsd_m: float | None) -> tuple[CRS, Affine]:
    """For a file without a CRS: the coordinates in which QGIS shows it, so that results lie on top of it."""
    if gsd_m is None:
        raise RasterError(
            f"{dataset.name} has no coordinate system. Export it as a GeoTIFF, or give its pixel size with --gsd."
        )
    transform = Affine.scale(1, -1) if dataset.transform.is_identity else dataset.transform
    return local_crs("Picture", gsd_m / math.sqrt(abs(transform.determinant) or 1)), transform
