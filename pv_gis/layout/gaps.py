"""Gaps that were taken for modules. The frames around a missing module make the cool ground there look like one."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from ..geometry.modules import INFERRED, Modules, points_in
from .appearance import median_of_seen
from .evidence import Evidence
from .table_map import OFF_MAP

# A detection with this confidence is not looked at again.
MIN_UNQUESTIONED = 0.92
NEIGHBOURS = 8
# The ground is sampled in a square of this half width around a module, and at least so many samples must be on it.
GROUND_REACH_M, MIN_GROUND_SAMPLES = 3.5, 8
# A cell's level is one that all but this share of its middle stays below, so weeds over part of a module are no gap.
MAX_WARMER_SHARE, MIDDLE = 0.15, 0.7
# A gap's level is at least this share of the way from its neighbours' level down to the ground's.
MIN_SHARE_TO_GROUND = 0.55
# It is also lower than their level by this many times the scatter of their pixels.
MIN_DEFICIT_SCATTERS = 4.0


def _ground_level(centres: np.ndarray, evidence: Evidence) -> np.ndarray:
    """The median of what is off the table map around each point, or NaN if there is too little of that."""
    steps = np.linspace(-GROUND_REACH_M, GROUND_REACH_M, 9)
    points = centres[:, None] + np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    ground = np.where(evidence.table_map.at(points) < OFF_MAP, evidence.image.at(points), np.nan)
    return np.where(np.isfinite(ground).sum(axis=1) >= MIN_GROUND_SAMPLES, median_of_seen(ground, axis=1), np.nan)


def without_gaps(modules: Modules, evidence: Evidence) -> Modules:
    """Drop doubtful and inferred modules that are far cooler than their neighbours, and more like the ground."""
    asked = np.flatnonzero((modules.confidence < MIN_UNQUESTIONED) | (modules.origin == INFERRED))
    if not len(asked) or len(modules) <= NEIGHBOURS:
        return modules
    centres = modules.centres
    neighbours = cKDTree(centres).query(centres[asked], NEIGHBOURS + 1)[1][:, 1:]
    around = evidence.image.at(points_in(modules.corners[neighbours.ravel()], 3, MIDDLE))
    levels = median_of_seen(around, axis=1)
    scatter = median_of_seen(np.abs(around - levels[:, None]).reshape(len(asked), -1), axis=1)
    # The second coolest, since one may be a gap too, and on an east-west roof every other tier is cool.
    level = np.sort(levels.reshape(neighbours.shape), axis=1)[:, 1]

    inside = evidence.image.at(points_in(modules.corners[asked], 5, MIDDLE))
    deficit = level - np.quantile(inside, 1 - MAX_WARMER_SHARE, axis=1)
    ground_deficit = level - _ground_level(centres[asked], evidence)
    stands_out = np.minimum(deficit, ground_deficit) > MIN_DEFICIT_SCATTERS * scatter
    is_gap = stands_out & (deficit > MIN_SHARE_TO_GROUND * ground_deficit)
    return modules[np.delete(np.arange(len(modules)), asked[is_gap])]
