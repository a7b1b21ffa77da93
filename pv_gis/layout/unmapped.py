"""What looks like modules where none could be outlined."""

from __future__ import annotations

import cv2
import numpy as np
import shapely
from rasterio.features import shapes
from rasterio.transform import Affine

from ..geometry.modules import Modules, groups
from ..work import Work
from .belief import beside_rows, substantial_tables
from .plant import learn_plant
from .table_map import BLOCK_M, EVEN, ON_MAP, PX_PER_M, TableMap
from .tables import group_into_tables

# Each block of the map is judged with this much of its surroundings.
MARGIN_M = 24
# An area counts if the map is above this on average.
MIN_MEAN_ON_MAP = 0.75
# An even area of this size needs a far lower mean.
MIN_EVEN_M2, MIN_MEAN_IF_EVEN = 15, 0.25
# Among this many such bands, one that is as wide as they are needs next to none.
MIN_BANDS, WIDTH_TOLERANCE, MIN_MEAN_IF_AS_WIDE = 3, 0.15, 0.03
# The map blurs a table's edge by this much, and nothing narrower than the second figure is a row of modules.
RIM_PX, MIN_WIDTH_PX = 1, 3
# A table's edge is uneven over this much, but belongs to it.
EVEN_RIM_PX = 2
# Modules this close to the edge of the flight may be cut too short to be outlined, and that is no failure.
FLIGHT_EDGE_M = 1.25
# About two modules.
MIN_AREA_M2 = 3.5
# An area with more than this share between the rows of mapped tables is ground. So many points of it are looked at.
MAX_AISLE_SHARE, AISLE_POINTS = 0.6, 200


def _square(reach_px: int) -> np.ndarray:
    return np.ones((2 * reach_px + 1, 2 * reach_px + 1), np.uint8)


def _even_tables(on_map: np.ndarray, even: np.ndarray) -> np.ndarray:
    """1 on the even areas that the map takes for tables on the whole, and 0 elsewhere.

    Far from its ends a table without seams is just a band, and the map wavers there. So each is judged as one.
    """
    even = cv2.morphologyEx(even.view(np.uint8), cv2.MORPH_OPEN, None)
    count, area = cv2.connectedComponents(even, connectivity=4)
    inside = even > 0
    labels = area[inside]
    size_px = np.maximum(np.bincount(labels, minlength=count), 1)
    mean = np.bincount(labels, on_map[inside], count) / size_px
    is_large = size_px >= MIN_EVEN_M2 * PX_PER_M**2
    is_table = is_large & (mean >= MIN_MEAN_IF_EVEN)
    if not is_table.any():
        return np.zeros_like(on_map)
    if is_table.sum() >= MIN_BANDS:
        # The mean distance from a band's edge is a quarter of its width.
        width = np.bincount(labels, cv2.distanceTransform(even, cv2.DIST_L2, 3)[inside], count) / size_px
        as_wide = np.abs(width / np.median(width[is_table]) - 1) < WIDTH_TOLERANCE
        is_table |= is_large & as_wide & (mean >= MIN_MEAN_IF_AS_WIDE)
    return cv2.dilate(is_table[area].view(np.uint8), _square(EVEN_RIM_PX)).astype(np.float32)


