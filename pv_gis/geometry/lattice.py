"""Tables as lattices: which modules are neighbours, and each one's place among them.

Everything is local, from module to module, so a lattice may bend with slope, perspective and stitching.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import cKDTree

from .modules import outlines, sides

# Modules further apart than this are on different tables. A tracker's torque tube leaves up to 0.3 m.
MAX_GAP_M = 0.33
# Closer than this, modules abut, and their pitch is a better measure of their size than their outlines are.
TIGHT_GAP_M = 0.14
# How far a neighbour's place and its shape may be from the expected ones, in module sides.
TOLERANCE, SHAPE_TOLERANCE = 0.27, 0.351
# A larger jump between neighbours is real: a stitching step, or a joint between racks.
MAX_PULL_M = 0.12
# An outline whose sides differ this much from its neighbours' is trusted half as much.
ASTRAY_M = 0.1
MIN_WEIGHT = 0.05


@dataclass(frozen=True)
class Lattice:
    """Within a table all sides point the same way, and `second` is the next module after `first` along `axis`."""

    centres: np.ndarray
    sides: np.ndarray
    table: np.ndarray
    first: np.ndarray
    second: np.ndarray
    axis: np.ndarray

    def steps(self) -> np.ndarray:
        """The vector of each link, from its first module to its second."""
        return self.centres[self.second] - self.centres[self.first]

    def mean_over_neighbours(self, values: np.ndarray, rounds: int) -> np.ndarray:
        """Each module's values, averaged with those of its linked neighbours so many times over."""
        count = len(self.centres)
        links = _graph(self.first, self.second, count)
        links = links + links.T + sparse.eye_array(count)
        flat, neighbours = values.reshape(count, -1), links.sum(axis=1)[:, None]
        for _ in range(rounds):
            flat = links @ flat / neighbours
        return flat.reshape(values.shape)


def _graph(first: np.ndarray, second: np.ndarray, count: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(first)), (first, second)), shape=(count, count))


def components(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    """A label for each of `count` things, the same for those that pairs connect."""
    return csgraph.connected_components(_graph(first, second, count), directed=False)[1]


def sums(labels: np.ndarray, values: np.ndarray, count: int = 0) -> np.ndarray:
    """The sum of the rows of `values` for each label."""
    count = max(count, labels.max(initial=-1) + 1)
    owner = sparse.csc_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)), shape=(count, len(labels)))
    return (owner @ values.reshape(len(labels), int(np.prod(values.shape[1:])))).reshape(count, *values.shape[1:])


