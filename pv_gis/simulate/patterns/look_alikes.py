"""What makes healthy modules look uneven: wind, dirt, glint, seams, stitching, weeds and shade."""

from __future__ import annotations

import cv2
import numpy as np

from ..canvas import bell
from ..chance import Chance
from .table import GROUND_PX, TO_END, TO_SIDE, Table


def _grid(table: Table) -> tuple[np.ndarray, np.ndarray]:
    height, width = table.shape
    return np.arange(height, dtype=np.float32)[:, None], np.arange(width, dtype=np.float32)[None, :]


def past_a_line(rng: Chance, table: Table) -> np.ndarray:
    """Each pixel's distance past a random line. Half of all lines run nearly along or across the table."""
    y, x = _grid(table)
    angle = rng.uniform(0, 2 * np.pi) if rng.happens(0.5) else rng.integers(4) * np.pi / 2 + rng.normal(0, 0.03)
    through = rng.uniform((0, 0), table.shape).tolist()
    return (y - through[0]) * float(np.cos(angle)) + (x - through[1]) * float(np.sin(angle))


def inside_an_edge(rng: Chance, table: Table, long_edge: bool) -> np.ndarray:
    """Each pixel's distance inward from one edge of the table: a long one, or else an end."""
    y, x = _grid(table)
    place = x if table.landscape == long_edge else y
    distance = place if rng.happens(0.5) else place.max() - place
    return np.broadcast_to(distance - GROUND_PX, table.shape)


def weather(rng: Chance, table: Table) -> np.ndarray:
    """Kelvin on the modules from wind, drift, a cloud's edge, and cooling or dirt along the table's edges."""
    field = rng.log_uniform(0.1, 2) * rng.blobs(table.shape, rng.log_uniform(45, 300))
    if rng.happens(0.4):
        field += rng.log_uniform(0.05, 0.5) * rng.blobs(table.shape, rng.uniform(8, 30), rng.log_uniform(0.3, 3))
    for long_edge in (True, True, False):
        if rng.happens(0.5):
            distance = inside_an_edge(rng, table, long_edge).clip(0)
            varying = 1 + rng.uniform(0, 0.5) * rng.blobs(table.shape, 60)
            field += rng.uniform(-5, 2) * varying * np.exp(-distance / rng.log_uniform(3, 30))
    if rng.happens(0.12):
        field += rng.uniform(2, 9) * (past_a_line(rng, table) / rng.log_uniform(15, 150)).clip(0, 1)
    return field


def glint(rng: Chance, table: Table) -> np.ndarray:
    """The sun's reflection, in kelvin. It crosses frames, and the tilt of each tier and module changes it."""
    y, x = _grid(table)
    field = np.zeros(table.shape, np.float32)
    for _ in range(rng.integers(1, 3)):
        centre, size_px = rng.uniform((0, 0), table.shape), rng.log_uniform(12, 70)
        bump = bell(y - centre[0], size_px * rng.uniform(0.8, 1.5)) * bell(x - centre[1], size_px)
        field += rng.log_uniform(3, 35) * bump
    log_tilts = rng.normal(0, rng.uniform(0, 0.25), len(table)) + rng.normal(0, 0.5, table.tier.max() + 1)[table.tier]
    field *= table.assemble(np.exp(log_tilts)[:, None, None])
    return field * (1 + rng.sometimes(0.5, 0, 0.13) * rng.blobs(table.shape, 3, rng.log_uniform(0.2, 5)))


def flight_seams(rng: Chance, table: Table) -> np.ndarray:
    """Steps where two frames were stitched. They cut through modules and ground alike."""
    field = np.zeros(table.shape, np.float32)
    for _ in range(rng.integers(1, 4)):
        field += rng.uniform(0.7, 4.5) * (past_a_line(rng, table) / rng.log_uniform(0.5, 6)).clip(0, 1)
    return field


def table_mask(rng: Chance, table: Table) -> np.ndarray:
    """1 where the table shows. Stitching rounds its corners and bites into its edges, and the ground shows there."""
    whole = table.assemble(np.ones((1, 1, 1)))
    mask = whole
    if rng.happens(0.15):  # The ground shows in the gaps between modules.
        gap_px = rng.uniform(0, 1.5, 2)
        mask = table.assemble((TO_END - gap_px[0] + 0.5).clip(0, 1) * (TO_SIDE - gap_px[1] + 0.5).clip(0, 1))
    if not rng.happens(0.3):
        return mask
    radius_px = int(rng.integers(5, 34))
    soft = cv2.blur(whole, (radius_px, radius_px), borderType=cv2.BORDER_CONSTANT)
    soft = cv2.blur(soft, (radius_px, radius_px), borderType=cv2.BORDER_CONSTANT)
    bites = rng.sometimes(0.6, 0, 0.09) * rng.blobs(table.shape, rng.uniform(15, 50))
    return mask * ((soft + bites - rng.uniform(0.45, 0.58)) * radius_px * rng.uniform(0.15, 1)).clip(0, 1)


def weeds(rng: Chance, table: Table) -> np.ndarray:
    """The share of each pixel that plants cover along one edge: a ragged hedge, or tufts, or single stalks."""
    reach_px = rng.uniform(3, 11) * (rng.blobs(table.shape, rng.uniform(10, 60)) + rng.uniform(-0.5, 1.1))
    depth_px = reach_px - inside_an_edge(rng, table, True)
    leaves = rng.blobs(table.shape, rng.uniform(2, 5), rng.log_uniform(0.4, 2.5))
    density = np.minimum(depth_px / rng.log_uniform(1.5, 7), rng.uniform(0.2, 2.5))
    return ((density + leaves) / rng.log_uniform(0.4, 2)).clip(0, 1) * (depth_px > -6) * rng.uniform(0.6, 1)


def shadow(rng: Chance, table: Table) -> np.ndarray:
    """The share of each pixel in the shade of the next row, a pole or a building."""
    softness_px = rng.log_uniform(1.5, 6)
    if rng.happens(0.55):
        reach_px = rng.uniform(4, 26) + rng.uniform(0, 2) * rng.blobs(table.shape, 150)
        depth_px = reach_px - inside_an_edge(rng, table, True)
    elif rng.happens(0.6):
        depth_px = rng.uniform(2, 9) - np.abs(past_a_line(rng, table))
    else:
        depth_px = np.minimum(past_a_line(rng, table), past_a_line(rng, table))
    return (depth_px / softness_px).clip(0, 1)


def wires(rng: Chance, table: Table) -> np.ndarray:
    """Kelvin from overhead lines or streaks in the sensor, which run on over modules and ground."""
    return rng.uniform(-6, 4) * bell(past_a_line(rng, table), rng.uniform(0.6, 2))


def specks(rng: Chance, table: Table) -> np.ndarray:
    """Kelvin from droppings, leaves and puddles that read cool."""
    field = rng.blobs(table.shape, rng.uniform(2.5, 8))
    return -rng.uniform(1, 6) * (field - rng.uniform(2.0, 2.8)).clip(0, 1)
