"""What a flight block shows of each module, reduced to the few numbers that even warmth is judged by."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..geometry.modules import Modules
from .neighbours import ALONG_TIER, Links

ZONES = (4, 4)
# The median of absolute values, for a standard deviation of 1.
MEDIAN_OF_NORMAL = 0.675
# Floors under the scatter, for pictures so smooth that neighbours are exactly equal.
MIN_SCATTER_OF_UNEVENNESS = 0.3
MIN_SCATTER_OF_CONTRAST = 0.015


@dataclass(frozen=True)
class Readings:
    """For each module, in the raster's own unit."""

    zones: np.ndarray  # (N, 4, 4) means inside the frame, toward the next tier and toward the next column
    frame_depth: np.ndarray  # how far the frame lies below the cells, which a camera's drift doesn't change
    ground: np.ndarray  # (N, 2) beside the table, before its first tier and after its last; NaN where unseen
    uneven: np.ndarray  # a pattern or weeds warm much of the module
    glint: np.ndarray
    saturated: np.ndarray
    in_kelvin: bool

    @property
    def level(self) -> np.ndarray:
        """What each module would read without its warm parts: its median zone, or else one of its coolest."""
        zones = np.sort(self.zones.reshape(len(self.zones), -1), axis=1)
        return np.where(self.uneven, zones[:, 2], zones[:, 7:9].mean(axis=1))


@dataclass(frozen=True)
class Scaled:
    """Readings in units of the block's own scatter, which no gain or unit changes, and without what all share."""

    modules: Modules
    scatter: float  # from one module to the next in its tier, in the raster's unit
    level: np.ndarray
    rims: np.ndarray  # (N, 4) above the level, toward the previous and next column, and the previous and next tier
    unevenness: np.ndarray
    frame_depth: np.ndarray
    ground: np.ndarray
    ground_seen: np.ndarray
    others_in_column: np.ndarray  # the mean level of the table's other tiers there; its own without any


def finite_median(values: np.ndarray) -> float:
    """The median of the finite values, or 0 without any."""
    finite = values[np.isfinite(values)]
    return float(np.median(finite)) if len(finite) else 0.0


def _less_tiers_median(values: np.ndarray, tier: np.ndarray) -> np.ndarray:
    """Take out what the healthy modules of a tier have too, such as rims and slopes."""
    own = values.copy()
    for number in np.unique(tier):
        own[tier == number] -= np.median(values[tier == number], axis=0)
    return own


def _others_in_column(modules: Modules, level: np.ndarray) -> np.ndarray:
    column = pd.Series(level).groupby([modules.table, modules.col])
    other_tiers = column.transform("size").to_numpy() - 1
    others_sum = column.transform("sum").to_numpy() - level
    return np.where(other_tiers > 0, others_sum / other_tiers.clip(1), level)


def in_units_of_scatter(modules: Modules, readings: Readings, links: Links) -> Scaled:
    level = readings.level
    zones = _less_tiers_median(readings.zones - level[:, None, None], modules.tier)
    unevenness = zones.std(axis=(1, 2))
    clear = ~readings.saturated & ~readings.uneven
    along = links[(links.kind == ALONG_TIER) & clear[links.first] & clear[links.second]]
    scatter = max(
        finite_median(np.abs(level[along.second] - level[along.first])) / MEDIAN_OF_NORMAL,
        MIN_SCATTER_OF_UNEVENNESS * finite_median(unevenness[clear]),
        MIN_SCATTER_OF_CONTRAST * finite_median(np.abs(readings.ground - level[:, None])),
        1e-6,
    )
    rims = np.stack([zones[:, :, 0], zones[:, :, -1], zones[:, 0], zones[:, -1]], axis=1).mean(axis=2)
    ground = np.nan_to_num(readings.ground - [finite_median(side) for side in readings.ground.T])
    level = (level - np.median(level)) / scatter
    return Scaled(
        modules=modules,
        scatter=scatter,
        level=level,
        rims=rims / scatter,
        unevenness=unevenness / scatter,
        frame_depth=_less_tiers_median(readings.frame_depth, modules.tier) / scatter,
        ground=ground / scatter,
        ground_seen=np.isfinite(readings.ground).mean(axis=1),
        others_in_column=_others_in_column(modules, level),
    )
