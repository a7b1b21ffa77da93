"""What the pipeline asks of a detector."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from ..geometry.modules import Modules

if TYPE_CHECKING:
    from ..raster.tiles import Tile


@dataclass(frozen=True)
class Detections:
    """Modules, and the points (M, 2) beside them where the detector suspects more.

    With `hints` the grid step looks only at the empty cells that hold one; with None, at all of them.
    """

    modules: Modules
    hints: np.ndarray | None = None


class Detector(Protocol):
    """A small picklable value, which loads its weights on first use. Coordinates are the frame's metres."""

    @property
    def model(self) -> Path: ...

    @property
    def px_per_m(self) -> float:
        """The resolution at which it wants its tiles."""

    @property
    def halo_m(self) -> float:
        """How far around a module it looks."""

    def check(self) -> None:
        """Raise `ModelError` unless the model file can be used."""

    def detect(self, tile: Tile) -> Detections:
        """Everything in the tile, halo included."""

    def judge(self, tile: Tile, corners: np.ndarray) -> np.ndarray:
        """For each proposed outline, the probability that a module lies there."""
