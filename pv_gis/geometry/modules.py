"""Modules as arrays, and the geometry of their outlines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

ORIGINS = ("detected", "inferred", "given")
DETECTED, INFERRED, GIVEN = range(3)
_CORNER_SIGNS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2


@dataclass(frozen=True)
class Modules:
    """N modules, in the metres of a `Frame`.

    `table`, `tier` and `col` count from 1, and are 0 until the modules have addresses. From then on the
    side from corner 0 to corner 1 points to the next column, and the one from 0 to 3 to the next tier.
    """

    corners: np.ndarray  # (N, 4, 2), in order around the outline
    confidence: np.ndarray  # 0 to 1; NaN for given modules
    origin: np.ndarray  # index into ORIGINS
    block: np.ndarray  # index of the thermal raster that shows the module
    table: np.ndarray
    tier: np.ndarray
    col: np.ndarray

    @classmethod
    def of(cls, corners: Any, confidence: Any = np.nan, origin: Any = DETECTED, block: Any = 0) -> Modules:
        """Modules without addresses. A single value stands for all of them."""
        corners = np.asarray(corners, dtype=float).reshape(-1, 4, 2)
        count = len(corners)
        return cls(
            corners,
            np.full(count, confidence, dtype=float),
            np.full(count, origin, dtype=np.int8),
            np.full(count, block, dtype=np.int32),
            *np.zeros((3, count), dtype=np.int32),
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Modules]) -> Modules:
        parts = parts or [cls.of([])]
        return cls(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls)))

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, rows: Any) -> Modules:
        return Modules(*(getattr(self, column.name)[rows] for column in fields(self)))

    @property
    def centres(self) -> np.ndarray:
        return self.corners.mean(axis=1)


def sides(corners: np.ndarray) -> np.ndarray:
    """(N, 2, 2): each outline's two sides as vectors, the one from corner 0 to corner 1 first."""
    return _CORNER_SIGNS.T @ corners


def outlines(centres: np.ndarray, side_vectors: np.ndarray) -> np.ndarray:
    """The corners of parallelograms: the inverse of `sides`."""
    return centres[:, None] + _CORNER_SIGNS @ side_vectors


def upright(corners: np.ndarray) -> np.ndarray:
    """The same outlines, started at a corner from which the short side runs to corner 1."""
    lengths = np.linalg.norm(sides(corners), axis=2)
    return np.where((lengths[:, 0] > lengths[:, 1])[:, None, None], np.roll(corners, -1, axis=1), corners)


def groups(labels: np.ndarray) -> list[np.ndarray]:
    """The rows of each distinct label (or row of labels), in sorted order."""
    if not len(labels):
        return []
    keys = labels.reshape(len(labels), -1)
    order = np.lexsort(keys.T[::-1])
    return np.split(order, np.flatnonzero(np.diff(keys[order], axis=0).any(axis=1)) + 1)


def points_in(corners: np.ndarray, count: int, share: float = 1.0) -> np.ndarray:
    """(N, count², 2): an even grid of points over the middle `share` of each outline."""
    steps = (np.indices((count, count)).reshape(2, -1).T + 0.5) / count - 0.5
    return corners.mean(axis=1)[:, None] + share * steps @ sides(corners)
