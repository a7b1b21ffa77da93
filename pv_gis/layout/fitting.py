"""Fitting whole tables, each from any piece of it."""

from __future__ import annotations

import numpy as np

from ..geometry.modules import Modules
from .appearance import Appearance
from .belief import MIN_CLEAR_MODULES
from .columns import find_columns
from .evidence import Evidence
from .extent import follow, on_column_seams, on_tier_seams, with_all_tiers
from .merging import FittedTable, is_borne_out, modules_of
from .occupancy import occupied_cells
from .pieces import Piece
from .prediction import aligned
from .strips import Strip
from .unrolled import table_spans, unroll

# How many times as uneven as its model a predicted table may be.
MAX_UNEVENNESS = 2.0
# A strip that has grown this much rests more on the image than on the detector's outlines, and is measured anew.
REMEASURED_GROWTH = 1.5
# By how much that may change its depth. Without a make, a very few outlines may be far out.
MAX_DEPTH_RATIO, MAX_DEPTH_RATIO_WITHOUT_MAKE = 1.15, 1.4


def _remeasured(strip: Strip, piece: Piece, evidence: Evidence) -> Strip:
    max_ratio = MAX_DEPTH_RATIO if piece.make or piece.cells >= MIN_CLEAR_MODULES else MAX_DEPTH_RATIO_WITHOUT_MAKE
    return on_column_seams(on_tier_seams(strip, evidence, max_ratio), evidence)


def _whole_strip(piece: Piece, evidence: Evidence) -> Strip | None:
    """The strip of a piece's whole table, or None if it leads to none."""
    if piece.model is not None:
        start = aligned(piece.strip, piece.model, evidence)
        if start is None:
            return None
        # A piece that lies across a gap or a caption would take anything for its table.
        appearance = Appearance.of(start, evidence).at_most(Appearance.of(piece.model, evidence), MAX_UNEVENNESS)
        return _remeasured(follow(start, appearance, evidence), piece, evidence)

    appearance = Appearance.of(piece.strip, evidence)
    if piece.is_tier:
        return follow(piece.strip, appearance, evidence)
    strip = follow(with_all_tiers(piece.strip, appearance, evidence), appearance, evidence)
    growth = strip.length_m * strip.tiers / (piece.strip.length_m * piece.strip.tiers)
    if growth < REMEASURED_GROWTH:
        return strip
    strip = with_all_tiers(strip, appearance, evidence)
    # A few outlines that led to only some of their make's tiers are a worse start than a predicted piece.
    if piece.make and strip.tiers < piece.make.tiers and piece.cells < MIN_CLEAR_MODULES:
        return None
    return _remeasured(strip, piece, evidence)


def _lies_on(piece: Piece, strip: Strip) -> bool:
    if (np.linalg.norm(strip.middle - piece.centre, axis=1) > strip.depth_m + 1).all():
        return False
    along_m, share = strip.locate(piece.strip.middle if piece.model is None else piece.centre[None])
    return bool(((along_m > -0.5) & (along_m < strip.length_m + 0.5) & (np.abs(share) < 0.5)).all())


def _tables_along(strip: Strip, piece: Piece, detections: Modules, evidence: Evidence) -> list[FittedTable]:
    """Divide a strip that was followed from a piece into modules: a table for each span that the piece is on."""
    unrolled = unroll(strip, evidence)
    (start_m, end_m), _ = strip.locate(piece.strip.middle[[0, -1]])
    tables = []
    for span in table_spans(unrolled, strip.tiers):
        # What lies beyond a gap may be out of line with the piece, and is fitted from a piece of its own.
        along_m = unrolled.along_m[span.rows]
        shared_m = min(along_m[-1], end_m) - max(along_m[0], start_m)
        if shared_m <= strip.pitch_m.min() / 2:
            continue
        columns = find_columns(span, strip, unrolled, piece, detections)
        if columns is None:
            continue
        modules = occupied_cells(columns.seams_m, strip, unrolled, piece, evidence)
        is_usual = piece.make is not None and piece.make.has_many_of(len(columns.seams_m) - 1, strip.tiers)
        if len(modules):
            tables.append(FittedTable(modules, columns.significance, is_usual))
    return tables


def fit_pieces(pieces: list[Piece], detections: Modules, evidence: Evidence) -> list[FittedTable]:
    """Fit the table of each piece that has one, unless the fit of an earlier piece has led over it.

    `detections` are the believed modules around. They vote for seams, and a table that they contradict is left out.
    """
    followed: list[Strip] = []
    tables = []
    for piece in pieces:
        if any(_lies_on(piece, strip) for strip in followed):
            continue
        strip = _whole_strip(piece, evidence)
        if strip is None:
            continue
        fitted = _tables_along(strip, piece, detections, evidence)
        fits = bool(fitted) and is_borne_out(modules_of(fitted), detections)
        if fits:
            tables += fitted
        # Another detected piece may lead to a better strip, but a second prediction would lead to the same.
        if fits or piece.model is not None:
            followed.append(strip)
    return tables
