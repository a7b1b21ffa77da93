"""The numbers that describe each run and each edge to the warmth net.

*Differences* are in units of the block's scatter. The net also sets them against the ΔT of an open circuit, once it has
an estimate of that. *Traits* have no unit. Each is scaled to about ±1, and the factors that do so decide nothing else.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..geometry.modules import Modules, sides
from .module_crops import quantile_of_rows
from .neighbours import ACROSS_ROWS, ALONG_TIER, LINK_KINDS, Links, kept_apart, nearest_values
from .readings import Readings, Scaled, finite_median

# The usual step between two tiers or rows is the median of this many like places nearby.
USUAL_AMONG = 24
LEVEL_QUANTILES = (0.03, 0.2, 0.5, 0.8, 0.97)
# A usual flight's scatter and size. Beyond the largest size, more modules tell nothing new.
USUAL_SCATTER_K = 0.25
USUAL_MODULES, LARGEST_MODULES = 500, 4000


@dataclass(frozen=True)
class Features:
    """Lists of columns, each with a value for every run or for every edge."""

    differences: list[np.ndarray]
    traits: list[np.ndarray]


@dataclass(frozen=True)
class UsualRise:
    """What links like each one rise by in the tables around."""

    median: np.ndarray
    spread: np.ndarray
    vouching: np.ndarray  # the share of `USUAL_AMONG` such places that there are

    def __getitem__(self, rows: np.ndarray) -> UsualRise:
        return UsualRise(self.median[rows], self.spread[rows], self.vouching[rows])


def means(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean of each group, where groups are numbered from 0 without gaps."""
    return np.bincount(group, values) / np.bincount(group)


