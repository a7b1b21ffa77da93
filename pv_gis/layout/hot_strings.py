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
from .tables import Tables, group_into_tables

# A hot cell exceeds its table's level by this many times the scatter of the table's pixels.
MIN_EXCESS_SCATTERS = 3.0
# It exceeds the warmest ground on both sides by this share of that. A road or a roof would go on there.
MIN_EXCESS_OVER_GROUND = 0.3
# The ground is looked at this far beyond the table's depth.
GROUND_M = np.linspace(0.3, 2.0, 6)
# So many of those places may be a hot stone.
GROUND_OUTLIERS = 1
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


def _warmest_ground(cells: np.ndarray, make: Make, evidence: Evidence) -> np.ndarray:
    """The level of the ground across from each cell, on whichever side of its table that is warmer."""
    reach_m = make.tiers * make.step_m[1] + GROUND_M
    offsets = np.concatenate([reach_m, -reach_m])[:, None] * make.direction[::-1] * (1, -1)
    ground = evidence.image.at(cells.mean(axis=1)[:, None] + offsets)
    return np.sort(np.nan_to_num(ground, nan=-np.inf), axis=1)[:, -1 - GROUND_OUTLIERS]


def _hot_cells(table: np.ndarray, others: np.ndarray, make: Make, evidence: Evidence) -> np.ndarray:
    """Grow a table's outlines over the hot cells beside them, and return those cells."""
    pixels = evidence.image.at(points_in(table, 3, MIDDLE)).ravel()
    table_level = median_of_seen(pixels)
    min_excess = MIN_EXCESS_SCATTERS * median_of_seen(np.abs(pixels - table_level))
    grown = table
    for _ in range(MAX_COLUMNS_ADDED):
        lattice = fit_lattice(grown)
        cells = empty_cells(lattice, *snap(lattice), others)
        level = np.quantile(evidence.image.at(points_in(cells.corners, 4, MIDDLE)), MAX_COOLER_SHARE, axis=1)
        excess = level - table_level
        above_ground = level - _warmest_ground(cells.corners, make, evidence) > MIN_EXCESS_OVER_GROUND * excess
        continues_string = (len(grown) - len(table) >= MIN_HOT_CELLS) & (cells.support > 1)
        hot = cells[(excess > min_excess) & (above_ground | continues_string)]
        if not len(hot.corners):
            break
        grown = np.concatenate([grown, hot.corners[best_of_clashing(hot.corners, hot.support)]])
    return grown[len(table) :]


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
