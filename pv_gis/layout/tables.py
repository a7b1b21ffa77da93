"""Outlines grouped into tables, and what can be measured of each table without looking at the image."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..geometry.lattice import Lattice, extremes, fit_lattice, places, snap, sums
from ..geometry.modules import Modules, sides

# A module is steady if its sides, and the steps to its neighbours, are within this share of those around it.
MAX_WOBBLE = 0.14


@dataclass(frozen=True)
class Tables:
    """N modules in T tables. Wherever there is a pair, the first runs along the table and the second across it."""

    modules: Modules
    table: np.ndarray  # (N,) from 0
    place: np.ndarray  # (N, 2) column and tier, from 0
    sides: np.ndarray  # (N, 2, 2), evened out among neighbours
    steps: np.ndarray  # (N, 2, 2) to the next column and the next tier
    steady: np.ndarray  # (N,) whether the module agrees with its neighbours
    shape: np.ndarray  # (T, 2) columns and tiers

    def __len__(self) -> int:
        return len(self.shape)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Each table's mean of values that its modules have."""
        return (sums(self.table, values.astype(float)).T / self.count).T

    @cached_property
    def count(self) -> np.ndarray:
        return np.bincount(self.table)

    @cached_property
    def fill(self) -> np.ndarray:
        """The share of each table's places that have a module."""
        return self.count / self.shape.prod(axis=1)

    @cached_property
    def step_m(self) -> np.ndarray:
        """(T, 2): from one column to the next, and from one tier to the next."""
        return self.mean(np.linalg.norm(self.steps, axis=2))

    @cached_property
    def depth_m(self) -> np.ndarray:
        return self.shape[:, 1] * self.step_m[:, 1]

    @cached_property
    def direction(self) -> np.ndarray:
        """(T, 2): unit vectors along the tables."""
        along = self.mean(self.steps[:, 0])
        return along / np.linalg.norm(along, axis=1, keepdims=True)

    @cached_property
    def midpoints(self) -> np.ndarray:
        """(N, 2): the middle of each module's column."""
        tiers_to_middle = (self.shape[self.table, 1] - 1) / 2 - self.place[:, 1]
        return self.modules.centres + tiers_to_middle[:, None] * self.steps[:, 1]

    def transposed(self, chosen: np.ndarray) -> Tables:
        """The same tables, with the chosen ones' columns and tiers exchanged."""

        def exchange(pairs: np.ndarray, rows: np.ndarray) -> np.ndarray:
            result = pairs.copy()
            result[rows] = pairs[rows, ::-1]
            return result

        rows = chosen[self.table]
        place, side, steps = (exchange(pairs, rows) for pairs in (self.place, self.sides, self.steps))
        return replace(self, place=place, sides=side, steps=steps, shape=exchange(self.shape, chosen))


def _steady(lattice: Lattice, place: np.ndarray, even_sides: np.ndarray, even_steps: np.ndarray) -> np.ndarray:
    length_m = np.linalg.norm(even_sides, axis=2)
    steady = (np.linalg.norm(lattice.sides - even_sides, axis=2) < MAX_WOBBLE * length_m).all(axis=1)

    first, second, axis = lattice.first, lattice.second, lattice.axis
    misfit = lattice.steps() - even_steps[first, axis]
    # A longer step is a joint between racks. A shorter or a sideways one is a slip.
    direction = even_sides[first, axis] / length_m[first, axis, None]
    misfit -= np.maximum(np.vecdot(misfit, direction), 0)[:, None] * direction
    slipped = np.linalg.norm(misfit, axis=1) > MAX_WOBBLE * length_m[first].min(axis=1)
    slipped |= (place[second] - place[first] != np.eye(2, dtype=int)[axis]).any(axis=1)
    steady[first[slipped]] = steady[second[slipped]] = False
    return steady


def group_into_tables(modules: Modules) -> Tables:
    """The tables of at least one module. Each is taken to run the way in which it is longer."""
    lattice = fit_lattice(modules.corners)
    corners, steps = snap(lattice)
    place = places(lattice)
    low, high = extremes(lattice.table, place)
    steady = _steady(lattice, place, sides(corners), steps)
    tables = Tables(modules, lattice.table, place - low[lattice.table], sides(corners), steps, steady, high - low + 1)
    length_m, depth_m = (tables.shape * tables.step_m).T
    return tables.transposed(depth_m > length_m)
