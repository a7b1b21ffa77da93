"""One pass over the pixels: each module becomes a few numbers and two coarse maps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields

import cv2
import numpy as np

from ..raster.crops import filled, map_crops, read_crops
from ..raster.source import Raster
from ..work import Work

# A module is sampled upright, at about 4 cm, with a little of its surroundings. Inside its frame lie 12 × 6 cells.
SHAPE = (60, 32)
MARGIN = 1 / 14
MODULE = np.s_[:, 4:-4, 2:-2]
INSIDE = np.s_[:, 6:-6, 4:-4]
CELLS = (12, 6)
CELL_PX = 4
# A spot is what a line of a little over three cells fits into neither way. A warm edge or substring is no spot.
LINE_PX = 15
# A third of a cell: noise goes, and a hot cell stays.
BLUR_PX = 1.3
MIN_SEEN = 0.9


@dataclass(frozen=True)
class Faces:
    """In the raster's own unit, and NaN where too little of a module is seen."""

    mean: np.ndarray
    peak: np.ndarray
    level: np.ndarray  # of its cooler cells: what it would read without its warm parts
    roughness: np.ndarray  # how much most of its cells differ from those around them
    body: np.ndarray  # (N, 12, 6): the cells without their spots, above `level`
    spots: np.ndarray  # (N, 12, 6): the height of the highest spot that peaks in each cell

    def edges(self) -> np.ndarray:
        """(N, 4, 3): `body` along the left, right, top and bottom edge, in thirds."""
        strips = (self.body[:, :, 0], self.body[:, :, -1], self.body[:, 0], self.body[:, -1])
        return np.stack([strip.reshape(len(strip), 3, -1).mean(axis=2) for strip in strips], axis=1)


def _cells(crops: np.ndarray) -> np.ndarray:
    inside = np.ascontiguousarray(crops[INSIDE]).reshape(-1, CELLS[1] * CELL_PX)
    return cv2.resize(inside, (CELLS[1], len(crops) * CELLS[0]), interpolation=cv2.INTER_AREA).reshape(-1, *CELLS)


def describe(crops: np.ndarray) -> Faces:
    """The faces of upright crops of `SHAPE`."""
    # The crops are filtered as one tall image. Their margins keep them apart.
    tall = cv2.GaussianBlur(crops.reshape(-1, SHAPE[1]), (5, 5), BLUR_PX)
    floor = float(tall.min())
    alone = np.full_like(tall, floor)
    alone.reshape(crops.shape)[MODULE] = tall.reshape(crops.shape)[MODULE]
    lines = (np.ones(shape, np.uint8) for shape in ((LINE_PX, 1), (1, LINE_PX)))
    body = np.maximum(*(cv2.morphologyEx(alone, cv2.MORPH_OPEN, line, borderValue=floor) for line in lines))
    # Only a summit counts, so that warm ground or a neighbour's spot can't reach in over the frame.
    heights = ((tall - body) * (tall >= cv2.dilate(tall, None))).reshape(crops.shape)
    # A hot cell at the edge outshines the frame, and may peak on it.
    for lines_of, inset in ((heights, 6), (heights.swapaxes(1, 2), 4)):
        for side in (lines_of, lines_of[:, ::-1]):
            side[:, inset] = side[:, inset - 2 : inset + 1].max(axis=1)
    heights = cv2.dilate(heights.reshape(tall.shape), np.ones((CELL_PX, CELL_PX), np.uint8), anchor=(0, 0))
    body, heights = body.reshape(crops.shape), heights.reshape(crops.shape)
    cells, body = _cells(crops), _cells(body)
    level = np.sort(cells.reshape(len(crops), -1), axis=1)[:, cells[0].size // 4]
    # Mixed differences are blind to gradients, edges and substrings.
    twists = np.abs(np.diff(np.diff(cells, 2, axis=1), axis=2)).reshape(len(crops), -1) / 12**0.5
    return Faces(
        mean=cells.mean(axis=(1, 2)),
        peak=crops[INSIDE].max(axis=(1, 2)),
        level=level,
        roughness=np.sort(twists, axis=1)[:, twists.shape[1] // 2],
        body=body - level[:, None, None],
        spots=heights[INSIDE][:, ::CELL_PX, ::CELL_PX].copy(),
    )


def _measure(raster: Raster, corners: np.ndarray) -> Faces:
    values, valid = read_crops(raster, corners, SHAPE, MARGIN)
    faces = describe(filled(values, valid))
    unseen = valid[INSIDE].mean(axis=(1, 2)) < MIN_SEEN
    for column in fields(Faces):
        getattr(faces, column.name)[unseen] = np.nan
    return faces


def measure_faces(rasters: Sequence[Raster], block: np.ndarray, corners: np.ndarray, work: Work) -> Faces:
    """The face of each upright outline."""
    faces = Faces(*np.empty((4, len(corners)), np.float32), *np.empty((2, len(corners), *CELLS), np.float32))
    for rows, part in map_crops("Measuring temperatures", _measure, rasters, block, corners, work):
        for column in fields(Faces):
            getattr(faces, column.name)[rows] = getattr(part, column.name)
    return faces
