"""Modules and footprints as the pictures that `align` compares."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import shapely

from ..geometry.modules import outlines, sides
from .solver import PX_PER_M, View

SUBPIXEL_BITS = 4
# Drawn this much finer, or two pictures whose jagged edges happen to agree would fit better than the right two.
FINER = 4
# Seams are drawn this wide, so that they survive the blur and hold a long table in place between its ends.
SEAM_M = 0.22
# The blur centres a tracker that is tilted more, and so looks narrower, on its wider self.
BLUR_M = 0.2
# No module's centre is further than this from its corners.
MODULE_RADIUS_M = 2.0
# The widest gap between two rows.
AISLE_M = 8


def _filled(rings: Any, box: np.ndarray) -> np.ndarray:
    """The share of each pixel that lies in an odd number of rings: an array of equally long ones, or a list."""
    fine = FINER * PX_PER_M
    picture = np.zeros((round((box[3] - box[1]) * fine), round((box[2] - box[0]) * fine)), np.uint8)

    def placed(points: np.ndarray) -> np.ndarray:
        return np.rint(((points - box[[0, 3]]) * [fine, -fine] - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32)

    if len(rings):
        points = placed(rings) if isinstance(rings, np.ndarray) else [placed(ring) for ring in rings]
        cv2.fillPoly(picture, points, 255, shift=SUBPIXEL_BITS)
    return cv2.resize(picture, None, fx=1 / FINER, fy=1 / FINER, interpolation=cv2.INTER_AREA) * np.float32(1 / 255)


def paint(shapes: np.ndarray | shapely.Geometry, box: np.ndarray) -> np.ndarray:
    """Corners (N, 4, 2) or one geometry within a box: 1 inside and 0 outside."""
    if isinstance(shapes, np.ndarray):
        return _filled(shapes, box)
    rings = shapely.get_rings(shapely.get_parts(shapely.clip_by_rect(shapes, *box)))
    return _filled([shapely.get_coordinates(ring) for ring in rings], box)


def blurred(picture: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(picture, (0, 0), BLUR_M * PX_PER_M)


@dataclass(frozen=True)
class Layout:
    """Where a survey or a drawing has modules, and the ground of which it can say so."""

    shapes: np.ndarray | shapely.Geometry  # modules' corners, or one geometry around many modules
    footprint: shapely.Geometry | None = None  # a drawing has none: it speaks for the ground between its shapes
    name: str = "The layer of given modules"

    @cached_property
    def _west_to_east(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        centres, vectors = self.shapes.mean(axis=1), sides(self.shapes)
        lengths = np.linalg.norm(vectors, axis=2, keepdims=True)
        shrunk = outlines(centres, vectors * (1 - SEAM_M / lengths.clip(2 * SEAM_M)))
        order = np.argsort(centres[:, 0])
        return centres[order, 0], centres[order, 1], shrunk[order]

    def view(self, box: np.ndarray) -> View:
        shapes = self.shapes
        if isinstance(shapes, np.ndarray):
            x, y, corners = self._west_to_east
            band = slice(*np.searchsorted(x, [box[0] - MODULE_RADIUS_M, box[2] + MODULE_RADIUS_M]))
            shapes = corners[band][(y[band] > box[1] - MODULE_RADIUS_M) & (y[band] < box[3] + MODULE_RADIUS_M)]
        picture = paint(shapes, box)
        if self.footprint is not None:
            return View(blurred(picture), paint(self.footprint, box))
        between = cv2.morphologyEx(np.ceil(picture), cv2.MORPH_CLOSE, np.ones((AISLE_M * PX_PER_M + 1,) * 2))
        return View(blurred(picture), cv2.dilate(between, np.ones((5, 5))))
