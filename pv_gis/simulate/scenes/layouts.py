"""Where a scene's modules lie."""

from __future__ import annotations

import numpy as np

from ..canvas import log_uniform, rotation
from ..plant import Mounting
from .sites import Site


def _table_starts(rng: np.random.Generator, mounting: Mounting, radius_m: float) -> np.ndarray:
    """The north-west corners of enough tables to fill a circle. Rows may be staggered, and tables out of line."""
    reach = np.ceil(radius_m / mounting.pitch_m).astype(int) + 1
    places = np.indices(tuple(2 * reach + 1)).reshape(2, -1).T - reach
    starts = (places + rng.random(2)) * mounting.pitch_m
    starts[:, 0] += places[:, 1] * rng.choice([0, rng.uniform(-2, 2)])
    starts[:, 1] += rng.normal(0, min(float(rng.choice([0.01, 0.12])), mounting.row_gap_m / 4), len(starts))
    return starts


def random_field(
    rng: np.random.Generator, site: Site, mounting: Mounting, radius_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Tables around the origin, along the x axis: their modules' corners and addresses."""
    starts = _table_starts(rng, mounting, radius_m)
    corners, address = mounting.corners(starts)
    centres = corners.mean(axis=1)
    kept = np.linalg.norm(centres, axis=1) < 1.25 * radius_m + 2

    boundaries = rng.choice(3, p=[0.65, 0.25, 0.1])
    for _ in range(boundaries):
        cuts_through_tables = rng.random() < 0.4
        places_m = centres if cuts_through_tables else starts[address[:, 0] - 1]
        outward = rotation(rng.uniform(0, 2 * np.pi))[0]
        kept &= places_m @ outward < rng.uniform(-0.1, 0.6) * radius_m

    has_missing_modules = rng.random() < (0.5 if mounting.tiers > 2 else 0.3)
    if has_missing_modules:
        kept &= rng.random(len(kept)) > log_uniform(rng, 0.02, 0.12)
    has_skylight = rng.random() < (0.35 if site in (Site.ROOF, Site.EAST_WEST) else 0.05)
    if has_skylight:
        middle, half_size_m = rng.uniform(-0.5, 0.5, 2) * radius_m, rng.uniform(0.6, 2.5, 2)
        kept &= (np.abs(centres - middle) > half_size_m).any(axis=1)
    return corners[kept], address[kept]


def bend(points: np.ndarray, rng: np.random.Generator, radius_m: float) -> np.ndarray:
    """Slope, perspective and lens, as one smooth warp about the origin."""
    seen_from_aside = rng.random() < 0.2
    shear = rng.uniform(-0.6, 0.6) if seen_from_aside else rng.normal(0, 0.05)
    points = points @ np.array([[1, rng.normal(0, 0.04)], [shear, 1]])
    if rng.random() < 0.5:
        near = np.clip(points, -1.5 * radius_m, 1.5 * radius_m)
        points = points / (1 + near @ rng.uniform(-0.12, 0.12, 2) / radius_m)[..., None]
        points = points + np.square(near[..., ::-1]) * rng.normal(0, rng.choice([0.02, 0.06]), 2) / radius_m
    return points
