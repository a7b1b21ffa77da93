"""Aligning detected modules with another layout, and pairing them with its modules."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from ..errors import AlignmentError
from ..geometry.lattice import in_sides, inverse
from ..geometry.modules import Modules, outlines, sides
from ..raster.footprint import covers, trusted
from . import solver
from .painting import Layout

# Two surveys that are each 5 m off can be 10 m apart.
REACH_M = 12
# Up to this far, a layout that is out of reach is recognised and refused, and not matched some rows wrong. That takes
# a few modules that don't fit within reach, and nearly none that don't fit out there.
FAR_M, MIN_MISFITS, FAR_MISFIT_SHARE = 100, 6, 0.25
# From this many modules, comparing every cell would take seconds.
MANY = 50_000
# Two outlines are one module if their centres are within this share of its sides, and their widths agree as well.
SAME_PLACE, SAME_WIDTH = 0.4, 0.25
# A tracker at 65° looks this much narrower than a flat one.
MAX_TILT_RATIO = 2.4
# A drawing that fits this near to where it lies was drawn there.
IN_PLACE_M = 0.6
# Outlines that are off by less than a pixel of the detector stay exactly as they were given.
NEGLIGIBLE_M = 0.08
# Unevenness is measured on runs of modules, in which the detector's noise averages out. What is left of that noise
# is `UNEVEN_M`.
RUN_COLS, MIN_RUNS, UNEVEN_SAMPLE, UNEVEN_M = 6, 12, 3000, 0.007


def fit_layouts(
    modules: Modules, footprint: shapely.Geometry, target: Layout, loose: bool = False
) -> solver.Fit | None:
    """Where the target has these addressed modules, or None if it has no ground in common with them.

    A `loose` target encloses ground as well as modules. One that plainly lies out of reach raises `AlignmentError`.
    """
    footprint, whole = trusted(footprint, modules.corners)
    fit = _fit_near(np.zeros(2), modules, footprint, whole, target, loose)
    # Part of a flight always fits a drawing better on being slid into its middle.
    if fit is None or (not whole and target.footprint is None):
        return fit
    _check_reach(fit, modules, footprint, whole, target, loose)
    if whole and target.footprint is not None and trusted(target.footprint, target.shapes)[1]:
        return _despite_changes(fit, modules, footprint, target)
    return fit


def _despite_changes(fit: solver.Fit, modules: Modules, footprint: shapely.Geometry, target: Layout) -> solver.Fit:
    """The fit of two whole surveys, with its rivals if rows were built or taken down between them.

    A wrong shift can push such rows onto ground that the other flight didn't see. So see what fits if that is bare.
    """
    if _tally(fit, modules, footprint, target)[1] < np.sqrt(len(modules)) / 2:
        return fit
    ground = (footprint | target.footprint).envelope.buffer(FAR_M)
    other = _fit_near(np.zeros(2), modules, ground, False, replace(target, footprint=ground), False) or fit
    rivals_m = np.vstack([fit.rivals_m, np.vstack([(0, 0), other.rivals_m]) + other.typical_m - fit.typical_m])
    fit = replace(fit, rivals_m=rivals_m[np.linalg.norm(rivals_m, axis=1) > solver.RIVAL_M])
    return _by_unevenness(fit, modules, target.shapes.mean(axis=1)) if fit.ambiguous else fit


def _check_reach(
    fit: solver.Fit, modules: Modules, footprint: shapely.Geometry, whole: bool, target: Layout, loose: bool
) -> None:
    starts_m = _far_starts(modules.corners, target.shapes)
    if not len(starts_m):
        return
    hits, misfits = _tally(fit, modules, None if whole else footprint, target)
    for start_m in starts_m if misfits >= MIN_MISFITS else ():
        if far := _fit_near(start_m, modules, footprint, whole, target, loose):
            far_hits, far_misfits = _tally(far, modules, None if whole else footprint, target)
            if far_hits >= hits and far_misfits < FAR_MISFIT_SHARE * misfits:
                raise AlignmentError(
                    f"{target.name} lies about {solver.in_words(far.typical_m)} of this flight, beyond the {REACH_M} m "
                    "that are aligned. Check the coordinate systems of both, and move one nearer to the other."
                )


def _far_starts(corners: np.ndarray, shapes: np.ndarray | shapely.Geometry) -> np.ndarray:
    """The shifts out of reach that lay a corner of one layout's bounds on that of the other's."""
    points = [corners.reshape(-1, 2), shapes.reshape(-1, 2) if isinstance(shapes, np.ndarray) else shapes.bounds]
    own, other = (np.quantile(np.reshape(each, (-1, 2)), [0, 1], axis=0) for each in points)
    starts_m = np.unique(2 * np.rint(np.array(list(product(*(other - own).T))) / 2), axis=0)
    apart_m = np.abs(starts_m).max(axis=1)
    return starts_m[(apart_m >= REACH_M) & (apart_m <= FAR_M)]


def _tally(fit: solver.Fit, modules: Modules, part: shapely.Geometry | None, target: Layout) -> tuple[int, int]:
    """How many modules land on the target, and how many of either don't. Of a `part`, only on ground that both saw."""
    places = modules.centres + fit.at(modules.centres)
    if not isinstance(target.shapes, np.ndarray):
        hit = covers(target.shapes, places[:, None])
        return hit.sum(), (~hit).sum()
    others = target.shapes.mean(axis=1)
    distances_m, nearest = KDTree(others, balanced_tree=False).query(places, distance_upper_bound=IN_PLACE_M)
    hit = np.isfinite(distances_m)
    own, theirs = places[~hit], np.delete(others, nearest[hit], axis=0)
    if part is None:
        return hit.sum(), len(own) + len(theirs)
    return hit.sum(), covers(target.footprint, own[:, None]).sum() + covers(part, theirs[:, None] - fit.typical_m).sum()


