"""Which modules a module is compared with. None of them is ever in another flight block."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..geometry.modules import Modules, sides, upright

PEERS = 8
CHUNK = 2048
# A median over this many is not moved by a faulty string or two, and still follows a camera's changing gain.
CROWD = 384
CROWD_STEP = 96
# Farther than any plant is wide.
APART_M = 1e7
# From one table's edge to the next row's, on all but the most open plants.
ROW_REACH_M = 14.0
ALONG_TIER, ACROSS_TIERS, ACROSS_TABLES = range(3)


def places(centres: np.ndarray, *kinds: np.ndarray) -> np.ndarray:
    """Points among which those of different kinds are never near each other."""
    return np.column_stack([centres, *(kind * APART_M for kind in kinds)])


def find_peers(modules: Modules, rows: np.ndarray, among: np.ndarray) -> np.ndarray:
    """(rows, PEERS): the nearest other modules of the same tier, in any table, that are `among`; -1 for none."""
    points, chosen = places(modules.centres, modules.block, modules.tier), np.flatnonzero(among)
    tree = KDTree(points[chosen], balanced_tree=False)
    found = np.append(chosen, -1)[tree.query(points[rows], PEERS + 1, distance_upper_bound=APART_M / 2)[1]]
    return np.where(found[:, :1] == rows[:, None], found[:, 1:], found[:, :-1])


def pick(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`values[rows]`, with NaN for row -1."""
    picked = values[rows]
    picked[rows < 0] = np.nan
    return picked


def quantiles(values: np.ndarray, shares: Sequence[float] = (0.5,)) -> np.ndarray:
    """(shares, N): of each row of (N, M) values, without its NaNs. `np.nanquantile` loops in Python."""
    ordered = np.sort(values, axis=1)
    place = np.maximum((~np.isnan(values)).sum(axis=1, keepdims=True) - 1, 0) * np.array(shares)
    low, high = (np.take_along_axis(ordered, to(place).astype(np.intp), axis=1) for to in (np.floor, np.ceil))
    return (low + high).T / 2


def template(maps: np.ndarray, peers: np.ndarray) -> np.ndarray:
    """For each row of `peers`, the median of their maps; 0 without any."""
    medians, counts = np.zeros((len(peers), *maps.shape[1:]), np.float32), (peers >= 0).sum(axis=1)
    rows = np.flatnonzero(counts)
    for part in np.split(rows, range(CHUNK, len(rows), CHUNK)):
        # Too few peers are used again, and whole arrays are sorted by exchanges: `np.sort` is slow on short rows.
        stack = list(maps[peers[part, np.arange(PEERS)[:, None] % counts[part]]])
        for turn in range(PEERS):
            for low in range(turn % 2, PEERS - 1, 2):
                stack[low : low + 2] = np.minimum(*stack[low : low + 2]), np.maximum(*stack[low : low + 2])
        medians[part] = (stack[PEERS // 2 - 1] + stack[PEERS // 2]) / 2
    return medians


class Crowds:
    """The few hundred points around each of the `places`: what is usual there."""

    def __init__(self, points: np.ndarray) -> None:
        order = np.lexsort(points.T)
        new_kind = np.append(True, np.diff(points[order, 2:], axis=0).any(axis=1))
        anchors = points[order[new_kind | (np.arange(len(order)) % CROWD_STEP == 0)]]
        self.members = KDTree(points, balanced_tree=False).query(anchors, CROWD, distance_upper_bound=APART_M / 2)[1]
        self.crowd = KDTree(anchors).query(points)[1]

    def quantiles(self, values: np.ndarray, shares: Sequence[float]) -> np.ndarray:
        """(shares, N): for each point, those quantiles of its crowd's values."""
        return quantiles(np.append(values, np.nan).astype(np.float32)[self.members], shares)[:, self.crowd]

    def usual(self, values: np.ndarray) -> np.ndarray:
        return self.quantiles(values, (0.5,))[0]


@dataclass(frozen=True)
class Links:
    """Modules that lie side by side."""

    pairs: np.ndarray  # (M, 2) rows
    kind: np.ndarray
    sides: np.ndarray  # (M, 2): where each has the other, as its upright crop shows it: left, right, top, bottom


def link(modules: Modules, gap_cols: int = 1) -> Links:
    """The links of addressed modules. In a tier they reach over up to `gap_cols` columns."""
    pairs = []
    for line, place, reach in ((modules.tier, modules.col, gap_cols), (modules.col, modules.tier, 1)):
        order = np.lexsort((place, line, modules.table, modules.block))
        same = (np.diff(np.stack([modules.block, modules.table, line])[:, order]) == 0).all(axis=0)
        pairs.append(np.column_stack([order[:-1], order[1:]])[same & (np.diff(place[order]) <= reach)])
    pairs.append(_across_tables(modules, pairs))
    linked = np.concatenate(pairs)
    return Links(linked, np.repeat(np.arange(3), [len(part) for part in pairs]), _facing(modules, linked))


def _across_tables(modules: Modules, within: list[np.ndarray]) -> np.ndarray:
    """Each module at a table's edge, with the first one of another table that lies straight beyond it."""
    points, steps = places(modules.centres, modules.block), sides(modules.corners)
    steps /= np.linalg.norm(steps, axis=2, keepdims=True)
    tree = KDTree(points, balanced_tree=False)
    found = [np.empty((0, 2), np.intp)]
    for axis, pairs in enumerate(within):
        rows = np.setdiff1d(np.arange(len(modules)), pairs[:, 0])
        for distance_m in np.arange(2, ROW_REACH_M, 1.5):
            beyond = points[rows] + np.pad(steps[rows, axis] * distance_m, ((0, 0), (0, 1)))
            other = tree.query(beyond, distance_upper_bound=1.2)[1]
            hit = np.append(modules.table, -1)[other] > 0
            hit[hit] = modules.table[other[hit]] != modules.table[rows[hit]]
            found.append(np.column_stack([rows[hit], other[hit]]))
            rows = rows[~hit]
    return np.concatenate(found)


def _facing(modules: Modules, pairs: np.ndarray) -> np.ndarray:
    vectors = sides(upright(modules.corners))
    vectors /= (vectors**2).sum(axis=2, keepdims=True)
    toward = np.diff(modules.centres[pairs], axis=1)[:, 0]
    ends = [np.einsum("mi,mji->jm", sign * toward, vectors[rows]) for sign, rows in zip((1, -1), pairs.T, strict=True)]
    return np.column_stack([np.where(abs(across) > abs(down), across > 0, 2 + (down > 0)) for across, down in ends])
