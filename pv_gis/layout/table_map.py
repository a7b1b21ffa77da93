"""Where a raster looks like tables, as a net saw it during detection. It is kept, so that no net runs twice."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
import shapely
from rasterio.features import rasterize

from ..raster.source import Bounds
from ..raster.tiles import Tile

PX_PER_M = 4
# Above ON_MAP the map takes a place for a table, and below OFF_MAP it rules one out. Where it is as sure of a table as
# KNOWN_TO_MAP, it is also believed about where that table isn't.
OFF_MAP, ON_MAP, KNOWN_TO_MAP = 0.3, 0.5, 0.8
# Probabilities are stored as 1 to LEVELS + 1, and 0 is ground that was not flown. Few levels compress well.
LEVELS = 16
# Two more bits mark the saturated places and the even ones.
SATURATED, EVEN = 32, 64
# A place is even if the image varies by less than this share of its range within SURROUNDINGS_PX.
MAX_UNEVENNESS, SURROUNDINGS_PX = 0.04, 25
# It is saturated if it falls short of the highest plateau there by less than this share of that range.
MAX_SHORTFALL = 0.015
# The map is traced in squares of a fixed size, so that no option changes the result.
BLOCK_M = 128


def place_marks(tile: Tile) -> np.ndarray:
    """At the map's resolution, the bits for places without texture that have an edge near, as a table without seams.

    EVEN is set where the image is smooth, and SATURATED where nothing around is warmer.
    """
    scale = PX_PER_M / tile.px_per_m
    level = cv2.resize(tile.values, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    seen = cv2.resize(tile.valid.view(np.uint8), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) > 0

    def highest(image: np.ndarray, size_px: int) -> np.ndarray:
        return cv2.dilate(np.where(seen, image, image.min()), np.ones((size_px, size_px), np.uint8))

    def range_within(size_px: int) -> np.ndarray:
        return highest(level, size_px) + highest(-level, size_px)

    range_around = range_within(SURROUNDINGS_PX)
    is_even = seen & (range_within(3) < MAX_UNEVENNESS * range_around)
    # Interpolation overshoots along a sharp edge, so the highest single value would be too high.
    ceiling = highest(-highest(-level, 3), SURROUNDINGS_PX)
    is_saturated = seen & (ceiling - level < MAX_SHORTFALL * range_around)
    return np.uint8(EVEN) * is_even + np.uint8(SATURATED) * is_saturated


@dataclass(frozen=True)
class MapPart:
    """The map within one tile's core, compressed: a few bytes for each module."""

    bounds: Bounds
    packed: bytes

    @classmethod
    def cut(cls, table_map: Tile, marks: np.ndarray, bounds: Bounds) -> MapPart:
        core = _within(table_map, bounds)
        levels = (np.rint(table_map.values[core] * LEVELS) + 1 + marks[core]) * table_map.valid[core]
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
    added: np.ndarray = field(default_factory=lambda: np.zeros((0, 4, 2)))  # corners of tables that the net missed

    @cached_property
    def part_bounds(self) -> np.ndarray:
        return np.reshape([part.bounds for part in self.parts], (-1, 4))

    def near(self, bounds: Sequence[float]) -> TableMap:
        """Only the parts that reach into these bounds."""
        reaches = (self.part_bounds[:, :2] < bounds[2:]) & (self.part_bounds[:, 2:] > bounds[:2])
        return TableMap(tuple(self.parts[index] for index in np.flatnonzero(reaches.all(axis=1))), self.added)

    def blocks(self) -> list[np.ndarray]:
        """The bounds of the squares of BLOCK_M that cover the map."""
        spans = (self.part_bounds - (0, 0, 0.5, 0.5)) // BLOCK_M
        keys = {
            (x, y)
            for left, low, right, high in spans.astype(int)
            for x in range(left, right + 1)
            for y in range(low, high + 1)
        }
        return [np.array([x, y, x + 1, y + 1]) * BLOCK_M for x, y in sorted(keys)]

    def _stored(self, window: Tile, bounds: Sequence[float]) -> np.ndarray:
        stored = np.zeros(window.valid.shape, np.uint8)
        for part in self.near(bounds).parts:
            source = _blank(part.bounds)
            unpacked = np.frombuffer(zlib.decompress(part.packed), np.uint8).reshape(source.valid.shape)
            stored[_within(window, part.bounds)] = unpacked[_within(source, bounds)]
        return stored

    def read(self, bounds: Sequence[float]) -> tuple[Tile, np.ndarray]:
        """The map within bounds in whole metres, and its `place_marks`."""
        blank = _blank(bounds)
        stored = self._stored(blank, bounds)
        levels = stored & (SATURATED - 1)
        probability = (np.maximum(levels, 1) - 1) / np.float32(LEVELS)
        if len(self.added):
            covered = rasterize(shapely.polygons(blank.to_pixels(self.added)), stored.shape) > 0
            probability[covered & (levels > 0)] = 1
        return Tile(probability, levels > 0, PX_PER_M, blank.origin), stored & (EVEN | SATURATED)
