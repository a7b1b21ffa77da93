"""One set of outlines from the detector's and those of fitted tables."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..geometry.lattice import in_sides, inverse
from ..geometry.modules import INFERRED, Modules, sides
from ..geometry.overlaps import best_of_clashing, clashes

# In sides. A detection this close to a fitted cell is the better outline of the two; one within the second figure
# is the same module, badly drawn.
AGREES, SAME_MODULE = 0.14, 0.4
# A detection this close to a cell bears the fit out. For each that does, so many may contradict it.
BEARS_OUT, MAX_CONTRADICTED = 0.25, 0.4
# Detections in no more than this share of its cells can't speak against a fit.
FEW = 0.15
# An error in size counts this much beside an error in place.
SIZE_WEIGHT = 0.7
# Of two fits that clash the larger wins. Each standard deviation of its seams counts as so many modules.
MODULES_PER_SIGMA = 2


@dataclass(frozen=True)
class FittedTable:
    """The outcome of one fit."""

    modules: Modules
    significance: float  # of its seams together, in standard deviations
    is_usual: bool  # whether it has the shape of many other tables of the plant


def modules_of(fitted: list[FittedTable]) -> Modules:
    return Modules.concatenate([table.modules for table in fitted])


def _disagreement(corners: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """How far each outline's centre or size is from its cell's, in the cell's sides."""
    to_sides = inverse(sides(cells))
    offset = np.abs(in_sides(corners.mean(axis=1) - cells.mean(axis=1), to_sides)).max(axis=1)
    size = np.abs(in_sides(sides(corners), to_sides[:, None])).max(axis=2)
    return np.maximum(offset, np.abs(size - 1).max(axis=1) * SIZE_WEIGHT)


def is_borne_out(fitted: Modules, believed: Modules) -> bool:
    """Whether a fitted table agrees with far more of the detector's believed modules than it contradicts."""
    module, cell = clashes(believed.corners, fitted.corners)
    agreeing = np.unique(module[_disagreement(believed.corners[module], fitted.corners[cell]) < BEARS_OUT])
    return len(np.setdiff1d(module, agreeing)) <= max(MAX_CONTRADICTED * len(agreeing), FEW * len(fitted))


def free_cells(fitted: list[FittedTable], settled: Modules) -> Modules:
    """The modules of fitted tables that clash with no settled module, and with none of a better fit."""
    cells, sizes = modules_of(fitted), np.array([len(table.modules) for table in fitted], int)
    merit = np.repeat(sizes + MODULES_PER_SIGMA * np.array([table.significance for table in fitted]), sizes)
    free = np.delete(np.arange(len(cells)), clashes(cells.corners, settled.corners)[0])
    return cells[free[best_of_clashing(cells.corners[free], merit[free])]]


def _with_detections(cells: Modules, loose: Modules) -> Modules:
    """Fitted cells with the confidence and origin of the detections on them, and their outlines where they agree."""
    module, cell = clashes(loose.corners, cells.corners)
    disagreement = _disagreement(loose.corners[module], cells.corners[cell])
    # Where several lie on one cell, the closest is written last.
    order = np.argsort(-disagreement, kind="stable")
    module, cell, disagreement = module[order], cell[order], disagreement[order]
    same, agrees = disagreement < SAME_MODULE, disagreement < AGREES

    corners, confidence, origin = cells.corners.copy(), cells.confidence.copy(), cells.origin.copy()
    confidence[cell[same]] = loose.confidence[module[same]]
    origin[cell[same]] = loose.origin[module[same]]
    corners[cell[agrees]] = loose.corners[module[agrees]]
    return replace(cells, corners=corners, confidence=confidence, origin=origin)


def _under(cells: Modules, detections: Modules) -> np.ndarray:
    """Whether each detection clashes with any of the cells."""
    return np.isin(np.arange(len(detections)), clashes(detections.corners, cells.corners)[0])


def merge(detections: Modules, settled: np.ndarray, believed: np.ndarray, fitted: list[FittedTable]) -> Modules:
    """Combine detections and fits. Where they clash, the first of these wins:

    a fitted table of a usual shape, a `settled` detection, any other fitted table, a `believed` detection.
    """
    usual = modules_of([table for table in fitted if table.is_usual])
    settled = settled & ~_under(usual, detections)
    cells = free_cells(fitted, detections[settled])
    left_over = believed & ~settled & ~_under(cells, detections)
    cells = _with_detections(cells, detections[~settled])
    return Modules.concatenate([detections[settled], cells, detections[left_over]])


def without_inferred_doubles(modules: Modules) -> Modules:
    """Two parts of one table that were completed apart both grow into the gap between them."""
    inferred = np.flatnonzero(modules.origin == INFERRED)
    involved = np.union1d(inferred, clashes(modules.corners[inferred], modules.corners)[1])
    merit = modules.confidence[involved] + (modules.origin[involved] != INFERRED)
    return modules[np.delete(np.arange(len(modules)), involved[~best_of_clashing(modules.corners[involved], merit)])]
