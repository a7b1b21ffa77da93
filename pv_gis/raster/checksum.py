"""Recognising a raster by its pixels, whatever its name, compression, tiling and overviews."""

from __future__ import annotations

import hashlib
import zlib
from functools import partial

import numpy as np
from rasterio.windows import Window

from ..work import Work
from .pixels import open_dataset, read_bands, reading
from .source import Raster
from .storage import is_flat

# Checksums are stored in registers, so the side of the squares can never change.
SQUARE_PX = 512
SQUARES_A_READ = 16


def _row_checksums(raster: Raster, top: int) -> list[tuple[int, int, int]]:
    """The top, left and CRC of each square in one row of them. Blank squares are left out, so they need no reading."""
    (height, width), boxes = raster.pixels.shape, raster.data_boxes
    if boxes is None:
        boxes = np.array([[0, 0, width, height]])
    boxes = boxes[(boxes[:, 1] < top + SQUARE_PX) & (boxes[:, 3] > top)]
    in_strips = raster.pixels.block[1] >= width
    step = width if in_strips else SQUARE_PX * SQUARES_A_READ
    checksums = []
    with reading(raster.path), open_dataset(raster.pixels.path) as dataset:
        for start in range(0, width, step):
            if not ((boxes[:, 0] < start + step) & (boxes[:, 2] > start)).any():
                continue
            window = Window(start, top, min(step, width - start), min(SQUARE_PX, height - top))
            bands = read_bands(dataset, raster.pixels.bands, window)
            for left in range(0, window.width, SQUARE_PX):
                square = np.ascontiguousarray(bands[..., left : left + SQUARE_PX])
                if not is_flat(square):
                    checksums.append((top, start + left, zlib.crc32(square.data)))
    return checksums


def pixel_checksum(raster: Raster, work: Work) -> str:
    """A word that is the same for two rasters if their decoded pixels are exactly equal."""
    tops = range(0, raster.pixels.shape[0], SQUARE_PX)
    rows = list(work.map("Recognising the flight", partial(_row_checksums, raster), tops))
    return hashlib.sha256(repr((raster.pixels.shape, rows)).encode()).hexdigest()[:20]