def _areas_in(block: tuple[np.ndarray, TableMap, np.ndarray]) -> list[tuple[shapely.Polygon, float]]:
    """The polygons in a block, each with the table map's mean over it."""
    bounds, table_map, corners = block
    window, marks = table_map.read((bounds + MARGIN_M * np.array([-1, -1, 1, 1])).tolist())
    outlined = np.zeros(window.valid.shape, np.uint8)
    cv2.fillPoly(outlined, np.rint((window.to_pixels(corners) - 0.5) * 16).astype(np.int32), 1, shift=4)
    outlined = cv2.dilate(outlined, _square(RIM_PX))
    on_table = np.maximum(window.values, _even_tables(window.values, marks & EVEN > 0))
    well_inside = cv2.erode(window.valid.view(np.uint8), _square(round(FLIGHT_EDGE_M * PX_PER_M))) > 0
    left = ((on_table > ON_MAP) & (outlined == 0) & well_inside).astype(np.uint8)
    left = cv2.morphologyEx(left, cv2.MORPH_OPEN, np.ones((MIN_WIDTH_PX,) * 2, np.uint8))

    core = (slice(MARGIN_M * PX_PER_M, -MARGIN_M * PX_PER_M),) * 2
    if not left[core].any():
        return []
    _, labels = cv2.connectedComponents(left[core], connectivity=4)
    means = np.bincount(labels.ravel(), on_table[core].ravel()) / np.maximum(np.bincount(labels.ravel()), 1)
    transform = Affine(1 / PX_PER_M, 0, bounds[0], 0, -1 / PX_PER_M, bounds[3])
    traced = shapes(labels, labels > 0, transform=transform)
    return [(shapely.geometry.shape(polygon), means[int(label)]) for polygon, label in traced]


def _blocks(table_map: TableMap, corners: np.ndarray) -> list[tuple[np.ndarray, TableMap, np.ndarray]]:
    """Each block's bounds, and the map and the outlines in and around it."""
    keys = np.floor(corners.mean(axis=1) / BLOCK_M).astype(int)
    outlines_in = {tuple(keys[rows[0]]): corners[rows] for rows in groups(keys)}
    blocks = []
    for bounds in table_map.blocks():
        x, y = bounds[:2] // BLOCK_M
        wider = bounds + MARGIN_M * np.array([-1, -1, 1, 1])
        around = np.concatenate(
            [outlines_in.get((x + dx, y + dy), corners[:0]) for dx in (-1, 0, 1) for dy in (-1, 0, 1)]
        )
        near = ((around[:, 0] > wider[:2]) & (around[:, 0] < wider[2:])).all(axis=1)
        blocks.append((bounds, table_map.near(wider.tolist()), around[near]))
    return blocks


def find_unmapped(table_map: TableMap, corners: np.ndarray, work: Work) -> np.ndarray:
    """Polygons, in metres, that the table map marks and none of these outlines covers."""
    traced = [area for areas in work.map("Checking coverage", _areas_in, _blocks(table_map, corners)) for area in areas]
    if not traced:
        return np.empty(0, dtype=object)
    parts, means = (np.array(column) for column in zip(*traced, strict=True))
    areas = shapely.get_parts(shapely.union_all(parts))
    part, area = shapely.STRtree(areas).query(shapely.point_on_surface(parts), "within")
    size_m2 = shapely.area(areas)
    mean = np.bincount(area, (means * shapely.area(parts))[part], len(areas)) / size_m2
    return shapely.simplify(areas[(size_m2 >= MIN_AREA_M2) & (mean >= MIN_MEAN_ON_MAP)], 0.7 / PX_PER_M)


def _points_all_over(area: shapely.Polygon) -> np.ndarray:
    west, south, east, north = area.bounds
    step_m = np.sqrt(area.area / AISLE_POINTS)
    grid = np.mgrid[west:east:step_m, south:north:step_m].reshape(2, -1).T
    return grid[shapely.contains_xy(area, grid)]


def without_aisles(areas: np.ndarray, modules: Modules) -> np.ndarray:
    """Drop the areas that lie between rows of tables. Saturated ground is as even there as a table without seams."""
    if not len(areas) or not len(modules):
        return areas
    tables = group_into_tables(modules)
    known = substantial_tables(tables)
    points = [_points_all_over(area) for area in areas]
    area_of = np.repeat(np.arange(len(areas)), [len(each) for each in points])
    _, in_aisle = beside_rows(np.concatenate(points), tables, known, learn_plant(tables, known))
    in_aisles, in_all = (np.bincount(area_of, weights, len(areas)) for weights in (in_aisle, None))
    return areas[in_aisles <= MAX_AISLE_SHARE * in_all]
