"""From a raster to its modules: detection at the scale that suits them, then the grid step."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import shapely

from ..detectors.base import Detector
from ..geometry.modules import Modules
from ..options import TILE_SIZE
from ..raster.footprint import merged
from ..raster.source import Raster
from ..work import Work
from .detection import detect_modules
from .grid import apply_grid
from .saturated import with_saturated_tables
from .unmapped import find_unmapped, without_aisles
from .zoom import best_zoom, scaled

# A table that the user's area cuts is still judged with this much of its surroundings.
AREA_MARGIN_M = 5.0


@dataclass(frozen=True)
class Found:
    """Modules without addresses, and the ground that was searched for them.

    `unmapped` holds polygons, in the frame's metres, that look like modules where none could be outlined.
    """

    modules: Modules
    footprint: shapely.Geometry
    unmapped: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=object))


def _within(found: Found, area: shapely.Geometry) -> Found:
    inside = shapely.contains_xy(area, found.modules.centres)
    unmapped = shapely.get_parts(shapely.intersection(found.unmapped, area))
    return Found(found.modules[inside], merged([found.footprint], area), unmapped[shapely.area(unmapped) > 0])


def find_modules(
    raster: Raster, detector: Detector, work: Work, tile_size: int = TILE_SIZE, area: shapely.Geometry | None = None
) -> Found:
    """Find the modules that have their centre in `area`, or anywhere."""
    searched = None if area is None else area.buffer(AREA_MARGIN_M)
    detected = detect_modules(raster, detector, work, tile_size, searched)
    footprint = detected.footprint
    zoom = best_zoom(detected.modules, raster, detector, work)
    if zoom != 1:
        raster = raster.magnified(zoom)
        detected = detect_modules(raster, detector, work, tile_size, scaled(searched, zoom))

    table_map = with_saturated_tables(detected.table_map, detected.modules, work)
    modules = apply_grid(detected.modules, table_map, raster, detector, work)
    unmapped = without_aisles(find_unmapped(table_map, modules.corners, work), modules)
    found = Found(replace(modules, corners=modules.corners / zoom), footprint, scaled(unmapped, 1 / zoom))
    return found if area is None else _within(found, area)
