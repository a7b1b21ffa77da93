"""The paper's grid step (Vega Díaz et al., 2020): propose the empty cells beside modules, and accept on evidence."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely
from scipy.spatial import cKDTree

from ..geometry.lattice import Lattice, components, fit_lattice, snap, sums
from ..geometry.modules import INFERRED, Modules, groups, outlines, sides
from ..geometry.overlaps import best_of_clashing, clashes
from ..raster.tiles import Tile
from .evidence import Evidence, share_of
from .table_map import ON_MAP

SAME_CELL_M = 0.3
# The paper's shares of a cell that must lie in the table's convex hull and in the modules' k-means class.
MIN_HULL, MIN_KMEANS = 0.2, 0.85
# The hull of a long table that bends takes in some ground, which the map alone must not turn into a tier.
MIN_HULL_ON_MAP = 0.7
# The classifier's word is needed even then, because warm ground in a gap can fall into the modules' class.
MIN_WITH_MASKS, MIN_IN_HULL, MIN_OUTSIDE = 0.25, 0.5, 0.7
# The map is near 0 in a real gap. It is in doubt on a faulty or half-hidden module, which matters most.
MIN_ENCLOSED_ON_MAP = 0.3


@dataclass(frozen=True)
class Cells:
    """Places in a lattice that have no module."""

    corners: np.ndarray
    neighbour: np.ndarray  # the row of a module beside it
    support: np.ndarray  # how many modules are beside it

    def __getitem__(self, rows: np.ndarray) -> Cells:
        return Cells(self.corners[rows], self.neighbour[rows], self.support[rows])


def empty_cells(lattice: Lattice, corners: np.ndarray, pitch: np.ndarray, others: np.ndarray) -> Cells:
    """The cells beside snapped modules in which neither they nor the `others` have an outline."""
    unlinked = np.ones((len(corners), 4), bool)
    unlinked[lattice.first, lattice.axis] = unlinked[lattice.second, lattice.axis + 2] = False
    row, direction = np.nonzero(unlinked)
    centres = corners.mean(axis=1)[row] + np.concatenate([pitch, -pitch], axis=1)[row, direction]
    first, second = cKDTree(centres).query_pairs(SAME_CELL_M, output_type="ndarray").T
    cell = components(first, second, len(centres))
    neighbour, support = row[np.unique(cell, return_index=True)[1]], np.bincount(cell)
    cells = Cells(outlines(sums(cell, centres) / support[:, None], sides(corners[neighbour])), neighbour, support)
    occupied, _ = clashes(cells.corners, np.concatenate([corners, others]))
    return cells[np.delete(np.arange(len(support)), occupied)]


def _share_in_hull(cells: Cells, corners: np.ndarray, table: np.ndarray) -> np.ndarray:
    share, cell_table = np.zeros(len(cells.corners)), table[cells.neighbour]
    for rows in groups(cell_table):
        hull = shapely.convex_hull(shapely.linestrings(corners[table == cell_table[rows[0]]].reshape(-1, 2)))
        polygons = shapely.polygons(cells.corners[rows])
        share[rows] = shapely.area(shapely.intersection(polygons, hull)) / shapely.area(polygons)
    return share


def _warm_class(tile: Tile) -> np.ndarray:
    """The warmer of two k-means classes of the smoothed tile, without specks."""
    values = tile.values[tile.valid][::7]
    smooth = cv2.bilateralFilter(tile.values, 5, float(values.std()), 2)
    border = values.mean()
    for _ in range(8):
        warm = values > border
        if warm.any() and not warm.all():
            border = (values[warm].mean() + values[~warm].mean()) / 2
    mask = (smooth > border).astype(np.uint8)
    kernel = np.ones((2 * round(0.1 * tile.px_per_m) + 1,) * 2, np.uint8)
    return cv2.morphologyEx(cv2.morphologyEx(mask, cv2.MORPH_OPEN, kernel), cv2.MORPH_CLOSE, kernel).astype(bool)


def _in_class_of(neighbours: np.ndarray, corners: np.ndarray, evidence: Evidence) -> np.ndarray:
    """Whether each outline lies in the k-means class of the module beside it."""
    result = np.zeros(len(corners), bool)
    for tile, rows in evidence.image.holding(corners.mean(axis=1)):
        if tile.valid.any():
            warm = _warm_class(tile)
            own_share, neighbour_share = (share_of(warm, tile, each[rows], 0.8) for each in (corners, neighbours))
            result[rows] = np.where(neighbour_share >= 0.5, own_share, 1 - own_share) >= MIN_KMEANS
    return result


def _probability(cells: Cells, corners: np.ndarray, evidence: Evidence) -> np.ndarray:
    """That each cell holds a module, by the detector's classifier or else by its table map."""
    on_map, seen = evidence.on_map(cells.corners), evidence.seen(cells.corners)
    if evidence.judge is None:
        return on_map * seen
    # The map has a say only about the tables that it knows, since a classifier of one's own may know better.
    ruled_out = (on_map < MIN_WITH_MASKS) & (evidence.on_map(corners[cells.neighbour]) > ON_MAP)
    asked = np.flatnonzero(seen & ~ruled_out)
    probability = np.zeros(len(seen))
    for tile, rows in evidence.image.holding(cells.corners[asked].mean(axis=1)):
        probability[asked[rows]] = evidence.judge(tile, cells.corners[asked[rows]])
    return probability


