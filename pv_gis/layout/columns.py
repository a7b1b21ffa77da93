"""Dividing a table into columns: where its seams lie, and for which of the columns there is evidence."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..geometry.modules import Modules, sides
from .appearance import mean_of_seen
from .extent import STEP_M
from .pieces import Piece
from .plant import Make
from .seams import Seams, place_seams, seam_profiles, significance
from .strips import PX_PER_M, Strip
from .table_map import ON_MAP
from .unrolled import Span, Unrolled

# What a column of sure detections adds to the evidence for a seam, and how far that reaches.
VOTE, VOTE_BLUR_PX = 3.0, 1.2
# A detection has a vote only if its sides are within this factor of the table's cells.
MAX_VOTER_RATIO = 1.22
# How strong a stretch's seams must be together, in standard deviations. A table where the rows predict one
# needs less, as does one that runs on out of the flight. One that fits no make needs far more.
MIN_SIGNIFICANCE_IN_ROW, MIN_SIGNIFICANCE, MIN_SIGNIFICANCE_WITHOUT_MAKE = 1.2, 2.0, 3.5
# A make's pitch is known well enough to count off this many columns from a table's end.
MAX_COUNTED_OFF = 12
MIN_SPAN_COLUMNS = 1.5
# A shorter stretch than this, without any detection, may be a road that crosses the row.
MIN_UNDETECTED_COLUMNS = 4
# An end that falls on a seam counts as so many more.
END_COLUMNS = 2
# A table has one of its make's lengths if it is within half a column of it, and this share of the length.
LENGTH_SLACK = 0.005


@dataclass(frozen=True)
class Columns:
    """The seams around a table's columns, in metres along its strip."""

    seams_m: np.ndarray
    significance: float


def _voters(strip: Strip, detections: Modules) -> tuple[np.ndarray, np.ndarray]:
    """The metres along and the confidence of the detections that lie on a strip and have its modules' size."""
    along_m, share = strip.locate(detections.centres)
    size_m = np.linalg.norm(sides(detections.corners), axis=2)
    expected_m = np.column_stack([strip.pitch_at(along_m), np.full(len(share), strip.depth_m / strip.tiers)])
    same_size = (np.abs(np.log(np.sort(size_m) / np.sort(expected_m))) < np.log(MAX_VOTER_RATIO)).all(axis=1)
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
    return nearest if abs(nearest - columns) < 0.5 + LENGTH_SLACK * nearest else None


def _is_table_without_detections(seams: Seams, piece: Piece, span: Span, pitch_px: float) -> bool:
    """Whether seams alone show a table. Unless the flight's edge cuts it, it should have had a usual length."""
    columns, strength = len(seams.at_px) - 1, significance(seams.strength)
    # Where the flight's edge cuts both ends, the parts of columns there belong to the stretch too.
    length = max(columns, (span.rows.stop - span.rows.start) / pitch_px) if all(span.ends_cut) else columns
    if length < MIN_UNDETECTED_COLUMNS:
        return False
    if piece.make is None or (piece.make.lengths and not span.is_cut):
        return strength >= MIN_SIGNIFICANCE_WITHOUT_MAKE
    if piece.in_row and span.is_cut:
        can_be_counted_off = any(seams.on_ends) and columns <= MAX_COUNTED_OFF
        return can_be_counted_off or strength >= MIN_SIGNIFICANCE_IN_ROW
    return strength >= MIN_SIGNIFICANCE


def _plain_columns(seams_m: np.ndarray, on_ends: tuple[bool, bool], strip: Strip, unrolled: Unrolled) -> np.ndarray:
    """The columns that are plainly on a table: between those on the map, or in a long stretch that looks the same."""
    on_map = unrolled.mean_by_column(mean_of_seen(unrolled.on_map, axis=1), seams_m) > ON_MAP
    within_map = np.maximum.accumulate(on_map) & np.maximum.accumulate(on_map[::-1])[::-1]
    followed = (seams_m[:-1] > -STEP_M) & (seams_m[1:] < strip.length_m + STEP_M)
    # A few columns that only look like the table may be the ground beside its shadow. That seldom ends on a seam.
    alike = np.concatenate([[on_ends[0]] * END_COLUMNS, followed & ~within_map, [on_ends[1]] * END_COLUMNS])
    long_enough = ndimage.binary_opening(alike, np.ones(MIN_UNDETECTED_COLUMNS, bool))
    return within_map | long_enough[END_COLUMNS:-END_COLUMNS]


def _columns_beyond(strength: np.ndarray, plain: np.ndarray, countable: int, is_cut: bool) -> int:
    """How many of the columns beyond the last detected one there is evidence for. The arrays run outward.

    All, if their seams are significant together. Else the plain ones, as far as they can be counted off.
    """
    if significance(strength) >= (MIN_SIGNIFICANCE_IN_ROW if is_cut else MIN_SIGNIFICANCE):
        return len(plain)
    return min(int(np.cumprod(plain).sum()), countable)


def _supported_seams(seams: Seams, detected: np.ndarray, plain: np.ndarray, make: Make | None, span: Span) -> slice:
    """The seams from the first detected column to the last, and as far beyond as there is evidence."""
    known = np.flatnonzero(detected)
    # A pitch that was measured over some columns holds for about as many again.
    countable = max(len(known), MAX_COUNTED_OFF if make else 0)
    first, stop = int(known[0]), int(known[-1]) + 1
    first_cut, last_cut = span.ends_cut
    before = _columns_beyond(seams.strength[:first], plain[:first][::-1], countable, first_cut)
    after = _columns_beyond(seams.strength[stop + 1 :], plain[stop:], countable, last_cut)
    return slice(first - before, stop + after + 1)


def find_columns(span: Span, strip: Strip, unrolled: Unrolled, piece: Piece, detections: Modules) -> Columns | None:
    """Place the seams of the table within a span. Returns None if there is evidence for no column."""
    along_m = unrolled.along_m[span.rows]
    pitch_px = strip.pitch_at(along_m) * PX_PER_M
    if len(along_m) < MIN_SPAN_COLUMNS * pitch_px.max():
        return None
    usual_length = _usual_length(len(along_m) / PX_PER_M, piece.make) if all(span.ends_seen) else None
    if usual_length:
        pitch_px *= len(along_m) / usual_length / pitch_px.mean()

    centres_m, confidence = _voters(strip, detections)
    profiles = seam_profiles(unrolled.values[span.rows], float(pitch_px.mean()))
    seams = place_seams(profiles, _votes(strip, along_m, centres_m, confidence), pitch_px, span.ends_in_the_open)
    seams_m, strength = along_m[0] + seams.at_px / PX_PER_M, significance(seams.strength)
    detected = np.histogram(centres_m, seams_m)[0] > 0

    if usual_length:
        seams_tell = len(detected) == usual_length and (detected.mean() > 0.5 or strength >= MIN_SIGNIFICANCE)
        even_m = np.linspace(along_m[0] - 0.5 / PX_PER_M, along_m[-1] + 0.5 / PX_PER_M, usual_length + 1)
        return Columns(seams_m if seams_tell else even_m, strength)
    if detected.any():
        plain = _plain_columns(seams_m, seams.on_ends, strip, unrolled)
        seams_m = seams_m[_supported_seams(seams, detected, plain, piece.make, span)]
    elif not _is_table_without_detections(seams, piece, span, pitch_px.mean()):
        return None
    return Columns(seams_m, strength)
