"""Faults within one module, as maps of the kelvin that they add to its face."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from ...thermal.standard import SPOTS
from ..canvas import bell
from ..chance import Chance
from .real_crops import RealCrops
from .table import ACROSS, DOWN, FACE_PX, Table


@dataclass(frozen=True)
class Fault:
    """`names` are the right answers of the pattern net. There are several where two people could differ."""

    heat_k: np.ndarray
    names: tuple[str, ...]


def on_face(cells: np.ndarray, table: Table) -> np.ndarray:
    """Stretch a grid of cells over the glass, inside the frame."""
    end_px, side_px = (round(width) for width in table.frame_px)
    fine = cells.astype(np.float32).repeat(3, axis=0).repeat(3, axis=1)
    glass = cv2.resize(fine, (FACE_PX[1] - 2 * side_px, FACE_PX[0] - 2 * end_px), interpolation=cv2.INTER_AREA)
    return cv2.copyMakeBorder(glass, end_px, end_px, side_px, side_px, cv2.BORDER_CONSTANT, value=0)


def _spot(rng: Chance, table: Table) -> np.ndarray:
    """A cell, a few cells together, or a part of one, of height 1. Shade and dirt put many at the frame."""
    cells = np.zeros(table.cells, np.float32)
    row, col = (rng.choice([0, count - 1]) if rng.happens(0.25) else rng.integers(count) for count in table.cells)
    if rng.happens(0.75):
        height, width = rng.choice([1, 2, 3], 2, p=[0.8, 0.16, 0.04])
        cells[row : row + height, col : col + width] = 1
        return on_face(cells, table)
    down = ((row + 0.5) / table.cells[0] - 0.5) * (FACE_PX[0] - 5)
    across = ((col + 0.5) / table.cells[1] - 0.5) * (FACE_PX[1] - 4)
    size_px = rng.log_uniform(0.9, 3.2)
    # On a thin-film module, a spot spreads along the cell.
    length_px = size_px * (rng.uniform(1.5, 4) if rng.happens(0.25) else 1)
    return bell(DOWN - down, length_px) * bell(ACROSS - across, size_px)


def _spot_k(rng: Chance) -> float:
    return rng.log_uniform(15, 120) if rng.happens(0.2) else rng.log_uniform(1.7, 20)


def _count_spots(heat: np.ndarray, share: float) -> int:
    return cv2.connectedComponents((heat > share * heat.max()).astype(np.uint8))[0] - 1


def name_spots(heat: np.ndarray) -> tuple[str, ...]:
    """One spot or several, or either where that depends on how faint a spot may be."""
    counts = [_count_spots(cv2.GaussianBlur(heat, (0, 0), 1), share) for share in (0.25, 0.55)]
    if max(counts) <= 1:
        return ("hot_spot",)
    return ("multi_hot_spot",) if min(counts) > 1 else SPOTS


def hot_spot(rng: Chance, table: Table, real: RealCrops | None) -> Fault:
    return Fault(_spot_k(rng) * _spot(rng, table), ("hot_spot",))


def several_spots(rng: Chance, table: Table, real: RealCrops | None) -> Fault:
    count = rng.choice([2, 3, 4, 5, 6], p=[0.35, 0.3, 0.17, 0.1, 0.08])
    heat = np.maximum.reduce([_spot(rng, table) * min(rng.uniform(0.35, 1.4), 1) for _ in range(count)])
    return Fault(_spot_k(rng) * heat, name_spots(heat))


def broken_glass(rng: Chance, table: Table, real: RealCrops | None) -> Fault:
    """Ragged hot patches that cross cells, around the point of impact."""
    reach = bell(DOWN - rng.uniform(-24, 24), rng.uniform(6, 16)) * bell(ACROSS - rng.uniform(-12, 12), 10)
    field = reach * (rng.blobs(FACE_PX, rng.uniform(3, 7)) + 1.2)
    heat = ((field / max(field.max(), 0.1) - rng.uniform(0.3, 0.6)) * rng.uniform(2, 6)).clip(0, 1) * table.glass
    return Fault(_spot_k(rng) * heat, SPOTS)


def real_spots(rng: Chance, table: Table, real: RealCrops | None) -> Fault:
    if real is None:
        return several_spots(rng, table, real)
    heat = cv2.resize(real.spots[rng.integers(len(real.spots))], FACE_PX[::-1])[:: rng.sign(), :: rng.sign()]
    return Fault(_spot_k(rng) * heat * table.glass, name_spots(heat * table.glass))


def junction_box(rng: Chance, table: Table, real: RealCrops | None) -> Fault:
    box = table.boxes[rng.integers(len(table.boxes))]
    # Where healthy boxes don't show, nothing says that this is one.
    names = ("junction_box",) if table.box_k else ("junction_box", "hot_spot")
    return Fault((1.5 * table.box_k + rng.log_uniform(2.5, 30)) * np.minimum(rng.uniform(1, 1.6) * box, 1), names)


def _short_circuited_cells(rng: Chance, table: Table) -> np.ndarray:
    """In a short circuit the weaker cells heat up, each by another amount, and often in runs along a column."""
    weakness = rng.standard_normal(table.cells if rng.happens(0.6) else (12, 6), np.float32)
    if rng.happens(0.4):
        weakness = cv2.blur(weakness, (1, int(rng.integers(2, 4))))
    weakness -= np.quantile(weakness, rng.uniform(0.3, 0.78))
    if rng.happens(0.5):
        return (weakness > 0) * rng.uniform(rng.uniform(0.15, 0.8), 1, weakness.shape)
    return (weakness / weakness.max() * rng.uniform(1, 2)).clip(0, 1)


def patchwork(rng: Chance, table: Table, real: RealCrops | None) -> Fault:
    heat = on_face(_short_circuited_cells(rng, table), table)
    if rng.happens(0.3):  # The wind, or the tone curve, leaves little of it at one end.
        heat *= (0.6 + rng.sign() * DOWN / rng.uniform(15, 50)).clip(rng.uniform(0, 0.4), 1)
    return Fault(rng.log_uniform(1.5, 25) * heat, ("patchwork",))


def substring(rng: Chance, table: Table, real: RealCrops | None) -> Fault:
    """One or two thirds that are open or bypassed, or one third of one half of a half-cut module."""
    count = float(rng.choice([0.5, 1, 2], p=[0.28, 0.44, 0.28]))
    name = {0.5: "half_substring", 1: "one_substring", 2: "two_substrings"}[count]
    rise_k = rng.log_uniform(0.8, 12)
    if real is not None and count >= 1 and rng.happens(0.2):
        crops = real.one_substring if count == 1 else real.two_substrings
        heat = cv2.resize(crops[rng.integers(len(crops))], FACE_PX[::-1])[:: rng.sign(), :: rng.sign()]
        return Fault(rise_k * heat * table.glass, (name,))

    cells = np.zeros((12, 6))
    for third in rng.choice(3, max(int(count), 1), replace=False):
        cells[:, 2 * third : 2 * third + 2] = 1
    if count == 0.5:
        cells[:6] = 0
    elif count == 1 and rng.happens(0.3):  # Often only one line of cells is warm, and not to its very end.
        cells[:, rng.integers(2) :: 2] *= rng.sometimes(0.5, 0, 0.4)
        cells[: rng.integers(3)] *= rng.uniform(0, 0.6)
        cells *= rng.uniform(0.5, 1.5, cells.shape)
        rise_k *= 1.6
    cells = cells[:: rng.sign()] * (1 + rng.sometimes(0.4, 0, 0.25) * rng.standard_normal(cells.shape))
    return Fault(rise_k * on_face(cells, table), (name,))


def shorted_diode(rng: Chance, table: Table, real: RealCrops | None) -> Fault:
    """Patchwork in one third alone, which costs that third."""
    cells = 0.15 + _short_circuited_cells(rng, table)
    cells *= np.arange(6) // 2 == rng.integers(3)
    return Fault(rng.log_uniform(2, 20) * on_face(cells, table), ("one_substring", "multi_hot_spot"))


Painter = Callable[[Chance, Table, RealCrops | None], Fault]
SHARES: dict[Painter, float] = {
    hot_spot: 0.27,
    several_spots: 0.11,
    broken_glass: 0.04,
    real_spots: 0.11,
    junction_box: 0.05,
    patchwork: 0.11,
    substring: 0.29,
    shorted_diode: 0.02,
}


def random_painter(rng: Chance) -> Painter:
    return list(SHARES)[rng.choice(len(SHARES), p=list(SHARES.values()))]


def covered_cells(rng: Chance, table: Table, cover: np.ndarray) -> Fault:
    """What a cover does to a module: the cells under it and beside it heat up, and their substring may too."""
    near = cv2.resize(cv2.blur(cover, (9, 9)), table.cells[::-1], interpolation=cv2.INTER_AREA)
    chances = near * rng.random(near.shape)
    hot = (chances >= rng.uniform(0.4, 1) * chances.max()) * rng.uniform(0.5, 1, near.shape)
    heat = rng.log_uniform(2.5, 30) * on_face(hot, table)
    if rng.happens(0.6):
        return Fault(heat, SPOTS)
    bypassed = (near > 0.1).reshape(-1, 3, 2).any(axis=(0, 2)).repeat(2)
    cells = bypassed * (rng.uniform(0, 0.6) + _short_circuited_cells(rng, table))
    names = (*SPOTS, "patchwork") if bypassed.all() else (*SPOTS, "one_substring", "two_substrings")
    return Fault(heat + rng.log_uniform(1.5, 9) * on_face(cells, table), names)
