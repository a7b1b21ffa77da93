"""Segmentation: every outline that could be a module."""

from __future__ import annotations

from collections.abc import Iterator

import cv2
import numpy as np
from scipy.spatial import cKDTree

from ...geometry.modules import outlines, sides
from ..filters import GAMMA, PX_PER_M, bilateral, clip_outliers, standardise
from .contours import find_quadrilaterals, module_sized
from .seams import seam_strength

THRESHOLD_WINDOWS_PX = (5, 11, 21)
THRESHOLD_OFFSET = 2
# Standard deviations that are drawn as black and as white.
GREY_RANGE = (-3.0, 2.0)
# Multiples of the local contrast. Warm seams are rarer, and get fewer.
COLD_LEVELS = (0.15, 0.35, 0.8, 1.6)
WARM_LEVELS = (0.35, 0.8)
SEAM_PX = 3.5
# Outlines whose centres and sizes differ by less than this are the same one.
SAME_PX = 2.0
# Segments that are longer or wider than this may be two modules, and those shorter than this half of one.
PAIR_PX = (2.45 * PX_PER_M, 1.4 * PX_PER_M)
HALF_PX = 1.3 * PX_PER_M


def _paper_masks(corrected: np.ndarray) -> Iterator[np.ndarray]:
    """What lies between the cold edges, by the paper's filters and three adaptive thresholds."""
    low, high = GREY_RANGE
    grey = bilateral(cv2.blur((corrected.clip(low, high) - low) * (255 / (high - low)), (3, 3)))
    enhanced = cv2.convertScaleAbs(cv2.pow(grey / 255, GAMMA), alpha=255)
    for window in THRESHOLD_WINDOWS_PX:
        yield cv2.adaptiveThreshold(
            enhanced, 1, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY, window, THRESHOLD_OFFSET
        )


def _seam_masks(corrected: np.ndarray, valid: np.ndarray) -> Iterator[np.ndarray]:
    for strength, levels in zip(seam_strength(corrected, valid), (COLD_LEVELS, WARM_LEVELS), strict=True):
        yield from (strength < level for level in levels)


def _distinct(corners: np.ndarray) -> np.ndarray:
    """The first of each set of outlines that several thresholds agree on."""
    keys = np.column_stack([corners.mean(axis=1), np.sort(np.linalg.norm(sides(corners), axis=2)) / 2])
    _, later = cKDTree(keys).query_pairs(SAME_PX, output_type="ndarray").T
    return np.delete(corners, later, axis=0)


def _halves(corners: np.ndarray) -> np.ndarray:
    """The halves of large segments, both ways: the seam between two modules can be too faint for any threshold."""
    corners = corners[(np.sort(np.linalg.norm(sides(corners), axis=2))[:, ::-1] > PAIR_PX).any(axis=1)]
    centres, side = corners.mean(axis=1), sides(corners)
    scales = 1 - np.eye(2)[..., None] / 2
    return np.concatenate(
        [outlines(centres + way * side[:, axis] / 4, side * scales[axis]) for axis in (0, 1) for way in (-1, 1)]
    )


def _pairs(corners: np.ndarray) -> np.ndarray:
    """Two small segments that abut, as one: a clamp, or the gap in a half-cut module, can pass for a seam."""
    corners = corners[np.linalg.norm(sides(corners), axis=2).max(axis=1) < HALF_PX]
    centres = corners.mean(axis=1)
    own, other = cKDTree(centres).query_pairs(HALF_PX, output_type="ndarray").T
    step = centres[other] - centres[own]
    # Each one's side along the step and its side across it, turned to agree with the other's.
    along, across = np.zeros((2, 2, len(step), 2))
    normal = step[:, ::-1] * (1, -1)
    for index, side in enumerate((sides(corners[own]), sides(corners[other]))):
        for result, direction in ((along, step), (across, normal)):
            reach = np.vecdot(side, direction[:, None])
            best = np.arange(len(step)), np.abs(reach).argmax(axis=1)
            result[index] = side[best] * np.sign(reach[best])[:, None]
    abut = (np.linalg.norm(along.mean(axis=0) - step, axis=1) < 2 * SAME_PX) & (
        np.linalg.norm(across[0] - across[1], axis=1) < 2 * SAME_PX
    )
    middle = (centres[own] + centres[other]) / 2 + (along[1] - along[0]) / 4
    return outlines(middle, np.stack([step + along.mean(axis=0), across.mean(axis=0)], axis=1))[abut]


def find_segments(values: np.ndarray, valid: np.ndarray, faint_seams: bool = True) -> np.ndarray:
    """(N, 4, 2) outlines in pixels, which may overlap. Without `faint_seams`, only the paper's thresholds are used."""
    corrected = clip_outliers(standardise(values, valid), valid)
    masks = [*(_seam_masks(corrected, valid) if faint_seams else ()), *_paper_masks(corrected)]
    # Opening cuts the necks by which a segment leaks through a gap in a seam.
    opened = (cv2.morphologyEx((mask & valid).view(np.uint8), cv2.MORPH_OPEN, None) for mask in masks)
    found = _distinct(np.concatenate([find_quadrilaterals(mask, SEAM_PX) for mask in opened]))
    if faint_seams:
        found = _distinct(np.concatenate([found, _halves(found), _pairs(found)]))
    return found[module_sized(found)]
