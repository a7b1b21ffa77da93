"""Upright crops of modules, and how each one differs from the usual look of its neighbours.

Inspection and training both prepare their crops here, so that the pattern net sees the same in both.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd

from ..geometry.modules import Modules, groups, outlines, sides, upright

# A module is sampled long side down, at about 4 cm. The margin shows whether warmth goes on beyond its frame.
MODULE_SHAPE = (40, 24)
MARGIN_PX = 4
CROP_SHAPE = (48, 32)
MODULE = np.s_[:, 4:-4, 4:-4]
INSIDE_FRAME = np.s_[:, 6:-6, 6:-6]
MIN_SEEN_SHARE = 0.9
# About this many modules of one tier make a section. Its modules share a tilt, a make and a place in the table.
SECTION_MODULES = 14
MIN_SECTION_MODULES = 5
# Noise is read off the quietest quarter of the modules, so that it holds when most of a plant is faulty.
QUIET_SHARE = 0.25
# A smoothed or coarsely rounded picture has almost no noise. Its contrast then sets what counts as faint.
MIN_NOISE_OF_CONTRAST = 0.01


@dataclass(frozen=True)
class Comparison:
    """Crops beside their section's usual look. The pictures are (N, 48, 32), in the raster's own unit."""

    crop: np.ndarray  # above the module's own median; the usual look where there is no data
    usual: np.ndarray  # the median of the section's crops
    scatter: np.ndarray  # from their lower quartile to that median, which warm faults hardly change
    offset: np.ndarray  # (N,): the module's median above that of its section


def crop_outlines(corners: np.ndarray) -> np.ndarray:
    """The outlines to sample for these modules: upright, and grown by the margin."""
    corners = upright(corners)
    growth = np.divide(CROP_SHAPE, MODULE_SHAPE)[::-1, None]
    return outlines(corners.mean(axis=1), sides(corners) * growth)


def shrink(crops: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Average (N, h, w) crops down to a shape that divides theirs."""
    stacked = np.ascontiguousarray(crops).reshape(-1, crops.shape[2])
    small = cv2.resize(stacked, (shape[1], len(crops) * shape[0]), interpolation=cv2.INTER_AREA)
    return small.reshape(-1, *shape)


def sections(modules: Modules) -> np.ndarray:
    """Number the sections of addressed modules. A table whose tiers are too short for that is taken whole."""
    places = pd.DataFrame({"block": modules.block, "table": modules.table, "tier": modules.tier, "col": modules.col})
    by_tier = places.groupby(["block", "table", "tier"])["col"]
    length = by_tier.transform("size")
    parts = (length / SECTION_MODULES).round().clip(lower=1)
    places["part"] = (by_tier.rank(method="first") - 0.5) * parts // length
    places.loc[length < MIN_SECTION_MODULES, "tier"] = 0
    return places.groupby(["block", "table", "tier", "part"]).ngroup().to_numpy()


def is_seen(crops: np.ndarray) -> np.ndarray:
    """Whether the raster has data for nearly all of each module."""
    return np.isfinite(crops[INSIDE_FRAME]).mean(axis=(1, 2)) >= MIN_SEEN_SHARE


def median_inside(crops: np.ndarray) -> np.ndarray:
    """Each crop's median inside the frame, over patches of about a cell. NaN where it has no data."""
    patches = shrink(crops[INSIDE_FRAME], (9, 5)).reshape(len(crops), -1)
    return quantile_of_rows(patches, 0.5)


def quantile_of_rows(values: np.ndarray, share: float) -> np.ndarray:
    """A quantile of each row of (N, M) values, without its NaNs. `np.nanquantile` would loop in Python."""
    ordered = np.sort(values, axis=1)
    place = share * np.maximum(np.isfinite(values).sum(axis=1) - 1, 0)
    rows = np.arange(len(values))
    return (ordered[rows, np.floor(place).astype(int)] + ordered[rows, np.ceil(place).astype(int)]) / 2


def compare_with_section(crops: np.ndarray, section: np.ndarray) -> Comparison:
    """Compare crops, which are NaN where they have no data, with the others of their section."""
    level = median_inside(crops)
    centred = crops - level[:, None, None]
    usual, scatter, offset = np.zeros_like(crops), np.zeros_like(crops), np.zeros_like(level)
    for rows in groups(section):
        rows = rows[np.isfinite(level[rows])]
        if not len(rows):
            continue
        ordered = np.sort(np.nan_to_num(centred[rows]), axis=0)
        median, lower_quartile = ordered[(len(rows) - 1) // 2], ordered[(len(rows) - 1) // 4]
        usual[rows] = median
        scatter[rows] = median - lower_quartile
        offset[rows] = level[rows] - np.median(level[rows])
    return Comparison(np.where(np.isnan(centred), usual, centred), usual, scatter, offset)


def roughness(comparison: Comparison) -> np.ndarray:
    """How much each module's cells differ from those beside them, beyond its section's usual look."""
    patches = shrink((comparison.crop - comparison.usual)[INSIDE_FRAME], (9, 5))
    down, across = np.diff(patches, axis=1), np.diff(patches, axis=2)
    return np.sqrt((down.var(axis=(1, 2)) + across.var(axis=(1, 2))) / 4)


def contrast(comparison: Comparison) -> np.ndarray:
    """How far each module's frame and surroundings lie from its own level."""
    distances = np.abs(comparison.crop[:, ::2, ::2]).reshape(len(comparison.crop), -1)
    return quantile_of_rows(distances, 0.97)


def healthy_noise(roughnesses: np.ndarray, contrasts: np.ndarray) -> float:
    """The scatter from cell to cell of a plant's healthy modules: the unit in which a pattern stands out."""
    quiet = np.quantile(roughnesses, QUIET_SHARE)
    floor = MIN_NOISE_OF_CONTRAST * np.median(contrasts)
    return max(float(np.hypot(quiet, floor)), 1e-6)
