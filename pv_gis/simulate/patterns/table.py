"""A healthy table on its ground, in kelvin above its modules' usual temperature.

Modules are drawn long side down, in rows and columns. On a landscape table, a column of them is a tier.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from ..canvas import bell
from ..chance import Chance
from .real_crops import RealCrops

FACE_PX = (60, 36)  # about 3 cm a pixel
GROUND_PX = 18
# Each pixel's distance from a face's centre.
DOWN = (np.arange(FACE_PX[0], dtype=np.float32) - (FACE_PX[0] - 1) / 2)[:, None]
ACROSS = (np.arange(FACE_PX[1], dtype=np.float32) - (FACE_PX[1] - 1) / 2)[None, :]
TO_END = FACE_PX[0] / 2 - np.abs(DOWN)
TO_SIDE = FACE_PX[1] / 2 - np.abs(ACROSS)


@dataclass(frozen=True)
class Table:
    rows: int
    cols: int
    landscape: bool
    half_cut: bool
    cells: tuple[int, int]  # down and across
    frame_px: tuple[float, float]  # from the outline to the cells, at the ends and at the sides
    boxes: list[np.ndarray]  # a face for each junction box, 1 at its centre
    box_k: float

    def __len__(self) -> int:
        return self.rows * self.cols

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows * FACE_PX[0] + 2 * GROUND_PX, self.cols * FACE_PX[1] + 2 * GROUND_PX

    @property
    def tier(self) -> np.ndarray:
        row, col = np.divmod(np.arange(len(self)), self.cols)
        return col if self.landscape else row

    @property
    def glass(self) -> np.ndarray:
        """A face that is 1 on the cells and 0 on the frame."""
        return (TO_END - self.frame_px[0] + 0.5).clip(0, 1) * (TO_SIDE - self.frame_px[1] + 0.5).clip(0, 1)

    @property
    def corners(self) -> np.ndarray:
        """(N, 4, 2): each module's outline as x and y, where whole numbers are pixel centres."""
        row, col = np.divmod(np.arange(len(self)), self.cols)
        square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        return (np.column_stack([col, row])[:, None] + square) * FACE_PX[::-1] + GROUND_PX - 0.5

    def assemble(self, faces: np.ndarray) -> np.ndarray:
        """The picture of (N, 60, 36) faces side by side, with 0 on the ground."""
        grid = np.broadcast_to(faces, (len(self), *FACE_PX)).reshape(self.rows, self.cols, *FACE_PX)
        return np.pad(grid.swapaxes(1, 2).reshape(self.rows * FACE_PX[0], -1).astype(np.float32), GROUND_PX)

    def faces_of(self, picture: np.ndarray) -> np.ndarray:
        """The inverse of `assemble`."""
        inner = picture[GROUND_PX:-GROUND_PX, GROUND_PX:-GROUND_PX]
        return inner.reshape(self.rows, FACE_PX[0], self.cols, FACE_PX[1]).swapaxes(1, 2).reshape(-1, *FACE_PX)


def random_table(rng: Chance) -> Table:
    tiers = int(rng.choice([1, 2, 3, 4], p=[0.2, 0.45, 0.25, 0.1]))
    length = int(rng.integers(1, 5) if rng.happens(0.15) else rng.integers(5, 13))
    landscape, half_cut = rng.happens(0.45), rng.happens(0.4)
    rows, cols = (length, tiers) if landscape else (tiers, length)
    cells = (int(rng.choice([20, 24])), 6) if half_cut else (int(rng.choice([10, 12])), 6)
    frame_px = rng.log_uniform(0.6, 2.2) * rng.uniform(0.7, 1.4, 2)

    box_px = rng.uniform(0.9, 1.9)
    if half_cut:
        places = [(0.0, share * FACE_PX[1]) for share in (-0.33, 0, 0.33)]
    else:
        places = [(rng.sign() * (FACE_PX[0] / 2 - frame_px[0] - rng.uniform(1.5, 6)), 0.0)]
    boxes = [bell(DOWN - down, box_px) * bell(ACROSS - across, 1.2 * box_px) for down, across in places]
    box_k = rng.log_uniform(0.3, 3) if rng.happens(0.6) else 0.0
    return Table(rows, cols, landscape, half_cut, cells, (frame_px[0], frame_px[1]), boxes, box_k)


def _each(rng: Chance, table: Table, mean: float, scatter: float) -> np.ndarray:
    """A factor for each face."""
    return (mean + scatter * rng.standard_normal((len(table), 1, 1))).astype(np.float32)


