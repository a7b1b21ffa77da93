"""Outlines that can't be modules: doubles, strays, and those of the wrong size or angle for where they lie."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from ..geometry.lattice import alike, fit_lattice
from ..geometry.modules import Modules, outlines, sides
from ..geometry.overlaps import CLASH_SIDES, best_of_clashing, clashes

# The confidence that a table must add up to on its own: about four sure modules, the smallest array on a roof.
MIN_TABLE_CONFIDENCE = 3.2
# A smaller table is believed where it looks like a larger one: readily if it is right beside it, as on a roof.
BESIDE_M, MIN_BESIDE_CONFIDENCE = 3.0, 0.7
NEAR_M, MIN_NEAR_CONFIDENCE = 9.0, 0.9
SAME_SIZE_RATIO = 1.2
# Outlines touch when their centres are closer than this, in sides. Then a side this much longer is another module's.
TOUCH_SIDES = 1.15
MISREAD_RATIO = 1.35
# In a clash, an outline of the larger table wins, up to tables of this many modules.
FULL_SUPPORT = 8


def _size_ratio(corners: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The larger of the factors by which short sides and long sides differ. Portrait and landscape are one size."""
    own, other = (np.sort(np.linalg.norm(sides(each), axis=2), axis=1) for each in (corners, others))
    return np.maximum(own / other, other / own).max(axis=1)


def _misread(corners: np.ndarray, table: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Modules of tables that touch a weightier one of another size: halves or pairs of that one's modules."""
    grown = outlines(corners.mean(axis=1), sides(corners) * TOUCH_SIDES / CLASH_SIDES)
    own, other = clashes(grown, grown)
    own, other = own[weight[own] < weight[other]], other[weight[own] < weight[other]]
    votes = np.where(_size_ratio(corners[own], corners[other]) > MISREAD_RATIO, 1, -1)
    return np.bincount(table[own], votes, table.max() + 1)[table] > 0


def _believable_strays(strays: Modules, anchors: Modules, count: np.ndarray) -> np.ndarray:
    """Which modules of small tables look like those of a larger table near them. `count` is their table's size."""
    distance_m, nearest = cKDTree(anchors.centres).query(strays.centres, distance_upper_bound=NEAR_M)
    near = np.isfinite(distance_m)
    own, other = strays.corners[near], anchors.corners[nearest[near]]
    # Alone, only a module that is also turned like its neighbours is believed.
    near[near] = alike(sides(own), sides(other)) | ((count[near] > 1) & (_size_ratio(own, other) < SAME_SIZE_RATIO))
    return near & (strays.confidence >= np.where(distance_m < BESIDE_M, MIN_BESIDE_CONFIDENCE, MIN_NEAR_CONFIDENCE))


def plausible(modules: Modules) -> np.ndarray:
    """Which detections to believe. Size and angle are judged by the neighbourhood, since a plant mixes them."""
    if not len(modules):
        return np.zeros(0, bool)
    # The tiles on both sides of a border may report the same module, and both would lay claim to its neighbours.
    kept = np.ones(len(modules), bool)
    own, other = cKDTree(modules.centres).query_pairs(0.05, output_type="ndarray").T
    kept[other[alike(sides(modules.corners[own]), sides(modules.corners[other]))]] = False
    found = modules[kept]
    table = fit_lattice(found.corners).table
    believed = best_of_clashing(found.corners, np.minimum(np.bincount(table)[table], FULL_SUPPORT) + found.confidence)
    count, weight = (np.bincount(table, share)[table] for share in (believed, believed * found.confidence))
    believed[believed] = ~_misread(found.corners[believed], table[believed], weight[believed])
    weak = believed & (weight < MIN_TABLE_CONFIDENCE)
    believed[weak] = _believable_strays(found[weak], found[believed & ~weak], count[weak])
    kept[kept] = believed
    return kept
