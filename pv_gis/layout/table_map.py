"""Where a raster looks like tables, as a net saw it during detection. It is kept, so that no net runs twice."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ..raster.source import Bounds
from ..raster.tiles import Tile

PX_PER_M = 4
# Above ON_MAP the map takes a place for a table, and below OFF_MAP it rules one out. Where it is as sure of a table as
# KNOWN_TO_MAP, it is also believed about where that table isn't.
OFF_MAP, ON_MAP, KNOWN_TO_MAP = 0.3, 0.5, 0.8
# Probabilities are stored as 1 to LEVELS + 1, and 0 is ground that was not flown. Few levels compress well.
LEVELS = 16
# One more bit marks the even places.
EVEN = 64
# A place is even if the image varies by less than this share of its range within SURROUNDINGS_PX.
MAX_UNEVENNESS, SURROUNDINGS_PX = 0.04, 25


def even_places(tile: Tile) -> np.ndarray:
    """At the map's resolution: where an image is smooth, but an edge is near, as on a table without seams."""
    scale = PX_PER_M / tile.px_per_m
    level = cv2.resize(tile.values, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    seen = cv2.resize(tile.valid.view(np.uint8), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) > 0

    def range_within(size_px: int) -> np.ndarray:
        window = np.ones((size_px, size_px), np.uint8)
        highest = cv2.dilate(np.where(seen, level, level.min()), window)
        return highest - cv2.erode(np.where(seen, level, level.max()), window)

    return seen & (range_within(3) < MAX_UNEVENNESS * range_within(SURROUNDINGS_PX))


@dataclass(frozen=True)
class MapPart:
    """The map within one tile's core, compressed: a few bytes for each module."""

    bounds: Bounds
    packed: bytes

    @classmethod
    def cut(cls, table_map: Tile, even: np.ndarray, bounds: Bounds) -> MapPart:
        core = _within(table_map, bounds)
        levels = (np.rint(table_map.values[core] * LEVELS) + 1 + EVEN * even[core]) * table_map.valid[core]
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

    def _stored(self, window: Tile, bounds: Sequence[float]) -> np.ndarray:
        stored = np.zeros(window.valid.shape, np.uint8)
        for part in self.near(bounds).parts:
            source = _blank(part.bounds)
            unpacked = np.frombuffer(zlib.decompress(part.packed), np.uint8).reshape(source.valid.shape)
            stored[_within(window, part.bounds)] = unpacked[_within(source, bounds)]
        return stored

    def read(self, bounds: Sequence[float]) -> tuple[Tile, np.ndarray]:
        """The map within bounds in whole metres, and its `even_places`."""
        blank = _blank(bounds)
        stored = self._stored(blank, bounds)
        levels = stored & (EVEN - 1)
        probability = (np.maximum(levels, 1) - 1) / np.float32(LEVELS)
        return Tile(probability, levels > 0, PX_PER_M, blank.origin), stored >= EVEN
