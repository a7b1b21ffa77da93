"""Kinds of site, and the modules and tables that are built on each."""

from __future__ import annotations

from dataclasses import replace
from enum import Enum

import numpy as np

from ..canvas import log_uniform
from ..plant import Mounting


class Site(Enum):
    FIELD = "fixed tables or trackers on open ground"
    DESERT = "long rows on ground that is hotter than they are"
    THIN_FILM = "small frameless modules in many tiers"
    ROOF = "tables that lie flat and close together"
    SMALL_ROOF = "a few modules on a house"
    EAST_WEST = "pairs of tiers that lean against each other, on a flat roof"
    CARPORT = "deep tables high above parked cars"
    FLOATING = "single tiers on floats"


SHARES = {
    Site.FIELD: 0.42,
    Site.DESERT: 0.22,
    Site.THIN_FILM: 0.06,
    Site.ROOF: 0.13,
    Site.SMALL_ROOF: 0.04,
    Site.EAST_WEST: 0.05,
    Site.CARPORT: 0.04,
    Site.FLOATING: 0.04,
}


def random_site(rng: np.random.Generator) -> Site:
    return list(SHARES)[rng.choice(len(SHARES), p=list(SHARES.values()))]


def _module_m(rng: np.random.Generator, site: Site, portrait: bool) -> tuple[float, float]:
    """A module's size in the image, along its table and across it."""
    if site is Site.THIN_FILM:
        width, length = np.array([0.6, 1.2]) * rng.uniform(0.8, 1.2)
        foreshortening = rng.uniform(0.85, 1)
    else:
        # Near modules in an oblique frame look larger and far ones smaller, as all do under a wrong pixel size.
        scale = rng.uniform(0.88, 1.12) if rng.random() < 0.55 else log_uniform(rng, 0.64, 1.5)
        width = scale * rng.uniform(0.95, 1.15)
        length = width * rng.uniform(1.55, 2.15)
        steep = rng.random() < 0.3
        foreshortening = rng.uniform(0.5 if portrait else 0.65, 0.8) if steep else rng.uniform(0.8, 1)
    return (width, length * foreshortening) if portrait else (length, width * foreshortening)


def _on_open_ground(rng: np.random.Generator, site: Site, portrait: bool) -> Mounting:
    tier_shares = [0.25, 0.5, 0.12, 0.08, 0.05] if portrait else [0.08, 0.17, 0.25, 0.38, 0.12]
    gap_along_m = rng.uniform(0.02, 0.1) if rng.random() < 0.12 else 0.0
    gap_across_m = rng.uniform(0.02, 0.25) if rng.random() < 0.18 else 0.0
    return Mounting(
        module_m=_module_m(rng, site, portrait),
        tiers=int(rng.choice([1, 2, 3, 4, 6], p=tier_shares)),
        cols=int(rng.integers(2, 12) if rng.random() < 0.4 else rng.integers(12, 30)),
        gap_m=(gap_along_m, gap_across_m),
        table_gap_m=log_uniform(rng, 0.12, 1.2) if rng.random() < 0.75 else rng.uniform(1, 6),
        row_gap_m=log_uniform(rng, 0.25, 2) if rng.random() < 0.3 else rng.uniform(1.5, 6),
    )


def random_mounting(rng: np.random.Generator, site: Site) -> Mounting:
    mostly_landscape = site in (Site.THIN_FILM, Site.EAST_WEST, Site.FLOATING)
    mounting = _on_open_ground(rng, site, portrait=rng.random() < (0.15 if mostly_landscape else 0.65))
    match site:
        case Site.DESERT:
            return replace(mounting, cols=int(rng.integers(10, 30)), row_gap_m=log_uniform(rng, 1.2, 6))
        case Site.THIN_FILM:
            return replace(mounting, tiers=int(rng.integers(3, 7)), gap_m=(0.02, rng.uniform(0, 0.04)))
        case Site.ROOF:
            return replace(mounting, row_gap_m=log_uniform(rng, 0.15, 1.2), table_gap_m=rng.uniform(0.3, 1.2))
        case Site.SMALL_ROOF:
            tiers, cols = int(rng.integers(1, 3)), int(rng.integers(2, 5))
            return replace(mounting, tiers=tiers, cols=cols, table_gap_m=rng.uniform(1, 5), row_gap_m=rng.uniform(1, 5))
        case Site.EAST_WEST:
            return replace(mounting, tiers=2, gap_m=(0.02, rng.uniform(0.03, 0.25)), row_gap_m=rng.uniform(0.15, 0.7))
        case Site.CARPORT:
            return replace(mounting, tiers=int(rng.integers(3, 8)), row_gap_m=rng.uniform(4, 8))
        case Site.FLOATING:
            return replace(mounting, tiers=1, gap_m=(rng.uniform(0.02, 0.15), 0.0), row_gap_m=rng.uniform(0.3, 0.9))
    return mounting
