"""Laying a flight over the modules of earlier surveys, or refusing to."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import shapely
from scipy.spatial import KDTree

from ..errors import AlignmentError
from ..geometry.modules import Modules
from ..raster.footprint import CLEAR_M, covers
from . import solver
from .layouts import FAR_M, IN_PLACE_M, REACH_M, at_others, fit_layouts, pair_modules, tilted_like
from .painting import Layout

# Any lattice can be pulled onto another table by table. Only the same plant needs less pulling than this.
MAX_PULL_M = 0.35
# The shares of each survey's modules on common ground that the other must have. Plants grow, or lose tables.
MOST, SOME = 0.75, 0.4
NEARLY_ALL = 0.99
# A field further than this from the known ones is another plant.
MAX_FIELD_GAP_M = 1000
# Ground this far around an array shows that no further row follows.
SURROUNDINGS_M = 4.0
# Surveys that agree this well as they lie need no shift.
AGREEING_M = 0.1
# A flight with less than this share of its modules on known ground is a further block, which shares no corner.
MOST_KNOWN = 0.9
# The detector's own errors: a shift is ruled out only by more misfits than this.
STRAY_MODULES = 2
# So is one at which the modules scatter this many times as far, beyond the detector's noise.
LOOSER, NOISE_M = 1.5, 0.02
# Shifts are tried that put this many of the flight's modules on each of the register's. A sample sifts them first.
PROBES, SAMPLE, SHORTLIST = 3, 40, 60
_REMEDY = "Fly a corner of the array too, or give --shift with the metres east and north from this flight to the file."


@dataclass(frozen=True)
class Overlay:
    """`partner` is each of the flight's modules' row in the register, or -1.

    `moves_m` leads from each of the register's modules to where this flight has it, or would have it.
    """

    partner: np.ndarray
    moves_m: np.ndarray


class _Comparison:
    """The module centres of a flight and of the register, and the ground on which each would have seen a module."""

    def __init__(self, modules: Modules, footprint: shapely.Geometry, register: Layout) -> None:
        self.own, self.others = modules.centres, register.shapes.mean(axis=1)
        self.own_ground, self.other_ground = footprint.buffer(-CLEAR_M), shapely.buffer(register.footprint, -CLEAR_M)
        self.tree = KDTree(self.others, balanced_tree=False)

    def tally(self, shift_m: np.ndarray) -> tuple[int, int]:
        """Count the modules that coincide after a shift, and those that lie where the other survey saw none."""
        places = self.own + shift_m
        distances_m, nearest = self.tree.query(places, distance_upper_bound=IN_PLACE_M)
        hit = np.isfinite(distances_m)
        unmatched = np.delete(self.others, nearest[hit], axis=0) - np.median(np.atleast_2d(shift_m), axis=0)
        misfits = (
            covers(self.other_ground, places[~hit, None]).sum() + covers(self.own_ground, unmatched[:, None]).sum()
        )
        return int(hit.sum()), int(misfits)

    def scatter_m(self, shift_m: np.ndarray) -> float:
        """How far coinciding modules typically lie apart after a shift, beyond what they have in common."""
        distances_m, nearest = self.tree.query(self.own + shift_m, distance_upper_bound=IN_PLACE_M)
        hit = np.isfinite(distances_m)
        offsets_m = self.others[nearest[hit]] - (self.own + shift_m)[hit]
        return (
            float(np.median(np.linalg.norm(offsets_m - np.median(offsets_m, axis=0), axis=1))) if hit.any() else np.inf
        )

    def agrees_as_it_lies(self) -> bool:
        hits, misfits = self.tally(np.zeros(2))
        agreeing = np.isfinite(self.tree.query(self.own, distance_upper_bound=AGREEING_M)[0]).sum()
        return bool(misfits <= STRAY_MODULES < hits < 2 * agreeing)

    def likely_shifts(self, reach_m: float) -> np.ndarray:
        """The shifts within reach that put most of the flight's modules on the register's, the best first."""
        probes = self.own[np.linspace(0, len(self.own) - 1, PROBES + 2).astype(int)[1:-1]]
        shifts_m = np.concatenate([self.others[self.tree.query_ball_point(at, reach_m)] - at for at in probes])
        shifts_m = shifts_m[np.unique(np.rint(shifts_m / MAX_PULL_M), axis=0, return_index=True)[1]]
        sample = self.own[:: 1 + len(self.own) // SAMPLE]
        distances_m = self.tree.query(sample + shifts_m[:, None], distance_upper_bound=IN_PLACE_M)[0]
        return shifts_m[np.argsort(-np.isfinite(distances_m).sum(axis=1), kind="stable")[:SHORTLIST]]


def _check_no_rival(comparison: _Comparison, expected_m: np.ndarray, name: str) -> None:
    """Rows repeat, so a fit counts only if each shift that pairs as many modules, or is shorter, is ruled out.

    That takes an edge of the array, or a plant that is built unevenly enough to fit in one way only.
    """
    hits, misfits = comparison.tally(expected_m)
    typical_m = np.median(expected_m, axis=0)
    distance_m = float(np.linalg.norm(typical_m))
    loose_m = LOOSER * comparison.scatter_m(expected_m) + NOISE_M
    shifts_m = comparison.likely_shifts(distance_m)
    if hits < NEARLY_ALL * len(comparison.others):  # Otherwise no shift can pair as many.
        shifts_m = np.concatenate([shifts_m, comparison.likely_shifts(FAR_M)])
    for shift_m in shifts_m[np.linalg.norm(shifts_m - typical_m, axis=1) > solver.RIVAL_M]:
        rival_m = expected_m - typical_m + shift_m
        rival_hits, rival_misfits = comparison.tally(rival_m)
        is_as_likely = rival_hits >= hits or (np.linalg.norm(shift_m) < distance_m and rival_hits > SOME * hits)
        if is_as_likely and rival_misfits <= misfits + STRAY_MODULES and comparison.scatter_m(rival_m) < loose_m:
            raise AlignmentError(
                f"This flight fits {name} equally well or better if that lies {solver.in_words(shift_m)} of it, "
                f"so its modules can't be told apart safely. {_REMEDY}"
            )


def _check_field_beside(comparison: _Comparison, footprint: shapely.Geometry, register: Layout) -> None:
    """A flight without ground in common is a further field, unless it is far away or the known one misplaced."""
    if (gap_m := footprint.distance(register.footprint)) > MAX_FIELD_GAP_M:
        raise AlignmentError(
            f"{register.name} is not a survey of this plant: it lies {gap_m / 1000:,.1f} km away. Write to another "
            "file, or give --shift 0 0 if this is a further field of it."
        )
    surroundings = shapely.multipoints(comparison.own).convex_hull.buffer(SURROUNDINGS_M)
    for shift_m in comparison.likely_shifts(FAR_M)[:PROBES] if footprint.contains(surroundings) else ():
        hits, misfits = comparison.tally(shift_m)
        if misfits <= STRAY_MODULES < hits:
            raise AlignmentError(
                f"{register.name} has the same array {solver.in_words(shift_m)} of this flight, beyond the {REACH_M} m "
                "that are aligned. Give that with --shift, or --shift 0 0 if this is a further field."
            )


def _refined(shift_m: np.ndarray, modules: Modules, footprint: shapely.Geometry, register: Layout) -> np.ndarray:
    """A known shift for each module, adjusted to how the two surveys are stretched."""
    moved = tilted_like(replace(modules, corners=modules.corners + shift_m), register.shapes)
    try:
        fit = fit_layouts(moved, shapely.transform(footprint, lambda xy: xy + shift_m), register)
    except AlignmentError:  # It fits better out of reach, but where it lies is known.
        fit = None
    if fit is None or np.linalg.norm(fit.least().typical_m) > solver.RIVAL_M:
        return np.tile(shift_m, (len(modules), 1))
    return shift_m + fit.least().at(moved.centres)


def _pair(modules: Modules, expected_m: np.ndarray, register: Layout) -> tuple[Overlay, int]:
    """The overlay at about these shifts, and how many modules it pairs without pulling."""
    corners = np.asarray(register.shapes)
    modules = tilted_like(modules, corners, expected_m)
    partner, shift_m = pair_modules(modules, corners, expected_m)
    if (partner < 0).all():
        return Overlay(partner, np.tile(-np.median(expected_m, axis=0), (len(corners), 1))), 0
    pulls_m = (corners[partner].mean(axis=1) - modules.centres - expected_m)[partner >= 0]
    agreeing = int((np.linalg.norm(pulls_m - np.median(pulls_m, axis=0), axis=1) < MAX_PULL_M).sum())
    return Overlay(partner, -at_others(modules, partner, shift_m, corners)), agreeing


def _is_same_plant(comparison: _Comparison, overlay: Overlay, agreeing: int, is_drawing: bool) -> bool:
    there = covers(comparison.own_ground, (comparison.others + overlay.moves_m)[:, None]).sum()
    here = covers(comparison.other_ground, (comparison.own - np.median(overlay.moves_m, axis=0))[:, None]).sum()
    fewer, more = sorted([there, here])
    return bool(agreeing >= MOST * fewer and (is_drawing or agreeing >= SOME * more))


def lay_over(
    modules: Modules,
    footprint: shapely.Geometry,
    register: Layout,
    known_shift_m: np.ndarray | None = None,
    given_shift_m: np.ndarray | None = None,
    same_survey: bool = False,
    is_drawing: bool = False,
) -> Overlay:
    """Pair a flight's addressed modules with the register's, or raise `AlignmentError` where that would be a guess.

    `known_shift_m` is where an earlier run put these very pixels, and `given_shift_m` is the user's. Both lead from
    the flight to the register. With `is_drawing` the modules were given, and may be any part of what was flown.
    """
    shift_m = known_shift_m if given_shift_m is None else given_shift_m
    if not len(modules) or not len(register.shapes):
        moves_m = np.zeros((len(register.shapes), 2)) - (0 if shift_m is None else shift_m)
        return Overlay(np.full(len(modules), -1), moves_m)
    comparison = _Comparison(modules, footprint, register)
    other_plant = AlignmentError(
        f"{register.name} is not a survey of this plant: its modules don't fit these. Write to another file. "
        f"If it is this plant, and lies over {REACH_M} m off, give --shift with the metres east and north to it."
    )
    hits, misfits = comparison.tally(np.zeros(2))
    adds_ground = covers(register.footprint, comparison.own[:, None]).mean() < MOST_KNOWN
    expected_m, fit = np.zeros((len(modules), 2)), None
    if shift_m is not None:
        expected_m = _refined(shift_m, modules, footprint, register)
    elif hits + misfits <= STRAY_MODULES:
        _check_field_beside(comparison, footprint, register)
    elif not ((same_survey or adds_ground) and comparison.agrees_as_it_lies()):
        try:
            fit = fit_layouts(tilted_like(modules, register.shapes), footprint, register)
        except AlignmentError as error:
            raise AlignmentError(f"{error} Or give that distance with --shift, east and north.") from error
        if fit is None:
            raise other_plant
        expected_m = fit.at(modules.centres)

    overlay, agreeing = _pair(modules, expected_m, register)
    is_trusted = known_shift_m is not None and given_shift_m is None
    if not is_trusted and not _is_same_plant(comparison, overlay, agreeing, is_drawing):
        raise other_plant
    if fit and fit.ambiguous:
        raise AlignmentError(
            f"This flight fits {register.name} equally well one row or module further on, so its modules can't be "
            f"told apart safely. {_REMEDY}"
        )
    if fit:
        _check_no_rival(comparison, expected_m, register.name)
    return overlay
