"""Fitting whole tables, each from any piece of it."""

from __future__ import annotations

import numpy as np

from ..geometry.modules import Modules
from .appearance import Appearance
from .belief import MIN_CLEAR_MODULES
from .columns import modules_along
from .evidence import Evidence
from .extent import follow, on_column_seams, on_tier_seams, with_all_tiers
from .merging import is_borne_out
from .pieces import Piece, aligned
from .strips import Strip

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


def fit_pieces(pieces: list[Piece], detections: Modules, evidence: Evidence) -> list[Modules]:
    """The table of each piece that has one, unless the fit of an earlier piece has led over it.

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
        modules = modules_along(strip, piece, detections, evidence)
        fits = len(modules) > 0 and is_borne_out(modules, detections)
        if fits:
            tables.append(modules)
        # Another detected piece may lead to a better strip, but a second prediction would lead to the same.
        if fits or piece.model is not None:
            followed.append(strip)
    return tables
