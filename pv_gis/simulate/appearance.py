"""How a plant appears to a thermal camera."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .canvas import log_uniform


@dataclass(frozen=True)
class Look:
    """The defaults are a clear day on grass. A `_k` value is a difference from the surroundings."""

    module_c: float = 45.0
    ground_c: float = 33.0
    # One module
    long_seam_k: float = -4.0
    short_seam_k: float = -4.0
    seam_m: float = 0.02
    seam_jitter: float = 0.1  # how much seams differ from each other, as a share
    rim_k: float = -0.4  # modules cool toward their frame
    clamp_k: float = -2.0
    clamp_at: float = 0.25  # from the middle of a long side, as a share of its length
    clamp_m: float = 0.04
    clamped_at_ends: bool = False  # on the short sides instead
    midline_k: float = 0.0  # the gap in a half-cut module
    box_k: float = 0.8
    half_cut: bool = False  # three junction boxes on the midline, not one at an end
    rail_k: float = 0.0
    slope_k: float = 0.0  # from one end of each module to the other
    cell_gap_k: float = 0.0
    mottle_k: float = 0.08
    # Among modules
    scatter_k: float = 0.12
    table_k: float = 0.2
    tier_k: float = 0.0  # every other tier, as where they face east and west
    edge_k: float = 0.0  # a band along one edge of each table, where dirt gathers or the wind comes in
    edge_m: float = 0.3
    wind_k: float = 0.15
    wind_m: float = 8.0
    # The ground
    rough_k: float = 1.2
    grain_m: float = 0.2
    plants_k: float = -3.0
    tracks_k: float = 0.3
    shadow_k: float = -5.0
    shadow_m: tuple[float, float] = (-0.3, 0.7)
    shadow_blur_m: float = 0.1
    # The flight
    blur_px: float = 0.6
    noise_k: float = 0.06
    rounding_k: float = 1 / 32  # about a camera's step, and makes files small; a blended mosaic has none
    drift_k: float = 0.5
    step_k: float = 0.0  # between stitched frames
    glints: float = 0.0  # per module
    wires: int = 0


def random_look(rng: np.random.Generator) -> Look:
    """Any plant on any day, down to seams that are barely there."""

    def sometimes(chance: float, low: float, high: float) -> float:
        return rng.uniform(low, high) if rng.random() < chance else 0.0

    def one_of(values: list[float], chances: list[float]) -> float:
        return float(rng.choice(values, p=chances))

    seam_k = log_uniform(rng, 0.7, 10) * (1 if rng.random() < 0.13 else -1)
    strength = abs(seam_k)
    weaker = log_uniform(rng, 0.3, 1) if rng.random() < 0.6 else 1.0
    long_seam_k, short_seam_k = rng.permutation([seam_k, seam_k * weaker])
    tracker_clamps = rng.random() < 0.2
    if tracker_clamps and rng.random() < 0.6:
        long_seam_k *= rng.uniform(0.05, 0.6)
    clamped_at_ends = not tracker_clamps and rng.random() < 0.22
    if clamped_at_ends and rng.random() < 0.7:  # the ends butt, and only the clamps show where
        long_seam_k, short_seam_k = seam_k, seam_k * rng.uniform(-0.3, 0.4)
    half_cut = not clamped_at_ends and rng.random() < 0.3
    sun = rng.uniform(0, 2 * np.pi)
    return Look(
        ground_c=45 - one_of([rng.uniform(4, 22), rng.normal(0, 2), rng.uniform(-14, -2)], [0.45, 0.35, 0.2]),
        long_seam_k=long_seam_k,
        short_seam_k=short_seam_k,
        seam_m=log_uniform(rng, 0.012, 0.05),
        seam_jitter=rng.uniform(0.05, 0.45),
        rim_k=seam_k * sometimes(0.6, -0.05, 0.25),
        clamp_k=-strength * (rng.uniform(0.5, 3) if tracker_clamps or clamped_at_ends else sometimes(0.5, -0.5, 3)),
        clamp_at=0.0 if tracker_clamps else one_of([rng.uniform(0.2, 0.36), 0.5], [0.85, 0.15]),
        clamp_m=rng.uniform(0.12, 0.4) if tracker_clamps else rng.uniform(0.025, 0.06 if clamped_at_ends else 0.1),
        clamped_at_ends=clamped_at_ends,
        midline_k=half_cut * short_seam_k * rng.uniform(-0.3, 0.45),
        box_k=strength * sometimes(0.6, 0.05, 0.6),
        half_cut=half_cut,
        rail_k=strength * sometimes(0.3, -0.15, 0.15),
        slope_k=strength * sometimes(0.4, -0.35, 0.35),
        cell_gap_k=strength * sometimes(0.15, -0.2, 0.1),
        mottle_k=strength * log_uniform(rng, 0.008, 0.12),
        scatter_k=strength * log_uniform(rng, 0.01, 0.2),
        table_k=rng.uniform(0, 1),
        tier_k=strength * sometimes(0.2, -0.7, 0.7),
        edge_k=strength * sometimes(0.3, -0.6, 1.2),
        edge_m=log_uniform(rng, 0.1, 0.8),
        wind_k=log_uniform(rng, 0.1, 2.5),
        wind_m=log_uniform(rng, 1.5, 12),
        rough_k=log_uniform(rng, 0.15, 5),
        grain_m=log_uniform(rng, 0.1, 0.6),
        plants_k=sometimes(0.6, -12, 5),
        tracks_k=sometimes(0.4, 0, 2),
        shadow_k=-sometimes(0.85, 1, 16),
        shadow_m=tuple(log_uniform(rng, 0.1, 2.2) * np.array([np.cos(sun), np.sin(sun)])),
        shadow_blur_m=log_uniform(rng, 0.02, 0.35),
        blur_px=0.0,
        noise_k=0.0,
        drift_k=0.0,
        step_k=sometimes(0.15, 0.5, 3),
        glints=sometimes(0.2, 0.005, 0.04),
        wires=int(sometimes(0.22, 1, 4)),
    )
