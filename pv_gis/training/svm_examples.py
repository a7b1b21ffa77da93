"""Outlines for the SVM to learn from: what segmentation finds in a scene, and what the grid step would ask about."""

from __future__ import annotations

from enum import IntEnum

import numpy as np
import shapely
from scipy.spatial import cKDTree

from ..detectors.classical.contours import module_sized
from ..detectors.classical.segments import find_segments
from ..geometry.modules import outlines, points_in, sides
from ..layout.evidence import MIN_SEEN
from ..simulate.scenes import Scene

# Between the two, an outline is neither right nor wrong, and is left out.
MIN_MODULE_IOU, MAX_OTHER_IOU = 0.72, 0.56
# An outline that the lattice predicts is off by about this much.
JITTER_PX = 0.6
SAME_CELL_PX = 4
MAX_TRIED = 400


class Kind(IntEnum):
    MODULE_SEGMENT, OTHER_SEGMENT, MODULE_CELL, EMPTY_CELL, GAP, HALF_OR_PAIR = range(6)


MODULE_KINDS = (Kind.MODULE_SEGMENT, Kind.MODULE_CELL)
# So that a few crowded scenes don't outweigh the rest.
MOST_A_SCENE = dict.fromkeys(Kind, 16) | {Kind.EMPTY_CELL: 32}


def _best_iou(corners: np.ndarray, truth: np.ndarray) -> np.ndarray:
    found, true = shapely.polygons(corners), shapely.convex_hull(shapely.polygons(truth))
    own, other = shapely.STRtree(true).query(shapely.centroid(found), "within")
    shared = shapely.area(shapely.intersection(found[own], true[other]))
    best = np.zeros(len(corners))
    np.maximum.at(best, own, shared / (shapely.area(found[own]) + shapely.area(true[other]) - shared))
    return best


def _proposals(truth: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """The modules themselves, the cells beside them, those of them that lie between two, and halves and pairs."""
    centres, side = truth.mean(axis=1), sides(truth)
    beside = np.concatenate([centres + sign * side[:, axis] for axis in (0, 1) for sign in (-1, 1)])
    rows, axis = np.arange(len(truth)), rng.integers(2, size=len(truth))
    scale = np.ones((len(truth), 2, 1))
    scale[rows, axis, 0] = rng.choice([0.5, 2], len(truth))
    moved = centres + (scale[rows, axis] - 1) / 2 * side[rows, axis] * rng.choice([-1, 1], (len(truth), 1))
    around = np.tile(side, (4, 1, 1))
    between = cKDTree(beside).query_ball_point(beside, SAME_CELL_PX, return_length=True) > 1
    kinds = [(centres, side), (beside, around), (beside[between], around[between]), (moved, side * scale)]
    modules, cells, gaps, misread = (
        outlines(rng.normal(at, JITTER_PX), rng.normal(side, JITTER_PX)) for at, side in kinds
    )
    return [modules, cells, gaps, misread[module_sized(misread)]]


def labelled_outlines(scene: Scene, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Outlines in the scene's pixels, and the `Kind` of each."""
    image, valid, truth = scene.image, scene.valid, scene.corners
    padded = np.pad(valid, 1)
    segments = find_segments(image, valid)
    picked = []
    for kind, corners in zip(Kind, [segments, segments, *_proposals(truth, rng)], strict=True):
        corners = rng.permutation(corners)[:MAX_TRIED]
        x, y = np.floor(points_in(corners, 4) + 1).astype(int).clip(0, len(padded) - 1).T
        corners = corners[padded[y, x].mean(axis=0) >= MIN_SEEN]
        iou = _best_iou(corners, truth)
        picked.append(
            corners[iou > MIN_MODULE_IOU if kind in MODULE_KINDS else iou < MAX_OTHER_IOU][: MOST_A_SCENE[kind]]
        )
    return np.concatenate(picked), np.repeat(list(Kind), [len(corners) for corners in picked])
