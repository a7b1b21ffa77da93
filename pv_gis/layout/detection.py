"""Running a detector over a raster, tile by tile."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import shapely

from ..detectors import net
from ..detectors.base import Detector
from ..geometry.modules import Modules
from ..options import TILE_SIZE
from ..raster.footprint import merged, seen_in
from ..raster.source import Raster
from ..raster.tiles import Patch, plan_tiles, read_tile
from ..work import Work
from .evidence import MIN_SEEN, share_of
from .table_map import MapPart, TableMap, place_marks

# Two tiles may put one centre a hair to either side of their border. Both report it, and the grid step keeps one.
BORDER_M = 0.1


@dataclass(frozen=True)
class Detected:
    """What the detector finds on its own, where it looks like tables, and the ground that was searched."""

    modules: Modules
    table_map: TableMap
    footprint: shapely.Geometry


def _detect_in(raster: Raster, detector: Detector, patch: Patch) -> Detected:
    tile = read_tile(raster, patch)
    if not tile.valid.any():
        return Detected(Modules.of([]), TableMap(()), shapely.Polygon())
    found = detector.detect(tile)
    wider = replace(patch, core=tuple(np.add(patch.core, np.repeat([-BORDER_M, BORDER_M], 2))))
    modules = found.modules[wider.owns(found.modules.centres)]
    modules = modules[share_of(tile.valid, tile, modules.corners) >= MIN_SEEN]
    # A method that only outlines modules can't tell what it has left out, so the shipped net draws the map for it.
    table_map = found.table_map or net.load(None).table_map(tile)
    return Detected(modules, TableMap((MapPart.cut(table_map, place_marks(tile), patch.core),)), seen_in(tile, patch))


def detect_modules(
    raster: Raster, detector: Detector, work: Work, tile_size: int = TILE_SIZE, area: shapely.Geometry | None = None
) -> Detected:
    """Run the detector on every tile that reaches into `area`, or on all."""
    patches = plan_tiles(raster, detector.px_per_m, tile_size, area, max(detector.halo_m, net.HALO_M))
    tiles = list(work.map("Finding modules", partial(_detect_in, raster, detector), patches))
    modules = Modules.concatenate([tile.modules for tile in tiles])
    table_map = TableMap(tuple(part for tile in tiles for part in tile.table_map.parts))
    # In an order that doesn't depend on the tiles.
    modules = modules[np.lexsort(modules.centres.T)]
    return Detected(modules, table_map, merged((tile.footprint for tile in tiles), area))
