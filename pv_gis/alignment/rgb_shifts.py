"""Where the RGB raster shows each module.

Two things tie the thermal layout to the picture, and neither needs to know what modules or ground look like.
Edges that run along the modules' outlines place a table exactly, but do so one module or row on as well. The colours
under that placement then tell modules from ground and shadow, and so show where the tables end.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from ..geometry.modules import Modules, groups
from ..raster.footprint import covers, merged, seen_in, trusted
from ..raster.source import Raster
from ..raster.tiles import patch_around, read_tile
from ..work import Work
from . import solver
from .painting import blurred, paint
from .rgb_colours import Colours
from .rgb_edges import PX_PER_M, Edges

REACH_M = 8
# A raster that is out of reach is followed this many times, by about a row each.
MORE_LOOKS, STEP_M = 3, 7.0
# Cells a side that are read together, so that the reach around them adds little.
CELLS_PER_READ = 3
# Coarser pixels don't show where one module ends and the next begins.
MAX_GSD_M = 1 / PX_PER_M
# Less than half of any module's width, so that a table can't slip to the next.
MAX_REFINE_M = 0.4
# A module whose outline lies on edges counts about as much as one whose colour is right.
MODULE_M2 = 2.0

NOT_COVERED = "The RGB raster doesn't cover this module."
NOT_FOUND = "The RGB raster is not aligned here: it doesn't show this table where the thermal raster has it."
AMBIGUOUS = "The RGB raster is not aligned: without a corner of the array, it fits as well one row or module on."


@dataclass(frozen=True)
class RgbShifts:
    """A row per module."""

    shift_m: np.ndarray  # (N, 2): where the RGB shows it minus where the thermal does; NaN where not aligned
    raster: np.ndarray  # index of the RGB raster that shows it, or -1
    note: np.ndarray  # why it is not aligned, or None


class _Cell(NamedTuple):
    box: np.ndarray
    stretches: list[np.ndarray]  # the corners of each
    around: np.ndarray  # the corners of all modules that may reach into the box


class _Scored(NamedTuple):
    scores: list[np.ndarray]  # per cell
    overlap: np.ndarray
    peaks: list[np.ndarray]  # per stretch: east, north and strength of each shift at which its edges fit
    seen: shapely.Geometry


def rgb_shifts(rgb: Sequence[Raster], modules: Modules, footprint: shapely.Geometry, work: Work) -> RgbShifts:
    """Align each RGB raster with addressed modules. A module takes the finest raster that is aligned with it."""
    count = len(modules)
    result = RgbShifts(np.full((count, 2), np.nan), np.full(count, -1), np.full(count, NOT_COVERED, dtype=object))
    centres = modules.centres
    footprint, whole = trusted(footprint, modules.corners)
    for index in sorted(range(len(rgb)), key=lambda index: rgb[index].gsd_m):
        raster = rgb[index]
        reach = shapely.Polygon(raster.outline).buffer(REACH_M)
        rows = np.flatnonzero(covers(reach, centres[:, None]))
        wanted = result.raster[rows] < 0
        if not wanted.any():
            continue
        if raster.gsd_m > MAX_GSD_M:
            note = f"The RGB raster is too coarse at {raster.gsd_m * 100:.0f} cm a pixel; fly it at 5 cm or finer."
            result.note[rows[wanted & (result.note[rows] == NOT_COVERED)]] = note
            continue
        shift_m, notes = _follow(raster.coarsened(PX_PER_M), modules[rows], footprint, whole, work)
        wanted &= notes != NOT_COVERED
        result.shift_m[rows[wanted]], result.note[rows[wanted]] = shift_m[wanted], notes[wanted]
        result.raster[rows[wanted & np.isfinite(shift_m[:, 0])]] = index
    return result


def _follow(
    raster: Raster, modules: Modules, footprint: shapely.Geometry, whole: bool, work: Work
) -> tuple[np.ndarray, np.ndarray]:
    """`_align`, and again from further on if the raster seems to be out of reach, and so some rows or modules wrong.

    The signs are a shift at the end of the reach, or a good part of a row that is left on bare ground.
    """
    start_m = np.zeros(2)
    shift_m, notes = _align(raster, modules, footprint, whole, work)
    for _ in range(MORE_LOOKS):
        found, lost = np.isfinite(shift_m[:, 0]), notes == NOT_FOUND
        if not found.any():
            break
        typical_m = np.median(shift_m[found], axis=0)
        at_end = np.abs(typical_m - start_m).max() > REACH_M - 1.5
        if lost.sum() > np.sqrt(len(modules)) / 2:
            away = modules.centres[found].mean(axis=0) - modules.centres[lost].mean(axis=0)
            start_m = typical_m + STEP_M * away / np.linalg.norm(away).clip(1)
        elif at_end:
            start_m = typical_m
        else:
            break
        further_m, further_notes = _align(raster.shifted(*-start_m), modules, footprint, whole, work)
        if not at_end and np.isfinite(further_m[:, 0]).sum() <= found.sum():
            break
        shift_m, notes = further_m + start_m, further_notes
    return shift_m, notes


def _align(
    raster: Raster, modules: Modules, footprint: shapely.Geometry, whole: bool, work: Work
) -> tuple[np.ndarray, np.ndarray]:
    """Each module's shift in one raster, and the note of those that have none."""
    centres = modules.centres
    cells, stretch = solver.cells_around(centres), solver.stretch_of(centres, modules.table)
    cell_centres = np.array([centres[rows].mean(axis=0) for rows, _ in cells])
    reads = groups(solver.cell_of(cell_centres) // CELLS_PER_READ)
    stretches, tasks = [], []
    for read in reads:
        near = modules.corners[_within(centres, _joint_box([cells[cell][1] for cell in read]))]
        task = []
        for rows, box in (cells[cell] for cell in read):
            own = [rows[one] for one in groups(stretch[rows])]
            stretches += own
            task.append(_Cell(box, [modules.corners[one] for one in own], near[_within(near.mean(axis=1), box)]))
        tasks.append(task)
    scored = list(work.map("Aligning the RGB raster", partial(_score, raster, footprint), tasks))
    fit = solver.agree(
        cell_centres[np.concatenate(reads)],
        [score for part in scored for score in part.scores],
        np.sum([part.overlap for part in scored], axis=0),
        MODULE_M2 * len(modules) if whole else None,
    )
    expected = fit.at(np.array([centres[rows].mean(axis=0) for rows in stretches]))
    all_peaks = [one for part in scored for one in part.peaks]
    measured = np.array([_nearest_peak(*pair) for pair in zip(all_peaks, expected, strict=True)])
    measured = measured[np.argsort([stretch[rows[0]] for rows in stretches])]
    found = np.isfinite(measured[stretch, 0])
    seen = merged(part.seen for part in scored).buffer(0.25)
    shift_m = solver.refine(centres, stretch, measured) if found.any() else np.zeros_like(centres)
    covered = covers(seen, modules.corners + shift_m[:, None])
    aligned = np.bincount(modules.table, found & covered) > np.bincount(modules.table, covered) / 2
    notes = np.where(aligned[modules.table], AMBIGUOUS if fit.ambiguous else None, NOT_FOUND)  # type: ignore[arg-type]
    notes[~covered] = NOT_COVERED
    shift_m[notes.astype(bool)] = np.nan
    return shift_m, notes


def _joint_box(boxes: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.min(boxes, axis=0)[:2], np.max(boxes, axis=0)[2:]])


