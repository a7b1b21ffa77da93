"""Whether the image shows a module in an empty cell of a lattice."""

from __future__ import annotations

from dataclasses import dataclass, field

import cv2
import numpy as np

from ..detectors.base import Detector
from ..geometry.modules import groups, points_in
from ..raster.source import Raster
from ..raster.tiles import Tile, patch_around, read_tile

PATCH_M = 16
# A module at the edge of the flight is kept if this much of it was seen.
MIN_SEEN = 0.7
# The paper's shares of a cell that must lie in the table's convex hull and in the modules' k-means class.
MIN_HULL, MIN_KMEANS = 0.2, 0.85
# The classifier's word is needed even then, because warm ground in a gap can fall into the modules' class.
MIN_WITH_MASKS, MIN_IN_HULL, MIN_OUTSIDE = 0.25, 0.5, 0.7


def share_of(mask: np.ndarray, tile: Tile, corners: np.ndarray, middle: float = 1.0) -> np.ndarray:
    """How much of each outline lies on a tile's mask. Beyond the tile nothing does."""
    x, y = np.floor(tile.to_pixels(points_in(corners, 6, middle))).astype(int).transpose(2, 0, 1)
    inside = (x >= 0) & (x < mask.shape[1]) & (y >= 0) & (y < mask.shape[0])
    return (mask[y * inside, x * inside] & inside).mean(axis=1)


def _warm_class(tile: Tile) -> np.ndarray:
    """The warmer of two k-means classes of the smoothed tile, without specks."""
    values = tile.values[tile.valid][::7]
    smooth = cv2.bilateralFilter(tile.values, 5, float(values.std()), 2)
    border = values.mean()
    for _ in range(8):
        warm = values > border
        if warm.any() and not warm.all():
            border = (values[warm].mean() + values[~warm].mean()) / 2
    mask = (smooth > border).astype(np.uint8)
    kernel = np.ones((2 * round(0.1 * tile.px_per_m) + 1,) * 2, np.uint8)
    return cv2.morphologyEx(cv2.morphologyEx(mask, cv2.MORPH_OPEN, kernel), cv2.MORPH_CLOSE, kernel).astype(bool)


@dataclass
class Evidence:
    """Reads the raster around cells, in patches that lie the same whatever the tile size, and each only once."""

    raster: Raster
    detector: Detector
    _patches: dict[tuple[int, int], tuple[Tile, np.ndarray]] = field(default_factory=dict)

    def _patch(self, key: tuple[int, int]) -> tuple[Tile, np.ndarray]:
        if key not in self._patches:
            bounds = np.array([*key, key[0] + 1, key[1] + 1]) * PATCH_M
            tile = read_tile(self.raster, patch_around(bounds, self.detector.px_per_m))
            self._patches[key] = tile, _warm_class(tile) if tile.valid.any() else tile.valid
        return self._patches[key]

    def confidence(self, cells: np.ndarray, neighbours: np.ndarray, in_hull: np.ndarray) -> np.ndarray:
        """The classifier's probability for the cells that hold a module, and 0 for the others.

        `neighbours` has a known module beside each cell, and `in_hull` each cell's share in its table's hull.
        """
        result = np.zeros(len(cells))
        keys = (cells.mean(axis=1) // PATCH_M).astype(int)
        for rows in groups(keys):
            tile, warm = self._patch(tuple(keys[rows[0]]))
            rows = rows[share_of(tile.valid, tile, cells[rows]) >= MIN_SEEN]
            if len(rows):
                warm_share, modules_are_warm = (share_of(warm, tile, each[rows], 0.8) for each in (cells, neighbours))
                like_modules = np.where(modules_are_warm >= 0.5, warm_share, 1 - warm_share) >= MIN_KMEANS
                needed = np.where(like_modules, MIN_WITH_MASKS, MIN_IN_HULL)
                probability = self.detector.judge(tile, cells[rows])
                result[rows] = probability * (probability >= np.where(in_hull[rows] >= MIN_HULL, needed, MIN_OUTSIDE))
        return result
