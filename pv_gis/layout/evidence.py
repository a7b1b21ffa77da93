"""What the grid step can look up about any place: the image, the table map and the detector's classifier."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np

from ..detectors.base import Detector, Judge
from ..geometry.modules import groups, points_in
from ..raster.source import Raster
from ..raster.tiles import Tile, patch_around, read_tile
from .table_map import TableMap

# A module at the edge of the flight is kept if this much of it was seen.
MIN_SEEN = 0.7
IMAGE_BLOCK_M, MAP_BLOCK_M = 32, 64
MAX_BLOCKS = 32
_REMAP_WIDTH = 1024
_KEY_STRIDE = 1 << 32


def share_of(mask: np.ndarray, tile: Tile, corners: np.ndarray, middle: float = 1.0) -> np.ndarray:
    """How much of each outline lies on a tile's mask. Beyond the tile nothing does."""
    x, y = np.floor(tile.to_pixels(points_in(corners, 6, middle))).astype(int).transpose(2, 0, 1)
    inside = (x >= 0) & (x < mask.shape[1]) & (y >= 0) & (y < mask.shape[0])
    return (mask[y * inside, x * inside] & inside).mean(axis=1)


def _interpolate(tile: Tile, points: np.ndarray) -> np.ndarray:
    """A tile's values at (N, 2) points, and NaN where it is not valid."""
    # OpenCV takes no more than 32,767 points a side, so they are folded into rows.
    width = min(len(points), _REMAP_WIDTH)
    places = np.zeros((-(-len(points) // width), width, 2), np.float32)
    places.reshape(-1, 2)[: len(points)] = tile.to_pixels(points) - 0.5
    values = cv2.remap(tile.values, places, None, cv2.INTER_LINEAR)
    seen = cv2.remap(tile.valid.view(np.uint8), places, None, cv2.INTER_NEAREST)
    return np.where(seen, values, np.nan).ravel()[: len(points)]


@dataclass
class Blocks:
    """An image that is read as it is needed, in squares that lie the same whatever the tile size."""

    read: Callable[[np.ndarray], Tile]
    size_m: int
    _recent: dict[tuple[int, ...], Tile] = field(default_factory=dict)

    @classmethod
    def of_map(cls, table_map: TableMap) -> Blocks:
        return cls(lambda bounds: table_map.read((bounds + np.array([-1, -1, 1, 1])).tolist())[0], MAP_BLOCK_M)

    def holding(self, points: np.ndarray) -> Iterator[tuple[Tile, np.ndarray]]:
        """Each block that holds any of (N, 2) points, and the rows of those points."""
        keys = np.floor(points / self.size_m).astype(int)
        # One number for each block sorts several times faster than the pair.
        for rows in groups(keys[:, 0] * _KEY_STRIDE + keys[:, 1]):
            key = tuple(keys[rows[0]].tolist())
            block = self._recent.pop(key, None) or self.read(np.concatenate([key, np.add(key, 1)]) * self.size_m)
            self._recent[key] = block
            if len(self._recent) > MAX_BLOCKS:
                del self._recent[next(iter(self._recent))]
            yield block, rows

    def at(self, points: np.ndarray) -> np.ndarray:
        """The values at (..., 2) points, and NaN where nothing was flown."""
        flat = points.reshape(-1, 2)
        values = np.empty(len(flat), np.float32)
        for block, rows in self.holding(flat):
            values[rows] = _interpolate(block, flat[rows])
        return values.reshape(points.shape[:-1])


@dataclass(frozen=True)
class Evidence:
    """One task's view of a raster."""

    image: Blocks
    table_map: Blocks
    judge: Judge | None

    @classmethod
    def of(cls, raster: Raster, detector: Detector, table_map: TableMap) -> Evidence:
        def read_image(bounds: np.ndarray) -> Tile:
            tile = read_tile(raster, patch_around(bounds, detector.px_per_m))
            # Interpolation must not mix in the zeros beyond the flight's edge.
            return Tile(tile.values, cv2.erode(tile.valid.view(np.uint8), None) > 0, tile.px_per_m, tile.origin)

        return cls(Blocks(read_image, IMAGE_BLOCK_M), Blocks.of_map(table_map), detector.judge)

    def seen(self, corners: np.ndarray) -> np.ndarray:
        """Whether enough of each outline was flown to call it a module."""
        return np.isfinite(self.table_map.at(points_in(corners, 6))).mean(axis=1) >= MIN_SEEN

    def on_map(self, corners: np.ndarray) -> np.ndarray:
        """The table map's mean over the flown part of each outline's middle, or 0 if there is none."""
        values = self.table_map.at(points_in(corners, 3, 0.75))
        return np.nansum(values, axis=1) / np.maximum(np.isfinite(values).sum(axis=1), 1)
