"""Whole tables that saturate the image. The net takes them for ground, so they are added to its table map."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely
from rasterio.features import shapes
from rasterio.transform import Affine

from ..geometry.modules import Modules, outlines, points_in, sides
from ..work import Work
from .belief import substantial_tables
from .evidence import Blocks
from .pieces import MAX_DEPTH_M
from .plant import SAME_HEADING, learn_plant
from .table_map import ON_MAP, PX_PER_M, SATURATED, TableMap
from .tables import group_into_tables

# A band is at least this deep, in the map's pixels, and this many times as long as it is deep. Huts and chance
# patches of hot ground are more compact.
MIN_DEPTH_PX, MIN_ELONGATION = 3, 3.0
# A smaller area may be one hot module, or the warm middle of one.
MIN_AREA_M2 = 6.0
# A band fills this share of the rectangle around it.
MIN_FILL = 0.75
# Blur and the map's coarse pixels take this much off each of its sides.
RIM_M = 0.125
# It is as deep as a table if they differ by no more than this share of the depth, and one pixel of the map.
DEPTH_TOLERANCE = 0.1
# Where no table was found, this many bands that are alike are taken for the plant's rows.
MIN_BANDS = 3
# A band with a table within these distances of a long edge is an aisle.
BESIDE_M = np.array([0.4, 0.7, 1.0])
# An area or a line lies on a table if more than this share of it is on the map.
MAX_SHARE_ON_MAP = 0.7


@dataclass(frozen=True)
class Bands:
    """Rectangles, each with its long side first."""

    centres: np.ndarray  # (N, 2)
    sides: np.ndarray  # (N, 2, 2)

    @property
    def depth_m(self) -> np.ndarray:
        return np.linalg.norm(self.sides[:, 1], axis=1)

    @property
    def direction(self) -> np.ndarray:
        return self.sides[:, 0] / np.linalg.norm(self.sides[:, 0], axis=1, keepdims=True)

    def resemble(self, depth_m: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """(N, M): whether each band is as deep as each of M tables, and runs its way."""
        as_deep = np.abs(self.depth_m[:, None] - depth_m) < DEPTH_TOLERANCE * depth_m + 1 / PX_PER_M
        return as_deep & (np.abs(self.direction @ direction.T) > np.cos(SAME_HEADING))


def _plateaus_in(block: tuple[np.ndarray, TableMap]) -> list[shapely.Polygon]:
    """The saturated areas in a block, other than specks and the tables that the map knows."""
    bounds, table_map = block
    wider = bounds + np.array([-1, -1, 1, 1])
    window, marks = table_map.read(wider.tolist())
    saturated = np.sign(marks & SATURATED)
    opened = cv2.morphologyEx(saturated, cv2.MORPH_OPEN, np.ones((MIN_DEPTH_PX,) * 2, np.uint8))
    count, area = cv2.connectedComponents(opened, connectivity=4)
    inside = opened > 0
    on_map_px, size_px = (
        np.bincount(area[inside], weights, count) for weights in (window.values[inside] > ON_MAP, None)
    )
    may_be_large = size_px >= MIN_AREA_M2 * PX_PER_M**2
    may_be_large[area[[0, -1]]] = may_be_large[area[:, [0, -1]]] = True
    is_wanted = may_be_large & (on_map_px < MAX_SHARE_ON_MAP * size_px)
    core = is_wanted[area[PX_PER_M:-PX_PER_M, PX_PER_M:-PX_PER_M]]
    if not core.any():
        return []
    transform = Affine(1 / PX_PER_M, 0, bounds[0], 0, -1 / PX_PER_M, bounds[3])
    return [shapely.geometry.shape(polygon) for polygon, _ in shapes(core.view(np.uint8), core, transform=transform)]


def _saturated_bands(table_map: TableMap, work: Work) -> Bands:
    """Find the saturated areas that have the shape of a table."""
    blocks = [(bounds, table_map.near((bounds + np.array([-1, -1, 1, 1])).tolist())) for bounds in table_map.blocks()]
    parts = [part for parts in work.map("Checking coverage", _plateaus_in, blocks) for part in parts]
    areas = shapely.get_parts(shapely.union_all(parts))
    areas = areas[shapely.area(areas) >= MIN_AREA_M2]
    corners = shapely.get_coordinates(shapely.oriented_envelope(areas)).reshape(-1, 5, 2)[:, :4]
    side = sides(corners)
    side_m = np.linalg.norm(side, axis=2, keepdims=True)
    is_full = shapely.area(areas) >= MIN_FILL * side_m.prod(axis=(1, 2))
    depth_m, length_m = np.sort(side_m[..., 0], axis=1).T
    is_band = is_full & (depth_m <= MAX_DEPTH_M) & (length_m >= MIN_ELONGATION * depth_m)
    with_rim = np.take_along_axis(side * (1 + 2 * RIM_M / side_m), np.argsort(-side_m, axis=1), axis=1)
    return Bands(corners.mean(axis=1)[is_band], with_rim[is_band])


def _are_like_tables(bands: Bands, detections: Modules) -> np.ndarray:
    """Whether each band is like the tables of a make or, in a raster without any, like several other bands."""
    if len(detections):
        tables = group_into_tables(detections)
        makes = learn_plant(tables, substantial_tables(tables)).makes
        if makes:
            depth_m = np.array([make.tiers * make.step_m[1] for make in makes])
            return bands.resemble(depth_m, np.array([make.direction for make in makes])).any(axis=1)
    return bands.resemble(bands.depth_m, bands.direction).sum(axis=1) >= MIN_BANDS


def _are_aisles(bands: Bands, table_map: TableMap) -> np.ndarray:
    """Whether the map has a table along either long edge of each band."""
    on_map = Blocks.of_map(table_map)

    def has_table(offset_m: np.ndarray) -> np.ndarray:
        centres = bands.centres + (offset_m / bands.depth_m)[:, None] * bands.sides[:, 1]
        lines = outlines(centres, bands.sides * np.array([[1], [0]]))
        return (on_map.at(points_in(lines, 8)) > ON_MAP).mean(axis=1) > MAX_SHARE_ON_MAP

    beside = [has_table(side * (bands.depth_m / 2 + away_m)) for side in (-1, 1) for away_m in BESIDE_M]
    return np.any(beside, axis=0)


def with_saturated_tables(table_map: TableMap, detections: Modules, work: Work) -> TableMap:
    """Mark the saturated bands that are like the plant's tables, so that they are either fitted or unmapped."""
    bands = _saturated_bands(table_map, work)
    chosen = ~_are_aisles(bands, table_map)
    if not chosen.any():
        return table_map
    chosen &= _are_like_tables(bands, detections)
    return replace(table_map, added=outlines(bands.centres[chosen], bands.sides[chosen]))
