"""From a raster to its modules: detection tile by tile, then the grid step."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import shapely

from ..detectors.base import Detections, Detector
from ..geometry.modules import Modules
from ..options import TILE_SIZE
from ..raster.footprint import merged, seen_in
from ..raster.source import Raster
from ..raster.tiles import Patch, plan_tiles, read_tile
from ..work import Work
from .evidence import MIN_SEEN, share_of
from .grid import apply_grid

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


def _detect_in(raster: Raster, detector: Detector, patch: Patch) -> tuple[Detections, shapely.Geometry]:
    tile = read_tile(raster, patch)
    if not tile.valid.any():
        return Detections(Modules.of([]), np.zeros((0, 2))), shapely.Polygon()
    found = detector.detect(tile)
    wider = replace(patch, core=tuple(np.add(patch.core, np.repeat([-BORDER_M, BORDER_M], 2))))
    modules = found.modules[wider.owns(found.modules.centres)]
    modules = modules[share_of(tile.valid, tile, modules.corners) >= MIN_SEEN]
    hints = None if found.hints is None else found.hints[patch.owns(found.hints)]
    return Detections(modules, hints), seen_in(tile, patch)


def _detect(
    raster: Raster, detector: Detector, work: Work, tile_size: int, area: shapely.Geometry | None
) -> tuple[Detections, shapely.Geometry]:
    patches = plan_tiles(raster, detector.px_per_m, tile_size, area, detector.halo_m)
    parts = list(work.map("Finding modules", partial(_detect_in, raster, detector), patches))
    modules = Modules.concatenate([found.modules for found, _ in parts])
    hints = [found.hints for found, _ in parts if found.hints is not None]
    all_hints = np.concatenate([np.zeros((0, 2)), *hints]) if len(hints) == len(parts) else None
    # In an order that doesn't depend on the tiles.
    modules = modules[np.lexsort(modules.centres.T)]
    return Detections(modules, all_hints), merged((seen for _, seen in parts), area)


def detect_modules(raster: Raster, detector: Detector, work: Work, tile_size: int = TILE_SIZE) -> Detections:
    """What the detector finds on its own."""
    return _detect(raster, detector, work, tile_size, None)[0]


def find_modules(
    raster: Raster, detector: Detector, work: Work, tile_size: int = TILE_SIZE, area: shapely.Geometry | None = None
) -> Found:
    """The modules that have their centre in `area`, or anywhere."""
    # A table that the area cuts is still judged with its surroundings.
    searched = None if area is None else area.buffer(5.0)
    detections, footprint = _detect(raster, detector, work, tile_size, searched)
    modules = apply_grid(detections, raster, detector, work)
    if area is None:
        return Found(modules, footprint)
    return Found(modules[shapely.contains_xy(area, modules.centres)], merged([footprint], area))
