"""Outlines that contradict better ones: doubles, overlaps, and halves or pairs of a table's modules."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from ..geometry.lattice import alike, fit_lattice
from ..geometry.modules import Modules, outlines, sides
from ..geometry.overlaps import CLASH_SIDES, best_of_clashing, clashes

# Outlines touch when their centres are closer than this, in sides. Then a side this much longer is another module's.
TOUCH_SIDES = 1.15
MISREAD_RATIO = 1.35
# A table whose confidences add up to more than this is no misreading.
MAX_MISREAD_WEIGHT = 12
# In a clash, an outline of the larger table wins, up to tables of this many modules.
FULL_SUPPORT = 8


def _size_ratio(corners: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The larger of the factors by which short sides and long sides differ. Portrait and landscape are one size."""
    own, other = (np.sort(np.linalg.norm(sides(each), axis=2), axis=1) for each in (corners, others))
    return np.maximum(own / other, other / own).max(axis=1)


def _misread(corners: np.ndarray, table: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Modules of tables that touch a far weightier one of another size: halves or pairs of that one's modules.

    Two tables of like weight are both real. In an oblique view they touch, and the nearer has much larger modules.
    """
    grown = outlines(corners.mean(axis=1), sides(corners) * TOUCH_SIDES / CLASH_SIDES)
    own, other = clashes(grown, grown)
    outweighed = (weight[own] < MAX_MISREAD_WEIGHT) & (2 * weight[own] < weight[other])
    own, other = own[outweighed], other[outweighed]
    votes = np.where(_size_ratio(corners[own], corners[other]) > MISREAD_RATIO, 1, -1)
    return np.bincount(table[own], votes, table.max() + 1)[table] > 0


def _doubles(modules: Modules) -> np.ndarray:
    """The second reports of modules that the tiles on both sides of a border have found."""
    doubled = np.zeros(len(modules), bool)
    own, other = cKDTree(modules.centres).query_pairs(0.05, output_type="ndarray").T
    doubled[other[alike(sides(modules.corners[own]), sides(modules.corners[other]))]] = True
    return doubled


def without_outliers(modules: Modules) -> Modules:
    """Size and angle are judged by the neighbourhood, since a plant mixes them."""
    if not len(modules):
        return modules
    modules = modules[~_doubles(modules)]
    table = fit_lattice(modules.corners).table
    kept = best_of_clashing(modules.corners, np.minimum(np.bincount(table)[table], FULL_SUPPORT) + modules.confidence)
    modules, table = modules[kept], table[kept]
    weight = np.bincount(table, modules.confidence)[table]
    return modules[~_misread(modules.corners, table, weight)]
