"""From a raster to its modules: detection tile by tile, then the grid step."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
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
from .grid import apply_grid
from .table_map import MapPart, TableMap, even_places
from .unmapped import find_unmapped

# Two tiles may put one centre a hair to either side of their border. Both report it, and the grid step keeps one.
BORDER_M = 0.1


@dataclass(frozen=True)
class Found:
    """Modules without addresses, and the ground that was searched for them.

    `unmapped` holds polygons, in the frame's metres, that look like modules where none could be outlined.
    """

    modules: Modules
    footprint: shapely.Geometry
    unmapped: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=object))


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
    return Detected(modules, TableMap((MapPart.cut(table_map, even_places(tile), patch.core),)), seen_in(tile, patch))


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


def _clipped(polygons: np.ndarray, area: shapely.Geometry) -> np.ndarray:
    parts = shapely.get_parts(shapely.intersection(polygons, area))
    return parts[shapely.area(parts) > 0]


def find_modules(
    raster: Raster, detector: Detector, work: Work, tile_size: int = TILE_SIZE, area: shapely.Geometry | None = None
) -> Found:
    """The modules that have their centre in `area`, or anywhere."""
    # A table that the area cuts is still judged with its surroundings.
    searched = None if area is None else area.buffer(5.0)
    detected = detect_modules(raster, detector, work, tile_size, searched)
    modules = apply_grid(detected.modules, detected.table_map, raster, detector, work)
    unmapped = find_unmapped(detected.table_map, modules.corners, work)
    if area is None:
        return Found(modules, detected.footprint, unmapped)
    inside = shapely.contains_xy(area, modules.centres)
    return Found(modules[inside], merged([detected.footprint], area), _clipped(unmapped, area))
