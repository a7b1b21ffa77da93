"""The inside of a strip as straight images, and the stretches of it that lie on a table."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .appearance import RIM_M, Appearance, mean_of_seen, running_level
from .evidence import Evidence
from .extent import STEP_M, any_tier_on, without_seams
from .strips import PX_PER_M, Strip, pixels_between
from .table_map import KNOWN_TO_MAP

# The table ends somewhere within the step at which following it stopped.
OVERHANG_M = 1.5 * STEP_M
# Whether the table map knows a table is judged over this length.
NEARBY_M = 6
# The ground beyond an end was seen if this share of it was flown, so many pixels out.
MIN_FLOWN, BEYOND_PX = 0.7, 3
# If so many pixels beyond an end are this many times as rough as the ground within GROUND_M of the long edges, they
# show a caption or a branch that lies over the table. Its edge is no seam.
COVER_PX, MAX_GRAIN_RATIO, GROUND_M = 16, 3.0, 1.2


@dataclass(frozen=True)
class Unrolled:
    """(U, V) images, with a row for each of `along_m` and a column for each of `shares`. NaN where not flown."""

    along_m: np.ndarray
    shares: np.ndarray
    values: np.ndarray
    alike: np.ndarray  # 1 where a pixel looks like the table, and else 0
    on_map: np.ndarray  # the table map, at every other share
    ground_grain: float  # the `_mean_grain` of the ground along the rougher of the strip's long edges

    def mean_by_column(self, profiles: np.ndarray, seams_m: np.ndarray) -> np.ndarray:
        """Average (U, ...) profiles between each seam and the next."""
        borders = np.searchsorted(self.along_m, seams_m).clip(0, len(self.along_m) - 1)
        totals = np.cumsum(profiles, axis=0)[borders]
        return (np.diff(totals, axis=0).T / np.maximum(np.diff(borders), 1)).T


@dataclass(frozen=True)
class Span:
    """The rows of an `Unrolled` that one table covers."""

    rows: slice
    ends_seen: tuple[bool, bool]  # whether the ground beyond the first row and beyond the last was seen
    ends_in_the_open: tuple[bool, bool]  # whether, besides, nothing lies over the table there
    ends_cut: tuple[bool, bool]  # whether the edge of the flight cuts them

    @property
    def is_cut(self) -> bool:
        return any(self.ends_cut)


def _mean_grain(values: np.ndarray) -> float:
    """By how much (U, V) pixels differ from those beside them, across the table."""
    return float(mean_of_seen(np.abs(np.diff(values, axis=1))))


def _ground_grain(strip: Strip, along_m: np.ndarray, evidence: Evidence) -> float:
    shares = strip.shares(GROUND_M)
    outside = shares[shares > strip.shares(RIM_M).max()]
    return max(_mean_grain(evidence.image.at(strip.points(along_m, side * outside))) for side in (-1, 1))


def unroll(strip: Strip, evidence: Evidence) -> Unrolled:
    """Sample the image and the table map along a strip, without its blurred rim."""
    along_m, shares = pixels_between(-OVERHANG_M, strip.length_m + OVERHANG_M), strip.shares(-RIM_M)
    points = strip.points(along_m, shares)
    values = evidence.image.at(points)
    followed = (along_m > 0) & (along_m < strip.length_m)
    level = running_level(np.where(followed[:, None], values, np.nan))
    alike = Appearance.of(strip, evidence).likeness(values, level)
    on_map = evidence.table_map.at(points[:, ::2])
    return Unrolled(along_m, shares, values, alike, on_map, _ground_grain(strip, along_m[::4], evidence))


def _span(rows: slice, unrolled: Unrolled) -> Span:
    just_beyond = np.array([rows.start - BEYOND_PX, rows.stop - 1 + BEYOND_PX])
    in_strip = (just_beyond >= 0) & (just_beyond < len(unrolled.values))
    flown = np.isfinite(unrolled.values.take(just_beyond, axis=0, mode="clip")).mean(axis=1) > MIN_FLOWN
    first_seen, last_seen = (in_strip & flown).tolist()
    beyond = unrolled.values[: rows.start][-COVER_PX:], unrolled.values[rows.stop :][:COVER_PX]
    first_open, last_open = (_mean_grain(each) <= MAX_GRAIN_RATIO * unrolled.ground_grain for each in beyond)
    in_the_open = first_seen and first_open, last_seen and last_open
    return Span(rows, (first_seen, last_seen), in_the_open, ends_cut=(not flown[0], not flown[1]))


def table_spans(unrolled: Unrolled, tiers: int) -> list[Span]:
    """Find the stretches that are on the table map, or that look like the table where the map doesn't know it."""
    on_map = mean_of_seen(unrolled.on_map, axis=1)
    map_knows = ndimage.median_filter(on_map, NEARBY_M * PX_PER_M, mode="reflect") > KNOWN_TO_MAP
    looks_alike = any_tier_on(unrolled.alike, tiers)
    on_table = without_seams(any_tier_on(unrolled.on_map, tiers) | (looks_alike & ~map_knows))
    return [_span(rows, unrolled) for (rows,) in ndimage.find_objects(ndimage.label(on_table)[0])]
