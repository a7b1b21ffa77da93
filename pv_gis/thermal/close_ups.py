"""A second look at the modules with an uneven pattern, in the raster's own pixels, so that no peak is flattened."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..geometry.modules import Modules, sides, upright
from ..raster.crops import filled, map_crops, read_crops
from ..raster.source import Raster
from ..work import Work
from .cause import CROP_SHAPE
from .module_crops import shrink

CELL_M = 0.125
# Samples to a pixel of the raster, so that each one is hit at any angle.
SAMPLES_PER_PIXEL = 1.5
MAX_DENSITY = 8


@dataclass(frozen=True)
class CloseUps:
    peak: np.ndarray  # the hottest pixel
    cell: np.ndarray  # the hottest square of a cell's size
    crops: np.ndarray  # (N, 40, 24), for the cause net


def _look(raster: Raster, corners: np.ndarray) -> CloseUps:
    width_m, length_m = np.linalg.norm(sides(corners), axis=2).max(axis=0)
    crop_pixel_m = max(length_m / CROP_SHAPE[0], width_m / CROP_SHAPE[1])
    density = min(int(SAMPLES_PER_PIXEL * crop_pixel_m / raster.gsd_m) + 1, MAX_DENSITY)
    height, width = density * CROP_SHAPE[0], density * CROP_SHAPE[1]
    crops = filled(*read_crops(raster, corners, (height, width), nearest=True))

    inside = crops[:, density:-density, density:-density]
    cell_px = (max(round(CELL_M * width / width_m), 1), max(round(CELL_M * height / length_m), 1))
    cell = np.array([cv2.blur(crop, cell_px).max() for crop in inside])
    return CloseUps(inside.max(axis=(1, 2)), cell, shrink(crops, CROP_SHAPE))


def look_closer(rasters: Sequence[Raster], modules: Modules, work: Work) -> CloseUps:
    """Read each of these modules again, from the raster of its flight block."""
    count = len(modules)
    close = CloseUps(np.empty(count), np.empty(count), np.empty((count, *CROP_SHAPE), np.float32))
    for rows, part in map_crops("Looking closer", _look, rasters, modules.block, upright(modules.corners), work):
        close.peak[rows], close.cell[rows], close.crops[rows] = part.peak, part.cell, part.crops
    return close
