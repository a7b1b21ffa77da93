"""A bounded sample of a raster's pixels, from which opening learns what the file doesn't declare."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from rasterio.enums import MaskFlags
from rasterio.io import DatasetReader
from rasterio.windows import Window

from .pixels import read_bands
from .storage import Storage, is_flat

WHOLE_RASTER_PX = 1 << 21
WINDOW_PX = 1 << 15
WINDOW_WIDTH_PX = 256
WINDOWS_A_ROUND = 32
MAX_ROUNDS = 16
RIM_PATCH_PX = 2
# Steps that spread any number of points evenly over a list of boxes and within them (Roberts' sequence).
_STEPS = 1.2207440846 ** -np.arange(1.0, 4.0)


@dataclass(frozen=True)
class Sample:
    raw: np.ndarray  # (bands, 1, N): rows of pixels, end to end
    unmasked: np.ndarray  # (1, N): what a mask band lets through
    rim: np.ndarray  # (bands, 16, n): patches around the raster's edge, with a corner at every fourth


def has_mask_band(dataset: DatasetReader) -> bool:
    return dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]


def _spread(storage: Storage, width: int, round_: int) -> list[Window]:
    """Windows spread over the data, from the top down, since JPEG and PNG can only be read that way."""
    boxes = storage.boxes
    turns = (0.5 + np.arange(round_ * WINDOWS_A_ROUND, (round_ + 1) * WINDOWS_A_ROUND)[:, None] * _STEPS) % 1
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1).cumsum()
    chosen = boxes[np.searchsorted(areas, turns[:, 0] * areas[-1])]
    columns = width if storage.block[1] >= width else WINDOW_WIDTH_PX
    size = np.array([columns, max(WINDOW_PX // columns, 1)])
    origins = (chosen[:, :2] + turns[:, 1:] * (chosen[:, 2:] - chosen[:, :2])) // size * size
    return [Window(x, y, *size.tolist()) for y, x in np.unique(origins[:, ::-1].astype(int), axis=0).tolist()]


def take_sample(dataset: DatasetReader, storage: Storage) -> Sample:
    """All of a small raster, or about a million pixels from where a large one has data."""
    height, width = dataset.shape
    size = min(RIM_PATCH_PX, height, width)
    side = np.arange(4) / 4
    ring = np.column_stack([np.r_[side, [1] * 4, 1 - side, [0] * 4], np.r_[[0] * 4, side, [1] * 4, 1 - side]])
    places = (ring * (width - size, height - size)).astype(int).tolist()
    if height * width <= WHOLE_RASTER_PX:
        whole = Window(0, 0, width, height)
        parts = [(whole, read_bands(dataset, dataset.indexes, whole))]
        rim = [parts[0][1][:, y : y + size, x : x + size] for x, y in places]
    else:
        downwards = sorted(places, key=lambda place: place[1])
        patches = {(x, y): read_bands(dataset, dataset.indexes, Window(x, y, size, size)) for x, y in downwards}
        rim = [patches[x, y] for x, y in places]
        parts = [(Window(*places[0], size, size), rim[0])]
        for round_ in range(MAX_ROUNDS if len(storage.boxes) else 0):
            read = (
                (window, read_bands(dataset, dataset.indexes, window)) for window in _spread(storage, width, round_)
            )
            parts += [(window, raw) for window, raw in read if not is_flat(raw)]
            if len(parts) > WINDOWS_A_ROUND // 2:
                break
    raw = np.concatenate([raw.reshape(dataset.count, 1, -1) for _, raw in parts], axis=2)
    unmasked = np.ones(raw.shape[1:], dtype=bool)
    if has_mask_band(dataset):
        unmasked = np.concatenate([dataset.read_masks(1, window=window).ravel() for window, _ in parts])[None] > 0
    return Sample(raw, unmasked, np.stack([patch.reshape(dataset.count, -1) for patch in rim], axis=1))
