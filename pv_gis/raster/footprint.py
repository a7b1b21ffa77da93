"""The ground that a raster shows. Without it, a module that is gone can't be told from one that wasn't flown."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

import cv2
import numpy as np
import shapely
from rasterio.features import shapes
from rasterio.transform import Affine

from ..work import Work
from .source import Raster
from .tiles import Patch, Tile, plan_tiles, read_tile

PX_PER_M = 4
TILE_PX = 384
# From a module's centre to the edge: where a table is cut, its last whole module is nearer than this.
CLEAR_M = 1.75


def seen_in(tile: Tile, patch: Patch) -> shapely.Geometry:
    """The valid part of a tile's core, to a quarter of a metre."""
    core = shapely.box(*patch.core)
    if tile.valid.all():
        return core
    scale = PX_PER_M / tile.px_per_m
    valid = cv2.resize(tile.valid.view(np.uint8), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    west, _, _, north = patch.bounds
    transform = Affine(1 / PX_PER_M, 0, west, 0, -1 / PX_PER_M, north)
    parts = [shapely.geometry.shape(part) for part, _ in shapes(valid, valid > 0, transform=transform)]
    return shapely.MultiPolygon(parts) & core


def merged(parts: Iterable[shapely.Geometry], area: shapely.Geometry | None = None) -> shapely.Geometry:
    """One footprint from those of tiles or rasters, cut down to the area that was searched."""
    whole = shapely.union_all(list(parts))
    # The buffer drops the lines and points that an intersection leaves where polygons only touch.
    return (whole if area is None else whole & area).buffer(0).simplify(1 / PX_PER_M)


def _read_seen(raster: Raster, patch: Patch) -> shapely.Geometry:
    return seen_in(read_tile(raster, patch), patch)


def read_footprint(raster: Raster, work: Work, area: shapely.Geometry | None = None) -> shapely.Geometry:
    """A raster's footprint, for when no other stage reads all of it."""
    patches = plan_tiles(raster, PX_PER_M, TILE_PX, area)
    return merged(work.map("Tracing the footprint", partial(_read_seen, raster), patches), area)


def covers(footprint: shapely.Geometry, corners: np.ndarray) -> np.ndarray:
    """Whether each outline has all its corners in the footprint."""
    shapely.prepare(footprint)
    return shapely.contains_xy(footprint, corners[..., 0], corners[..., 1]).all(axis=1)


def trusted(footprint: shapely.Geometry, corners: np.ndarray) -> tuple[shapely.Geometry, bool]:
    """The ground on which no module can have been overlooked, and whether the flight took in the whole array.

    Where the edge cuts through tables, the modules on it are not found, and must not count as bare ground.
    """
    inner = footprint.buffer(-CLEAR_M)
    whole = covers(inner, corners.mean(axis=1, keepdims=True)).sum() > 0.995 * len(corners)
    return (footprint, True) if whole else (inner, False)