def _deviations(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.sqrt(means(group, (values - means(group, values)[group]) ** 2))


def _numbered(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1]


def _squashed(values: np.ndarray | float) -> np.ndarray:
    return np.arcsinh(np.divide(values, 2)) / 2


def _facing_side(modules: Modules, links: Links) -> np.ndarray:
    """The side of each link's first module on which the second lies, in the order of `Scaled.rims`."""
    centres, steps = modules.centres, sides(modules.corners)
    steps /= (steps**2).sum(axis=2, keepdims=True)
    cols, tiers = np.einsum("mi,mji->jm", centres[links.second] - centres[links.first], steps[links.first])
    return np.where(np.abs(cols) > np.abs(tiers), cols > 0, 2 + (tiers > 0))


def usual_rise(block: Scaled, links: Links) -> UsualRise:
    """Upper tiers run warmer, and so do the lee ends of tables and one side of an east-west roof."""
    modules, rise = block.modules, block.level[links.second] - block.level[links.first]
    likeness = [links.kind, _facing_side(modules, links), modules.tier[links.first], modules.tier[links.second]]
    # A place is all the like links from one table to another, or within one.
    keys = np.array([modules.table[links.first], modules.table[links.second], *likeness])
    key = np.ravel_multi_index(keys, keys.max(axis=1, initial=0) + 1)
    _, sample, place = np.unique(key, return_index=True, return_inverse=True)
    centres = np.column_stack([means(place, axis) for axis in modules.centres[links.first].T])
    points = kept_apart(centres, *(kind[sample] for kind in likeness))
    others = nearest_values(points, points, means(place, rise), USUAL_AMONG + 1)[:, 1:]
    median = quantile_of_rows(others, 0.5)
    spread = quantile_of_rows(np.abs(others - median[:, None]), 0.5)
    return UsualRise(
        median=np.where(links.kind == ALONG_TIER, 0, np.nan_to_num(median[place])),
        spread=np.nan_to_num(spread[place]),
        vouching=np.isfinite(others).mean(axis=1)[place],
    )


def _size_change(modules: Modules, links: Links) -> np.ndarray:
    """By what share the modules' size differs between each link's tables: another make, or another tilt."""
    log_size = np.log(np.linalg.norm(sides(modules.corners), axis=2))
    table_size = pd.DataFrame(log_size).groupby(modules.table).transform("median").to_numpy()
    return np.abs(table_size[links.first] - table_size[links.second]).max(axis=1)


def _table_steps(block: Scaled, links: Links) -> Features:
    """For each link, how its whole tables differ, also against what is usual from one row to the next."""
    table = _numbered(block.modules.table)
    first, second = table[links.first], table[links.second]
    wholes = [means(table, values) for values in (block.level, block.ground.mean(axis=1), block.frame_depth)]
    steps = [whole[second] - whole[first] for whole in wholes]
    steps.append(steps[0] - steps[1])
    scatters = [finite_median(np.abs(step[links.kind == ACROSS_ROWS])) + 0.3 for step in steps]
    spread = _deviations(table, block.level)
    return Features(
        differences=[*steps, spread[first] + spread[second], *(np.full(len(first), value) for value in scatters)],
        traits=[_squashed(step / scatter) for step, scatter in zip(steps, scatters, strict=True)],
    )


def edge_features(block: Scaled, links: Links, usual: UsualRise, edge: np.ndarray) -> Features:
    """Pool the module links that make up each edge. The first difference is the rise beyond the usual one."""
    first, second, modules = links.first, links.second, block.modules
    near, far = _facing_side(modules, links), _facing_side(modules, links.reversed())
    behind, beyond = near ^ 1, far ^ 1  # the opposite sides
    rise = block.level[second] - block.level[first]
    # An electrical fault steps at the frame. Drift and cloud slope through both modules, and a seam cuts one.
    at_frame = rise + block.rims[second, far] - block.rims[first, near]
    slope_before = block.rims[first, near] - block.rims[first, behind]
    slope_after = block.rims[second, beyond] - block.rims[second, far]
    ground_rise = (block.ground[second] - block.ground[first]).mean(axis=1)
    outer_ground_rise = np.where(near >= 2, block.ground[second, beyond % 2] - block.ground[first, behind % 2], 0)
    # Gusts and stitching step in all tiers at once.
    own_rise = rise - (block.others_in_column[second] - block.others_in_column[first])
    depth_rise = block.frame_depth[second] - block.frame_depth[first]

    unusual_rise = means(edge, rise - usual.median)
    by_link = (at_frame, slope_before, slope_after, own_rise, ground_rise, outer_ground_rise, depth_rise, usual.median)
    steps = [means(edge, values) for values in by_link]
    unevenness = means(edge, block.unevenness[first] + block.unevenness[second])
    spreads = [_deviations(edge, rise), _deviations(edge, at_frame), means(edge, usual.spread), unevenness]
    tables = _table_steps(block, links)

    per_rise = unusual_rise / (unusual_rise**2 + 4)
    distance_m = np.linalg.norm(modules.centres[second] - modules.centres[first], axis=1)
    return Features(
        differences=[unusual_rise, means(edge, rise), *steps, *spreads, *(means(edge, d) for d in tables.differences)],
        traits=[
            *(np.clip(step * per_rise, -2, 2) for step in steps),
            *(np.minimum(spread * np.abs(per_rise), 2) for spread in spreads),
            *(means(edge, trait) for trait in tables.traits),
            *(means(edge, links.kind == kind) for kind in LINK_KINDS),
            means(edge, usual.vouching),
            np.log(np.bincount(edge)) / 2,
            np.log(means(edge, distance_m) + 1) / 2,
            np.minimum(10 * means(edge, _size_change(modules, links)), 2),
        ],
    )


def _block_traits(block: Scaled, readings: Readings) -> list[float]:
    above_ground = finite_median(readings.level[:, None] - readings.ground) / block.scatter
    depth = finite_median(readings.frame_depth) / block.scatter
    sizes = (above_ground, depth, finite_median(np.abs(block.ground)), finite_median(block.unevenness))
    return [
        *(float(_squashed(size)) for size in sizes),
        float(readings.in_kelvin),
        float(np.clip(np.log(block.scatter / USUAL_SCATTER_K), -2.5, 2.5)) if readings.in_kelvin else 0.0,
        float(np.log(min(len(block.modules), LARGEST_MODULES) / USUAL_MODULES)) / 2,
    ]


def run_features(block: Scaled, readings: Readings, run: np.ndarray) -> Features:
    """Pool the modules of each run. The first difference is its level above the block's median."""
    modules, size = block.modules, np.bincount(run)
    table = _numbered(modules.table)
    tier = _numbered(table * (modules.tier.max() + 1) + modules.tier)
    tiers_of_table = np.bincount(table[np.unique(tier, return_index=True)[1]])
    level, ground = means(run, block.level), block.ground.mean(axis=1)
    return Features(
        differences=[
            level,
            *(level - plant_level for plant_level in np.quantile(block.level, LEVEL_QUANTILES)),
            *(level - means(run, means(group, block.level)[group]) for group in (table, tier)),
            means(run, block.level - block.others_in_column),
            _deviations(run, block.level),
            means(run, block.unevenness),
            means(run, block.frame_depth),
            means(run, block.frame_depth - means(table, block.frame_depth)[table]),
            means(run, ground),
            means(run, means(table, block.level - ground)[table]),
            _deviations(run, ground),
        ],
        traits=[
            *(means(run, flag) for flag in (readings.uneven, readings.glint, readings.saturated, block.ground_seen)),
            np.log(size) / 2,
            size / means(run, np.bincount(tier)[tier]),
            1 / means(run, tiers_of_table[table]),
            *(np.full(len(size), value) for value in _block_traits(block, readings)),
        ],
    )
