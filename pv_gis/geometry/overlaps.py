"""Outlines that overlap, at any angle, and which of them to keep."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from .lattice import in_sides, inverse
from .modules import sides

# Two outlines clash when their centres are closer than this along both sides of one of them.
CLASH_SIDES = 0.65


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
