"""What the pipeline asks of a detector."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from ..geometry.modules import Modules
from ..raster.tiles import Tile

Judge = Callable[[Tile, np.ndarray], np.ndarray]
"""Gives, for each of some outlines in a tile, the probability that a module lies there."""


@dataclass(frozen=True)
class Detections:
    """The modules in a tile. A net adds `table_map`: a coarser tile of the probability that a table lies there."""

    modules: Modules
    table_map: Tile | None = None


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

    @property
    def judge(self) -> Judge | None:
        """Its classifier for the grid step's empty cells. None if its table map says all it knows of them."""

    def check(self) -> None:
        """Raise `ModelError` unless the model file can be used."""

    def detect(self, tile: Tile) -> Detections:
        """Everything in the tile, halo included."""