def _frames(rng: Chance, table: Table) -> np.ndarray:
    """Frames, clamps, and the cooling of the cells toward them."""
    frame_k = rng.log_uniform(1.2, 16) * rng.sign(0.1)
    jitter = rng.uniform(0.03, 0.3)
    faces = np.zeros((len(table), *FACE_PX), np.float32)
    rim_px, rim_share = rng.log_uniform(1.5, 7), rng.sometimes(0.7, 0, 0.3)
    for distance, place, width_px in ((TO_END, DOWN, table.frame_px[0]), (TO_SIDE, ACROSS, table.frame_px[1])):
        edge = (width_px + 0.5 - distance).clip(0, 1) + rim_share * np.exp(-distance / rim_px)
        strength_k = frame_k * (rng.log_uniform(0.15, 1) if rng.happens(0.35) else 1)
        for side in (place < 0, place > 0):
            faces += edge * side * _each(rng, table, strength_k, jitter * strength_k)
    clamps = bell(np.abs(DOWN) - min(rng.uniform(0, 36), 30), rng.uniform(1, 3)) * bell(TO_SIDE, 1.5)
    return faces + clamps * _each(rng, table, 1, 0.3) * rng.sometimes(0.4, -8, 3)


def _surfaces(rng: Chance, table: Table, real: RealCrops | None) -> np.ndarray:
    """What healthy cells show: boxes, rails, gaps, and each module's own slopes and mottle."""
    rails = bell(np.abs(DOWN) - rng.uniform(8, 20), rng.uniform(1, 4))
    shared = rails * rng.sometimes(0.5, -0.8, 1.0)
    shared = shared + bell(np.abs(ACROSS) - rng.uniform(0, 12), 1.5) * rng.sometimes(0.12, -0.6, 0.6)
    shared = shared + bell(DOWN, 0.8) * table.half_cut * rng.uniform(-2.5, 0.7)
    cell_gaps = np.cos(2 * np.pi * DOWN * table.cells[0] / FACE_PX[0]) + np.cos(2 * np.pi * ACROSS / 6)
    shared = shared + cell_gaps * rng.sometimes(0.2, 0, 0.25)
    faces = shared * _each(rng, table, 1, 0.3)
    for box in table.boxes:
        faces += box * np.exp(_each(rng, table, 0, rng.uniform(0.1, 0.5))) * table.box_k

    slope_k = rng.log_uniform(0.05, 0.9)
    for place in (DOWN / FACE_PX[0], ACROSS / FACE_PX[1]):
        faces += place * _each(rng, table, rng.sometimes(0.5, -2, 2), slope_k)
        faces += place**2 * _each(rng, table, rng.sometimes(0.5, -6, 1), slope_k)

    # Each module mirrors another part of the sky, in soft lengthwise stripes.
    stripes = rng.blobs((len(table), FACE_PX[1]), rng.uniform(9, 18), stretch=0.05)
    faces += stripes[:, None] * rng.sometimes(0.35, 0, 0.35)

    mottle_k = rng.log_uniform(0.03, 0.35)
    for face in faces:
        if real is not None and rng.happens(0.7):
            mottle = 1.6 * real.surfaces[rng.integers(len(real.surfaces))]
        else:
            mottle = rng.standard_normal(table.cells, np.float32)
        face += mottle_k * cv2.resize(mottle, FACE_PX[::-1])
    return faces


def _levels(rng: Chance, table: Table) -> np.ndarray:
    """Each module's own temperature. Evenly warm modules and strings are no pattern, so they are drawn here."""
    levels = _each(rng, table, 0, rng.log_uniform(0.05, 0.6))[:, 0, 0]
    levels += table.tier * rng.sometimes(0.5, -1, 1)
    off = rng.random(len(table)) < 0.04
    if rng.happens(0.3):
        beyond = np.arange(len(table)) >= rng.integers(len(table))
        off |= (table.tier == rng.choice(table.tier)) & (beyond | rng.happens(0.5))
    return (levels + off * rng.uniform(2, 8))[:, None, None]


def draw_modules(rng: Chance, table: Table, real: RealCrops | None) -> np.ndarray:
    """The picture of the healthy modules, with 0 on the ground."""
    return table.assemble(_frames(rng, table) + _surfaces(rng, table, real) + _levels(rng, table) * table.glass)


def draw_ground(rng: Chance, table: Table) -> np.ndarray:
    """Ground that is far cooler than the modules, or like them, or far hotter."""
    level_k = rng.choice([rng.uniform(-25, -4), rng.normal(0, 3), rng.uniform(3, 20)], p=[0.55, 0.2, 0.25])
    ground = level_k + rng.log_uniform(0.3, 6) * rng.blobs(table.shape, rng.log_uniform(2, 9))
    return ground + rng.log_uniform(0.5, 6) * rng.blobs(table.shape, rng.log_uniform(15, 80))
