"""The classical method of Vega Díaz et al. (2020): segments, their texture descriptors, and an SVM."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import logit

from ...geometry.lattice import fit_lattice
from ...geometry.modules import Modules
from ...geometry.overlaps import best_of_clashing
from ...modelfile import SHIPPED
from ...raster.tiles import Tile
from ..base import Detections
from ..filters import PX_PER_M
from .segments import find_segments
from .svm import read_svms

MIN_PROBABILITY = 0.5
MAX_PROBABILITY = 0.999
# A gap in a table makes a clean segment, and the cells' SVM knows gaps better.
MIN_AS_CELL = 0.5
# The cells' SVM gives a faulty or half-hidden module 0.05 to 0.2, and bare ground next to nothing. Such doubts are
# raised, from the first of these to the second, so that the grid step accepts them where its own masks agree.
DOUBT = ((0, 0.05, 0.5, 1), (0, 0.25, 0.5, 1))
# The share of a segment's evidence that counts for each of its neighbours in a lattice.
NEIGHBOUR_SHARE = 0.3
# A segment is weighed with its neighbours, and each of those is compared with the cells beyond it.
HALO_M = 8.0


def _merit(segments: Modules) -> np.ndarray:
    """Several thresholds read the same ground in different ways. The best reading is sure, whole and in a lattice."""
    lattice = fit_lattice(segments.corners)
    evidence = logit(np.minimum(segments.confidence, MAX_PROBABILITY)) * np.abs(np.linalg.det(lattice.sides))
    ends = np.stack([lattice.first, lattice.second])
    support = np.bincount(ends.ravel(), evidence[ends[::-1].ravel()], len(segments))
    return evidence + NEIGHBOUR_SHARE * support


@dataclass(frozen=True)
class Classical:
    model: Path
    px_per_m: float = PX_PER_M
    halo_m: float = HALO_M

    def check(self) -> None:
        read_svms(self.model)

    def detect(self, tile: Tile) -> Detections:
        corners = find_segments(tile.values, tile.valid)
        modules = Modules.of(tile.to_metres(corners), read_svms(self.model).segments.probability(tile.values, corners))
        modules = modules[modules.confidence >= MIN_PROBABILITY]
        if len(modules):
            modules = modules[best_of_clashing(modules.corners, _merit(modules))]
        return Detections(modules[self.judge(tile, modules.corners) >= MIN_AS_CELL])

    def judge(self, tile: Tile, corners: np.ndarray) -> np.ndarray:
        probability = read_svms(self.model).cells.probability(tile.values, tile.to_pixels(corners))
        return np.interp(probability, *DOUBT)


def load(model: Path | None) -> Classical:
    return Classical(model or SHIPPED / "svm.json")
