"""What a table looks like in the image, learnt from a piece of it, and which other pixels look the same.

Images here are unrolled strips: (U, V) pixels along a table and across it, NaN where nothing was flown.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .evidence import Evidence
from .strips import PX_PER_M, Strip, pixels_between

# Blur mixes the ground into this much of a table's rim.
RIM_M = 0.2
# A table's level is its median over this length.
LEVEL_M = 5.0
# The scatter of a table's pixels is this percentile of their deviations, which a fault in a third of it doesn't move.
SCATTER_PERCENTILE = 65
# A pixel may deviate by a multiple of the scatter. A saturated table has none, so a share of its contrast with the
# ground counts as well.
LEVEL_SCATTERS, LEVEL_CONTRAST_SHARE = 2.7, 0.04
GRAIN_SCATTERS, GRAIN_CONTRAST_SHARE = 2.5, 0.01


def median_of_seen(values: np.ndarray, axis: int = 0) -> np.ndarray:
    """`np.nanmedian`, but quicker, and NaN without a warning where nothing was seen."""
    ordered = np.sort(values, axis=axis)
    middle = np.isfinite(values).sum(axis=axis, keepdims=True) // 2
    return np.take_along_axis(ordered, middle.clip(max=values.shape[axis] - 1), axis).squeeze(axis)


def mean_of_seen(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """The mean without NaNs, and 0 where nothing was seen."""
    return np.nansum(values, axis=axis) / np.maximum(np.isfinite(values).sum(axis=axis), 1)


def running_level(inside: np.ndarray) -> np.ndarray:
    """(U, 1): the level at each place along a table, which follows drift but not a gap."""
    levels = median_of_seen(inside, axis=1)
    seen = np.flatnonzero(np.isfinite(levels))
    if not len(seen):
        return levels[:, None]
    levels = np.interp(np.arange(len(levels)), seen, levels[seen])
    return ndimage.median_filter(levels, min(round(LEVEL_M * PX_PER_M), len(levels)), mode="reflect")[:, None]


def _grain(values: np.ndarray) -> np.ndarray:
    """How much each pixel differs from those beside it, across the table."""
    padded = np.pad(values, ((0, 0), (1, 1)), mode="edge")
    return np.nan_to_num(np.abs(padded[:, 2:] - padded[:, :-2]))


@dataclass(frozen=True)
class Appearance:
    """How far a table's pixels are at most from its level, and from the pixels beside them."""

    tolerance: float
    grain: float

    @classmethod
    def of(cls, strip: Strip, evidence: Evidence) -> Appearance:
        along_m = pixels_between(0, strip.length_m)
        inside = evidence.image.at(strip.points(along_m, strip.shares(-RIM_M)))
        seen = np.isfinite(inside)
        if not seen.any():
            return cls(0.0, 0.0)
        around = evidence.image.at(strip.points(along_m[::4], strip.shares(1.0)))
        contrast = np.ptp(np.percentile(np.append(around[np.isfinite(around)], inside[seen][0]), [3, 97]))
        scatter = np.percentile(np.abs(inside - running_level(inside))[seen], SCATTER_PERCENTILE)
        grain = np.percentile(_grain(inside)[seen], SCATTER_PERCENTILE)
        return cls(
            tolerance=float(LEVEL_SCATTERS * scatter + LEVEL_CONTRAST_SHARE * contrast),
            grain=float(GRAIN_SCATTERS * grain + GRAIN_CONTRAST_SHARE * contrast),
        )

    def at_most(self, other: Appearance, times: float) -> Appearance:
        return Appearance(min(self.tolerance, times * other.tolerance), min(self.grain, times * other.grain))

    def likeness(self, values: np.ndarray, level: np.ndarray | float) -> np.ndarray:
        """1 for the pixels that look like the table, 0 for the others, and NaN for those that were not seen."""
        alike = (np.abs(values - level) <= self.tolerance) & (_grain(values) <= self.grain)
        return np.where(np.isnan(values), np.nan, alike)