def _fit_near(
    start_m: np.ndarray, modules: Modules, footprint: shapely.Geometry, whole: bool, target: Layout, loose: bool
) -> solver.Fit | None:
    source, centres = Layout(modules.corners, footprint), modules.centres
    places, scores, total, subject_m2 = [], [], np.zeros(()), 0.0
    for rows, box in solver.cells_around(centres, thinned=len(centres) > MANY):
        view, other = source.view(box), target.view(solver.grown(box, REACH_M) + np.tile(start_m, 2))
        subject = view.values * view.known
        subject_m2 += subject.sum() / solver.PX_PER_M**2
        if not other.known.any():
            continue
        if loose:
            view, other = solver.View(np.ones_like(subject), subject), other._replace(known=np.ones_like(other.known))
        score, overlap = solver.compare(view, other, subject)
        places.append(centres[rows].mean(axis=0))
        scores.append(solver.levelled(score, overlap))
        total = total + overlap
    if total.max() < 1:
        return None
    # A drawing is of the whole plant, and so is another survey if this one is.
    fit = solver.agree(np.array(places), scores, total, subject_m2 if whole or target.footprint is None else None)
    fit = replace(fit, shifts_m=fit.shifts_m + start_m)
    if fit.ambiguous and isinstance(target.shapes, np.ndarray):
        return _by_unevenness(fit, modules, target.shapes.mean(axis=1))
    return fit


