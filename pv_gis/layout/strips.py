"""A table as a strip: coordinates along and across it, which follow it as it bends."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

PX_PER_M = 16
# A strip's course is evened out over this far, and goes on beyond an end as it ran over this last stretch.
SMOOTHING_M = 1.5
HEADING_M = 6.0
MAX_PITCH_SPREAD = 0.12


def pixels_between(start_m: float, end_m: float) -> np.ndarray:
    """The middles of the pixels of a stretch, in metres."""
    return np.arange(start_m + 0.5 / PX_PER_M, end_m, 1 / PX_PER_M)


@dataclass(frozen=True)
class Strip:
    """A middle line through at least two knots, and at each knot the table's depth and its columns' pitch.

    A place on it is given by its metres along the line, and by its share of the depth across it: -0.5 and 0.5 are
    the table's long edges.
    """

    middle: np.ndarray  # (K, 2)
    across: np.ndarray  # (K, 2), from one long edge to the other, parallel to the seams between columns
    pitch_m: np.ndarray  # (K,)
    tiers: int

    @cached_property
    def knots_m(self) -> np.ndarray:
        return np.append(0, np.linalg.norm(np.diff(self.middle, axis=0), axis=1).cumsum())

    @property
    def length_m(self) -> float:
        return float(self.knots_m[-1])

    @cached_property
    def depth_m(self) -> float:
        return float(np.linalg.norm(self.across, axis=1).mean())

    @cached_property
    def tangents(self) -> np.ndarray:
        return np.gradient(self.middle, self.knots_m, axis=0)

    @cached_property
    def _end_directions(self) -> np.ndarray:
        reach_m = min(HEADING_M, self.length_m)
        inner = self._between_knots(self.middle, np.array([reach_m, self.length_m - reach_m]))
        chords = np.array([inner[0] - self.middle[0], self.middle[-1] - inner[1]])
        return chords / np.linalg.norm(chords, axis=1, keepdims=True)

    def _between_knots(self, vectors: np.ndarray, along_m: np.ndarray) -> np.ndarray:
        return np.column_stack([np.interp(along_m, self.knots_m, part) for part in vectors.T])

    def pitch_at(self, along_m: np.ndarray) -> np.ndarray:
        return np.interp(along_m, self.knots_m, self.pitch_m)

    def points(self, along_m: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """(U, V, 2): the grid of these places. Beyond its ends the strip goes straight on."""
        beyond_m = np.column_stack([np.minimum(along_m, 0), np.maximum(along_m - self.length_m, 0)])
        middle = self._between_knots(self.middle, along_m) + beyond_m @ self._end_directions
        return middle[:, None] + shares[:, None] * self._between_knots(self.across, along_m)[:, None]

    def shares(self, margin_m: float = 0.0) -> np.ndarray:
        """A share for each pixel from edge to edge, and `margin_m` beyond. A negative margin stays inside."""
        reach_px = max(round((self.depth_m / 2 + margin_m) * PX_PER_M), 1)
        return np.arange(-reach_px, reach_px + 1) / (self.depth_m * PX_PER_M)

    def locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The metres along and the share across of (N, 2) points."""
        knot = cKDTree(self.middle).query(points)[1]
        axes = np.stack([self.tangents[knot], self.across[knot]], axis=2)
        ahead_m, share = np.linalg.solve(axes, (points - self.middle[knot])[..., None])[..., 0].T
        return self.knots_m[knot] + ahead_m, share

    def cells(self, seams_m: np.ndarray) -> np.ndarray:
        """(columns, tiers, 4, 2): the outlines between these seams."""
        grid = self.points(seams_m, np.linspace(-0.5, 0.5, self.tiers + 1))
        return np.stack([grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]], axis=2)

    def reversed(self) -> Strip:
        return Strip(self.middle[::-1], self.across[::-1], self.pitch_m[::-1], self.tiers)

    def extended(self, middle: np.ndarray, across: np.ndarray) -> Strip:
        """The strip with one more knot at its end."""
        pitch_m = np.append(self.pitch_m, self.pitch_m[-1])
        return Strip(np.vstack([self.middle, middle]), np.vstack([self.across, across]), pitch_m, self.tiers)

    def widened(self, before: int, after: int) -> Strip:
        """The strip with so many more tiers on each side, or fewer."""
        tier, tiers = self.across / self.tiers, self.tiers + before + after
        return replace(self, middle=self.middle + (after - before) / 2 * tier, across=tier * tiers, tiers=tiers)


def straight_strip(centre: np.ndarray, column: np.ndarray, across: np.ndarray, tiers: int, length_m: float) -> Strip:
    """A strip around a point. `column` is the step from one column to the next."""
    pitch_m = float(np.linalg.norm(column))
    ends = centre + np.array([[-0.5], [0.5]]) * column / pitch_m * length_m
    return Strip(ends, np.array([across, across]), np.full(2, pitch_m), tiers)


def _kernel_mean(along_m: np.ndarray, values: np.ndarray, at_m: np.ndarray, width_m: float) -> np.ndarray:
    # The long tails bridge a stretch without modules in a straight line.
    weights = (1 + np.square((at_m[:, None] - along_m) / width_m) / 6) ** -3.5
    return weights @ values / weights.sum(axis=1, keepdims=True)


def strip_through(midpoints: np.ndarray, steps: np.ndarray, tiers: int) -> Strip:
    """The strip of one table's modules, from their `Tables.midpoints` and `Tables.steps`."""
    direction = steps[:, 0].sum(axis=0) / np.linalg.norm(steps[:, 0].sum(axis=0))
    along_m = (midpoints - midpoints[0]) @ direction
    pitch_m = np.linalg.norm(steps[:, 0], axis=1)
    low_m, high_m = along_m.min() - pitch_m.mean() / 2, along_m.max() + pitch_m.mean() / 2
    knots_m = np.linspace(low_m, high_m, max(round(high_m - low_m), 1) + 1)

    # The mean of the nearby modules lies inward of an end. Their own direction leads from there to the knot.
    nearby = _kernel_mean(along_m, np.column_stack([along_m, midpoints, steps.reshape(-1, 4)]), knots_m, SMOOTHING_M)
    mean_along_m, mean_point, column, tier = nearby[:, 0], nearby[:, 1:3], nearby[:, 3:5], nearby[:, 5:]
    middle = mean_point + column * ((knots_m - mean_along_m) / (column @ direction))[:, None]
    # Where two modules were read as one, the pitch is no guide.
    usual = np.abs(pitch_m / np.quantile(pitch_m, 0.4, method="nearest") - 1) < MAX_PITCH_SPREAD
    even_pitch_m = _kernel_mean(along_m[usual], pitch_m[usual, None], knots_m, HEADING_M)[:, 0]
    return Strip(middle, tier * tiers, even_pitch_m, tiers)
