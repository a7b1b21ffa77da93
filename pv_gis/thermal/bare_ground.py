"""Whether a module's place shows bare ground. That the detector finds nothing there is no proof."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..geometry.modules import Modules, sides
from ..raster.crops import map_crops, read_crops
from ..raster.source import Raster
from ..work import Work

NEIGHBOURS = 12
# The middle of an outline, so that its neighbours' frames stay out of the crop.
INNER_MARGIN = -0.15
# The strip of ground beside a table begins this many modules' depths from it, and is half as deep as one.
GROUND_GAP = 0.2
# Ground and modules can be told apart where they differ by this many times the modules' own scatter.
MIN_CONTRAST = 4.0
# A place with this share of its pixels at its highest or lowest value is saturated, and shows nothing.
SATURATED_SHARE = 0.3


class Likeness(NamedTuple):
    """A place is seen to be bare only where both hold."""

    like_ground: np.ndarray  # plainly more like the ground than like its neighbours
    unsaturated: np.ndarray


def _level_and_saturation(raster: Raster, corners: np.ndarray) -> np.ndarray:
    values, valid = read_crops(raster, corners, (8, 8), INNER_MARGIN, nearest=True)
    values = values.reshape(len(corners), -1)
    at_limit = (values == values.max(axis=1, keepdims=True)) | (values == values.min(axis=1, keepdims=True))
    level = np.where(valid.all(axis=(1, 2)), np.median(values, axis=1), np.nan)
    return np.column_stack([level, at_limit.mean(axis=1)])


def _measure(rasters: Sequence[Raster], block: np.ndarray, corners: np.ndarray, work: Work) -> np.ndarray:
    """Each outline's median level, NaN without data, and its share of saturated pixels: shape (2, N)."""
    result = np.empty((len(corners), 2))
    for rows, part in map_crops("Looking for missing modules", _level_and_saturation, rasters, block, corners, work):
        result[rows] = part
    return result.T


def _ground_strips(modules: Modules, rows: np.ndarray) -> np.ndarray:
    """Outlines on the ground before the first and behind the last tier of these modules' tables: (2, N, 4, 2)."""
    tiers = np.zeros(modules.table.max() + 1)
    np.maximum.at(tiers, modules.table, modules.tier)
    corners, tier = modules.corners[rows], modules.tier[rows, None, None]
    down = sides(corners)[:, 1:]
    outward = down * (GROUND_GAP + np.array([0, 0, 0.5, 0.5]))[:, None]
    before = corners[:, [0, 1, 1, 0]] - down * (tier - 1) - outward
    behind = corners[:, [3, 2, 2, 3]] + down * (tiers[modules.table[rows], None, None] - tier) + outward
    return np.stack([before, behind])


def compare_with_ground(rasters: Sequence[Raster], places: np.ndarray, detected: Modules, work: Work) -> Likeness:
    """Set the level in each of the outlines `places` against the nearest `detected` modules and the ground beside them.

    No place is like the ground where it has no data, or where ground and modules look alike.
    """
    if not len(places) or len(detected) < 2 * NEIGHBOURS:
        return Likeness(*np.zeros((2, len(places)), bool))
    # Only the surer half, since phantoms come in rows, and would vouch for each other.
    sure = np.argsort(detected.confidence)[len(detected) // 2 :]
    nearest = sure[KDTree(detected.centres[sure], balanced_tree=False).query(places.mean(axis=1), NEIGHBOURS)[1]]
    rows, index = np.unique(nearest, return_inverse=True)
    index = index.reshape(nearest.shape)
    level, saturated = _measure(rasters, detected.block[nearest[:, 0]], places, work)
    outlines = np.concatenate([detected.corners[rows], *_ground_strips(detected, rows)])
    levels = _measure(rasters, np.tile(detected.block[rows], 3), outlines, work)[0].reshape(3, -1)

    module_levels, *ground_levels = np.ma.masked_invalid(levels[:, index])
    module_level = np.ma.median(module_levels, axis=1)
    scatter = np.ma.median(np.abs(module_levels - module_level[:, None]), axis=1)
    like_ground = np.zeros(len(places), bool)
    for side in ground_levels:  # One side of a table is in its shade, and the place may be like either.
        contrast = np.ma.median(side, axis=1) - module_level
        past_halfway = (level - module_level) * np.sign(contrast) > np.abs(contrast) / 2
        like_ground |= (past_halfway & (np.abs(contrast) > MIN_CONTRAST * scatter)).filled(False)
    return Likeness(like_ground, saturated < SATURATED_SHARE)
