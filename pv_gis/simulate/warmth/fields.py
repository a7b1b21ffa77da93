"""Everything but faults that makes one module read warmer than another. All values are kelvin.

A *field* is a function of place. It is evaluated at (N, P, 2) points: those of each module, and of its ground.
"""

from __future__ import annotations

import numpy as np

from ..canvas import rotation
from ..chance import Chance
from .layouts import Site, wideness

WAVES = 6


def _random_heading(rng: Chance) -> np.ndarray:
    """A unit vector. Flight lines mostly run along the rows or across them."""
    angle = rng.uniform(0, 2 * np.pi)
    if rng.happens(0.6):
        angle = rng.integers(4) * np.pi / 2 + rng.normal(0, 0.04)
    return rotation(angle)[0].astype(np.float32)


def _past_a_line(rng: Chance, points: np.ndarray) -> np.ndarray:
    through = points[rng.integers(len(points)), 0] + rng.uniform(-3, 3, 2).astype(np.float32)
    return (points - through) @ _random_heading(rng)


def waves(rng: Chance, points: np.ndarray, length_m: float, stretch: float = 1.0) -> np.ndarray:
    """A smooth field of unit variance, whose features are `stretch` times as long along the rows as across."""
    frequencies = rng.normal(0, 2 * np.pi / length_m, (2, WAVES)) / [[stretch], [1]]
    phases = points @ frequencies.astype(np.float32) + rng.uniform(0, 2 * np.pi, WAVES).astype(np.float32)
    return np.sin(phases) @ np.full(WAVES, np.sqrt(2 / WAVES), np.float32)


def flight(rng: Chance, points: np.ndarray) -> np.ndarray:
    """The camera's drift, and steps between frames and flight lines. They change modules and ground alike."""
    field = rng.log_uniform(0.1, 3) * waves(rng, points, rng.log_uniform(40, 600))
    if rng.happens(0.35):  # steep from one flight line to the next
        field += rng.uniform(0.3, 2.5) * waves(rng, points, rng.log_uniform(18, 70), rng.log_uniform(0.3, 40))
    for _ in range(rng.integers(1, 8) if rng.happens(0.35) else 0):
        field += rng.uniform(0.7, 4.5) * (_past_a_line(rng, points) / rng.log_uniform(0.02, 1.5)).clip(0, 1)
    if rng.happens(0.25):
        heading = _random_heading(rng)
        line, frame = (points @ axis / rng.uniform(5, 30) for axis in (heading, heading[::-1] * (1, -1)))
        line = np.floor(line + rng.random()).astype(int) % 32
        frame = np.floor(frame + rng.random(32)[line]).astype(int) % 32
        offsets = rng.normal(0, rng.uniform(0.1, 1.3), (32, 32)) + rng.normal(0, rng.uniform(0, 1.5), (32, 1))
        field += offsets[line, frame]
    return field


def cloud(rng: Chance, points: np.ndarray) -> np.ndarray:
    """The share of the sun that clouds, trees or buildings take from each point."""
    if rng.happens(0.6):
        depth_m = _past_a_line(rng, points) + rng.sometimes(0.5, 0, 5) * waves(rng, points, 60)
    else:
        depth_m = 10 * (waves(rng, points, rng.log_uniform(40, 250)) - rng.uniform(-0.8, 1.2))
    return (depth_m / rng.log_uniform(0.7, 20)).clip(0, 1)


def wind(rng: Chance, points: np.ndarray) -> np.ndarray:
    """What changes the modules smoothly, and leaves the ground as it is."""
    field = rng.log_uniform(0.05, 0.9) * waves(rng, points, rng.log_uniform(10, 80), rng.log_uniform(0.7, 4))
    return field + rng.sometimes(0.5, 0.3, 2.5) * waves(rng, points, rng.log_uniform(80, 700))


