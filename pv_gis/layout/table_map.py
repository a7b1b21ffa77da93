"""Where a raster looks like tables, as a net saw it during detection. It is kept, so that no net runs twice."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..raster.source import Bounds
from ..raster.tiles import Tile

PX_PER_M = 4
# Probabilities are stored as 1 to LEVELS + 1, and 0 is ground that was not flown. Few levels compress well.
LEVELS = 16


@dataclass(frozen=True)
class MapPart:
    """The map within one tile's core, compressed: a few bytes for each module."""

    bounds: Bounds
    packed: bytes

    @classmethod
    def cut(cls, table_map: Tile, bounds: Bounds) -> MapPart:
        core = _within(table_map, bounds)
        levels = (np.rint(table_map.values[core] * LEVELS) + 1) * table_map.valid[core]
        return cls(bounds, zlib.compress(levels.astype(np.uint8).tobytes(), 1))


def _within(tile: Tile, bounds: Sequence[float]) -> tuple[slice, slice]:
    """The rows and columns of a tile that lie within bounds."""
    west, south, east, north = bounds
    (left, top), (right, bottom) = np.rint(tile.to_pixels([[west, north], [east, south]])).astype(int).clip(0)
    return np.s_[top:bottom, left:right]


def _blank(bounds: Sequence[float]) -> Tile:
    west, south, east, north = bounds
    shape = round((north - south) * PX_PER_M), round((east - west) * PX_PER_M)
    return Tile(np.zeros(shape, np.float32), np.zeros(shape, bool), PX_PER_M, (west, north))


@dataclass(frozen=True)
class TableMap:
    """The probability, over a whole raster, that a place lies on a table."""

    parts: tuple[MapPart, ...]

    @cached_property
    def part_bounds(self) -> np.ndarray:
        return np.reshape([part.bounds for part in self.parts], (-1, 4))

    def near(self, bounds: Sequence[float]) -> TableMap:
        """Only the parts that reach into these bounds."""
        reaches = (self.part_bounds[:, :2] < bounds[2:]) & (self.part_bounds[:, 2:] > bounds[:2])
        return TableMap(tuple(self.parts[index] for index in np.flatnonzero(reaches.all(axis=1))))

    def read(self, bounds: Sequence[float]) -> Tile:
        """The map within bounds in whole metres."""
        window = _blank(bounds)
        for part in self.near(bounds).parts:
            source = _blank(part.bounds)
            levels = np.frombuffer(zlib.decompress(part.packed), np.uint8).reshape(source.valid.shape)
            shared = levels[_within(source, bounds)]
            window.valid[_within(window, part.bounds)] = shared > 0
            window.values[_within(window, part.bounds)] = (np.maximum(shared, 1) - 1) / np.float32(LEVELS)
        return window
