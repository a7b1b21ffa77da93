"""North-up tiles on one metric grid. A ground pixel has the same value, bit for bit, in every tile that holds it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import shapely

from .block_cache import CACHED_PX, in_strips, read_window, resample, rows_that_fit
from .source import Bounds, Raster

# Wider than the longest module sold, so that the tile that owns a centre sees all four edges.
HALO_M = 4.0
# Origins and sizes are multiples of this, so that a net's strides fall alike in every tile.
GRID_PX = 16
# OpenCV interpolates at 32 places between two pixels.
SUBPIXEL_BITS = 5
# Between nodes this far apart, any map projection is linear to a hundredth of a pixel.
NODE_PX = 256
# How far a cubic reaches, and a pixel to spare.
REACH_PX = 3
# `cv2.remap` counts in 16 bits, and smaller pieces stay in the processor's cache.
PIECE_PX = (448, 448)


@dataclass(frozen=True)
class Patch:
    """A place to read: `bounds` is `core` and a halo around it."""

    bounds: Bounds
    core: Bounds
    px_per_m: float

    @property
    def shape(self) -> tuple[int, int]:
        west, south, east, north = self.bounds
        return round((north - south) * self.px_per_m), round((east - west) * self.px_per_m)

    def owns(self, xy: Any) -> np.ndarray:
        """Whether (..., 2) points lie in the core. Of the patches of one plan, only one owns a point."""
        xy = np.asarray(xy)
        return ((xy >= self.core[:2]) & (xy < self.core[2:])).all(axis=-1)


@dataclass(frozen=True)
class Tile:
    """A patch's pixels. Pixel coordinates (x, y) are continuous, with (0, 0) at the first pixel's outer corner."""

    values: np.ndarray  # float32 (H, W), or uint8 (H, W, 3) for RGB; 0 where not valid
    valid: np.ndarray
    px_per_m: float
    origin: tuple[float, float] = (0.0, 0.0)  # the north-west corner, in metres

    def to_pixels(self, xy: Any) -> np.ndarray:
        return np.subtract(xy, self.origin) * (self.px_per_m, -self.px_per_m)

    def to_metres(self, pixels: Any) -> np.ndarray:
        return np.divide(pixels, (self.px_per_m, -self.px_per_m)) + self.origin


def _on_grid(bounds: Any, px_per_m: float, halo_m: float = 0.0) -> np.ndarray:
    """The smallest box on the grid that holds the bounds and a halo, in pixels east and north."""
    steps = (np.reshape(bounds, (2, 2)) + np.array([[-halo_m], [halo_m]])) * px_per_m / GRID_PX
    low = np.floor(steps[0] + 1e-6)
    return np.concatenate([low, np.maximum(np.ceil(steps[1] - 1e-6), low + 1)]) * GRID_PX


def _patch(bounds_px: np.ndarray, core_px: np.ndarray, px_per_m: float) -> Patch:
    return Patch(tuple((bounds_px / px_per_m).tolist()), tuple((core_px / px_per_m).tolist()), px_per_m)


def patch_around(bounds: Any, px_per_m: float, halo_m: float = HALO_M) -> Patch:
    """The patch whose core holds `bounds`."""
    return _patch(_on_grid(bounds, px_per_m, halo_m), _on_grid(bounds, px_per_m), px_per_m)


def _cores_with_data(raster: Raster, origin: np.ndarray, size_m: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """(N, 2) columns and rows of the cores, from the north-west `origin`, that the file's index doesn't show blank."""
    rows, columns = raster.pixels.shape
    boxes = np.array([[0, 0, columns, rows]]) if raster.data_boxes is None else raster.data_boxes
    corners = (raster.to_metres(boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]) - origin) * (1, -1)
    # A module's centre may lie in a saturated block, but then its edge is near.
    low = np.floor((corners.min(axis=1) - HALO_M / 2) / size_m).clip(0, grid).astype(int)
    high = np.ceil((corners.max(axis=1) + HALO_M / 2) / size_m).clip(0, grid).astype(int)
    # All the boxes are painted at once, as the running sums of marks at their corners.
    marks = np.zeros(grid + 1, dtype=np.int32)
    for x, y, sign in ((low, low, 1), (high, low, -1), (low, high, -1), (high, high, 1)):
        np.add.at(marks, (x[:, 0], y[:, 1]), sign)
    return np.argwhere(marks.cumsum(axis=0, out=marks).cumsum(axis=1, out=marks))


def plan_tiles(
    raster: Raster, px_per_m: float, tile_size: int, area: shapely.Geometry | None = None, halo_m: float = HALO_M
) -> list[Patch]:
    """Patches whose cores, at most `tile_size` pixels a side, cover the raster's data within `area` once.

    Read in this order, they decode the file once.
    """
    extent = _on_grid(raster.bounds, px_per_m)
    halo = math.ceil(halo_m * px_per_m / GRID_PX) * GRID_PX
    size = np.array([tile_size, tile_size])
    step = _step(raster, px_per_m)
    if in_strips(raster.pixels):
        # A row of tiles shares its strips through the cache, so they must fit into it.
        fitting = rows_that_fit(raster.pixels, step) * raster.pixel_m[1] * px_per_m - 2 * halo
        size[1] = min(tile_size, max(fitting, 2 * halo))
    size = np.maximum(size // GRID_PX, 1) * GRID_PX
    origin = extent[[0, 3]]
    grid = np.ceil((extent[2:] - extent[:2]) / size).astype(int)
    column, row = _cores_with_data(raster, origin / px_per_m, size / px_per_m, grid).T
    # Down the raster in swaths, narrow enough for the blocks that two rows of tiles share to be still in the cache.
    pixel_area = (raster.gsd_m * step * px_per_m) ** 2
    swath = max(1, int(0.8 * CACHED_PX * pixel_area / (size + 2 * halo).prod()))
    order = np.lexsort([column, row] if in_strips(raster.pixels) else [column, row, column // swath])
    west, north = (origin + np.column_stack([column, -row])[order] * size).T
    low, high = np.tile(extent[:2], 2), np.tile(extent[2:], 2)
    cores = np.column_stack([west, north - size[1], west + size[0], north]).clip(low, high)
    if area is not None:
        cores = cores[np.sort(shapely.STRtree(shapely.box(*cores.T / px_per_m)).query(area, "intersects"))]
    bounds = (cores + halo * np.array([-1, -1, 1, 1])).clip(low, high)
    return [_patch(*boxes, px_per_m) for boxes in zip(bounds, cores, strict=True)]


def _step(raster: Raster, px_per_m: float) -> int:
    """How many native pixels a side are averaged before interpolating."""
    return max(1, int(1 / (px_per_m * raster.pixel_m.max()) + 0.25))


def _places(raster: Raster, px_per_m: float, columns: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """Where the grid's pixels lie among the averaged ones, in subpixels: x and y, which broadcast to (H, W)."""

    def exact(columns: Any, rows: Any) -> np.ndarray:
        xy = np.stack(np.broadcast_arrays(columns + 0.5, -0.5 - rows), axis=-1) / px_per_m
        return (raster.to_pixels(xy) / _step(raster, px_per_m) - 0.5) * (1 << SUBPIXEL_BITS)

    if raster.crs is None and raster.transform.b == raster.transform.d == 0 == raster.frame.matrix[1]:
        places = [exact(columns, rows[0])[None, :, 0], exact(columns[0], rows)[:, None, 1]]
    else:
        across, down = (np.arange(line[0] // NODE_PX, line[-1] // NODE_PX + 2) * NODE_PX for line in (columns, rows))
        node, share = (rows - down[0]) // NODE_PX, (rows % NODE_PX / NODE_PX)[:, None]
        places = []
        for nodes in np.moveaxis(exact(across, down[:, None]), -1, 0):
            lines = np.array([np.interp(columns, across, line) for line in nodes])
            places.append(lines[node] + np.diff(lines, axis=0)[node] * share)
    return [np.rint(place).astype(np.int32) for place in places]


def _read_piece(raster: Raster, px_per_m: float, columns: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """Values and validity that broadcast to those columns and rows of the grid."""
    x, y = _places(raster, px_per_m, columns, rows)
    low = [(int(place.min()) >> SUBPIXEL_BITS) - REACH_PX for place in (x, y)]
    high = [(int(place.max()) >> SUBPIXEL_BITS) + REACH_PX + 1 for place in (x, y)]
    window = read_window(raster.pixels, _step(raster, px_per_m), low, high)
    if window[1] is not None and window[1].all():
        return np.array(0), np.array(False)
    # One int32 holds the two int16 of OpenCV's fixed-point map.
    whole = ((x >> SUBPIXEL_BITS) - low[0]) | (((y >> SUBPIXEL_BITS) - low[1]) << 16)
    fraction_x, fraction_y = ((place & ((1 << SUBPIXEL_BITS) - 1)).astype(np.uint16) for place in (x, y))
    maps = whole.view(np.int16).reshape(*whole.shape, 2), fraction_x | (fraction_y << SUBPIXEL_BITS)
    return resample(window, maps, cv2.INTER_CUBIC)


def read_tile(raster: Raster, patch: Patch) -> Tile:
    """The raster within a patch's bounds: averaged over whole pixels, then interpolated by cubics, which keep seams."""
    west, _, _, north = patch.bounds
    height, width = patch.shape
    columns = round(west * patch.px_per_m) + np.arange(width)
    rows = round(-north * patch.px_per_m) + np.arange(height)
    valid = np.empty(patch.shape, dtype=bool)
    values = np.empty((height, width, 3), np.uint8) if raster.pixels.colour else np.empty(patch.shape, np.float32)
    for top in range(0, height, PIECE_PX[0]):
        for left in range(0, width, PIECE_PX[1]):
            down, across = np.s_[top : top + PIECE_PX[0], left : left + PIECE_PX[1]]
            values[down, across], valid[down, across] = _read_piece(raster, patch.px_per_m, columns[across], rows[down])
    return Tile(values, valid, patch.px_per_m, (west, north))
