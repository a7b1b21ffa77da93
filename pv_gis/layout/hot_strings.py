"""Strings that are so hot that they saturate the image. They show no seams, and a detector takes them for ground."""

from __future__ import annotations

import numpy as np

from ..geometry.lattice import fit_lattice, snap
from ..geometry.modules import INFERRED, Modules, groups, points_in
from ..geometry.overlaps import best_of_clashing
from .appearance import median_of_seen
from .belief import substantial_tables
from .cells import empty_cells
from .evidence import Evidence
from .plant import Make, PlantModel
from .table_map import OFF_MAP
from .tables import Tables, group_into_tables

# A hot cell exceeds its table's level by this many times the scatter of the table's pixels.
MIN_EXCESS_SCATTERS = 3.0
# It exceeds the warmest ground on both sides by this share of that. A road or a roof would go on there.
MIN_EXCESS_OVER_GROUND = 0.3
# The ground is looked at this far beyond the table's depth, which takes in the next aisles.
GROUND_M = np.linspace(0.3, 7.0, 20)
# This share of it may be warmer than what is taken for its warmest: a hot stone, or the next hot string.
MAX_WARMER_GROUND = 0.15
# At least this share of a string's cells must exceed the ground. The others need only continue it.
MIN_SHARE_ABOVE_GROUND = 0.6
# A cell's level is one that all but this share of its middle exceeds.
MAX_COOLER_SHARE, MIDDLE = 0.15, 0.7
# A detector finds a few hot modules by their neighbours' frames, so fewer hot cells than this are a gap.
MIN_HOT_CELLS = 4
# With its hot cells, a table must fill this share of a rectangle.
MIN_FILL = 0.95
MAX_COLUMNS_ADDED = 60
CONFIDENCE = 0.5


def incomplete_tables(tables: Tables, plant: PlantModel) -> np.ndarray:
    """Tables of a make that are ragged, lack a tier, or have none of its lengths."""
    make_of, (cols, tiers) = plant.make_of(tables), tables.shape.T
    complete = make_of < 0
    for number, make in enumerate(plant.makes):
        complete |= (make_of == number) & (tables.fill == 1) & (tiers == make.tiers) & np.isin(cols, make.lengths)
    return substantial_tables(tables) & ~complete


def _levels(cells: np.ndarray, evidence: Evidence) -> np.ndarray:
    return np.quantile(evidence.image.at(points_in(cells, 4, MIDDLE)), MAX_COOLER_SHARE, axis=1)


def _above_ground(cells: np.ndarray, table_level: float, make: Make, evidence: Evidence) -> np.ndarray:
    """Whether each cell is plainly hotter than the warmest ground across from it."""
    reach_m = make.tiers * make.step_m[1] + GROUND_M
    offsets = np.concatenate([reach_m, -reach_m])[:, None] * make.direction[::-1] * (1, -1)
    points = cells.mean(axis=1)[:, None] + offsets
    ground = np.sort(np.where(evidence.table_map.at(points) < OFF_MAP, evidence.image.at(points), np.nan), axis=1)
    rank = (np.isfinite(ground).sum(axis=1) * (1 - MAX_WARMER_GROUND)).astype(int)
    warmest, level = ground[np.arange(len(cells)), rank], _levels(cells, evidence)
    return level - warmest > MIN_EXCESS_OVER_GROUND * (level - table_level)


def _hot_cells(table: np.ndarray, others: np.ndarray, make: Make, evidence: Evidence) -> np.ndarray:
    """Grow a table's outlines over the hot cells beside them, and return those cells."""
    pixels = evidence.image.at(points_in(table, 3, MIDDLE)).ravel()
    table_level = float(median_of_seen(pixels))
    hot_level = table_level + MIN_EXCESS_SCATTERS * median_of_seen(np.abs(pixels - table_level))
    added = table[:0]
    for _ in range(MAX_COLUMNS_ADDED):
        lattice = fit_lattice(np.concatenate([table, added]))
        cells = empty_cells(lattice, *snap(lattice), others)
        cells = cells[_levels(cells.corners, evidence) > hot_level]
        continues_string = (len(added) >= MIN_HOT_CELLS) & (cells.support > 1)
        hot = cells[_above_ground(cells.corners, table_level, make, evidence) | continues_string]
        if not len(hot.corners):
            break
        added = np.concatenate([added, hot.corners[best_of_clashing(hot.corners, hot.support)]])
    is_string = _above_ground(added, table_level, make, evidence).sum() >= MIN_SHARE_ABOVE_GROUND * len(added)
    return added if is_string else added[:0]


def hot_strings(modules: Modules, others: np.ndarray, plant: PlantModel, evidence: Evidence) -> Modules:
    """Find the hot cells that complete the `incomplete_tables` that these modules form.

    `others` are the outlines around, which are not to be completed.
    """
    tables = plant.oriented(group_into_tables(modules))
    make_of, members = plant.make_of(tables), groups(tables.table)
    added = np.zeros((0, 4, 2))
    for table in np.flatnonzero(make_of >= 0):
        make = plant.makes[make_of[table]]
        taken = np.concatenate([modules.corners[tables.table != table], others, added])
        added = np.concatenate([added, _hot_cells(modules.corners[members[table]], taken, make, evidence)])
    hot = Modules.of(added, CONFIDENCE, INFERRED)
    if not len(hot):
        return hot

    completed = plant.oriented(group_into_tables(Modules.concatenate([hot, modules])))
    table_of_hot = completed.table[: len(hot)]
    is_string = np.bincount(table_of_hot, minlength=len(completed)) >= MIN_HOT_CELLS
    fits_the_plant = (completed.fill >= MIN_FILL) & (plant.make_of(completed) >= 0)
    return hot[(is_string & fits_the_plant)[table_of_hot]]
