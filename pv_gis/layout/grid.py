"""The grid step, for every detector: learn the plant from its clear tables, and fit the other tables as wholes."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..detectors.base import Detector
from ..geometry.modules import Modules, groups
from ..raster.source import Raster
from ..work import Work
from .belief import (
    believed_tables,
    clear_tables,
    fitting_tables,
    settled_modules,
    substantial_tables,
    whole_tables,
)
from .cells import fill_cells
from .evidence import Evidence
from .extent import MAX_FOLLOWED_M
from .fitting import fit_pieces
from .gaps import without_gaps
from .hot_strings import hot_strings, incomplete_tables
from .merging import FittedTable, free_cells, merge, without_inferred_doubles
from .outliers import without_outliers
from .pieces import Piece, detected_pieces
from .plant import PlantModel, learn_plant
from .prediction import predicted_pieces
from .strays import extra_tiers, stray_modules, without_overhanging
from .table_map import TableMap
from .tables import Tables, group_into_tables
from .unmapped import find_unmapped

# A task owns the tables that have their centre in one square. Its size is fixed, so that no option changes the result.
TASK_M = 128
CONTEXT_M = 30
# Each round predicts the rows beside those that the last one found.
MAX_ROUNDS = 12
# Fewer modules don't give a table's heading well enough to follow it. It is predicted from its make instead.
MIN_PIECE_MODULES = 4


@dataclass(frozen=True)
class Survey:
    """What every task needs to look at the raster."""

    raster: Raster
    detector: Detector
    table_map: TableMap

    def near(self, points: np.ndarray) -> Survey:
        """With only as much of the map as a table through these (N, 2) points can reach."""
        bounds = [*(points.min(axis=0) - MAX_FOLLOWED_M), *(points.max(axis=0) + MAX_FOLLOWED_M)]
        return replace(self, table_map=self.table_map.near(bounds))

    def evidence(self) -> Evidence:
        return Evidence.of(self.raster, self.detector, self.table_map)


def _around(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Which centres lie in or near the box around some points."""
    return ((centres > points.min(axis=0) - CONTEXT_M) & (centres < points.max(axis=0) + CONTEXT_M)).all(axis=1)


def _fit_task(task: tuple[Survey, list[Piece], Modules]) -> list[FittedTable]:
    survey, pieces, detections = task
    return fit_pieces(pieces, detections, survey.evidence())


def _fit_tables(pieces: list[Piece], detections: Modules, survey: Survey, work: Work) -> list[FittedTable]:
    centres, tasks = detections.centres, []
    for rows in groups(np.reshape([piece.centre for piece in pieces], (-1, 2)) // TASK_M):
        own = [pieces[row] for row in rows]
        points = np.concatenate([piece.strip.middle for piece in own])
        tasks.append((survey.near(points), own, detections[_around(points, centres)]))
    return [table for fitted in work.map("Fitting tables", _fit_task, tasks) for table in fitted]


def _with_detected_tables(modules: Modules, survey: Survey, work: Work) -> Modules:
    """Keep the whole tables, fit the others from what the detector found of them, and drop the phantoms."""
    evidence = survey.evidence()
    tables = group_into_tables(modules)
    strays = stray_modules(tables, evidence.table_map.at(modules.centres))
    if strays.any():
        modules = modules[~strays]
        tables = group_into_tables(modules)
    clear = clear_tables(tables)
    plant = learn_plant(tables, clear)
    tables = plant.oriented(tables)
    fitting = fitting_tables(tables, clear, plant)
    believed = believed_tables(tables, clear, fitting)
    settled = settled_modules(tables, clear, plant)
    whole = whole_tables(tables, clear, settled, plant, evidence)

    voters = modules[believed[tables.table] & tables.steady]
    worth_a_fit = ~whole & (believed | fitting) & (tables.count >= MIN_PIECE_MODULES)
    fitted = _fit_tables(detected_pieces(tables, worth_a_fit, plant), voters, survey, work)
    if not (believed & substantial_tables(tables)).any():
        # With no clear table to learn from, the largest that can be fitted from doubtful ones takes its place.
        doubtful = detected_pieces(tables, ~believed & (tables.count > 1), plant)
        fitted += sorted(_fit_tables(doubtful, voters, survey, work), key=lambda table: len(table.modules))[-1:]

    return merge(modules, settled, believed[tables.table], fitted)


def _without_extra_tiers(modules: Modules) -> Tables:
    tables = group_into_tables(modules)
    extra = extra_tiers(tables)
    return group_into_tables(modules[~extra]) if extra.any() else tables


def _with_predicted_tables(tables: Tables, survey: Survey, work: Work) -> Tables:
    """Add the tables of which the detector found nothing, where the plant's makes and rows lead to expect them."""
    tried = np.zeros((0, 2))
    for _ in range(MAX_ROUNDS):
        modules, plant = tables.modules, learn_plant(tables, substantial_tables(tables))
        unmapped = find_unmapped(survey.table_map, modules.corners, work)
        pieces = predicted_pieces(plant.oriented(tables), plant, unmapped, survey.evidence(), tried)
        added = free_cells(_fit_tables(pieces, modules, survey, work), modules)
        if not len(added):
            break
        tables = group_into_tables(Modules.concatenate([modules, added]))
        tried = np.concatenate([tried, [piece.centre for piece in pieces]])
    return tables


@dataclass(frozen=True)
class Filling:
    """The tables of one task, whose empty cells are to be filled."""

    survey: Survey
    plant: PlantModel
    modules: Modules
    incomplete: np.ndarray  # whether each module's table is ragged, or smaller than those of its make
    others: np.ndarray  # the outlines around them


def _fill_task(task: Filling) -> Modules:
    evidence, modules = task.survey.evidence(), task.modules
    if task.incomplete.any():
        taken = np.concatenate([modules.corners[~task.incomplete], task.others])
        modules = Modules.concatenate([modules, hot_strings(modules[task.incomplete], taken, task.plant, evidence)])
    modules = without_overhanging(fill_cells(modules, task.others, evidence), evidence)
    return without_gaps(modules, evidence)


def _with_cells_filled(tables: Tables, survey: Survey, work: Work) -> Modules:
    """Fill the tables' hot strings and single empty cells, snap them, and open the gaps that were filled."""
    modules, centres = tables.modules, tables.modules.centres
    plant = learn_plant(tables, substantial_tables(tables))
    incomplete = incomplete_tables(plant.oriented(tables), plant)[tables.table]
    tasks = []
    for rows in groups((tables.mean(centres) // TASK_M)[tables.table]):
        others = _around(centres[rows], centres)
        others[rows] = False
        tasks.append(
            Filling(survey.near(centres[rows]), plant, modules[rows], incomplete[rows], modules.corners[others])
        )
    return without_inferred_doubles(Modules.concatenate(list(work.map("Filling gaps", _fill_task, tasks))))


def apply_grid(detections: Modules, table_map: TableMap, raster: Raster, detector: Detector, work: Work) -> Modules:
    """Turn a raster's raw detections into its modules."""
    if not len(detections):
        return detections
    survey = Survey(raster, detector, table_map)
    modules = _with_detected_tables(without_outliers(detections), survey, work)
    if not len(modules):
        return modules
    tables = _with_predicted_tables(_without_extra_tiers(modules), survey, work)
    return _with_cells_filled(tables, survey, work)
