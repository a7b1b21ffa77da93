"""Where the plant has room for a table and none is known, and whether the image shows one there."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import shapely
from scipy import ndimage
from scipy.spatial import cKDTree

from .appearance import mean_of_seen, median_of_seen
from .belief import beside_rows
from .evidence import Evidence
from .pieces import MAX_DEPTH_M, MAX_TIERS, Piece
from .plant import Make, PlantModel
from .strips import Strip, pixels_between, straight_strip
from .table_map import KNOWN_TO_MAP, ON_MAP
from .tables import Tables

PREDICTED_LENGTH_M = 2.5
# Predicted pieces lie about this far apart, so that a table is tried at several places, and this far from any module.
SPACING_M, CLEARANCE_M = 3.0, 1.5
# An unmapped area is tried this far inside its rim.
INSET_M = 0.7
# In table depths: where the second row is looked for, while only one is known.
ROW_PITCH_GUESSES = (1.3, 1.9, 2.5)
# Below this, at these offsets, the table map rules a place out without a look at the image.
MIN_ON_MAP, PROBES_M = 0.12, np.array([[0, 0], [0.6, 0], [-0.6, 0], [0, 0.6], [0, -0.6]])

# A predicted piece may be out by this share of its depth, and be so much deeper or shallower.
MAX_OFFSET, DEPTH_SCALES = 0.4, np.linspace(0.9, 1.1, 9)
# What a change of depth costs in similarity: 10 % cost 0.05.
SCALE_COST = 5.0
# Cross-sections are compared up to this far beyond the table's edges, by the cosine between their slopes.
MARGIN_M, MIN_SIMILARITY = 0.5, 0.55
# Slopes are raised to this power, so that the seams between tiers count beside the table's edges.
SLOPE_POWER = 0.6
# The map may take a row's shadow for a table. Its slopes are the reverse of a table's.
MIN_SIMILARITY_ON_MAP, MIN_SIMILARITY_AGAINST_MAP = 0.3, 0.75
# A table is as warm as its model if they differ by less than this share of the range of the model's cross-section.
MAX_LEVEL_STEP = 0.4


def _points_in_areas(areas: np.ndarray) -> np.ndarray:
    """Points all along the middle of each polygon."""
    rims = shapely.segmentize(shapely.boundary(shapely.buffer(areas, -INSET_M, quad_segs=1)), SPACING_M)
    return np.concatenate([shapely.get_coordinates(each) for each in (shapely.point_on_surface(areas), rims)])


def _points_beside(midpoints: np.ndarray, direction: np.ndarray, distance_m: np.ndarray) -> np.ndarray:
    """Points at a distance on both sides of tables' middle lines. A distance of NaN gives none."""
    step = direction[:, ::-1] * (1, -1) * distance_m[:, None]
    points = np.concatenate([midpoints + step, midpoints - step])
    return points[np.isfinite(points).all(axis=1)]


def _places_to_try(tables: Tables, models: np.ndarray, plant: PlantModel) -> tuple[np.ndarray, np.ndarray]:
    """Points in the rows of these modules and in the next rows; and, for makes of one row, where a second may be."""
    table = tables.table[models]
    midpoints, direction = tables.midpoints[models], tables.direction[table]
    row_pitch_m = plant.row_pitch_of(tables)[table]
    in_line = [midpoints + steps * SPACING_M * direction for steps in (-2, -1, 1, 2)]
    depth_m = np.where(np.isnan(row_pitch_m), tables.depth_m[table], np.nan)
    guesses = [_points_beside(midpoints, direction, depths * depth_m) for depths in ROW_PITCH_GUESSES]
    return np.concatenate([_points_beside(midpoints, direction, row_pitch_m), *in_line]), np.concatenate(guesses)


