"""Dividing a strip into modules: its ends, the seams between its columns, and the cells that hold a module."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..geometry.modules import INFERRED, Modules, sides
from .appearance import RIM_M, Appearance, mean_of_seen, running_level
from .evidence import Evidence
from .extent import KNOWN_TO_MAP, STEP_M, any_tier_on, without_seams
from .pieces import Piece
from .plant import Make
from .seams import Seams, place_seams, seam_profiles, significance
from .strips import PX_PER_M, Strip, pixels_between

# What a column of sure detections adds to the evidence for a seam, and how far that reaches.
VOTE, VOTE_BLUR_PX = 3.0, 1.2
# How strong a stretch's seams must be together, in standard deviations. A table where the rows predict one
# needs less, and one that fits no make far more.
MIN_SIGNIFICANCE_IN_ROW, MIN_SIGNIFICANCE, MIN_SIGNIFICANCE_WITHOUT_MAKE = 1.2, 2.0, 3.5
# A make's pitch is known well enough to count off this many columns from a table's end.
MAX_COUNTED_OFF = 12
# A shorter stretch than this, without any detection, may be a road that crosses the row.
MIN_UNDETECTED_COLUMNS = 4
# An end that falls on a seam counts as so many more.
END_COLUMNS = 2
# A table has one of its make's lengths if it is within so many columns of it, and this share of them.
LENGTH_SLACK = (0.5, 0.005)
# The share of a cell's pixels that must look like its table.
MIN_ALIKE, MIN_ALIKE_AGAINST_MAP = 0.55, 0.75


@dataclass(frozen=True)
class Unrolled:
    """The inside of a strip as (U, V) images, with a row for each of `along_m` and a column for each of `shares`."""

    along_m: np.ndarray
    shares: np.ndarray
    values: np.ndarray
    alike: np.ndarray
    on_map: np.ndarray


def _unroll(strip: Strip, evidence: Evidence) -> Unrolled:
    # The table ends somewhere within the step at which following it stopped.
    along_m, shares = pixels_between(-1.5 * STEP_M, strip.length_m + 1.5 * STEP_M), strip.shares(-RIM_M)
    points = strip.points(along_m, shares)
    values = evidence.image.at(points)
    followed = (along_m > 0) & (along_m < strip.length_m)
    level = running_level(np.where(followed[:, None], values, np.nan))
    alike = Appearance.of(strip, evidence).likeness(values, level)
    return Unrolled(along_m, shares, values, alike, evidence.table_map.at(points[:, ::2]))


def _spans(unrolled: Unrolled, tiers: int) -> list[slice]:
    """The stretches of a strip that lie on a table."""
    alike, on_map = any_tier_on(unrolled.alike, tiers), mean_of_seen(unrolled.on_map, axis=1)
    # Where the map knows the table nearby, its word against a place counts too.
    map_knows = ndimage.median_filter(on_map, 6 * PX_PER_M, mode="reflect") > KNOWN_TO_MAP
    on_table = without_seams(any_tier_on(unrolled.on_map, tiers) | (alike & ~map_knows))
    return [span for (span,) in ndimage.find_objects(ndimage.label(on_table)[0])]


def _on_strip(strip: Strip, detections: Modules) -> tuple[np.ndarray, np.ndarray]:
    """The metres along and the confidence of the detections that lie on a strip and have its modules' size."""
    along_m, share = strip.locate(detections.centres)
    size_m = np.linalg.norm(sides(detections.corners), axis=2)
    expected_m = np.column_stack([strip.pitch_at(along_m), np.full(len(share), strip.depth_m / strip.tiers)])
    same_size = (np.abs(np.log(np.sort(size_m) / np.sort(expected_m))) < 0.2).all(axis=1)
    chosen = (np.abs(share) < 0.5) & same_size
    return along_m[chosen], detections.confidence[chosen]


