"""What looks like modules where none could be outlined."""

from __future__ import annotations

import cv2
import numpy as np
import shapely
from rasterio.features import shapes
from rasterio.transform import Affine

from ..geometry.modules import groups
from ..work import Work
from .table_map import PX_PER_M, TableMap

# The map is traced in squares of a fixed size, so that no option changes the result.
BLOCK_M, MARGIN_M = 128, 24
# An area reaches as far as the map is above the first figure, and counts if it is above the second on average.
MIN_ON_MAP, MIN_MEAN_ON_MAP = 0.5, 0.75
# An even area of this size needs a far lower mean.
MIN_EVEN_M2, MIN_MEAN_IF_EVEN = 15, 0.25
# Among this many such bands, one that is as wide as they are needs next to none.
MIN_BANDS, WIDTH_TOLERANCE, MIN_MEAN_IF_AS_WIDE = 3, 0.15, 0.03
# The map blurs a table's edge by this much, and nothing narrower than the second figure is a row of modules.
RIM_PX, MIN_WIDTH_PX = 1, 3
# About two modules.
MIN_AREA_M2 = 3.5


def _even_tables(on_map: np.ndarray, even: np.ndarray) -> np.ndarray:
    """1 on the even areas that the map takes for tables on the whole, and 0 elsewhere.

    Far from its ends a table without seams is just a band, and the map wavers there. So each is judged as one.
    """
    even = cv2.morphologyEx(even.view(np.uint8), cv2.MORPH_OPEN, None)
    count, area = cv2.connectedComponents(even, connectivity=4)
    size_px = np.maximum(np.bincount(area.ravel(), minlength=count), 1)
    mean = np.bincount(area.ravel(), on_map.ravel(), count) / size_px
    is_large = (size_px >= MIN_EVEN_M2 * PX_PER_M**2) & (np.arange(count) > 0)
    is_table = is_large & (mean >= MIN_MEAN_IF_EVEN)
    if is_table.sum() >= MIN_BANDS:
        # The mean distance from a band's edge is a quarter of its width.
        width = np.bincount(area.ravel(), cv2.distanceTransform(even, cv2.DIST_L2, 3).ravel(), count) / size_px
        as_wide = np.abs(width / np.median(width[is_table]) - 1) < WIDTH_TOLERANCE
        is_table |= is_large & as_wide & (mean >= MIN_MEAN_IF_AS_WIDE)
    # A table's edge is uneven, but belongs to it.
    return cv2.dilate(is_table[area].view(np.uint8), np.ones((5, 5), np.uint8)).astype(np.float32)


def _areas_in(block: tuple[np.ndarray, TableMap, np.ndarray]) -> list[tuple[shapely.Polygon, float]]:
    """The polygons in a block, each with the table map's mean over it."""
    bounds, table_map, corners = block
    window, even = table_map.read((bounds + MARGIN_M * np.array([-1, -1, 1, 1])).tolist())
    outlined = np.zeros(window.valid.shape, np.uint8)
    cv2.fillPoly(outlined, np.rint((window.to_pixels(corners) - 0.5) * 16).astype(np.int32), 1, shift=4)
    outlined = cv2.dilate(outlined, np.ones((2 * RIM_PX + 1,) * 2, np.uint8))
    on_table = np.maximum(window.values, _even_tables(window.values, even))
    left = ((on_table > MIN_ON_MAP) & (outlined == 0)).astype(np.uint8)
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
    spans = (table_map.part_bounds - (0, 0, 0.5, 0.5)) // BLOCK_M
    mapped = {
        (x, y)
        for left, low, right, high in spans.astype(int)
        for x in range(left, right + 1)
        for y in range(low, high + 1)
    }
    blocks = []
    for x, y in sorted(mapped):
        bounds = np.array([x, y, x + 1, y + 1]) * BLOCK_M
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
