"""Decoded pixels, shared between threads, so that a pass over a raster decodes each block once.

A cell is a whole number of the file's blocks: a square for tiles, a full-width band for strips.
"""

from __future__ import annotations

import math
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future

import cv2
import numpy as np
from rasterio.windows import Window

from .pixels import Pixels

CACHE_BYTES = 128 << 20
# At four bytes a value and one for its validity, with room to start on the next cells.
CACHED_PX = CACHE_BYTES // 6
CELL_PX = 1 << 17
# Up to this, a cell is made larger to end on a block's edge.
LARGEST_CELL_PX = 1 << 23
MIN_CELL_WIDTH_PX = 512

Cell = tuple[np.ndarray, np.ndarray | None]
"""Values, and where they are invalid; None for nowhere."""

_lock = threading.Lock()
_cache: OrderedDict[tuple, Future[Cell | None]] = OrderedDict()
_sizes: dict[tuple, int] = {}


def cell_shape(pixels: Pixels, step: int) -> tuple[int, int]:
    """A cell's rows and columns, in pixels of `step` × `step` native ones."""
    rows, columns = (math.lcm(side, step) for side in pixels.block)
    if in_strips(pixels):
        columns = math.ceil(pixels.shape[1] / step) * step
    if rows * columns > LARGEST_CELL_PX:
        rows, columns = step, columns if in_strips(pixels) else step
    columns *= math.ceil(MIN_CELL_WIDTH_PX / columns)
    rows *= math.ceil(CELL_PX / (rows * columns))
    return rows // step, columns // step


def in_strips(pixels: Pixels) -> bool:
    return pixels.block[1] >= pixels.shape[1]


def rows_that_fit(pixels: Pixels, step: int) -> int:
    """How many native rows of the full width the cache holds."""
    return CACHED_PX * step**2 // pixels.shape[1]


def _decode(pixels: Pixels, step: int, row: int, column: int) -> Cell | None:
    """A cell, averaged over squares of `step` pixels; None if nothing in it is valid."""
    height, width = (side * step for side in cell_shape(pixels, step))
    top, left = row * height, column * width
    window = Window(left, top, min(width, pixels.shape[1] - left), min(height, pixels.shape[0] - top))
    values, valid = pixels.read(window)
    if not valid.any():
        return None
    if step == 1:
        return values, None if valid.all() else ~valid
    if (padding := (-window.height % step, -window.width % step)) != (0, 0):
        values, valid = (np.pad(a, [(0, n) for n in (*padding, 0)[: a.ndim]]) for a in (values, valid))
    size = (valid.shape[1] // step, valid.shape[0] // step)
    values = cv2.resize(values, size, interpolation=cv2.INTER_AREA)
    if valid.all():
        return values, None
    lost = cv2.resize((~valid).astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return values, ~renormalise(values, lost)


def renormalise(values: np.ndarray, lost: np.ndarray) -> np.ndarray:
    """Mend weighted means in which invalid pixels, of total weight `lost`, counted as 0. Returns which are valid."""
    valid = lost <= 0.5
    edge = np.flatnonzero(valid & (lost != 0))
    flat = values.reshape(valid.size, -1)
    mended = flat[edge] / (1 - lost.ravel()[edge, None])
    flat[edge] = mended.round().clip(0, 255) if values.dtype == np.uint8 else mended
    values[~valid] = 0
    return valid


def _cells(pixels: Pixels, step: int, places: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int, Cell | None]]:
    """The cells, in any order. Those that another thread is decoding come last, so that the two share the work."""
    busy = []
    for place in places:
        key, mine = (pixels.key, step, place), Future[Cell | None]()
        with _lock:
            future = _cache.setdefault(key, mine)
            _cache.move_to_end(key)
        if future is mine:
            try:
                mine.set_result(_decode(pixels, step, *place))
            except BaseException as error:
                mine.set_exception(error)
                with _lock:
                    _cache.pop(key, None)
                raise
            _account(key, mine.result())
        if future.done():
            yield *place, future.result()
        else:
            busy.append((place, future))
    for place, future in busy:
        yield *place, future.result()


def _account(key: tuple, cell: Cell | None) -> None:
    with _lock:
        if key in _cache:
            # Empty cells count too, or there would be no end to them.
            _sizes[key] = sum(part.nbytes for part in cell or () if part is not None) or CELL_PX
        excess = sum(_sizes.values()) - CACHE_BYTES
        while excess > 0:
            excess -= _sizes.pop(_cache.popitem(last=False)[0], 0)


def read_window(pixels: Pixels, step: int, low: Sequence[int], high: Sequence[int]) -> Cell:
    """The pixels of `step` × `step` native ones from `low` (x, y) up to `high`, which may lie beyond the raster."""
    (left, top), (right, bottom) = low, high
    height, width = cell_shape(pixels, step)
    last_row, last_column = (math.ceil(side / step) for side in pixels.shape)
    places = [
        (row, column)
        for row in range(max(top, 0) // height, math.ceil(min(bottom, last_row) / height))
        for column in range(max(left, 0) // width, math.ceil(min(right, last_column) / width))
    ]
    invalid = np.ones((bottom - top, right - left), dtype=bool)
    values = np.zeros((*invalid.shape, 3), np.uint8) if pixels.colour else np.zeros(invalid.shape, np.float32)
    for row, column, cell in _cells(pixels, step, places):
        if cell is not None:
            y, x = row * height - top, column * width - left
            part = np.s_[max(-y, 0) : invalid.shape[0] - y, max(-x, 0) : invalid.shape[1] - x]
            rows, columns = cell[0][part].shape[:2]
            target = np.s_[max(y, 0) : max(y, 0) + rows, max(x, 0) : max(x, 0) + columns]
            values[target] = cell[0][part]
            invalid[target] = False if cell[1] is None else cell[1][part]
    return values, invalid if invalid.any() else None


def resample(window: Cell, maps: tuple[np.ndarray, np.ndarray], interpolation: int) -> tuple[np.ndarray, np.ndarray]:
    """Values at the places in `cv2.remap`'s maps, and where they are valid. Invalid pixels have no part in them."""
    source, invalid = window
    values = cv2.remap(source, *maps, interpolation)
    if invalid is None:
        return values, np.ones(values.shape[:2], dtype=bool)
    return values, renormalise(values, cv2.remap(invalid.astype(np.float32, copy=False), *maps, interpolation))
