"""A bounded sample of a raster's pixels, from which opening learns what the file doesn't declare."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from rasterio.enums import MaskFlags
from rasterio.io import DatasetReader
from rasterio.windows import Window

from .pixels import read_bands
from .storage import Storage, is_flat

PATCH_PX = (128, 256)
PATCHES = 32
WHOLE_RASTER_PX = 1 << 21
# Strips are decoded at their full width, so fewer windows are read, and several patches taken from each.
PATCHES_A_BAND = 8
# Where the index doesn't tell blank ground from data, more rounds are drawn until they find some.
MAX_ROUNDS = 16
RIM_PATCH_PX = 2
# Steps that spread any number of points evenly over a list of boxes and within them (Roberts' sequence).
_STEPS = 1.2207440846 ** -np.arange(1.0, 4.0)


@dataclass(frozen=True)
class Sample:
    raw: np.ndarray  # (bands, patches, rows, columns)
    unmasked: np.ndarray  # (patches, rows, columns): what a mask band lets through
    rim: np.ndarray  # (bands, 16, n): spots around the raster's edge, with a corner at every fourth
    rim_unmasked: np.ndarray


def has_mask_band(dataset: DatasetReader) -> bool:
    return dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]


def _read(dataset: DatasetReader, window: Window) -> tuple[np.ndarray, np.ndarray]:
    raw = read_bands(dataset, dataset.indexes, window)
    return raw, dataset.read_masks(1, window=window) > 0 if has_mask_band(dataset) else np.ones(raw.shape[1:], bool)


def _spread(dataset: DatasetReader, storage: Storage, round_: int) -> list[Window]:
    """Windows spread over the data, from the top down, since JPEG and PNG can only be read that way."""
    boxes, strips = storage.boxes, storage.block[1] >= dataset.width
    count = PATCHES // PATCHES_A_BAND if strips else PATCHES
    turns = (0.5 + np.arange(round_ * count, (round_ + 1) * count)[:, None] * _STEPS) % 1
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1).cumsum()
    chosen = boxes[np.searchsorted(areas, turns[:, 0] * areas[-1])]
    size = np.minimum([PATCH_PX[0], dataset.width if strips else PATCH_PX[1]], dataset.shape)
    points = (chosen[:, :2] + turns[:, 1:] * (chosen[:, 2:] - chosen[:, :2]))[:, ::-1]
    origins = np.unique(np.minimum(points // size * size, dataset.shape - size).astype(int), axis=0)
    return [Window(x, y, *size[::-1].tolist()) for y, x in origins.tolist()]


def _cut(raw: np.ndarray, unmasked: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A window as patches of one size. The last of a row overlaps the one before."""
    spans = (
        [np.s_[max(min(start, side - size), 0) : start + size] for start in range(0, side, size)]
        for side, size in zip(unmasked.shape, PATCH_PX, strict=True)
    )
    return ((raw[:, rows, columns].copy(), unmasked[rows, columns].copy()) for rows, columns in product(*spans))


def _rim(dataset: DatasetReader) -> list[tuple[np.ndarray, np.ndarray]]:
    size, side = min(RIM_PATCH_PX, *dataset.shape), np.arange(4) / 4
    ring = np.column_stack([np.r_[[0] * 4, side, [1] * 4, 1 - side], np.r_[side, [1] * 4, 1 - side, [0] * 4]])
    places = (ring * np.subtract(dataset.shape, size)).astype(int).tolist()
    spots = {(y, x): _read(dataset, Window(x, y, size, size)) for y, x in sorted(places)}
    return [(spots[y, x][0].reshape(dataset.count, -1), spots[y, x][1].ravel()) for y, x in places]


def _stacked(parts: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    return np.stack([raw for raw, _ in parts], axis=1), np.stack([unmasked for _, unmasked in parts])


def take_sample(dataset: DatasetReader, storage: Storage) -> Sample:
    """All of a small raster, or about a million pixels from where a large one has data."""
    if dataset.height * dataset.width <= WHOLE_RASTER_PX:
        patches = list(_cut(*_read(dataset, Window(0, 0, dataset.width, dataset.height))))
    else:
        patches = []
        for round_ in range(MAX_ROUNDS if len(storage.boxes) else 0):
            for window in _spread(dataset, storage, round_):
                varied = [patch for patch in _cut(*_read(dataset, window)) if not is_flat(patch[0])]
                patches += varied[:: len(varied) // PATCHES_A_BAND + 1]
            if len(patches) >= PATCHES // 2:
                break
        patches = patches or [_read(dataset, Window(0, 0, 1, 1))]
    return Sample(*_stacked(patches), *_stacked(_rim(dataset)))