def glint(rng: Chance, site: Site, points: np.ndarray) -> np.ndarray:
    """The sun's reflection. Each tier and each module is tilted a little differently, and catches more or less."""
    field, centres = np.zeros(points.shape[:2]), points[:, 0]
    for _ in range(rng.integers(1, 3 + len(points) // 300)):
        middle, radius_m = centres[rng.integers(len(points))] + rng.uniform(-1, 1, 2), rng.log_uniform(0.5, 4)
        near = np.abs(centres - middle).max(axis=1) < 3.5 * radius_m + 2
        bump = np.exp(-0.5 * ((points[near] - middle) ** 2).sum(axis=2) / radius_m**2)
        log_tilts = rng.normal(0, rng.uniform(0, 0.25), near.sum()) + _by_group(rng, site.tier[near], 0.6)
        field[near] += rng.log_uniform(2, 20) * bump * np.exp(log_tilts)[:, None]
    return field


def gusts(rng: Chance, site: Site) -> np.ndarray:
    """Steps right across a table, exactly at frames: a stitcher cuts there, between pictures taken a gust apart."""
    column = np.unique(site.table * 1000 + site.col, return_inverse=True)[1]
    piece = np.cumsum(rng.random(column.max() + 1) < rng.log_uniform(0.08, 1))
    offsets = rng.log_uniform(0.12, 0.65) * rng.standard_normal(piece.max() + 1)
    gustiness = np.exp(rng.uniform(0, 0.55) * waves(rng, site.modules.centres, rng.log_uniform(30, 200)))
    return (offsets[piece][column] * gustiness).clip(-2.2, 2.2)


def _by_group(rng: Chance, group: np.ndarray, scatter_k: float) -> np.ndarray:
    return rng.normal(0, scatter_k, group.max() + 1)[group]


def built_in(rng: Chance, site: Site) -> np.ndarray:
    """Each module's own offset, and those of its string, tier, table and row."""
    count = len(site.table)
    offsets = rng.log_uniform(0.04, 0.45) * rng.standard_t(rng.uniform(3, 12), count).clip(-5, 4)
    offsets += (rng.random(count) < rng.sometimes(0.5, 0, 0.02)) * rng.uniform(0.3, 1.6, count)
    offsets -= (rng.random(count) < rng.sometimes(0.4, 0, 0.02)) * rng.uniform(0.5, 6, count)
    offsets += _by_group(rng, site.string, rng.log_uniform(0.02, 0.25))
    offsets += _by_group(rng, site.tier_of_table, rng.log_uniform(0.02, 0.3))
    offsets += _by_group(rng, site.table, rng.log_uniform(0.04, 0.9))
    offsets += _by_group(rng, site.row, rng.uniform(0.5, 1.6) if rng.happens(0.12) else rng.log_uniform(0.03, 0.5))
    if rng.happens(0.25):  # Beyond an aisle, tables follow other terrain, or were flown at another time.
        offsets += _by_group(rng, site.place_in_row, rng.uniform(0.3, 1.0))
    offsets += site.other_make * rng.sign(0.4) * rng.uniform(1, 6)
    if rng.happens(0.1):  # an east-west roof, by tiers or by rows
        side = site.tier > site.mounting.tiers / 2 if site.mounting.tiers % 2 == 0 else site.row % 2
        offsets += rng.sign() * rng.uniform(1, 7) * side * (1 + _by_group(rng, site.row, 0.08))
    return offsets


def cool_parts(rng: Chance, site: Site, up: np.ndarray) -> np.ndarray:
    """A few tiers or tables that mirror more sky, lie in a shadow or were just washed. `up` is as above."""
    if not rng.happens(0.3 - 0.15 * wideness(len(up))):
        return np.zeros_like(up)
    part = (site.tier_of_table, site.table, site.row * site.mounting.tiers + site.tier)[rng.integers(3)]
    is_cool = np.isin(part, rng.choice(part, rng.integers(1, 4)))
    slope = rng.sometimes(0.6, -1, 1) * site.mounting.tiers * (up - up.mean(axis=1, keepdims=True))
    return -rng.uniform(1.5, 8) * is_cool[:, None] * (1 + slope)


def vignetting(rng: Chance, points: np.ndarray) -> np.ndarray:
    """A single frame reads warmer or cooler toward its corners."""
    if not rng.happens(0.6 * (1 - wideness(len(points)))):
        return np.zeros(points.shape[:2])
    distance_m2 = ((points - points[:, 0].mean(axis=0)) ** 2).sum(axis=2)
    return rng.uniform(-4, 1.5) * distance_m2 / distance_m2.max()


def mismatch(rng: Chance, site: Site, scatter_k: float) -> np.ndarray:
    """Strings that work, but run a little warm. One that steps far beyond the scatter is worth a finding."""
    strings = site.string.max() + 1
    mismatched = rng.random(strings) < rng.sometimes(0.6, 0, 0.05)
    return (mismatched * rng.uniform(0.3, 1, strings) * min(2.3, 6.5 * scatter_k))[site.string]


def calm(rng: Chance, site: Site) -> np.ndarray:
    """The share of the usual unevenness that each module shows. Shelter and blending flatten some areas."""
    if not rng.happens(0.4):
        return np.ones(len(site.table))
    field = waves(rng, site.modules.centres, rng.log_uniform(40, 400)) + _by_group(rng, site.table, rng.uniform(0, 0.5))
    return np.exp(rng.uniform(0.3, 1.3) * (field - rng.uniform(0, 1))).clip(0.05, 2)


def frame_depth(rng: Chance, site: Site, own_k: np.ndarray) -> np.ndarray:
    """How far each frame reads below its cells. It follows a part of the module's own warmth, and the focus."""
    centres, count = site.modules.centres, len(own_k)
    follows = rng.uniform(0.1, 0.5) if rng.happens(0.85) else rng.uniform(-0.1, 0.1)
    usual_k = rng.log_uniform(0.3, 8) * rng.sign(0.92)
    log_sharpness = rng.log_uniform(0.03, 0.5) * waves(rng, centres, rng.log_uniform(15, 300), rng.log_uniform(0.5, 5))
    for group in (site.table, site.tier_of_table):
        log_sharpness += _by_group(rng, group, rng.log_uniform(0.02, 0.15))
    noise_k = rng.log_uniform(0.05, 0.3) * (abs(usual_k) + 0.5) * rng.standard_normal(count)
    return usual_k * np.exp(log_sharpness) + follows * own_k * np.exp(log_sharpness / 2) + noise_k


def across_tables(rng: Chance, site: Site, up: np.ndarray, points: np.ndarray) -> np.ndarray:
    """What changes from a table's lower edge to its upper one. `up` is each point's height on it, from 0 to 1."""
    varying = 1 + rng.uniform(0, 0.6) * waves(rng, points, rng.log_uniform(15, 200))
    field = (rng.sometimes(0.7, -1.5, 3) * up - rng.sometimes(0.5, 0, 4) * (up - 0.5) ** 2) * varying
    if rng.happens(0.12):  # the shadow of the next row, which the terrain makes deeper here and there
        reach = rng.uniform(-0.1, 0.5) + rng.uniform(0.03, 0.3) * waves(rng, points, rng.log_uniform(40, 300))
        field -= rng.uniform(2, 8) * ((reach - up) / 0.04).clip(0, 1)
    return field


def at_table_ends(rng: Chance, site: Site, points: np.ndarray) -> np.ndarray:
    """The first metres of a table are cooler where the wind comes in, and may be warmer in its lee."""
    x = points[..., 0]
    field = np.zeros_like(x)
    for sign in (1, -1):
        end = np.full(site.table.max() + 1, np.inf)
        np.minimum.at(end, site.table, (sign * x).min(axis=1))
        field -= rng.sometimes(0.7, -1.5, 3.5) * np.exp((end[site.table, None] - sign * x) / rng.log_uniform(0.4, 4))
    return field
