"""From a thresholded image to the outlines of its solid quadrilaterals."""

from __future__ import annotations

import cv2
import numpy as np

from ...geometry.modules import outlines, sides
from ..filters import PX_PER_M

# The paper's 100 px², less what a contour through the centres of the outermost pixels leaves out of a thin segment.
MIN_AREA_PX = 70
MIN_PERIMETER_PX = 24
MAX_MODULE_PX = 3.6 * PX_PER_M**2
# Two modules with a faint seam between them make one segment, which is split later.
MAX_AREA_PX = 1.5 * MAX_MODULE_PX
MIN_SOLIDITY = 0.8
CORNER_TOLERANCE = 0.04  # of the perimeter
MIN_SIDE_PX = 0.45 * PX_PER_M
MAX_SIDE_PX = 2.6 * PX_PER_M
MAX_ASPECT = 3.2
MAX_SKEW_DEG = 30


def _areas(contours: list[np.ndarray]) -> np.ndarray:
    """Positive for segments, which run anticlockwise, and negative for the holes in them."""
    lengths = np.fromiter(map(len, contours), int)
    starts, (x, y) = np.cumsum(lengths) - lengths, np.concatenate(contours)[:, 0].T
    before = np.arange(len(x)) - 1
    before[starts] += lengths
    return np.add.reduceat(x * y[before] - y * x[before], starts) / 2


def _is_quadrilateral(contour: np.ndarray, area: float) -> bool:
    """The paper's tests of solidity and of the number of corners."""
    hull = cv2.convexHull(contour)
    if area < MIN_SOLIDITY * cv2.contourArea(hull):
        return False
    return 3 <= len(cv2.approxPolyDP(hull, CORNER_TOLERANCE * cv2.arcLength(hull, True), True)) <= 4


def _parallelograms(contours: list[np.ndarray]) -> np.ndarray:
    """The parallelogram with each contour's moments. Unlike a rotated rectangle, it fits a module in perspective."""
    keys = ("m00", "m10", "m01", "mu20", "mu11", "mu11", "mu02")
    moments = np.array([[found[key] for key in keys] for found in map(cv2.moments, contours)])
    moments /= moments[:, :1]
    centres, stretch = moments[:, 1:3], np.linalg.cholesky(moments[:, 3:].reshape(-1, 2, 2))
    # With the stretch undone it is a square, whose fourth powers all point one way at its corners.
    lengths = np.array([len(contour) for contour in contours])
    points = np.concatenate(contours)[:, 0] - np.repeat(centres, lengths, axis=0)
    a, _, b, c = np.repeat(stretch.reshape(-1, 4), lengths, axis=0).T
    x = points[:, 0] / a
    square = np.square(x + 1j * (points[:, 1] - b * x) / c)
    angle = np.angle(-np.add.reduceat(square * square, np.cumsum(lengths) - lengths)) / 4
    axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]).transpose(2, 0, 1)
    return outlines(centres + 0.5, np.sqrt(12) * axes @ stretch.transpose(0, 2, 1))


def find_quadrilaterals(inside: np.ndarray, seam_px: float) -> np.ndarray:
    """(N, 4, 2) outlines in pixels of the module-like segments of a mask, each side grown by half of `seam_px`."""
    found, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    # Rough ground has a million specks, so the area is tested without a call for each.
    long = [contour for contour in found if len(contour) > MIN_PERIMETER_PX]
    areas = _areas(long) if long else np.zeros(0)
    sized = np.flatnonzero((areas > MIN_AREA_PX) & (areas < MAX_AREA_PX))
    contours = [long[index] for index in sized if _is_quadrilateral(long[index], areas[index])]
    if not contours:
        return np.empty((0, 4, 2))
    corners = _parallelograms(contours)
    lengths = np.linalg.norm(sides(corners), axis=2, keepdims=True)
    directions = sides(corners) / lengths
    square = np.abs(directions.prod(axis=1).sum(axis=1)) < np.sin(np.radians(MAX_SKEW_DEG))
    return outlines(corners.mean(axis=1), directions * (lengths + seam_px))[square]


def module_sized(corners: np.ndarray) -> np.ndarray:
    short, long = np.sort(np.linalg.norm(sides(corners), axis=2)).T
    return (short > MIN_SIDE_PX) & (long < np.minimum(MAX_SIDE_PX, MAX_ASPECT * short)) & (short * long < MAX_MODULE_PX)