def _by_unevenness(fit: solver.Fit, modules: Modules, others: np.ndarray) -> solver.Fit:
    """No plant is built to the centimetre. Among equal shifts, one at which its unevenness matches is the answer."""
    run = np.unique(modules.table.astype(np.int64) << 32 | modules.col // RUN_COLS, return_inverse=True)[1]
    sample = run % (1 + len(run) // UNEVEN_SAMPLE) == 0
    centres, run = modules.centres[sample], run[sample]
    places, cell = centres + fit.at(centres), KDTree(fit.centres).query(centres)[1]
    tree = KDTree(others, balanced_tree=False)
    offsets = np.vstack([(0, 0), fit.rivals_m])
    offsets = offsets[np.unique(np.rint(offsets / IN_PLACE_M), axis=0, return_index=True)[1]]
    scatter_m = np.full(len(offsets), np.inf)
    for row, offset in enumerate(offsets):
        distances, nearest = tree.query(places + offset, distance_upper_bound=IN_PLACE_M)
        near = np.isfinite(distances)
        runs = pd.DataFrame(others[nearest[near]] - places[near]).groupby([cell[near], run[near]]).mean()
        if len(runs) >= MIN_RUNS and near.mean() > 0.25:
            offsets[row] = runs.median()
            scatter_m[row] = np.mean(np.linalg.norm(runs - runs.groupby(level=0).transform("mean"), axis=1))
    best = scatter_m.argmin()
    next_m = scatter_m[np.linalg.norm(offsets - offsets[best], axis=1) > solver.RIVAL_M].min(initial=np.inf)
    if np.isfinite(next_m) and next_m > 1.5 * scatter_m[best] + UNEVEN_M:
        return solver.Fit(fit.centres, fit.shifts_m + offsets[best], np.empty((0, 2)))
    return fit


def fit_drawing(
    modules: Modules, footprint: shapely.Geometry, drawing: Layout, loose: bool = False
) -> solver.Fit | None:
    """Like `fit_layouts`, but a drawing that fits as well where it lies as anywhere else is left there."""
    fit = fit_layouts(modules, footprint, drawing, loose)
    if fit and fit.ambiguous and np.linalg.norm(fit.least().typical_m) < IN_PLACE_M:
        return replace(fit.least(), rivals_m=np.empty((0, 2)))
    return fit


def pair_modules(modules: Modules, others: np.ndarray, expected_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each addressed module, its row among the other corners or -1, and the shift to there, refined per table."""
    centres, vectors = modules.centres, sides(modules.corners)
    other_centres = others.mean(axis=1)
    tree = KDTree(other_centres, balanced_tree=False)
    stretch = solver.stretch_of(centres, modules.table)
    to_sides = np.linalg.inv(vectors)

    def paired(shift_m: np.ndarray, within: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        nearest = tree.query(centres + shift_m)[1]
        offsets = other_centres[nearest] - centres
        apart = np.abs(np.einsum("ni,nij->nj", offsets - shift_m, to_sides)).max(axis=1)
        return np.where(apart < within, nearest, -1), offsets, apart

    partner, offsets, _ = paired(expected_m, 0.5)
    if (partner < 0).all():
        return partner, expected_m
    measured = pd.DataFrame(np.where(partner[:, None] >= 0, offsets, np.nan)).groupby(stretch).median()
    shift_m = solver.refine(centres, stretch, measured.to_numpy())
    partner, _, apart = paired(shift_m, SAME_PLACE)
    partner[np.abs(_size_ratios(vectors, others[partner])[:, 0] - 1) > SAME_WIDTH] = -1
    nearest_first = np.argsort(apart)
    partner[nearest_first[pd.Index(partner[nearest_first]).duplicated()]] = -1
    return partner, shift_m


def _size_ratios(vectors: np.ndarray, others: np.ndarray) -> np.ndarray:
    """How much longer the other outlines are along each of these sides, whichever corner they start at."""
    return np.abs(sides(others) @ np.linalg.inv(vectors)).max(axis=1)


def tilted_like(modules: Modules, others: np.ndarray, shift_m: np.ndarray | float = 0.0) -> Modules:
    """The addressed modules with each table turned about its axis until it looks as wide as the others there.

    That is done column by column, since a register has the two ends of a table from different flights.
    """
    centres, vectors = modules.centres, sides(modules.corners)
    nearest = KDTree(others.mean(axis=1), balanced_tree=False).query(centres + shift_m)[1]
    along, across = _size_ratios(vectors, others[nearest]).T
    alike = (np.abs(along - 1) < SAME_WIDTH / 2) & (np.abs(np.log(across)) < np.log(MAX_TILT_RATIO))
    columns = pd.Series(np.where(alike, across, np.nan)).groupby([modules.table, modules.col])
    ratio = columns.transform("median").fillna(1).to_numpy()
    tiers = pd.Series(modules.tier).groupby(modules.table)
    from_axis = modules.tier - (tiers.transform("min") + tiers.transform("max")).to_numpy() / 2
    centres = centres + vectors[:, 1] * ((ratio - 1) * from_axis)[:, None]
    vectors[:, 1] *= ratio[:, None]
    return replace(modules, corners=outlines(centres, vectors))


def at_others(modules: Modules, partner: np.ndarray, shift_m: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The shifts of `pair_modules` for the other corners: each takes its partner's, or the nearest module's."""
    paired = partner >= 0
    result = np.full((len(others), 2), np.nan)
    result[partner[paired]] = shift_m[paired]
    rest = np.isnan(result[:, 0])
    if rest.any():
        tree = KDTree((modules.centres + shift_m)[paired], balanced_tree=False)
        result[rest] = shift_m[paired][tree.query(others[rest].mean(axis=1))[1]]
    return result


def align_given(given: Modules, detected: Modules, footprint: shapely.Geometry) -> tuple[Modules, list[str]]:
    """The given modules, moved table by table onto the detected and addressed ones, and what to tell the user.

    Each takes the `confidence` of the detected module that has its centre in it, by which a later survey misses it.
    """
    kept = "The given modules were used where they lie, because {}. Check them against the raster."
    fit = None
    if len(given) and len(detected):
        fit = fit_drawing(tilted_like(detected, given.corners), footprint, Layout(given.corners))
    if fit is None:
        return given, [kept.format("no modules were detected near them")]
    if fit.ambiguous:
        return given, [kept.format("they fit the detected ones equally well at several shifts")]
    expected_m = fit.at(detected.centres)
    detected = tilted_like(detected, given.corners, expected_m)
    partner, shift_m = pair_modules(detected, given.corners, expected_m)
    if (partner >= 0).sum() < min(len(given), len(detected)) / 2:
        return given, [kept.format("too few of them match a detected module")]
    moves = -at_others(detected, partner, shift_m, given.corners)
    places = given.centres + moves
    nearest = KDTree(detected.centres, balanced_tree=False).query(places)[1]
    apart = in_sides(detected.centres[nearest] - places, inverse(sides(given.corners)))
    given = replace(given, confidence=np.where(np.abs(apart).max(axis=1) < 0.5, detected.confidence[nearest], np.nan))
    if np.median(np.linalg.norm(moves, axis=1)) < NEGLIGIBLE_M:
        return given, []
    note = f"The given modules were moved {solver.in_words(np.median(moves, axis=0))} to fit the thermal raster."
    return replace(given, corners=given.corners + moves[:, None]), [note]