def _within(centres: np.ndarray, box: np.ndarray) -> np.ndarray:
    return ((centres > box[:2] - 2) & (centres < box[2:] + 2)).all(axis=1)


def _nearest_peak(candidates: np.ndarray, expected: np.ndarray) -> np.ndarray:
    near = candidates[np.abs(candidates[:, :2] - expected).max(axis=1) < MAX_REFINE_M]
    return near[near[:, 2].argmax(), :2] if len(near) else np.full(2, np.nan)


def _score(raster: Raster, footprint: shapely.Geometry, cells: list[_Cell]) -> _Scored:
    # A module may reach out of its cell's box.
    patch = patch_around(solver.grown(_joint_box([cell.box for cell in cells]), REACH_M + 2), PX_PER_M, 0)
    tile = read_tile(raster, patch)
    edges = Edges.of(tile)
    colours = Colours.of(tile, edges.energy)
    all_peaks: list[np.ndarray] = []
    by_edges, views, placements = [], [], []
    for cell in cells:
        matches = [edges.match(corners, REACH_M) for corners in cell.stretches]
        all_peaks += map(edges.peaks, matches, cell.stretches)
        by_edges.append(solver.crests(np.sum(matches, axis=0), PX_PER_M // solver.PX_PER_M))
        views.append(solver.View(blurred(paint(cell.around, cell.box)), paint(footprint, cell.box)))
        # Edges alone may put a table one tier off, if its seams are faint and a shadow hides one side.
        both = by_edges[-1] / sum(map(len, cell.stretches)) + colours.contrast(
            views[-1], solver.grown(cell.box, REACH_M)
        )
        shift_m = solver.to_shift(np.array(divmod(both.argmax(), len(both))), len(both))
        placements.append(cell.box + np.tile(shift_m, 2))
    likeness = blurred(colours.likeness(views, placements))
    scores, overlaps = [], []
    for cell, view, edge_score in zip(cells, views, by_edges, strict=True):
        own = np.concatenate(cell.stretches)
        subject = paint(own, cell.box)
        subject *= MODULE_M2 * len(own) * solver.PX_PER_M**2 / max(subject.sum(), 1)
        window = colours.window(solver.grown(cell.box, REACH_M))
        score, overlap = solver.compare(view, solver.View(likeness[window], colours.known[window]), subject)
        scores.append(solver.levelled(score + MODULE_M2 * edge_score, overlap))
        overlaps.append(overlap)
    return _Scored(scores, np.sum(overlaps, axis=0), all_peaks, seen_in(tile, patch))
