"""Labelled examples for the warmth net: what a flight would read of a plant, and which modules are truly off."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...geometry.modules import Modules, points_in, sides
from ...thermal.measure import ground_strips
from ...thermal.readings import MEDIAN_OF_NORMAL, ZONES, Readings
from ..chance import Chance
from . import fields
from .layouts import Site, random_site, switch_off

ZONE_COUNT = ZONES[0] * ZONES[1]
# The zones cover the module inside its frame.
INSIDE_SHARE = 0.87


@dataclass(frozen=True)
class Example:
    modules: Modules
    readings: Readings
    off: np.ndarray


def _height_on_table(site: Site, points: np.ndarray, rng: Chance) -> np.ndarray:
    down = sides(site.modules.corners)[:, 1, 1:]
    within_tier = (points[..., 1] - site.modules.centres[:, 1:]) / down
    height = (site.tier[:, None] - 0.5 + within_tier) / site.mounting.tiers
    return height if rng.happens(0.5) else 1 - height


def _surfaces(rng: Chance, count: int) -> np.ndarray:
    """Kelvin for each zone: the look that modules share, and each one's noise and slipped outline."""
    noise_k = rng.log_uniform(0.04, 0.4)
    zones = rng.normal(0, rng.log_uniform(0.05, 0.6), ZONES) + noise_k * rng.standard_normal((count, *ZONES))
    slip_k = noise_k * rng.log_uniform(0.3, 4)
    for rim in (zones[:, 0], zones[:, -1], zones[:, :, 0], zones[:, :, -1]):
        rim -= rng.exponential(slip_k, (count, 1))
    return zones.reshape(count, -1)


def _patterns(rng: Chance, site: Site) -> tuple[np.ndarray, np.ndarray]:
    """Kelvin for each zone from faults and weeds within modules, and which of those the pattern net would see."""
    count = len(site.string)
    shorted = (rng.random(site.string.max() + 1) < (rng.log_uniform(0.01, 0.7) if rng.happens(0.12) else 0))[
        site.string
    ]
    faulty = rng.random(count) < rng.log_uniform(0.002, 0.06)
    spotted = rng.random(count) < rng.log_uniform(0.002, 0.4)
    warm_zones = rng.random((count, ZONE_COUNT)) < rng.uniform(0.2, 0.8, (count, 1))
    heat = faulty[:, None] * warm_zones * rng.uniform(-5, 7, (count, 1))
    heat += shorted[:, None] * rng.uniform(1, 6) * rng.uniform(0.3, 1.5, (count, ZONE_COUNT))
    heat[spotted, rng.integers(ZONE_COUNT, size=spotted.sum())] += rng.uniform(0.5, 10, spotted.sum())
    return heat, (shorted | faulty) & (rng.random(count) < 0.95)


def _ground(rng: Chance, points: np.ndarray) -> np.ndarray:
    level = rng.uniform(-25, -3) if rng.happens(0.7) else rng.uniform(-3, 15)
    ground = level + rng.normal(0, 2.5, 2) + rng.normal(0, rng.log_uniform(0.2, 2.5), points.shape[:2])
    ground += rng.log_uniform(0.2, 2.2) * fields.waves(rng, points, rng.log_uniform(6, 60), rng.log_uniform(1, 6))
    return ground + rng.sometimes(0.3, 1, 8) * fields.cloud(rng, points) * rng.sign()


def _tone_curve(rng: Chance, values: np.ndarray) -> np.ndarray:
    """Grey levels that rise with the temperature, but not evenly."""
    middle, spread = np.median(values[:, :ZONE_COUNT]), rng.log_uniform(4, 30)
    bend = rng.uniform(-1.0, 0.5)
    return values + bend * spread * (np.logaddexp(0, 4 * (values - middle) / spread) / 4)


def _healthy_zones(rng: Chance, site: Site, points: np.ndarray) -> np.ndarray:
    """Kelvin for each zone of each module, before any fault, cloud or drift."""
    zones = _surfaces(rng, len(points)) + fields.wind(rng, points) + fields.at_table_ends(rng, site, points)
    zones += fields.built_in(rng, site)[:, None]
    if rng.happens(0.5):
        zones += fields.gusts(rng, site)[:, None]
    up = _height_on_table(site, points, rng)
    zones += fields.across_tables(rng, site, up, points)
    zones = zones * fields.calm(rng, site)[:, None] + fields.cool_parts(rng, site, up)
    levels = zones.mean(axis=1)
    scatter_k = np.median(np.abs(np.diff(levels, append=levels[0]))) / MEDIAN_OF_NORMAL
    return zones + fields.mismatch(rng, site, scatter_k)[:, None]


def random_example(rng: Chance, count: int) -> Example:
    """A flight over a plant of about `count` modules."""
    site = random_site(rng, count)
    modules, count = site.modules, len(site.modules)
    strips, strip_is_ground = ground_strips(modules)
    on_modules = points_in(modules.corners, ZONES[0], INSIDE_SHARE).reshape(count, *ZONES, 2).swapaxes(1, 2)
    points = np.concatenate([on_modules.reshape(count, -1, 2), strips.mean(axis=2)], axis=1).astype(np.float32)
    zone_points, ground_points = points[:, :ZONE_COUNT], points[:, ZONE_COUNT:]

    rise_k = switch_off(rng, site)
    pattern_k, uneven = _patterns(rng, site)
    shade = fields.cloud(rng, points) if rng.happens(0.2) else np.zeros(points.shape[:2])
    zones = _healthy_zones(rng, site, zone_points) + pattern_k
    zones += rise_k[:, None] * (1 - rng.uniform(0, 0.5) * shade[:, :ZONE_COUNT])
    glint_k = fields.glint(rng, site, zone_points) if rng.happens(0.2) else np.zeros_like(zones)
    glint = glint_k.max(axis=1) > rng.uniform(2, 12, count)
    zones += glint_k
    # The ground is slower to follow the sun.
    cooling_k = rng.uniform(2, 12) * shade * np.repeat([1, rng.uniform(0.2, 1)], [ZONE_COUNT, 2])
    own_k = zones - rng.uniform(0, 1) * cooling_k[:, :ZONE_COUNT]
    depth = fields.frame_depth(rng, site, own_k.mean(axis=1))
    values = np.column_stack([zones, _ground(rng, ground_points)]) - cooling_k
    values += fields.flight(rng, points) + fields.vignetting(rng, points)
    values = np.column_stack([values, values[:, :ZONE_COUNT].mean(axis=1) - depth])

    in_kelvin = rng.happens(0.4)
    if not in_kelvin and rng.happens(0.6):
        values = _tone_curve(rng, values)
    ceiling = np.quantile(values[:, :ZONE_COUNT], rng.uniform(0.6, 1)) if rng.happens(0.15) else np.inf
    values = np.minimum(values, ceiling)
    zones, ground, frames = np.split(values, [ZONE_COUNT, -1], axis=1)
    readings = Readings(
        zones=zones.reshape(count, *ZONES),
        frame_depth=zones.mean(axis=1) - frames[:, 0],
        ground=np.where(strip_is_ground, ground, np.nan),
        uneven=uneven,
        glint=glint,
        saturated=np.median(zones, axis=1) >= ceiling,
        in_kelvin=in_kelvin,
    )
    return Example(modules, readings, rise_k > 0)
