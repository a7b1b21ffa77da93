"""Where the fit of a table starts: a piece of it that the detector found, or that the plant predicts."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..geometry.modules import groups
from .plant import Make, PlantModel
from .strips import Strip, strip_through
from .tables import Tables

# A lattice that is deeper than this is several rows, or a roof, and is fitted tier by tier.
MAX_DEPTH_M, MAX_TIERS = 6.5, 6
# So is one whose tiers differ by these factors, in the pitch of their columns or in their depth.
MAX_STEP_RATIOS = (1.08, 1.2)
# The detector saw a piece plainly if three quarters of its modules have this confidence.
MIN_SURE_CONFIDENCE = 0.88


@dataclass(frozen=True)
class Piece:
    """A stretch of a table, or with `is_tier` of one tier of it.

    A predicted piece has `model`, the stretch of a known table that it was copied from. It is `in_row` if it lies in
    that table's row or at the rows' pitch from it.
    """

    strip: Strip
    make: Make | None
    model: Strip | None = None
    is_tier: bool = False
    in_row: bool = False
    is_sure: bool = False  # whether the detector saw it plainly

    @property
    def cells(self) -> float:
        return self.strip.tiers * self.strip.length_m / float(self.strip.pitch_m.mean())

    @property
    def centre(self) -> np.ndarray:
        return self.strip.middle.mean(axis=0)


def _is_one_strip(steps: np.ndarray, tier: np.ndarray, tiers: int) -> bool:
    """Whether a table's tiers are few and even. Rows that stand close together are linked into one, and are not."""
    step_m = np.array([np.linalg.norm(steps[rows], axis=2).mean(axis=0) for rows in groups(tier)])
    is_shallow = step_m[:, 1].mean() * tiers <= MAX_DEPTH_M and tiers <= MAX_TIERS
    is_even = (step_m.max(axis=0) / step_m.min(axis=0) < MAX_STEP_RATIOS).all()
    return bool(is_shallow and is_even)


def _are_sure(tables: Tables, rows: np.ndarray) -> bool:
    return bool(np.quantile(tables.modules.confidence[rows], 0.25) >= MIN_SURE_CONFIDENCE)


def detected_pieces(tables: Tables, chosen: np.ndarray, plant: PlantModel) -> list[Piece]:
    """A piece for each chosen table, those with the most evidence first."""
    make_of, members, misread = plant.make_of(tables), groups(tables.table), plant.misread(tables)
    weight = tables.count * tables.mean(tables.modules.confidence * tables.steady)
    weight[make_of >= 0] *= 2
    pieces = []
    for table in np.flatnonzero(chosen)[np.argsort(-weight[chosen], kind="stable")]:
        rows, tiers = members[table], int(tables.shape[table, 1])
        if misread[rows].mean() < 0.5:
            rows = rows[~misread[rows]]
        make = plant.makes[make_of[table]] if make_of[table] >= 0 else None
        if _is_one_strip(tables.steps[rows], tables.place[rows, 1], tiers):
            strip = strip_through(tables.midpoints[rows], tables.steps[rows], tiers)
            pieces.append(Piece(strip, make, is_sure=_are_sure(tables, rows)))
        else:
            for tier in groups(tables.place[rows, 1]):
                steps = np.stack([tables.steps[rows[tier], 0], tables.sides[rows[tier], 1]], axis=1)
                strip = strip_through(tables.modules.centres[rows[tier]], steps, 1)
                pieces.append(Piece(strip, make, is_tier=True, is_sure=_are_sure(tables, rows[tier])))
    return pieces
