"""Any plant on any day, down to seams that are barely there."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..appearance import Look
from ..canvas import log_uniform
from .sites import Site


def _sometimes(rng: np.random.Generator, chance: float, low: float, high: float) -> float:
    return rng.uniform(low, high) if rng.random() < chance else 0.0


def _with_frames(look: Look, rng: np.random.Generator, seam_k: float) -> Look:
    """Seams of about `seam_k`, one direction often much the weaker, and the clamps on them."""
    strength = abs(seam_k)
    weaker = log_uniform(rng, 0.18, 1) if rng.random() < 0.6 else 1.0
    long_seam_k, short_seam_k = rng.permutation([seam_k, seam_k * weaker])
    look = replace(
        look,
        long_seam_k=long_seam_k,
        short_seam_k=short_seam_k,
        seam_m=log_uniform(rng, 0.012, 0.05),
        seam_jitter=rng.uniform(0.05, 0.45),
        rim_k=seam_k * _sometimes(rng, 0.6, -0.05, 0.3),
    )
    clamping = rng.choice(["tracker", "ends", "sides"], p=[0.18, 0.2, 0.62])
    if clamping == "tracker":  # one long clamp in the middle of each long side, which may be all that shows of it
        look = replace(look, clamp_k=-strength * rng.uniform(0.5, 3), clamp_at=0.0, clamp_m=rng.uniform(0.12, 0.4))
        return replace(look, long_seam_k=long_seam_k * rng.uniform(0.05, 0.6)) if rng.random() < 0.6 else look
    look = replace(look, clamp_at=rng.uniform(0.2, 0.36) if rng.random() < 0.85 else 0.5)
    if clamping == "sides":
        return replace(look, clamp_k=-strength * _sometimes(rng, 0.45, -1, 3), clamp_m=rng.uniform(0.025, 0.1))
    clamp_k = -strength * rng.uniform(0.5, 3) * (1 if rng.random() < 0.8 else -1)
    look = replace(look, clamped_at_ends=True, clamp_k=clamp_k, clamp_m=rng.uniform(0.025, 0.06))
    ends_butt = rng.random() < 0.55
    return replace(look, long_seam_k=seam_k, short_seam_k=seam_k * rng.uniform(-0.3, 0.4)) if ends_butt else look


def _with_faces(look: Look, rng: np.random.Generator, strength_k: float) -> Look:
    """What shows within a module, and how modules differ, in proportion to the seams' strength."""
    half_cut = not look.clamped_at_ends and rng.random() < 0.35
    midline_share = rng.uniform(-0.3, 0.45) if rng.random() < 0.75 else rng.uniform(0.45, 0.9)
    return replace(
        look,
        half_cut=half_cut,
        midline_k=look.short_seam_k * midline_share if half_cut else 0.0,
        box_k=strength_k * _sometimes(rng, 0.55, 0.05, 0.6),
        rail_k=strength_k * _sometimes(rng, 0.3, -0.15, 0.15),
        slope_k=strength_k * _sometimes(rng, 0.4, -0.35, 0.35),
        side_slope_k=strength_k * _sometimes(rng, 0.22, -0.9, 0.9),
        cell_gap_k=strength_k * _sometimes(rng, 0.15, -0.2, 0.1),
        mottle_k=strength_k * log_uniform(rng, 0.008, 0.12),
        scatter_k=strength_k * log_uniform(rng, 0.01, 0.2),
        tier_k=strength_k * _sometimes(rng, 0.2, -0.7, 0.7),
        edge_k=strength_k * _sometimes(rng, 0.3, -0.6, 1.2),
        edge_m=log_uniform(rng, 0.1, 0.8),
        table_k=min(strength_k, 1) * rng.uniform(0, 1),
        wind_k=min(strength_k, 1) * log_uniform(rng, 0.1, 2.5),
        wind_m=log_uniform(rng, 1.5, 12),
    )


def _with_surroundings(look: Look, rng: np.random.Generator) -> Look:
    cooler, alike, warmer = rng.uniform(-22, -4), rng.normal(0, 2), rng.uniform(2, 14)
    sun = rng.uniform(0, 2 * np.pi)
    shadow_m = log_uniform(rng, 0.1, 2.2)
    return replace(
        look,
        ground_c=look.module_c + rng.choice([cooler, alike, warmer], p=[0.55, 0.3, 0.15]),
        rough_k=log_uniform(rng, 0.15, 5),
        grain_m=log_uniform(rng, 0.1, 0.6),
        plants_k=_sometimes(rng, 0.6, -12, 5),
        tracks_k=_sometimes(rng, 0.4, 0, 2),
        shadow_k=-_sometimes(rng, 0.85, 1, 16),
        shadow_m=(shadow_m * np.cos(sun), shadow_m * np.sin(sun)),
        shadow_blur_m=log_uniform(rng, 0.02, 0.35),
        step_k=_sometimes(rng, 0.15, 0.5, 3),
        glints=_sometimes(rng, 0.2, 0.005, 0.04),
        wires=int(_sometimes(rng, 0.18, 1, 4)),
    )


def _on_site(look: Look, rng: np.random.Generator, site: Site) -> Look:
    sun = np.array(look.shadow_m) / np.hypot(*look.shadow_m)
    match site:
        case Site.DESERT:
            above_modules_k = rng.uniform(-1, 16)
            return replace(
                look,
                ground_c=look.module_c + above_modules_k,
                shadow_k=-above_modules_k - rng.uniform(2, 18),
                shadow_m=tuple(sun * rng.uniform(0.5, 2.5)),
                rough_k=log_uniform(rng, 0.1, 2.5),
                plants_k=_sometimes(rng, 0.4, -20, -2),
            )
        case Site.THIN_FILM:
            return replace(look, half_cut=False, midline_k=0.0, cell_gap_k=0.0, clamp_k=look.clamp_k / 3)
        case Site.ROOF | Site.SMALL_ROOF:
            return replace(look, shadow_m=tuple(sun * rng.uniform(0.02, 0.4)))
        case Site.EAST_WEST:
            return replace(look, tier_k=rng.uniform(-6, 6), shadow_m=tuple(sun * rng.uniform(0.05, 0.4)))
        case Site.CARPORT:
            return replace(look, plants_k=0.0, rough_k=rng.uniform(0.2, 1), shadow_m=tuple(sun * rng.uniform(1, 3.5)))
        case Site.FLOATING:
            water_c = look.module_c - rng.uniform(8, 25)
            return replace(look, ground_c=water_c, rough_k=rng.uniform(0.03, 0.3), plants_k=0.0, shadow_k=0.0)
    return look


def random_look(rng: np.random.Generator, site: Site) -> Look:
    """A look without blur, noise or drift, which a scene's camera adds."""
    strength_k = log_uniform(rng, 0.8, 10) if rng.random() < 0.8 else log_uniform(rng, 0.3, 1)
    warm_seams = rng.random() < 0.13
    look = Look(blur_px=0.0, noise_k=0.0, drift_k=0.0)
    look = _with_frames(look, rng, strength_k if warm_seams else -strength_k)
    look = _with_faces(look, rng, strength_k)
    return _on_site(_with_surroundings(look, rng), rng, site)
