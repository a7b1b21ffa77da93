"""A model of the plant: the few makes of table that it is built from, learnt from its clear tables."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from .tables import Tables

# Tables of one make differ by no more than this, in the size of their modules and in their heading.
SAME_SIZE_RATIO = 1.15
SAME_HEADING = np.radians(12)
# One table of some length may be a piece of a longer one. This many make it a length that the plant is built in.
MIN_OF_A_LENGTH = 2
# A make of this many modules is well known, and a module that differs from it by this factor was misread.
MIN_WELL_KNOWN_MODULES, SAME_MODULE_RATIO = 300, 1.1
# The next row is looked for at steps across a table, as a middle line within some distance of each.
MAX_ROW_PITCH_M, PROBE_STEP_M, PROBE_REACH_M = 20.0, 0.5, 1.5


@dataclass(frozen=True)
class Make:
    """Tables with one module size, one number of tiers and one heading."""

    step_m: np.ndarray  # from one column to the next, and from one tier to the next
    direction: np.ndarray  # a unit vector along the tables
    tiers: int
    lengths: tuple[int, ...]  # the numbers of columns that its tables have
    row_pitch_m: float | None  # None if it stands in a single row
    modules: int

    @property
    def is_well_known(self) -> bool:
        return bool(self.lengths) and self.modules >= MIN_WELL_KNOWN_MODULES

    def has_many_of(self, cols: int, tiers: int) -> bool:
        """Whether the make is well known, and this is the shape of its tables."""
        return self.is_well_known and tiers == self.tiers and cols in self.lengths


def _resemble(step_m: np.ndarray, direction: np.ndarray, usual_m: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Which tables have the usual module size, and run the usual way."""
    same_size = (np.abs(np.log(step_m / usual_m)) < np.log(SAME_SIZE_RATIO)).all(axis=1)
    return same_size & (np.abs(direction @ usual) > np.cos(SAME_HEADING))


@dataclass(frozen=True)
class PlantModel:
    """The makes of a raster, the most common first."""

    makes: tuple[Make, ...]

    def make_of(self, tables: Tables) -> np.ndarray:
        """For each table the first make of which it could be a part, as an index, or -1."""
        step_m, direction = tables.step_m, tables.direction
        index = np.full(len(tables), -1)
        for number, make in reversed(list(enumerate(self.makes))):
            fits = _resemble(step_m, direction, make.step_m, make.direction) & (tables.shape[:, 1] <= make.tiers)
            index[fits] = number
        return index

    def has_usual_shape(self, tables: Tables) -> np.ndarray:
        """Whether each table has its make's tiers, and the length of the make's longest tables."""
        shapes = [(max(make.lengths, default=0), make.tiers) for make in self.makes]
        return (tables.shape == np.array([*shapes, (0, 0)])[self.make_of(tables)]).all(axis=1)

    def misread(self, tables: Tables) -> np.ndarray:
        """The modules of a well-known make that are unsteady or not of its size.

        In a single frame, the lens can do that to true modules. Among many tables of one shape, the detector erred.
        """
        unknown = (np.nan, np.nan)
        step_m = np.array([*(make.step_m if make.is_well_known else unknown for make in self.makes), unknown])
        usual_m = step_m[self.make_of(tables)][tables.table]
        size_ratio = np.linalg.norm(tables.steps, axis=2) / usual_m
        odd_size = (np.abs(np.log(size_ratio)) > np.log(SAME_MODULE_RATIO)).any(axis=1)
        return np.isfinite(usual_m[:, 0]) & (odd_size | ~tables.steady)

    def share_of(self, tables: Tables) -> np.ndarray:
        """For each table, how many modules its make has for each of the most common make's. 0 without a make."""
        modules = np.array([*(make.modules for make in self.makes), 0])
        return modules[self.make_of(tables)] / max(modules[0], 1)

    def row_pitch_of(self, tables: Tables) -> np.ndarray:
        """For each table its make's row pitch in metres, or NaN."""
        return np.array([*(make.row_pitch_m or np.nan for make in self.makes), np.nan])[self.make_of(tables)]

    def oriented(self, tables: Tables) -> Tables:
        """The tables, each running the way of its make. A short piece of a table is deeper than it is long."""
        as_they_are, crosswise = self.make_of(tables), self.make_of(tables.transposed(np.ones(len(tables), bool)))
        return tables.transposed((crosswise >= 0) & ((as_they_are < 0) | (crosswise < as_they_are)))


def _distances_to_next_row(tables: Tables, chosen: np.ndarray) -> np.ndarray:
    """(T, 2): from each table's middle line to that of the first chosen table on either side, or NaN."""
    rows = np.flatnonzero(chosen[tables.table])
    midpoints = tables.midpoints[rows]
    tree = cKDTree(midpoints)
    own = tree.query(tables.mean(tables.midpoints))[1]
    outward = tables.direction[:, None, ::-1] * np.array([[1, -1], [-1, 1]])
    reach_m = np.arange(1, MAX_ROW_PITCH_M, PROBE_STEP_M)
    probes = midpoints[own, None, None] + outward[:, :, None] * reach_m[:, None]
    away_m, hit = tree.query(probes, distance_upper_bound=PROBE_REACH_M)
    hit = np.where(np.isfinite(away_m), hit, own[:, None, None])
    across_m = np.vecdot(midpoints[hit] - midpoints[own, None, None], outward[:, :, None])
    nearest_m = np.where(across_m > 0.9 * tables.depth_m[:, None, None], across_m, np.inf).min(axis=2)
    return np.where(np.isfinite(nearest_m), nearest_m, np.nan)


def learn_plant(tables: Tables, clear: np.ndarray) -> PlantModel:
    """Cluster the clear tables into makes: the largest that is left and all that resemble it, until none is left."""
    if not clear.any():
        return PlantModel(())
    count, step_m, direction, (cols, tiers) = tables.count, tables.step_m, tables.direction, tables.shape.T
    next_row_m = _distances_to_next_row(tables, clear)
    makes, left = [], clear.copy()
    while left.any():
        largest = np.argmax(count * left)
        members = left & (tiers == tiers[largest]) & _resemble(step_m, direction, step_m[largest], direction[largest])
        lengths, how_many = np.unique(cols[members], return_counts=True)
        pitches_m = next_row_m[members][np.isfinite(next_row_m[members])]
        makes.append(
            Make(
                step_m=np.median(step_m[members], axis=0),
                direction=direction[largest],
                tiers=int(tiers[largest]),
                lengths=tuple(lengths[how_many >= MIN_OF_A_LENGTH].tolist()),
                # A row that isn't clear, or a road, makes a distance too long, and nothing makes it too short.
                row_pitch_m=float(np.quantile(pitches_m, 0.25, method="nearest")) if len(pitches_m) else None,
                modules=int(count[members].sum()),
            )
        )
        left &= ~members
    return PlantModel(tuple(sorted(makes, key=lambda make: -make.modules)))
