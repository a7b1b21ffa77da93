"""The grid step, for every detector: snap outlines to their lattices, and infer the modules that were missed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import shapely
from scipy.spatial import cKDTree

from ..detectors.base import Detections, Detector
from ..geometry.lattice import Lattice, components, fit_lattice, in_sides, inverse, snap, sums
from ..geometry.modules import INFERRED, Modules, groups, outlines, sides
from ..geometry.overlaps import best_of_clashing, clashes
from ..raster.source import Raster
from ..work import Work
from .evidence import Evidence
from .outliers import plausible

# A grid tile owns the tables that have their centre in it. Its size is fixed, so that no option changes the result.
TILE_M = 128
CONTEXT_M = 10
SAME_CELL_M = 0.3


@dataclass(frozen=True)
class GridTile:
    """The tables that a tile owns, the outlines of other modules around them, and the detector's hints."""

    modules: Modules
    others: np.ndarray
    hints: np.ndarray | None


def _empty_cells(lattice: Lattice, corners: np.ndarray, pitch: np.ndarray) -> tuple[np.ndarray, ...]:
    """Cells beside the modules that have no link there: outlines, a neighbour's row, and how many neighbours."""
    free = np.ones((len(corners), 4), bool)
    free[lattice.first, lattice.axis] = free[lattice.second, lattice.axis + 2] = False
    row, direction = np.nonzero(free)
    centres = corners.mean(axis=1)[row] + np.concatenate([pitch, -pitch], axis=1)[row, direction]
    first, second = cKDTree(centres).query_pairs(SAME_CELL_M, output_type="ndarray").T
    cell = components(first, second, len(centres))
    neighbour, support = row[np.unique(cell, return_index=True)[1]], np.bincount(cell)
    return outlines(sums(cell, centres) / support[:, None], sides(corners[neighbour])), neighbour, support


def _hinted(cells: np.ndarray, hints: np.ndarray | None) -> np.ndarray:
    if hints is None or not len(hints):
        return np.full(len(cells), hints is None)
    centres = cells.mean(axis=1)
    nearest = hints[cKDTree(hints).query(centres)[1]]
    return (np.abs(in_sides(nearest - centres, inverse(sides(cells)))) < 0.35).all(axis=1)


def _share_in_hull(cells: np.ndarray, cell_table: np.ndarray, corners: np.ndarray, table: np.ndarray) -> np.ndarray:
    share = np.zeros(len(cells))
    for rows in groups(cell_table):
        hull = shapely.convex_hull(shapely.linestrings(corners[table == cell_table[rows[0]]].reshape(-1, 2)))
        polygons = shapely.polygons(cells[rows])
        share[rows] = shapely.area(shapely.intersection(polygons, hull)) / shapely.area(polygons)
    return share


def complete_tables(raster: Raster, detector: Detector, tile: GridTile) -> Modules:
    """Add modules where the lattice has room and the image shows one, until nothing is added."""
    # Narrow outlines can pass each other, and turn out to be one module once they have their table's size.
    modules = tile.modules[best_of_clashing(snap(fit_lattice(tile.modules.corners))[0], tile.modules.confidence)]
    evidence = Evidence(raster, detector)
    # Cells that were turned down, with their number of neighbours then. With more, a cell is asked about again.
    refused = np.zeros((0, 3))
    while True:
        lattice = fit_lattice(modules.corners)
        corners, pitch = snap(lattice)
        cells, neighbour, support = _empty_cells(lattice, corners, pitch)
        asked = np.column_stack([cells.mean(axis=1), support])
        rows = np.flatnonzero((support > 1) | _hinted(cells, tile.hints))
        rows = rows[cKDTree(refused).query(asked[rows])[0] > SAME_CELL_M]
        rows = np.delete(rows, clashes(cells[rows], np.concatenate([corners, tile.others]))[0])
        cells, neighbour, support = cells[rows], neighbour[rows], support[rows]
        in_hull = _share_in_hull(cells, lattice.table[neighbour], corners, lattice.table)
        confidence = evidence.confidence(cells, corners[neighbour], in_hull)
        if not confidence.any():
            return replace(modules, corners=corners)
        refused = np.concatenate([refused, asked[rows]])
        added = Modules.of(cells, confidence, INFERRED)[confidence > 0]
        added = added[best_of_clashing(added.corners, support[confidence > 0] + added.confidence)]
        modules = Modules.concatenate([modules, added])


def _grid_tiles(modules: Modules, hints: np.ndarray | None) -> list[GridTile]:
    centres, table = modules.centres, fit_lattice(modules.corners).table
    owner = (sums(table, centres) / np.bincount(table)[:, None] // TILE_M)[table]
    tiles = []
    for rows in groups(owner):
        low, high = centres[rows].min(axis=0) - CONTEXT_M, centres[rows].max(axis=0) + CONTEXT_M
        around = ((centres > low) & (centres < high)).all(axis=1)
        around[rows] = False
        near = None if hints is None else hints[((hints > low) & (hints < high)).all(axis=1)]
        tiles.append(GridTile(modules[rows], modules.corners[around], near))
    return tiles


def apply_grid(detections: Detections, raster: Raster, detector: Detector, work: Work) -> Modules:
    """A raster's modules from its raw detections."""
    kept = plausible(detections.modules)
    if not kept.any():
        return detections.modules[kept]
    # Where an outline of the wrong shape is dropped, there is probably a module all the same.
    dropped = detections.modules.centres[~kept]
    hints = None if detections.hints is None else np.concatenate([detections.hints, dropped])
    tiles = _grid_tiles(detections.modules[kept], hints)
    modules = Modules.concatenate(list(work.map("Fitting tables", partial(complete_tables, raster, detector), tiles)))
    # Two parts of one table, owned by different tiles, both grow into the gap between them.
    inferred = np.flatnonzero(modules.origin == INFERRED)
    involved = np.union1d(inferred, clashes(modules.corners[inferred], modules.corners)[1])
    merit = modules.confidence[involved] + (modules.origin[involved] != INFERRED)
    return modules[np.delete(np.arange(len(modules)), involved[~best_of_clashing(modules.corners[involved], merit)])]