def _free_places(points: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """The rows of the points that are clear of those taken, thinned out to the first in each square of SPACING_M."""
    rows = np.flatnonzero(cKDTree(taken).query(points, distance_upper_bound=SPACING_M)[0] > CLEARANCE_M)
    return rows[np.sort(np.unique(points[rows] // SPACING_M, axis=0, return_index=True)[1])]


def _worth_a_look(points: np.ndarray, model_corners: np.ndarray, evidence: Evidence) -> np.ndarray:
    """Whether each point was flown, and is not ruled out by a map that knows the table which it would be like."""
    was_flown = np.isfinite(evidence.table_map.at(points))
    is_ground = mean_of_seen(evidence.table_map.at(points[:, None] + PROBES_M), axis=1) < MIN_ON_MAP
    map_knows_model = evidence.on_map(model_corners) >= KNOWN_TO_MAP
    return was_flown & ~(is_ground & map_knows_model)


def _copied_piece(point: np.ndarray, module: int, tables: Tables, make: Make, in_row: bool) -> Piece:
    """A piece at a point, which is a copy of the stretch of a known table around one of its modules."""
    table, (column, tier) = tables.table[module], tables.steps[module]
    # The table's mean pitch is known better than that at any one place.
    column = column * tables.step_m[table, 0] / np.linalg.norm(column)
    # The model lies a little inside its table, clear of the end.
    inward = np.sign((tables.shape[table, 0] - 1) / 2 - tables.place[module, 0]) * column
    strip, model = (
        straight_strip(centre, column, tier * make.tiers, make.tiers, PREDICTED_LENGTH_M)
        for centre in (point, tables.midpoints[module] + inward)
    )
    return Piece(strip, make, model, in_row=in_row)


def predicted_pieces(
    tables: Tables, plant: PlantModel, unmapped: np.ndarray, evidence: Evidence, tried: np.ndarray
) -> list[Piece]:
    """Pieces of the nearest make where the plant has room for a table and none is known, other than at `tried`."""
    make_of, tiers = plant.make_of(tables), tables.shape[:, 1]
    has_all_tiers = tiers == np.array([*(make.tiers for make in plant.makes), 0])[make_of]
    is_model = has_all_tiers & (tables.depth_m <= MAX_DEPTH_M) & (tiers <= MAX_TIERS)
    models = np.flatnonzero(is_model[tables.table] & (tables.place[:, 1] == 0))
    if not len(models):
        return []
    in_rows, guesses = _places_to_try(tables, models, plant)
    points = np.concatenate([in_rows, guesses, _points_in_areas(unmapped)])
    rows = _free_places(points, np.concatenate([tables.modules.centres, tried]))
    _, in_aisle = beside_rows(points[rows], tables, is_model, plant)
    rows = rows[~in_aisle]
    nearest = models[cKDTree(tables.midpoints[models]).query(points[rows])[1]]
    chosen = _worth_a_look(points[rows], tables.modules.corners[nearest], evidence)
    return [
        _copied_piece(points[row], module, tables, plant.makes[make_of[tables.table[module]]], bool(row < len(in_rows)))
        for row, module in zip(rows[chosen], nearest[chosen], strict=True)
    ]


def _cross_sections(strip: Strip, shares: np.ndarray, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """The image and the table map across a strip, pooled along it."""
    points = strip.points(pixels_between(0, strip.length_m), shares)
    return median_of_seen(evidence.image.at(points)), mean_of_seen(evidence.table_map.at(points[::4]), axis=0)


def _slopes(section: np.ndarray) -> np.ndarray:
    """A cross-section's compressed slopes."""
    slope = ndimage.gaussian_filter1d(np.nan_to_num(np.gradient(section)), 1.0)
    return np.sign(slope) * np.abs(slope) ** SLOPE_POWER


def _similarity_needed(on_map: bool, same_level: bool, map_knows_model: bool) -> float:
    if on_map:
        return MIN_SIMILARITY_ON_MAP if same_level else MIN_SIMILARITY
    if same_level:
        return MIN_SIMILARITY_AGAINST_MAP if map_knows_model else MIN_SIMILARITY
    return np.inf


def aligned(strip: Strip, model: Strip, evidence: Evidence) -> Strip | None:
    """A predicted strip, moved across and scaled to where it is most like its model. None if no table is there."""
    leeway_m = (MAX_OFFSET + DEPTH_SCALES[-1] - 1) * strip.depth_m
    model_shares, shares = model.shares(MARGIN_M), strip.shares(leeway_m + MARGIN_M)
    model_section, model_on_map = _cross_sections(model, model_shares, evidence)
    section, on_map = _cross_sections(strip, shares, evidence)

    # Each row is one choice of offset and scale, and holds the places that the model's would fall on.
    offset, scale = (grid.ravel() for grid in np.meshgrid(shares[np.abs(shares) <= MAX_OFFSET], DEPTH_SCALES))
    places, inside = offset[:, None] + scale[:, None] * model_shares, np.abs(model_shares) < 0.5
    slopes, model_slopes = np.interp(places, shares, _slopes(section)), _slopes(model_section)
    similarity = slopes @ model_slopes / (np.linalg.norm(slopes, axis=1) * np.linalg.norm(model_slopes) + 1e-12)
    map_inside, map_outside = (np.interp(places[:, part], shares, on_map).mean(axis=1) for part in (inside, ~inside))
    best = np.argmax(similarity + map_inside - map_outside - SCALE_COST * np.square(scale - 1))

    level, model_level = np.interp(places[best, inside], shares, section), model_section[inside]
    level_step = abs(median_of_seen(level) - median_of_seen(model_level))
    seen_model = model_section[np.isfinite(model_section)]
    same_level = bool(len(seen_model) and level_step < MAX_LEVEL_STEP * np.ptp(seen_model))
    map_knows_model = bool(model_on_map[inside].mean() > KNOWN_TO_MAP)
    if similarity[best] <= _similarity_needed(map_inside[best] > ON_MAP, same_level, map_knows_model):
        return None
    return replace(strip, middle=strip.middle + offset[best] * strip.across, across=strip.across * scale[best])
