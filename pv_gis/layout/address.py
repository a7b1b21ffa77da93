"""Addresses in map order, so that a technician can count their way to a module.

Tables are numbered row by row from the north, and from the west within a row. Columns run along a table from its
west end, and tiers across it from the north. Where rows run north to south, west and north change places.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from ..geometry.lattice import components, extremes, fit_lattice, places, quadruple, sums
from ..geometry.modules import Modules, outlines, sides

# Tables within this angle of each other are one field, and are numbered the same way.
FIELD_ANGLE = np.radians(12)
# Columns count toward a heading between this and half a turn less. Plants are seldom built at this angle.
MAX_HEADING = np.radians(52)
# A table this much longer than deep shows its own direction. Others follow their field.
ELONGATED = 2.0
# Tables in line with each other are one row, up to this far apart.
MAX_AISLE_M = 25.0


def _field_headings(direction: np.ndarray, extent_m: np.ndarray) -> np.ndarray:
    """The heading of the columns, shared by all tables of a field.

    `direction` is the sum of each table's `quadruple`s, and `extent_m` its size along and across that direction.
    """
    heading, left = np.zeros(len(direction)), np.ones(len(direction), bool)
    while left.any():
        largest = np.argmax(np.where(left, np.abs(direction), -1))
        field = left & (np.abs(np.angle(direction * direction[largest].conjugate())) <= 4 * FIELD_ANGLE)
        angle = np.angle(direction[field].sum()) / 4
        swapped = np.abs(np.angle(direction[field]) / 4 - angle) > np.pi / 4
        along, across = np.where(swapped, extent_m[field].T[::-1], extent_m[field].T)
        own = np.maximum(along, across) > ELONGATED * np.minimum(along, across)
        turned = np.where(own, across > along, across.sum() > 1.2 * along.sum())
        heading[field] = MAX_HEADING - (MAX_HEADING - angle - turned * np.pi / 2) % np.pi
        left &= ~field
    return heading


def _axes(heading: np.ndarray) -> np.ndarray:
    """(N, 2, 2): unit vectors toward the next column and the next tier."""
    along = np.column_stack([np.cos(heading), np.sin(heading)])
    # To the right of an eastward heading is south; to the left of a southward one is east.
    to_right = heading > -MAX_HEADING
    return np.stack([along, along[:, ::-1] * (1, -1) * np.where(to_right, 1, -1)[:, None]], axis=1)


def _map_order(table: np.ndarray, col: np.ndarray, corners: np.ndarray, heading: np.ndarray) -> np.ndarray:
    """Each table's number, from 1."""
    count, field = len(heading), np.unique(heading, return_inverse=True)[1]
    centres = corners.mean(axis=1)
    flat = (_axes(heading)[table] @ (centres - centres.min(axis=0))[..., None])[..., 0]
    last_col = extremes(table, col[:, None])[1][table, 0]
    start, end, middle = (
        sums(table, flat * chosen[:, None]) / np.bincount(table, chosen)[:, None]
        for chosen in (col == 1, col == last_col, col > 0)
    )
    depth_m = np.bincount(table, (col == 1) * np.linalg.norm(sides(corners)[:, 1], axis=1))

    # Each table's end looks for the next one's start, far along the row but hardly across it.
    def squeezed(points: np.ndarray) -> np.ndarray:
        return np.column_stack([points * (0.1, 1), field * 1e6])

    nearest = cKDTree(squeezed(start)).query(squeezed(end), k=range(1, min(count, 4) + 1))[1]
    ahead, aside = (start[nearest] - end[:, None]).transpose(2, 0, 1)
    in_line = np.abs(aside) < np.maximum(depth_m[:, None], depth_m[nearest]) / 2
    own, choice = np.nonzero((ahead > 0) & (ahead < MAX_AISLE_M) & in_line & (field[nearest] == field[:, None]))
    row = components(own, nearest[own, choice], count)
    row_across = (np.bincount(row, middle[:, 1]) / np.bincount(row))[row]
    # Fields come in the order of their north-westernmost module.
    field_start = extremes(field[table], centres[:, :1] - centres[:, 1:])[0][field, 0]
    return np.argsort(np.lexsort((middle[:, 0], row_across, field_start))) + 1


def locate(modules: Modules) -> Modules:
    """The modules with addresses, in the order given. No two have the same address."""
    if not len(modules):
        return modules
    lattice = fit_lattice(modules.corners)
    table, place = lattice.table.copy(), places(lattice)
    # Given outlines may overlap, and a ring of links may not close. A module whose place is taken stands alone.
    doubled = np.ones(len(table), bool)
    doubled[np.unique(table * 2.0**32 + place @ (2**16, 1), return_index=True)[1]] = False
    table[doubled] = table.max() + 1 + np.arange(doubled.sum())

    low, high = extremes(table, place)
    size_m = sums(table, np.linalg.norm(lattice.sides, axis=2)) / np.bincount(table)[:, None]
    heading = _field_headings(sums(table, quadruple(lattice.sides)), (high - low + 1) * size_m)

    # How the lattice's two axes map to columns and tiers: a signed permutation for each table.
    axes, mean_sides = _axes(heading), sums(table, lattice.sides)
    agreement = (
        mean_sides / np.maximum(np.linalg.norm(mean_sides, axis=2, keepdims=True), 1e-9) @ axes.transpose(0, 2, 1)
    )
    crossed = np.abs(agreement[:, 0, 1]) > np.abs(agreement[:, 0, 0])
    mapping = (np.where(agreement < 0, -1, 1) * (np.eye(2, dtype=bool) ^ crossed[:, None, None]))[table]
    place = (place[:, None] @ mapping)[:, 0]
    col, tier = (place - extremes(table, place)[0][table] + 1).T.astype(np.int32)

    # The same four corners, started at the one toward the first column and tier.
    wanted = outlines(lattice.centres, mapping.transpose(0, 2, 1) @ lattice.sides)
    start, second = (np.square(modules.corners - wanted[:, [k]]).sum(axis=2).argmin(axis=1) for k in (0, 1))
    order = (start[:, None] + np.arange(4) * np.where((second - start) % 4 == 3, -1, 1)[:, None]) % 4
    corners = np.take_along_axis(modules.corners, order[..., None], axis=1)
    number = _map_order(table, col, corners, heading)[table].astype(np.int32)
    return replace(modules, corners=corners, table=number, tier=tier, col=col)


def address(modules: Modules) -> Modules:
    """The modules with addresses, sorted by table, tier and column."""
    modules = locate(modules)
    return modules[np.lexsort((modules.col, modules.tier, modules.table))]
