"""Outlines on the ground along a table's long edge, which pass for one more tier."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..geometry.lattice import extremes
from ..geometry.modules import INFERRED, Modules, outlines, points_in
from .belief import MIN_CLEAR_CONFIDENCE, substantial_tables
from .evidence import Evidence
from .plant import learn_plant
from .table_map import ON_MAP
from .tables import Tables, group_into_tables

# A tier with fewer modules than this share of its table's fullest may be strays.
MAX_STRAY_SHARE = 0.34
# The table map knows a table if this share of its modules is on it.
MIN_SHARE_ON_MAP = 0.7
# Below this the table map is sure of the ground. On a faulty or half-hidden module it is only in doubt.
SURELY_OFF_MAP = 0.2


def _tier_labels(tables: Tables) -> np.ndarray:
    return tables.table * (tables.shape.max() + 1) + tables.place[:, 1]


def _tier_counts(tables: Tables) -> tuple[np.ndarray, np.ndarray]:
    """For each module, how many its tier has, and whether that is one of its table's outer tiers."""
    label, tier = _tier_labels(tables), tables.place[:, 1]
    return np.bincount(label)[label], (tier == 0) | (tier == tables.shape[tables.table, 1] - 1)


def stray_modules(tables: Tables, on_map: np.ndarray) -> np.ndarray:
    """Doubtful modules that cling to a table's long edge, in a tier that is far from full.

    `on_map` is the table map at each module. It counts against a module only in a table that the map knows.
    """
    (count, is_outer), label = _tier_counts(tables), _tier_labels(tables)
    fullest = extremes(tables.table, count)[1][tables.table]
    doubtful = np.bincount(label, tables.modules.confidence)[label] / count < MIN_CLEAR_CONFIDENCE
    off_map = (on_map < ON_MAP) & (tables.mean(on_map > ON_MAP) > MIN_SHARE_ON_MAP)[tables.table]
    return is_outer & (count < MAX_STRAY_SHARE * fullest) & (doubtful | off_map)


def extra_tiers(tables: Tables) -> np.ndarray:
    """The modules of an outer tier that was hardly detected, and makes its table deeper than the plant's others.

    A roof may well have a short extra tier. So it must be mostly inferred, or cling to a table of a usual shape.
    """
    label, is_detected = _tier_labels(tables), tables.modules.origin != INFERRED
    count, is_outer = _tier_counts(tables)
    detected = np.bincount(label, is_detected)[label]
    fullest = extremes(tables.table, detected)[1][tables.table]
    hardly_detected = is_outer & (detected < MAX_STRAY_SHARE * fullest)

    plant = learn_plant(tables, substantial_tables(tables) & (tables.mean(hardly_detected) == 0))
    one_tier_less = replace(tables, shape=tables.shape - (0, 1))
    too_deep = (plant.make_of(tables) < 0) & (plant.make_of(one_tier_less) >= 0)
    mostly_inferred = detected < count / 2
    otherwise_usual = plant.has_usual_shape(one_tier_less)[tables.table]
    return hardly_detected & too_deep[tables.table] & (mostly_inferred | otherwise_usual)


def without_overhanging(modules: Modules, evidence: Evidence) -> Modules:
    """Drop the inferred modules of ragged tables that lie on the table at one long edge and on the ground at the other.

    They continue outlines that were too deep. A full rectangle of modules is more likely right than the map.
    """
    is_inferred = modules.origin == INFERRED
    if not is_inferred.any():
        return modules
    tables = group_into_tables(modules)
    # Where the net missed most modules, its map is no better at the table's edges.
    mostly_detected = tables.mean(is_inferred) < 0.5
    # The map rounds a table's corners off.
    at_an_end = (tables.place[:, 0] == 0) | (tables.place[:, 0] == tables.shape[tables.table, 0] - 1)
    asked = np.flatnonzero(is_inferred & ~at_an_end & (mostly_detected & (tables.fill < 1))[tables.table])
    points = points_in(outlines(modules.centres[asked], tables.sides[asked]), 3, 0.75)
    first, _, last = evidence.table_map.at(points).reshape(-1, 3, 3).mean(axis=1).T
    overhangs = (np.minimum(first, last) < SURELY_OFF_MAP) & (np.maximum(first, last) > ON_MAP)
    return modules[np.delete(np.arange(len(modules)), asked[overhangs])]
