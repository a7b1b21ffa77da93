"""Pictures of single modules, from native pixels."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import cv2
import numpy as np

from ..geometry.modules import groups
from ..work import Work
from .block_cache import in_strips, read_window, resample, rows_that_fit
from .source import Raster

Part = TypeVar("Part")

# A batch's width and height in native pixels.
BATCH_PX = (2048, 1024)
# Batches go down the raster in swaths this many wide, so that the row above is still in the cache.
SWATH_BATCHES = 4
# `cv2.remap` counts in 16 bits.
MAX_REMAP_ROWS = 32_000
MAX_REMAP_PX = 1 << 18


def batches(raster: Raster, corners: np.ndarray) -> list[np.ndarray]:
    """Row indices that split (N, 4, 2) outlines into compact groups, in the order that decodes the file once."""
    width, height = BATCH_PX
    strips = in_strips(raster.pixels)
    if strips:
        height = int(np.clip(rows_that_fit(raster.pixels, 1) // 2, 64, height))
    column, row = (raster.to_pixels(corners.mean(axis=1)) // (width, height)).astype(np.int64).T
    return groups(np.column_stack([0 * column if strips else column // SWATH_BATCHES, row, column]))


def _corner_weights(shape: tuple[int, int], margin: float) -> np.ndarray:
    """(4, h, w): each corner's share in the place of each of a crop's pixels."""
    v, u = np.meshgrid(*((np.arange(side) + 0.5) / side * (1 + 2 * margin) - margin for side in shape), indexing="ij")
    return np.stack([(1 - u) * (1 - v), u * (1 - v), u * v, (1 - u) * v]).astype(np.float32)


def read_crops(
    raster: Raster, corners: np.ndarray, shape: tuple[int, int], margin: float = 0.0, nearest: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Each outline as a picture of `shape` (h, w): values (N, h, w), or (N, h, w, 3) for RGB, and valid (N, h, w).

    Corner 0 is at the top left and corner 1 at the top right. `margin` adds that share of a side at both its ends.
    Values are interpolated linearly, or with `nearest` are the file's own. Give one of `batches` at a time.
    """
    colour = raster.pixels.colour
    values = np.zeros((len(corners), *shape, 3), np.uint8) if colour else np.zeros((len(corners), *shape), np.float32)
    valid = np.zeros(values.shape[:3], dtype=bool)
    weights = _corner_weights(shape, margin)
    at_once = max(1, min(MAX_REMAP_ROWS // shape[0], MAX_REMAP_PX // weights[0].size))
    for batch in batches(raster, corners):
        places = raster.to_pixels(corners[batch])
        step = 1
        if colour:
            # Cell lines would alias in a crop that is much coarser than the raster. Temperatures are never averaged.
            lengths = np.median(np.linalg.norm(places[:, [3, 1]] - places[:, :1], axis=2), axis=0)
            step = max(1, int((lengths * (1 + 2 * margin) / shape).min()))
        places = places / step - 0.5
        extremes = weights[:, [0, 0, -1, -1], [0, -1, -1, 0]].T @ places
        low, high = np.floor(extremes.min(axis=(0, 1))) - 1, np.ceil(extremes.max(axis=(0, 1))) + 2
        window = read_window(raster.pixels, step, low.astype(int).tolist(), high.astype(int).tolist())
        if window[1] is not None:
            window = window[0], window[1].astype(np.float32)
        places = (places - low).astype(np.float32)
        for start in range(0, len(batch), at_once):
            rows, quads = batch[start : start + at_once], places[start : start + at_once]
            x, y = ((quads[..., axis] @ weights.reshape(4, -1)).reshape(-1, shape[1]) for axis in (0, 1))
            crops, known = resample(window, (x, y), cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR)
            values[rows], valid[rows] = crops.reshape(-1, *values.shape[1:]), known.reshape(-1, *shape)
    return values, valid


def map_crops(
    stage: str,
    task: Callable[[Raster, np.ndarray], Part],
    rasters: Sequence[Raster],
    block: np.ndarray,
    corners: np.ndarray,
    work: Work,
) -> Iterator[tuple[np.ndarray, Part]]:
    """Rows of `corners`, a compact batch at a time, and what `task` makes of them in their block's raster."""
    parts = [rows[batch] for rows in groups(block) for batch in batches(rasters[block[rows[0]]], corners[rows])]
    items = [(rasters[block[rows[0]]], corners[rows]) for rows in parts]
    return zip(parts, work.map(stage, partial(_unpacked, task), items), strict=True) if parts else iter(())


def _unpacked(task: Callable[[Raster, np.ndarray], Part], item: tuple[Raster, np.ndarray]) -> Part:
    return task(*item)


def filled(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Crops with each one's mean where it has no data."""
    if valid.all():
        return values
    mean = values.sum(axis=(1, 2), where=valid) / np.maximum(valid.sum(axis=(1, 2)), 1)
    return np.where(valid, values, mean[:, None, None].astype(np.float32))
