"""Which of the detector's tables are clear enough to learn the plant from, and which are believed at all."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree
from scipy.special import logit

from ..geometry.lattice import alike
from .evidence import Evidence
from .plant import PlantModel
from .table_map import OFF_MAP
from .tables import Tables

MIN_CLEAR_MODULES, MIN_LARGE_MODULES = 6, 20
MIN_COMMON_SHARE = 0.1
MIN_WHOLE_SETTLED = 0.9
MIN_CLEAR_CONFIDENCE = 0.85
MIN_CLEAR_FILL, MIN_CLEAR_STEADY = 0.6, 0.5
# A module speaks for its table by as much as the log odds of its confidence exceed the first figure, and a table is
# believed once its modules add up to the second. Without a make it takes three sure modules, a roof's smallest array.
WITH_MAKE = (0.8, 1.0)
WITHOUT_MAKE = (1.5, 3.1)
MAX_CONFIDENCE = 0.95
# A make speaks for a small table only this near to one of the plant's clear tables. Perspective changes the modules'
# size from row to row, so a table also fits if it is like a clear one this near.
NEAR_M = 9.0
# A table that is out of line with a row by this share of the rows' pitch stands in the aisle.
AISLE = (0.3, 0.7)
# A point is beside a table, and not on it, from this share of the table's depth away from its middle line.
MIN_BESIDE_DEPTHS = 0.6
# In steps from a module: the near half of the next cell, since the far half may lie on the next table. That cell is
# empty if no centre is within the second figure of its own.
NEAR_HALF, MIN_EMPTY_STEPS = np.array([[0.6], [0.8], [1.0]]), 0.45


def substantial_tables(tables: Tables) -> np.ndarray:
    """Tables that are large and full enough to show a make."""
    return (tables.count >= MIN_CLEAR_MODULES) & (tables.fill >= MIN_CLEAR_FILL)


def clear_tables(tables: Tables) -> np.ndarray:
    """Tables of many sure modules in an even grid."""
    even = tables.mean(tables.steady) >= MIN_CLEAR_STEADY
    sure = tables.mean(tables.modules.confidence) >= MIN_CLEAR_CONFIDENCE
    return substantial_tables(tables) & even & sure


def settled_modules(tables: Tables, clear: np.ndarray, plant: PlantModel) -> np.ndarray:
    """The modules that no fit may replace: sure ones, in large tables or clear ones of a common make.

    A small table of a rare make may be a stretch of another whose tiers were misread.
    """
    trusted = (tables.count >= MIN_LARGE_MODULES) | (clear & (plant.share_of(tables) >= MIN_COMMON_SHARE))
    return trusted[tables.table] & ~plant.misread(tables) & (tables.modules.confidence >= MIN_CLEAR_CONFIDENCE)


def _open_sides(tables: Tables, clear: np.ndarray, evidence: Evidence) -> np.ndarray:
    """The row of a module for each of its sides beyond which the table map goes on, but no clear table does."""
    centres, steps = tables.modules.centres, np.concatenate([tables.steps, -tables.steps], axis=1)
    away_m, _ = cKDTree(centres[clear[tables.table]]).query(centres[:, None] + steps, distance_upper_bound=2)
    row, side = np.nonzero(away_m > MIN_EMPTY_STEPS * tables.step_m[tables.table].min(axis=1, keepdims=True))
    near_half = centres[row, None] + steps[row, side, None] * NEAR_HALF
    return row[np.nan_to_num(evidence.table_map.at(near_half)).min(axis=1) > OFF_MAP]


def whole_tables(
    tables: Tables, clear: np.ndarray, settled: np.ndarray, plant: PlantModel, evidence: Evidence
) -> np.ndarray:
    """Clear tables that need no fit: those of a usual shape, and steady ones that end where the table map does."""
    is_closed = tables.mean(tables.steady) == 1
    is_closed[tables.table[_open_sides(tables, clear, evidence)]] = False
    usual = (tables.fill == 1) & plant.has_usual_shape(tables) & (tables.mean(plant.misread(tables)) == 0)
    return clear & (tables.mean(settled) >= MIN_WHOLE_SETTLED) & (usual | is_closed)


def beside_rows(
    points: np.ndarray, tables: Tables, known: np.ndarray, plant: PlantModel
) -> tuple[np.ndarray, np.ndarray]:
    """For (N, 2) points: the distance to the nearest known table's middle line, and whether they are in its aisle."""
    rows = np.flatnonzero(known[tables.table])
    if not len(rows):
        return np.full(len(points), np.inf), np.zeros(len(points), bool)
    midpoints = tables.midpoints[rows]
    distance_m, nearest = cKDTree(midpoints).query(points)
    table = tables.table[rows[nearest]]
    along_m = np.abs(np.vecdot(points - midpoints[nearest], tables.direction[table]))
    beside = (along_m < tables.step_m[table, 0]) & (distance_m > MIN_BESIDE_DEPTHS * tables.depth_m[table])
    out_of_line = distance_m / plant.row_pitch_of(tables)[table]
    return distance_m, beside & (out_of_line > AISLE[0]) & (out_of_line < AISLE[1])


def _like_their_neighbours(tables: Tables, models: np.ndarray) -> np.ndarray:
    """Tables most of whose modules have the size and direction of the nearest module of the `models`."""
    known, asked = np.flatnonzero(models[tables.table]), np.flatnonzero(~models[tables.table])
    centres = tables.modules.centres
    away_m, nearest = cKDTree(centres[known]).query(centres[asked], distance_upper_bound=NEAR_M)
    near = np.isfinite(away_m)
    is_like = np.zeros(len(centres), bool)
    is_like[asked[near]] = alike(tables.sides[asked[near]], tables.sides[known[nearest[near]]])
    return tables.mean(is_like) > 0.5


def fitting_tables(tables: Tables, clear: np.ndarray, plant: PlantModel) -> np.ndarray:
    """Tables like the plant's that stand where such a table could."""
    distance_m, in_aisle = beside_rows(tables.mean(tables.midpoints), tables, clear, plant)
    at_home = (distance_m < NEAR_M) | (tables.count >= MIN_CLEAR_MODULES)
    of_a_make = (plant.make_of(tables) >= 0) & at_home
    return (of_a_make | _like_their_neighbours(tables, clear)) & ~in_aisle


def _has_evidence(tables: Tables, doubt: float, needed: float) -> np.ndarray:
    log_odds = logit(np.minimum(tables.modules.confidence, MAX_CONFIDENCE))
    return tables.count * (tables.mean(log_odds) - doubt) >= needed


def believed_tables(tables: Tables, clear: np.ndarray, fitting: np.ndarray) -> np.ndarray:
    """Tables whose modules are evidence enough. One that is not among the `fitting_tables` needs far more.

    Where all arrays are too small to be clear, as on houses, those that need no help vouch for their like.
    """
    on_their_own = clear | _has_evidence(tables, *WITHOUT_MAKE)
    vouched_for = fitting | _like_their_neighbours(tables, on_their_own & ~clear)
    return on_their_own | (vouched_for & _has_evidence(tables, *WITH_MAKE))
