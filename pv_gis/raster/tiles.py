"""North-up tiles on one metric grid. A ground pixel has the same value, bit for bit, in every tile that holds it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import shapely

from .cells import read_window, resample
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
PIECE_PX = (256, 2048)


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


def plan_tiles(raster: Raster, px_per_m: float, tile_size: int, area: shapely.Geometry | None = None) -> list[Patch]:
    """Patches whose cores, at most `tile_size` pixels a side, cover the raster's data within `area` once."""
    west, south, east, north = extent = _on_grid(raster.bounds, px_per_m)
    size = max(tile_size // GRID_PX, 1) * GRID_PX
    x, y = (a.ravel() for a in np.meshgrid(np.arange(west, east, size), np.arange(north, south, -size)))
    cores = np.column_stack([x, np.maximum(y - size, south), np.minimum(x + size, east), y])
    if area is not None:
        cores = cores[shapely.intersects(area, shapely.box(*cores.T / px_per_m))]
    halo = math.ceil(HALO_M * px_per_m / GRID_PX) * GRID_PX
    bounds = (cores + halo * np.array([-1, -1, 1, 1])).clip(np.tile(extent[:2], 2), np.tile(extent[2:], 2))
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
    x, y = _places(raster, px_per_m, columns, rows)
    low = [(int(place.min()) >> SUBPIXEL_BITS) - REACH_PX for place in (x, y)]
    high = [(int(place.max()) >> SUBPIXEL_BITS) + REACH_PX + 1 for place in (x, y)]
    # One int32 holds the two int16 of OpenCV's fixed-point map.
    whole = ((x >> SUBPIXEL_BITS) - low[0]) | (((y >> SUBPIXEL_BITS) - low[1]) << 16)
    fraction_x, fraction_y = ((place & ((1 << SUBPIXEL_BITS) - 1)).astype(np.uint16) for place in (x, y))
    maps = whole.view(np.int16).reshape(*whole.shape, 2), fraction_x | (fraction_y << SUBPIXEL_BITS)
    return resample(read_window(raster.pixels, _step(raster, px_per_m), low, high), maps, cv2.INTER_CUBIC)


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
