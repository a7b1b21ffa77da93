"""A small picture of each finding among its neighbours, for the report and the QGIS form."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import cv2
import numpy as np
import pandas as pd

from ..geometry.modules import Modules, outlines, sides
from ..raster.crops import map_crops, read_crops
from ..raster.source import Raster
from ..work import Work

if TYPE_CHECKING:
    from ..alignment.rgb_shifts import RgbShifts

SHAPE = (120, 160)
# A picture's height in lengths of a module: for one module, and for the start of a string or a block.
HEIGHTS = (1.4, 7.0)
JPEG_QUALITY = 80
MIN_SPAN_K = 4.0
PALETTE_BGR = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_INFERNO).reshape(256, 3)
MARK_BGR = (255, 255, 0)


def _coloured(values: np.ndarray, valid: np.ndarray, module: np.ndarray, celsius: bool) -> np.ndarray:
    """Healthy modules get the same purple in every picture, and the palette ends at this one's hottest part."""
    own = values[valid & module] if (valid & module).any() else values
    (cool, hot), (low, usual, high) = np.percentile(own, [20, 100]), np.percentile(values, [10, 60, 90])
    # A module that is warm all over is set against its surroundings, unless those are mostly cold ground.
    healthy = np.clip(usual, cool - MIN_SPAN_K if celsius else -np.inf, cool)
    span = max(1.05 * (hot - healthy), MIN_SPAN_K if celsius else 0.4 * (high - low), 1e-6)
    # The ground may be far colder, and is squeezed in below.
    grey = np.interp(values, healthy + span * np.array([-4, -0.3, 0, 1]), [0, 40, 85, 255]) * valid
    return PALETTE_BGR.take(grey.astype(np.uint8), axis=0)


def _pictures(raster: Raster, corners: np.ndarray, height: float) -> list[bytes | None]:
    """North-up JPEGs around these modules, each with its corners marked."""
    centres = corners.mean(axis=1)
    pixel_m = np.linalg.norm(sides(corners), axis=2).max(axis=1)[:, None, None] * height / SHAPE[0]
    crops, valid = read_crops(raster, outlines(centres, np.diag([SHAPE[1], -SHAPE[0]]) * pixel_m), SHAPE)
    offsets, middle = (corners - centres[:, None]) / pixel_m * (1, -1), np.array(SHAPE[::-1]) / 2
    pictures: list[bytes | None] = []
    for crop, seen, offset in zip(crops, valid, offsets, strict=True):
        if crop.ndim == 2:
            module = cv2.fillConvexPoly(np.zeros(SHAPE, np.uint8), (middle + 0.85 * offset).astype(np.int32), 1)
            picture = _coloured(crop, seen, module > 0, raster.celsius)
        else:
            picture = cv2.cvtColor(crop, cv2.COLOR_RGB2BGR)
        marks = middle + 1.08 * offset
        hooks = np.stack([0.8 * marks + 0.2 * np.roll(marks, turn, axis=0) for turn in (-1, 0, 1)], axis=1)
        cv2.polylines(picture, list(hooks.astype(np.int32)), False, MARK_BGR, 1, cv2.LINE_AA)
        encoded = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY, cv2.IMWRITE_JPEG_OPTIMIZE, 1])
        pictures.append(encoded[1].tobytes() if seen.any() else None)
    return pictures


def _column(
    rasters: Sequence[Raster], block: np.ndarray, corners: np.ndarray, wide: np.ndarray, work: Work
) -> np.ndarray:
    column = np.full(len(block), None, object)
    for is_wide, height in enumerate(HEIGHTS):
        rows, task = np.flatnonzero((block >= 0) & (wide == is_wide)), partial(_pictures, height=height)
        for part, pictures in map_crops("Taking pictures", task, rasters, block[rows], corners[rows], work):
            column[rows[part]] = np.array(pictures, object)
    return column


def take_pictures(
    modules: Modules,
    rows: np.ndarray,
    wide: np.ndarray,
    thermal: Sequence[Raster],
    rgb: Sequence[Raster],
    shifts: RgbShifts | None,
    work: Work,
) -> pd.DataFrame:
    """A `thermal_picture` and an `rgb_picture` around each of these `rows` of the modules. `wide` ones show more."""
    corners, visible = modules.corners[rows], None
    if shifts is not None:
        visible = _column(rgb, shifts.raster[rows], corners + shifts.shift_m[rows, None], wide, work)
    warm = _column(thermal, modules.block[rows], corners, wide, work)
    return pd.DataFrame({"thermal_picture": warm, "rgb_picture": visible}, dtype=object)