def extremes(labels: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The smallest and the largest of the rows of `values` for each label. Every label from 0 up must occur."""
    order = np.argsort(labels, kind="stable")
    starts = np.flatnonzero(np.diff(labels[order], prepend=-1))
    return np.minimum.reduceat(values[order], starts), np.maximum.reduceat(values[order], starts)


def inverse(side: np.ndarray) -> np.ndarray:
    """Matrices that turn metres into module sides. An outline without area gives zeros."""
    (a, b), (c, d) = side.transpose(1, 2, 0)
    determinant = a * d - b * c
    scale = np.divide(1, determinant, out=np.zeros_like(determinant), where=determinant != 0)
    return (np.array([[d, -b], [-c, a]]) * scale).transpose(2, 0, 1)


def in_sides(vectors: np.ndarray, inverses: np.ndarray) -> np.ndarray:
    """Vectors in metres as multiples of two sides, given the `inverse` of those."""
    return vectors[..., :1] * inverses[..., 0, :] + vectors[..., 1:] * inverses[..., 1, :]


def alike(side: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Whether two outlines have one size and direction, whichever corner they start at."""
    in_own_sides = np.abs(in_sides(other, inverse(side)[:, None]))
    same_order, other_order = (
        (np.abs(in_own_sides - expected) < SHAPE_TOLERANCE).all(axis=(1, 2)) for expected in (np.eye(2), 1 - np.eye(2))
    )
    return same_order | other_order


def quadruple(side: np.ndarray) -> np.ndarray:
    """Each outline's direction as a complex number with four times its angle, which quarter turns don't change."""
    return np.exp(4j * np.arctan2(side[..., 1], side[..., 0])).sum(axis=1)


def oriented(side: np.ndarray, heading: np.ndarray) -> np.ndarray:
    """The same sides: first the one nearest to `heading` (radians), then the one a quarter turn anticlockwise."""
    vectors = side[..., 0] + 1j * side[..., 1]
    along = np.abs(np.cos(np.angle(vectors) - heading[:, None]))
    vectors = np.where(along[:, :1] >= along[:, 1:], vectors, vectors[:, ::-1])
    vectors = vectors * np.where(np.cos(np.angle(vectors) - heading[:, None] - (0, np.pi / 2)) < 0, -1, 1)
    return np.stack([vectors.real, vectors.imag], axis=-1)


def _neighbours(centres: np.ndarray, side: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs, each once, of modules that both expect the other where it is."""
    count, inverses, lengths = len(centres), inverse(side), np.linalg.norm(side, axis=2)
    expected = centres[:, None] + 1.08 * np.concatenate([side, -side], axis=1)
    other = cKDTree(centres, balanced_tree=False).query(expected)[1].ravel()
    own, axis = np.repeat(np.arange(count), 4), np.tile([0, 1], 2 * count)
    place = np.abs(in_sides(centres[other] - centres[own], inverses[own]))
    along, across = np.where(axis, place.T[::-1], place.T)
    fits = (along > 1 - TOLERANCE) & ((along - 1) * lengths[own, axis] < MAX_GAP_M) & (across < TOLERANCE)
    expects = _graph(own[fits], other[fits], count)
    first, second = sparse.triu(expects.multiply(expects.T)).nonzero()
    same = alike(side[first], side[second])
    return first[same], second[same]


def fit_lattice(corners: np.ndarray) -> Lattice:
    """Link at least one outline into tables."""
    centres, side = corners.mean(axis=1), sides(corners)
    first, second = _neighbours(centres, side)
    table = components(first, second, len(centres))
    side = oriented(side, np.angle(sums(table, quadruple(side)))[table] / 4)
    step = in_sides(centres[second] - centres[first], inverse(side[first]))
    axis = np.abs(step).argmax(axis=1)
    forward = step[np.arange(len(step)), axis] > 0
    return Lattice(centres, side, table, np.where(forward, first, second), np.where(forward, second, first), axis)


def places(lattice: Lattice) -> np.ndarray:
    """(N, 2): how many steps along each side a module is from its table's first."""
    count = len(lattice.centres)
    roots = np.unique(lattice.table, return_index=True)[1]
    # One search from a made-up node that is linked to the first module of every table.
    forest = _graph(np.append(lattice.first, np.full(len(roots), count)), np.append(lattice.second, roots), count + 1)
    parent = csgraph.breadth_first_order(forest, count, directed=False)[1][:count]
    parent[roots] = roots
    place = np.zeros((count, 2), int)
    for child, other, sign in ((lattice.second, lattice.first, 1), (lattice.first, lattice.second, -1)):
        taken = parent[child] == other
        place[child[taken], lattice.axis[taken]] = sign
    while (parent != parent[parent]).any():
        place, parent = place + place[parent], parent[parent]
    return place


def _local_mean(lattice: Lattice, weighted: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """(N, 2, 2): the mean around each module of (N, 2, 3) vectors that have their weight as a third value."""
    total = lattice.mean_over_neighbours(weighted, 3)
    return np.where(total[..., 2:] > MIN_WEIGHT, total[..., :2] / np.maximum(total[..., 2:], MIN_WEIGHT), otherwise)


def _local_steps(lattice: Lattice, weight: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """The weighted mean step of the links around each module, along each axis that has any."""
    count = len(lattice.centres)
    weighted = np.column_stack([lattice.steps(), np.ones(len(weight))]) * weight[:, None]
    total = sum(sums(2 * end + lattice.axis, weighted, 2 * count) for end in (lattice.first, lattice.second))
    return _local_mean(lattice, np.reshape(total, (count, 2, 3)), otherwise)


def snap(lattice: Lattice) -> tuple[np.ndarray, np.ndarray]:
    """Outlines that agree with their neighbours, and the lattice's local pitch (N, 2, 2)."""
    first, second, axis, steps = lattice.first, lattice.second, lattice.axis, lattice.steps()
    # A fault or a shadow can lead an outline astray. It shows in its size, and then its neighbours place it.
    size = lattice.mean_over_neighbours(lattice.sides, 3)
    astray_m = np.linalg.norm(lattice.sides - size, axis=2).max(axis=1)
    trust = 1 / (1 + (astray_m / ASTRAY_M) ** 4)
    weighted = np.concatenate([lattice.sides, np.ones((len(trust), 2, 1))], axis=2) * trust[:, None, None]
    size = _local_mean(lattice, weighted, size)

    link_trust = trust[first] * trust[second]
    tight = np.linalg.norm(steps, axis=1) - np.linalg.norm(size[first, axis], axis=1) < TIGHT_GAP_M
    side = _local_steps(lattice, link_trust * tight, size)
    pitch = _local_steps(lattice, link_trust * tight, _local_steps(lattice, link_trust, size))

    misfit = steps - (pitch[first, axis] + pitch[second, axis]) / 2
    small = np.linalg.norm(misfit, axis=1) < MAX_PULL_M + np.maximum(astray_m[first], astray_m[second])
    pulls = np.block([[misfit, np.ones((len(misfit), 1))], [-misfit, np.ones((len(misfit), 1))]])
    weight = np.concatenate([trust[second] * small, trust[first] * small])
    pull = sums(np.concatenate([first, second]), pulls * weight[:, None], len(side))
    return outlines(lattice.centres + pull[:, :2] / (pull[:, 2:] + 2 * trust[:, None]), side), pitch
