"""Where the fit of a table starts: a piece that the detector found, or a place where the plant predicts one."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import shapely
from scipy import ndimage
from scipy.spatial import cKDTree

from ..geometry.modules import groups
from .appearance import mean_of_seen, median_of_seen
from .belief import beside_rows
from .evidence import Evidence
from .extent import KNOWN_TO_MAP
from .plant import Make, PlantModel
from .strips import Strip, pixels_between, straight_strip, strip_through
from .tables import Tables

# A lattice that is deeper than this is several rows, or a roof, and is fitted tier by tier.
MAX_DEPTH_M, MAX_TIERS = 6.5, 6
PREDICTED_LENGTH_M = 2.5
# Predicted pieces lie about this far apart, so that a table is tried at several places.
SPACING_M = 3.0
# A predicted piece may be out by this share of its depth, and be so much deeper or shallower.
MAX_OFFSET, DEPTH_SCALES = 0.4, np.linspace(0.9, 1.1, 9)
# Below this, the table map rules a predicted piece out without a look at the image.
MIN_ON_MAP = 0.12
# What a change of depth costs in similarity: 10 % cost 0.05.
SCALE_COST = 5.0
# Cross-sections are compared up to this far beyond the table's edges, by the cosine between their slopes.
MARGIN_M, MIN_SIMILARITY = 0.5, 0.55
# The map may take a row's shadow for a table. Its slopes are the reverse of a table's.
MIN_SIMILARITY_ON_MAP, MIN_SIMILARITY_AGAINST_MAP = 0.3, 0.75
# In table depths: where the second row is looked for, while only one is known.
ROW_PITCH_GUESSES = (1.3, 1.9, 2.5)


@dataclass(frozen=True)
class Piece:
    """A stretch of a table, or with `is_tier` of one tier of it.

    A predicted piece has `model`, the stretch of a known table that it was copied from. It is `in_row` if it lies in
    that table's row or at the rows' pitch from it.
    """

    strip: Strip
    make: Make | None
    model: Strip | None = None
    is_tier: bool = False
    in_row: bool = False

    @property
    def cells(self) -> float:
        return self.strip.tiers * self.strip.length_m / float(self.strip.pitch_m.mean())

    @property
    def centre(self) -> np.ndarray:
        return self.strip.middle.mean(axis=0)


def _is_one_strip(tier_steps: np.ndarray, tier: np.ndarray, tiers: int) -> bool:
    """Whether a table's tiers are few and even. Rows that stand close together are linked into one, and are not."""
    step_m = np.array([np.linalg.norm(tier_steps[rows], axis=1).mean() for rows in groups(tier)])
    return bool(step_m.mean() * tiers <= MAX_DEPTH_M and tiers <= MAX_TIERS and step_m.max() < 1.2 * step_m.min())


def detected_pieces(tables: Tables, chosen: np.ndarray, plant: PlantModel) -> list[Piece]:
    """A piece for each chosen table, those with the most evidence first."""
    make_of, members, misread = plant.make_of(tables), groups(tables.table), plant.misread(tables)
    weight = tables.count * tables.mean(tables.modules.confidence * tables.steady) * (1 + (make_of >= 0))
    pieces = []
    for table in np.flatnonzero(chosen)[np.argsort(-weight[chosen], kind="stable")]:
        rows, tiers = members[table], int(tables.shape[table, 1])
        if misread[rows].mean() < 0.5:
            rows = rows[~misread[rows]]
        make = plant.makes[make_of[table]] if make_of[table] >= 0 else None
        if _is_one_strip(tables.steps[rows, 1], tables.place[rows, 1], tiers):
            pieces.append(Piece(strip_through(tables.midpoints[rows], tables.steps[rows], tiers), make))
        else:
            for tier in groups(tables.place[rows, 1]):
                steps = np.stack([tables.steps[rows[tier], 0], tables.sides[rows[tier], 1]], axis=1)
                pieces.append(Piece(strip_through(tables.modules.centres[rows[tier]], steps, 1), make, is_tier=True))
    return pieces


def _points_in_areas(areas: np.ndarray) -> np.ndarray:
    """Points all along the middle of each polygon."""
    rims = shapely.segmentize(shapely.boundary(shapely.buffer(areas, -0.7, quad_segs=1)), SPACING_M)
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


