"""What carries the tables, and what grows over them."""

from __future__ import annotations

import numpy as np

from ...geometry.modules import groups, outlines, sides
from ..canvas import View, bar
from ..plant import Plant


def add_structure(image: np.ndarray, plant: Plant, view: View, rng: np.random.Generator) -> None:
    """A torque tube or two rails under each tier, which show between tables and where a module is missing."""
    torque_tube, overhang_m = rng.random() < 0.5, rng.uniform(0.1, 1.0)
    shares = np.array([[0.5]] if torque_tube else [[0.25], [0.75]])
    beams = []
    for rows in groups(np.column_stack([plant.table, plant.tier])):
        first, last = plant.corners[rows[0]], plant.corners[rows[-1]]
        starts = first[0] + shares * (first[3] - first[0])
        ends = last[1] + shares * (last[2] - last[1])
        overhang = (ends - starts) / np.linalg.norm(ends - starts, axis=1, keepdims=True) * overhang_m
        beams.append(bar(starts - overhang, ends + overhang, 0.16 if torque_tube else 0.05))
    steel_c = plant.look.module_c - rng.uniform(2, 14)
    image += view.mask(np.concatenate(beams)) * (steel_c - image)


def add_floats(image: np.ndarray, plant: Plant, view: View, rng: np.random.Generator) -> None:
    """A plastic float beside each module, which together make a walkway with the modules' own pitch."""
    side = sides(plant.corners)
    centres = plant.corners.mean(axis=1) + 0.6 * side[:, 1]
    floats = outlines(centres, side * [[rng.uniform(0.6, 0.95)], [rng.uniform(0.5, 0.9)]])
    float_c = plant.look.module_c - rng.uniform(-2, 12)
    image += view.mask(floats, 0.03) * (float_c + view.noise(rng, 0.2) * rng.uniform(0.2, 1.5) - image)


def add_weeds(image: np.ndarray, plant: Plant, view: View, rng: np.random.Generator) -> None:
    """Growth over the lower edge of the tables."""
    lowest = plant.corners[plant.tier == plant.tier.max()]
    near_edge = view.mask(bar(lowest[:, 3], lowest[:, 2], rng.uniform(0.3, 0.9)), 0.15)
    cover = np.clip((view.noise(rng, 0.25, slope=1) + 2.2 * near_edge - 2.6) * 3, 0, 1) * (near_edge > 0)
    image += cover * (plant.look.module_c + rng.uniform(-14, 6) - image)
