"""How far a table reaches: its long edges and its ends, from what a known piece of it looks like."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..geometry.lattice import MAX_GAP_M
from .appearance import LEVEL_M, RIM_M, Appearance, mean_of_seen, median_of_seen, running_level
from .evidence import Evidence
from .seams import seam_slant
from .strips import PX_PER_M, Strip, pixels_between
from .table_map import KNOWN_TO_MAP, ON_MAP

STEP_M = 1.0
MAX_FOLLOWED_M = 150.0
# A long edge is looked for this far from where it is expected.
EDGE_SEARCH_M = 0.2
# How much of what the two edges say about a change of course, and of depth, is believed at each step.
COURSE_GAIN, DEPTH_GAIN = 0.7, 0.25
# An edge lies at the centre of the steps that are at least this share of the highest.
EDGE_PEAK_SHARE = 0.7
# A table is followed as long as this share of its depth was flown.
MIN_FLOWN = 0.3
# The share of its pixels on the table that a tier needs to stay, and that half a table's depth needs to go on.
MIN_TIER_SHARE, MIN_HALF_SHARE = 0.4, 0.6
# So many tiers may be added on each side. The last may fall short of its depth by this share.
MAX_ADDED_TIERS, TIER_SLACK = 3, 0.35
# Beside the strength of its edges and seams: what moving an edge costs, and what covering the table map gains.
MOVE_COST_PER_M, MAP_MERIT_PER_M = 0.6, 8.0
MAX_MOVE_M = 0.6
# Steps and lines that are weaker than this share of the strongest count as none.
FAINTEST_SHARE = 0.02
GAP_PX = round(MAX_GAP_M * PX_PER_M)


def without_seams(on_table: np.ndarray) -> np.ndarray:
    """A line of pixels, with those breaks filled that are too narrow to part two tables."""
    return ndimage.minimum_filter1d(ndimage.maximum_filter1d(on_table, GAP_PX), GAP_PX)


def any_tier_on(on_table: np.ndarray, tiers: int) -> np.ndarray:
    """Where along a table at least half of its depth is on it. One faulty or missing module is no end."""
    halves = np.array_split(on_table, min(tiers, 2), axis=1)
    return np.max([mean_of_seen(half, axis=1) for half in halves], axis=0) > MIN_HALF_SHARE


def _tiers_beyond(on_table: np.ndarray, outward_tiers: np.ndarray) -> int:
    """How many whole tiers lie between a strip's edge and the table's. -1 if the outer tier is not on the table."""
    if on_table[(outward_tiers > -1) & (outward_tiers < 0)].mean() < MIN_TIER_SHARE:
        return -1
    off = np.flatnonzero(~without_seams(on_table) & (outward_tiers > 0))
    return int(outward_tiers[off[0]] + TIER_SLACK) if len(off) else 0


def with_all_tiers(strip: Strip, appearance: Appearance, evidence: Evidence) -> Strip:
    """The strip without an outer tier that lies on the ground, and with those tiers that the detector missed."""
    shares = strip.shares((MAX_ADDED_TIERS + 0.5) * strip.depth_m / strip.tiers)
    points = strip.points(pixels_between(0, strip.length_m)[::2], shares)
    values, inside = evidence.image.at(points), np.abs(shares) < 0.5
    on_map = mean_of_seen(evidence.table_map.at(points[::2]), axis=0)
    on_table = on_map > ON_MAP
    if np.median(on_map[inside]) < KNOWN_TO_MAP:
        on_table |= mean_of_seen(appearance.likeness(values, running_level(values[:, inside])), axis=0) > 0.5
    outward_tiers = (shares - 0.5) * strip.tiers
    before, after = (_tiers_beyond(profile, outward_tiers) for profile in (on_table[::-1], on_table))
    return strip.widened(before, after) if strip.tiers + before + after >= 1 else strip


def _steps_and_lines(values: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How much each place across a table's (U, V) pixels is a step, and a line, compared with the table's inside."""
    # Metre by metre, so that a caption or a patch of weeds has no more say than any other stretch.
    metres = np.array_split(values, max(round(len(values) / PX_PER_M), 1))
    sections = ndimage.gaussian_filter1d([median_of_seen(metre) for metre in metres], 0.8, axis=1)
    slopes = np.gradient(sections, axis=1)
    step = np.nan_to_num(median_of_seen(np.abs(slopes)))
    line = np.nan_to_num(np.abs(median_of_seen(np.gradient(slopes, axis=1))))

    def relative(strength: np.ndarray) -> np.ndarray:
        return np.log1p(strength / (np.median(strength[inside]) + FAINTEST_SHARE * strength.max() + 1e-12))

    return relative(step), relative(line)


