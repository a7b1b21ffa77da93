"""Which modules lie side by side, and which ones a module is compared with. None is ever in another flight block."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..geometry.lattice import components
from ..geometry.modules import Modules, sides
from .module_crops import quantile_of_rows

# Farther than any plant is wide.
APART_M = 1e7
# Where to look for the next table: as far as across a road.
SEARCH_DISTANCES_M = np.arange(2, 21, 1.5)
SEARCH_RADIUS_M = 1.2
COLUMN_STRING_MODULES = 6
LINK_KINDS = ALONG_TIER, ACROSS_TIERS, END_TO_END, ACROSS_ROWS = range(4)


@dataclass(frozen=True)
class Links:
    """Pairs of modules that lie side by side, in one table or facing each other across a gap."""

    first: np.ndarray
    second: np.ndarray
    kind: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Links:
        return Links(self.first[rows], self.second[rows], self.kind[rows])

    @property
    def within_table(self) -> np.ndarray:
        return np.isin(self.kind, (ALONG_TIER, ACROSS_TIERS))

    def reversed(self) -> Links:
        return Links(self.second, self.first, self.kind)

    def both_ways(self) -> Links:
        """These links, followed by the same ones reversed."""
        return Links(np.append(self.first, self.second), np.append(self.second, self.first), np.tile(self.kind, 2))


def kept_apart(points: np.ndarray, *kinds: np.ndarray) -> np.ndarray:
    """The points with a coordinate added for each kind, so that those of different kinds are never near each other."""
    return np.column_stack([points, *(kind * APART_M for kind in kinds)])


def nearest_values(points: np.ndarray, known: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """(points, count): the values at the `known` points nearest to each point, and NaN where its kind has no more."""
    tree = KDTree(known, balanced_tree=False)
    nearest = tree.query(points, range(1, count + 1), distance_upper_bound=APART_M / 2)[1]
    return np.append(values, np.nan)[nearest]


def median_of_peers(modules: Modules, values: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
    """For each module, the median value of the nearest others of its tier, in any table, that are `among`."""
    points = kept_apart(modules.centres, modules.block, modules.tier)
    nearest = nearest_values(points, points[among], values[among], count + 1)
    # A module that is among them is its own nearest.
    return quantile_of_rows(np.where(among[:, None], nearest[:, 1:], nearest[:, :-1]), 0.5)


def _next_in_line(modules: Modules, line: np.ndarray, place: np.ndarray, reach: int) -> np.ndarray:
    """(M, 2) pairs of modules that follow each other in a tier or a column, at most `reach` places apart."""
    order = np.lexsort((place, line, modules.table, modules.block))
    first, second = order[:-1], order[1:]
    adjoining = place[second] - place[first] <= reach
    for shared in (modules.block, modules.table, line):
        adjoining &= shared[first] == shared[second]
    return np.column_stack([first, second])[adjoining]


def _across_gaps(modules: Modules, tree: KDTree, within: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """(M, 2) pairs of a module at its table's edge and the first one of another table straight beyond it."""
    pairs = [np.empty((0, 2), np.intp)]
    for sign, has_neighbour in ((1, within[:, 0]), (-1, within[:, 1])):
        searching = np.setdiff1d(np.arange(len(modules)), has_neighbour)
        for distance_m in SEARCH_DISTANCES_M:
            beyond = tree.data[searching]
            beyond[:, :2] += sign * distance_m * direction[searching]
            other = tree.query(beyond, distance_upper_bound=SEARCH_RADIUS_M)[1]
            found = other < len(modules)
            found[found] = modules.table[other[found]] != modules.table[searching[found]]
            pairs.append(np.column_stack([searching[found], other[found]]))
            searching = searching[~found]
    low, high = np.sort(np.concatenate(pairs), axis=1).T
    return np.column_stack(np.divmod(np.unique(low * len(modules) + high), max(len(modules), 1)))


def link(modules: Modules, gap_cols: int = 1) -> Links:
    """The links of addressed modules. In a tier they reach over up to `gap_cols` columns."""
    along = _next_in_line(modules, modules.tier, modules.col, gap_cols)
    across = _next_in_line(modules, modules.col, modules.tier, 1)
    directions = sides(modules.corners)
    directions /= np.linalg.norm(directions, axis=2, keepdims=True)
    tree = KDTree(kept_apart(modules.centres, modules.block), balanced_tree=False)
    by_kind = {
        ALONG_TIER: along,
        ACROSS_TIERS: across,
        END_TO_END: _across_gaps(modules, tree, along, directions[:, 0]),
        ACROSS_ROWS: _across_gaps(modules, tree, across, directions[:, 1]),
    }
    first, second = np.concatenate(list(by_kind.values())).T
    return Links(first, second, np.repeat(list(by_kind), [len(pairs) for pairs in by_kind.values()]))


def string_links(links: Links, chosen: np.ndarray) -> Links:
    """The links within tables that may join the chosen modules into a string.

    Strings run along tiers, so a lone module above or below one is a fault of its own. Only on a deep array, such as
    a roof, can a string run down one column.
    """
    links = links[links.within_table & chosen[links.first] & chosen[links.second]]
    in_a_line = np.zeros(len(chosen), bool)
    for kind, least_modules in ((ALONG_TIER, 2), (ACROSS_TIERS, COLUMN_STRING_MODULES)):
        straight = links[links.kind == kind]
        line = components(straight.first, straight.second, len(chosen))
        in_a_line |= np.bincount(line)[line] >= least_modules
    return links[in_a_line[links.first] & in_a_line[links.second]]