def predicted_pieces(
    tables: Tables, plant: PlantModel, unmapped: np.ndarray, evidence: Evidence, tried: np.ndarray
) -> list[Piece]:
    """Pieces of the nearest make where the plant has room for a table and none is known, other than at `tried`."""
    make_of = plant.make_of(tables)
    is_model = tables.shape[:, 1] == np.array([*(make.tiers for make in plant.makes), 0])[make_of]
    is_model &= (tables.depth_m <= MAX_DEPTH_M) & (tables.shape[:, 1] <= MAX_TIERS)
    models = np.flatnonzero(is_model[tables.table] & (tables.place[:, 1] == 0))
    if not len(models):
        return []
    in_rows, guesses = _places_to_try(tables, models, plant)
    points = np.concatenate([in_rows, guesses, _points_in_areas(unmapped)])
    taken = cKDTree(np.concatenate([tables.modules.centres, tried]))
    rows = np.flatnonzero(taken.query(points, distance_upper_bound=SPACING_M)[0] > 0.6 * PREDICTED_LENGTH_M)
    rows = rows[np.sort(np.unique(points[rows] // SPACING_M, axis=0, return_index=True)[1])]
    rows = rows[~beside_rows(points[rows], tables, is_model, plant)[1]]
    nearest = models[cKDTree(tables.midpoints[models]).query(points[rows])[1]]

    # Where the map knows the nearest table, it can rule a place out without a look at the image.
    around = points[rows, None] + np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]]) * 0.6
    is_ground = mean_of_seen(evidence.table_map.at(around), axis=1) < MIN_ON_MAP
    worth_a_look = ~is_ground | (evidence.on_map(tables.modules.corners[nearest]) < KNOWN_TO_MAP)
    worth_a_look &= np.isfinite(evidence.table_map.at(points[rows]))

    pieces = []
    for row, model in zip(rows[worth_a_look], nearest[worth_a_look], strict=True):
        table = tables.table[model]
        make, (column, tier) = plant.makes[make_of[table]], tables.steps[model]
        # The table's mean pitch is known better than that at any one place.
        column = column * tables.step_m[table, 0] / np.linalg.norm(column)
        # The model lies a little inside its table, clear of the end.
        inward = np.sign((tables.shape[table, 0] - 1) / 2 - tables.place[model, 0]) * column
        strip, model_strip = (
            straight_strip(centre, column, tier * make.tiers, make.tiers, PREDICTED_LENGTH_M)
            for centre in (points[row], tables.midpoints[model] + inward)
        )
        pieces.append(Piece(strip, make, model_strip, in_row=bool(row < len(in_rows))))
    return pieces


def _cross_sections(strip: Strip, shares: np.ndarray, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """The image and the table map across a strip, pooled along it."""
    points = strip.points(pixels_between(0, strip.length_m), shares)
    return median_of_seen(evidence.image.at(points)), mean_of_seen(evidence.table_map.at(points[::4]), axis=0)


def _slopes(section: np.ndarray) -> np.ndarray:
    """A cross-section's slopes, compressed so that the seams between tiers count beside the table's edges."""
    slope = ndimage.gaussian_filter1d(np.nan_to_num(np.gradient(section)), 1.0)
    return np.sign(slope) * np.abs(slope) ** 0.6


def aligned(strip: Strip, model: Strip, evidence: Evidence) -> Strip | None:
    """A predicted strip, moved across and scaled to where it is most like its model. None if no table is there."""
    model_shares, shares = model.shares(MARGIN_M), strip.shares((MAX_OFFSET + 0.1) * strip.depth_m + MARGIN_M)
    model_section, model_on_map = _cross_sections(model, model_shares, evidence)
    section, on_map = _cross_sections(strip, shares, evidence)

    # Each row is one choice of offset and scale, and holds the places that the model's would fall on.
    offset, scale = (grid.ravel() for grid in np.meshgrid(shares[np.abs(shares) <= MAX_OFFSET], DEPTH_SCALES))
    places, inside = offset[:, None] + scale[:, None] * model_shares, np.abs(model_shares) < 0.5
    slopes, model_slopes = np.interp(places, shares, _slopes(section)), _slopes(model_section)
    similarity = slopes @ model_slopes / (np.linalg.norm(slopes, axis=1) * np.linalg.norm(model_slopes) + 1e-12)
    map_inside, map_outside = (np.interp(places[:, part], shares, on_map).mean(axis=1) for part in (inside, ~inside))
    best = np.argmax(similarity + map_inside - map_outside - SCALE_COST * np.square(scale - 1))

    level_step = median_of_seen(np.interp(places[best, inside], shares, section)) - median_of_seen(
        model_section[inside]
    )
    seen_model = model_section[np.isfinite(model_section)]
    same_level = len(seen_model) > 0 and abs(level_step) < 0.4 * np.ptp(seen_model)
    map_knows_model = model_on_map[inside].mean() > KNOWN_TO_MAP
    if map_inside[best] > 0.5:
        needed = MIN_SIMILARITY_ON_MAP if same_level else MIN_SIMILARITY
    elif same_level:
        needed = MIN_SIMILARITY_AGAINST_MAP if map_knows_model else MIN_SIMILARITY
    else:
        return None
    if similarity[best] <= needed:
        return None
    return replace(strip, middle=strip.middle + offset[best] * strip.across, across=strip.across * scale[best])
