"""Outlines that can't be modules: doubles, strays, and those of the wrong size or angle for where they lie."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from ..modules import Modules, sides
from .lattice import alike, fit_lattice, in_sides, inverse

# Two outlines clash when their centres are closer than this along both sides of one of them.
CLASH_SIDES = 0.65
# The confidence that a table must add up to on its own: about four sure modules, the smallest array on a roof.
MIN_TABLE_CONFIDENCE = 3.2
# A smaller table is believed where it looks like a larger one near it.
NEAR_M = 6.0
MIN_STRAY_CONFIDENCE = 0.75
# A table of up to this many modules is an error of the detector if it lies among modules of another shape.
SMALL_TABLE = 8
AMONG_M = 2.5


def clashes(corners: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows, one from each, whose outlines overlap by more than neighbours' do. Any angle will do."""
    if not len(corners) or not len(others):
        return np.zeros(0, int), np.zeros(0, int)
    centres, other_centres = corners.mean(axis=1), others.mean(axis=1)
    reach_m = CLASH_SIDES * max(np.linalg.norm(sides(each), axis=2).max() for each in (corners, others))
    trees = [cKDTree(points, balanced_tree=False) for points in (centres, other_centres)]
    pairs = trees[0].sparse_distance_matrix(trees[1], reach_m, output_type="ndarray")
    own, other = pairs["i"], pairs["j"]
    apart = centres[own] - other_centres[other]
    close = [
        (np.abs(in_sides(apart, inverse(sides(each))[rows])) < CLASH_SIDES).all(axis=1)
        for each, rows in ((corners, own), (others, other))
    ]
    return own[close[0] | close[1]], other[close[0] | close[1]]


def best_of_clashing(corners: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """Which outlines to keep, so that no two clash and the better one stays."""
    rank = np.argsort(np.argsort(merit, kind="stable"))
    own, other = clashes(corners, corners)
    worse, better = own[rank[own] < rank[other]], other[rank[own] < rank[other]]
    kept = np.ones(len(corners), bool)
    # An outline that only a dropped one had beaten comes back.
    while (kept != (now := np.bincount(worse[kept[better]], minlength=len(kept)) == 0)).any():
        kept = now
    return kept


def _beside(modules: Modules, rows: np.ndarray, anchors: np.ndarray, reach_m: float) -> tuple[np.ndarray, np.ndarray]:
    """For each of `rows`: whether one of `anchors` is within reach, and whether the nearest is of its shape."""
    distance, nearest = cKDTree(modules.centres[anchors]).query(modules.centres[rows], distance_upper_bound=reach_m)
    near = np.isfinite(distance)
    same = np.zeros(len(near), bool)
    same[near] = alike(sides(modules.corners[anchors][nearest[near]]), sides(modules.corners[rows][near]))
    return near, same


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
    size = np.bincount(table)[table]
    believed = best_of_clashing(found.corners, np.minimum(size, SMALL_TABLE) + found.confidence)
    size, weight = (np.bincount(table, share)[table] for share in (believed, believed * found.confidence))

    small = believed & (size <= SMALL_TABLE)
    if small.any():
        among, same = _beside(found, small, believed & ~small, AMONG_M)
        believed[small] = ~among | same
    weak = believed & (weight < MIN_TABLE_CONFIDENCE)
    if weak.any():
        _, same = _beside(found, weak, believed & ~weak, NEAR_M)
        believed[weak] = same & (weight[weak] >= MIN_STRAY_CONFIDENCE)
    kept[kept] = believed
    return kept