def _along_their_table(cells: Cells, centres: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Whether each cell lies beyond its neighbour along their table, and not across it."""
    from_middle = centres - (sums(table, centres) / np.bincount(table)[:, None])[table]
    spread = sums(table, from_middle[:, :, None] * from_middle[:, None, :])
    # The eigenvectors are the table's axes, the shorter first.
    axes = np.linalg.eigh(spread)[1][table[cells.neighbour]]
    step = cells.corners.mean(axis=1) - centres[cells.neighbour]
    across, along = np.abs(np.einsum("ni,nij->jn", step, axes))
    return along > across


def _accepted(cells: Cells, modules: Modules, table: np.ndarray, evidence: Evidence) -> Modules:
    """The cells beside snapped modules that hold a module. The paper's two masks set how sure that must be."""
    probability = _probability(cells, modules.corners, evidence)
    possible = probability >= (MIN_WITH_MASKS if evidence.judge else MIN_ENCLOSED_ON_MAP)
    cells, probability = cells[possible], probability[possible]
    min_hull = MIN_HULL if evidence.judge else MIN_HULL_ON_MAP
    # A cell between two parts of a table lies in the hull of neither.
    in_hull = (_share_in_hull(cells, modules.corners, table) >= min_hull) | (cells.support > 1)
    enclosed = (cells.support > 1) & (evidence.judge is None)
    accepted = in_hull & (probability >= np.where(enclosed, MIN_ENCLOSED_ON_MAP, MIN_IN_HULL))

    # The map also marks tables without seams, so it adds one column at most. The rest is for the fit of whole tables.
    may_grow = (modules.origin[cells.neighbour] != INFERRED) & _along_their_table(cells, modules.centres, table)
    may_grow |= evidence.judge is not None
    needs_class = np.where(in_hull, ~accepted, may_grow & (probability >= MIN_OUTSIDE))
    neighbours = modules.corners[cells.neighbour[needs_class]]
    accepted[needs_class] = _in_class_of(neighbours, cells.corners[needs_class], evidence)

    added = Modules.of(cells.corners, probability, INFERRED)[accepted]
    return added[best_of_clashing(added.corners, cells.support[accepted] + added.confidence)]


def fill_cells(modules: Modules, others: np.ndarray, evidence: Evidence) -> Modules:
    """Snap modules to their lattices, and add one wherever there is room and evidence, until nothing is added."""
    # Narrow outlines can pass each other, and turn out to be one module once they have their table's size.
    modules = modules[best_of_clashing(snap(fit_lattice(modules.corners))[0], modules.confidence)]
    # The centre and the support of each cell that was asked about. With more support, a cell is asked about again.
    asked = np.zeros((0, 3))
    while True:
        lattice = fit_lattice(modules.corners)
        corners, pitch = snap(lattice)
        cells = empty_cells(lattice, corners, pitch, others)
        questions = np.column_stack([cells.corners.mean(axis=1), cells.support])
        is_new = cKDTree(asked).query(questions)[0] > SAME_CELL_M
        snapped = replace(modules, corners=corners)
        added = _accepted(cells[is_new], snapped, lattice.table, evidence)
        if not len(added):
            return snapped
        asked = np.concatenate([asked, questions[is_new]])
        modules = Modules.concatenate([modules, added])