def _votes(strip: Strip, along_m: np.ndarray, centres_m: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """For each pixel along a strip, how strongly the detections put a seam there."""
    seams_m = centres_m[:, None] + strip.pitch_at(centres_m)[:, None] * np.array([-0.5, 0.5])
    weights = np.repeat(np.clip(2 * confidence - 1, 0, 1) ** 2, 2)
    borders_m = np.append(along_m, along_m[-1] + 1 / PX_PER_M) - 0.5 / PX_PER_M
    counts = np.histogram(seams_m.ravel(), borders_m, weights=weights)[0].astype(float)
    peaks = ndimage.gaussian_filter1d(counts, VOTE_BLUR_PX) * np.sqrt(2 * np.pi) * VOTE_BLUR_PX
    return VOTE * peaks / (2 * strip.tiers)


def _usual_length(length_m: float, make: Make | None) -> int | None:
    """The number of columns of those tables of a make that are about so long, if it has any."""
    if make is None or not make.lengths:
        return None
    columns = length_m / make.step_m[0]
    nearest = min(make.lengths, key=lambda length: abs(length - columns))
    return nearest if abs(nearest - columns) < LENGTH_SLACK[0] + LENGTH_SLACK[1] * nearest else None


def _significance_needed(piece: Piece, is_cut: bool) -> float:
    """For a table without any detection. Unless the flight's edge cuts it, it should have one of its make's lengths."""
    if piece.make is None or (piece.make.lengths and not is_cut):
        return MIN_SIGNIFICANCE_WITHOUT_MAKE
    return MIN_SIGNIFICANCE_IN_ROW if piece.in_row and is_cut else MIN_SIGNIFICANCE


def _reach(strength: np.ndarray, plain: np.ndarray, countable: int) -> int:
    """How many of the columns beyond the last detected one there is evidence for. The arrays run outward."""
    if significance(strength) >= MIN_SIGNIFICANCE:
        return len(plain)
    return min(int(np.cumprod(plain).sum()), countable)


def _supported(seams: Seams, detected: np.ndarray, plain: np.ndarray, piece: Piece, is_cut: bool) -> slice:
    """The columns for which there is evidence enough. For each, `plain` says whether it is plainly on a table.

    Columns between detected ones need no more. The others need seams that are significant together, unless they are
    plain and few enough to be counted off at a known pitch.
    """
    known = np.flatnonzero(detected)
    if not len(known):
        if len(detected) < MIN_UNDETECTED_COLUMNS:
            return slice(0, 0)
        counted_off = piece.in_row and is_cut and any(seams.on_ends) and len(detected) <= MAX_COUNTED_OFF
        significant = significance(seams.strength) >= _significance_needed(piece, is_cut)
        return slice(0, len(detected) if counted_off or significant else 0)
    # A pitch that was measured over some columns holds for about as many again.
    countable = max(len(known), MAX_COUNTED_OFF if piece.make else 0)
    first, stop = int(known[0]), int(known[-1]) + 1
    before = _reach(seams.strength[:first], plain[:first][::-1], countable)
    after = _reach(seams.strength[stop + 1 :], plain[stop:], countable)
    return slice(first - before, stop + after)


def _mean_between(profiles: np.ndarray, along_m: np.ndarray, seams_m: np.ndarray) -> np.ndarray:
    """The mean of (U, ...) profiles over each column."""
    borders = np.searchsorted(along_m, seams_m).clip(0, len(along_m) - 1)
    totals = np.cumsum(profiles, axis=0)[borders]
    return (np.diff(totals, axis=0).T / np.maximum(np.diff(borders), 1)).T


def _ends_of(span: slice, unrolled: Unrolled) -> tuple[tuple[bool, bool], bool]:
    """Whether the ground beyond each end of a span was seen, and whether the edge of the flight cuts either end."""
    just_beyond = np.array([span.start - 3, span.stop + 2])
    in_strip = (just_beyond >= 0) & (just_beyond < len(unrolled.values))
    flown = np.isfinite(unrolled.values.take(just_beyond, axis=0, mode="clip")).mean(axis=1) > 0.7
    first_seen, last_seen = (in_strip & flown).tolist()
    return (first_seen, last_seen), not flown.all()


def _plain_columns(on_map: np.ndarray, followed: np.ndarray, on_ends: tuple[bool, bool]) -> np.ndarray:
    """The columns that are plainly on a table: between those on the map, or in a long stretch that looks the same."""
    within_map = np.maximum.accumulate(on_map) & np.maximum.accumulate(on_map[::-1])[::-1]
    # A few columns that only look like the table may be the ground beside its shadow. That seldom ends on a seam.
    alike = np.concatenate([[on_ends[0]] * END_COLUMNS, followed & ~within_map, [on_ends[1]] * END_COLUMNS])
    long_enough = ndimage.binary_opening(alike, np.ones(MIN_UNDETECTED_COLUMNS, bool))
    return within_map | long_enough[END_COLUMNS:-END_COLUMNS]


def _seams_in(span: slice, strip: Strip, unrolled: Unrolled, piece: Piece, detections: Modules) -> np.ndarray:
    """The seams of the table within a span, in metres along the strip, as far as they can be told."""
    along_m = unrolled.along_m[span]
    pitch_px = strip.pitch_at(along_m) * PX_PER_M
    if len(along_m) < 1.5 * pitch_px.max():
        return np.zeros(0)
    ends_seen, is_cut = _ends_of(span, unrolled)
    centres_m, confidence = _on_strip(strip, detections)
    profiles = seam_profiles(unrolled.values[span], float(pitch_px.mean()))
    seams = place_seams(profiles, _votes(strip, along_m, centres_m, confidence), pitch_px, ends_seen)
    seams_m = along_m[0] + seams.at_px / PX_PER_M

    detected = np.histogram(centres_m, seams_m)[0] > 0
    on_map = _mean_between(mean_of_seen(unrolled.on_map, axis=1), unrolled.along_m, seams_m) > 0.5
    followed = (seams_m[:-1] > -STEP_M) & (seams_m[1:] < strip.length_m + STEP_M)
    columns = _supported(seams, detected, _plain_columns(on_map, followed, seams.on_ends), piece, is_cut)
    usual = _usual_length(len(along_m) / PX_PER_M, piece.make) if all(ends_seen) else None
    if usual is None:
        return seams_m[columns.start : columns.stop + 1]
    if usual == len(detected) and significance(seams.strength) >= MIN_SIGNIFICANCE:
        return seams_m
    # The seams don't tell, but the table is as long as others of its make.
    return np.linspace(along_m[0] - 0.5 / PX_PER_M, along_m[-1] + 0.5 / PX_PER_M, usual + 1)


def _modules_between(seams_m: np.ndarray, strip: Strip, unrolled: Unrolled, evidence: Evidence) -> Modules:
    """The cells between a table's seams that hold a module."""
    corners = strip.cells(seams_m).reshape(-1, 4, 2)
    tier = np.floor((unrolled.shares + 0.5) * strip.tiers)
    alike_by_tier = np.column_stack([mean_of_seen(unrolled.alike[:, tier == each], 1) for each in range(strip.tiers)])
    alike = _mean_between(alike_by_tier, unrolled.along_m, seams_m).ravel()
    on_map = evidence.on_map(corners)
    # A cell that the map leaves out of a table which it knows is a gap, unless nothing tells the two apart.
    map_nearby = ndimage.median_filter(on_map.reshape(-1, strip.tiers), (7, 3), mode="reflect").ravel()
    is_gap = (map_nearby > KNOWN_TO_MAP) & (on_map < 0.3) & (alike < MIN_ALIKE_AGAINST_MAP)
    is_long = len(seams_m) > MIN_UNDETECTED_COLUMNS
    holds_module = (on_map > 0.5) | ((alike > MIN_ALIKE) & ~is_gap & is_long)
    return Modules.of(corners, np.maximum(on_map, 0.5), INFERRED)[holds_module & evidence.seen(corners)]


def modules_along(strip: Strip, piece: Piece, detections: Modules, evidence: Evidence) -> Modules:
    """The modules of the table along a strip that was followed from a piece. None if its columns can't be told."""
    unrolled = _unroll(strip, evidence)
    (start_m, end_m), _ = strip.locate(piece.strip.middle[[0, -1]])
    parts = []
    for span in _spans(unrolled, strip.tiers):
        # What lies beyond a gap may be out of line with the piece, and is fitted from a piece of its own.
        shared_m = min(unrolled.along_m[span][-1], end_m) - max(unrolled.along_m[span][0], start_m)
        if shared_m > strip.pitch_m.min() / 2:
            seams_m = _seams_in(span, strip, unrolled, piece, detections)
            if len(seams_m) > 1:
                parts.append(_modules_between(seams_m, strip, unrolled, evidence))
    return Modules.concatenate(parts)
