"""The classical method of Vega Díaz et al. (2020): segments, their texture descriptors, and an SVM."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...modelfile import SHIPPED
from ...modules import Modules
from ...raster.tiles import HALO_M, Tile
from ..base import Detections
from ..filters import PX_PER_M
from .descriptors import describe
from .segments import find_segments
from .svm import read_svm

MIN_PROBABILITY = 0.5


@dataclass(frozen=True)
class Classical:
    model: Path
    px_per_m: float = PX_PER_M
    halo_m: float = HALO_M

    def check(self) -> None:
        read_svm(self.model)

    def detect(self, tile: Tile) -> Detections:
        corners = tile.to_metres(find_segments(tile.values, tile.valid))
        modules = Modules.of(corners, self.judge(tile, corners))
        return Detections(modules[modules.confidence >= MIN_PROBABILITY])

    def judge(self, tile: Tile, corners: np.ndarray) -> np.ndarray:
        svm = read_svm(self.model)
        return svm.probability(describe(tile.values, tile.to_pixels(corners), svm.descriptors))


def load(model: Path | None) -> Classical:
    return Classical(model or SHIPPED / "svm.json")