def on_tier_seams(strip: Strip, evidence: Evidence, max_ratio: float) -> Strip:
    """The strip, moved and scaled across so that its edges lie on steps of the image and its tiers' seams on lines.

    Pooled along the whole table, these show where no single module's do. The depth changes by `max_ratio` at most.
    """
    shares = strip.shares((max_ratio - 1) * strip.depth_m + MAX_MOVE_M)
    points = strip.points(pixels_between(0, strip.length_m), shares)
    on_map = mean_of_seen(evidence.table_map.at(points[::8]), axis=0)
    step, line = _steps_and_lines(evidence.image.at(points), np.abs(shares) <= strip.shares(-RIM_M).max())

    # Each pair of `first` and `last` is one choice of the two long edges.
    first, last = (grid.ravel() for grid in np.meshgrid(shares[shares < 0], shares[shares > 0]))
    possible = np.abs(np.log(last - first)) <= np.log(max_ratio)
    first, last = first[possible], last[possible]
    seams = np.linspace(first, last, strip.tiers + 1)
    merit = np.interp(seams[[0, -1]], shares, step).sum(axis=0) + np.interp(seams[1:-1], shares, line).sum(axis=0)
    # Ground and shadows have edges too. The table map tells which are the table's.
    gained = np.cumsum(on_map - 0.5 * on_map.max()) / PX_PER_M
    merit += MAP_MERIT_PER_M * (np.interp(last, shares, gained) - np.interp(first, shares, gained))
    moved_m = np.abs([first + 0.5, last - 0.5]).sum(axis=0) * strip.depth_m
    best = np.argmax(merit - MOVE_COST_PER_M * moved_m)
    middle = strip.middle + (first[best] + last[best]) / 2 * strip.across
    return replace(strip, middle=middle, across=strip.across * (last[best] - first[best]))


def on_column_seams(strip: Strip, evidence: Evidence) -> Strip:
    """The strip, sheared so that it is crossed in the direction of the seams between its columns."""
    along_m = pixels_between(0, strip.length_m)
    inside = evidence.image.at(strip.points(along_m, strip.shares(-RIM_M)))
    slant = np.interp(strip.knots_m, along_m, seam_slant(inside, float(strip.pitch_m.mean()) * PX_PER_M))
    return replace(strip, across=strip.across + slant[:, None] * strip.depth_m * strip.tangents)


@dataclass(frozen=True)
class Edge:
    """The strongest step in a cross-section near where a long edge is expected."""

    offset: float  # from the expected place, as a share of the depth
    height: float


def _find_edge(section: np.ndarray, shares: np.ndarray, expected: float, reach: float) -> Edge:
    heights = np.nan_to_num(np.abs(section[4:] - section[:-4]))
    offsets = shares[2:-2] - expected
    weights = np.where(np.abs(offsets) <= reach, heights, 0)
    if not weights.any():
        return Edge(0.0, 0.0)
    peak = np.maximum(weights - EDGE_PEAK_SHARE * weights.max(), 0)
    return Edge(float(peak @ offsets / peak.sum()), float(weights.max()))


def _next_knot(strip: Strip, edges: list[Edge], tolerance: float) -> Strip:
    """The strip a step longer, and drawn toward those long edges that stand out from the table's own texture."""
    offsets = np.array([edge.offset for edge in edges])
    trust = np.array([edge.height**2 / (edge.height**2 + 4 * tolerance**2 + 1e-12) for edge in edges])
    shift = COURSE_GAIN * (trust @ offsets) / max(trust.sum(), 1)
    growth = DEPTH_GAIN * trust.prod() * (offsets[1] - offsets[0])
    middle = strip.points(np.array([strip.length_m + STEP_M]), np.array([shift]))[0, 0]
    return strip.extended(middle, strip.across[-1] * (1 + growth))


def _followed_to_its_end(strip: Strip, appearance: Appearance, evidence: Evidence) -> Strip:
    shares = strip.shares(2 * EDGE_SEARCH_M + 0.1)
    inside = np.abs(shares) <= strip.shares(-RIM_M).max() + 1e-9
    last_stretch = pixels_between(max(strip.length_m - LEVEL_M / 2, 0), strip.length_m)
    level = float(median_of_seen(evidence.image.at(strip.points(last_stretch, shares[inside])).ravel(), axis=0))
    for _ in range(round(MAX_FOLLOWED_M / STEP_M)):
        # Steps overlap, so that each gap lies wholly within one.
        points = strip.points(pixels_between(strip.length_m - MAX_GAP_M, strip.length_m + STEP_M), shares)
        values = evidence.image.at(points)
        section = median_of_seen(values, axis=0)
        edges = [_find_edge(section, shares, side, EDGE_SEARCH_M / strip.depth_m) for side in (-0.5, 0.5)]

        # Ground may be as warm as the table, but then it has no edges where the table's would be.
        has_edge = max(edge.height for edge in edges) > appearance.tolerance
        looks_the_same = has_edge & any_tier_on(appearance.likeness(values[:, inside], level), strip.tiers)
        on_map = mean_of_seen(evidence.table_map.at(points[:, inside]), axis=1) > ON_MAP
        mostly_seen = np.isfinite(values[:, inside]).mean(axis=1) > MIN_FLOWN
        on_table = np.pad(mostly_seen & (looks_the_same | on_map), GAP_PX, constant_values=True)
        if not without_seams(on_table).all():
            break
        strip = _next_knot(strip, edges, appearance.tolerance)
        level = (level + float(median_of_seen(section[inside], axis=0))) / 2
    return strip


def follow(strip: Strip, appearance: Appearance, evidence: Evidence) -> Strip:
    """The strip, continued both ways in steps for as long as the table goes on."""
    forward = _followed_to_its_end(strip, appearance, evidence)
    return _followed_to_its_end(forward.reversed(), appearance, evidence).reversed()
