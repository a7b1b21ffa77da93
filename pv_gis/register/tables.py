"""The `tables` layer, which follows from the modules, and the layer `unmapped`."""

from __future__ import annotations

import json

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from ..schema import GEOMETRY, LAYERS
from .baselines import as_layer, baseline_of, has_own_values, is_reshaped, propose, records, set_aside, typed_over
from .layers import SHIFT_COLUMNS, tables_of
from .result import Move

COUNTS = ["modules", "tiers", "cols"]
# What is left of an unmapped area along the edge of a run is no module.
MIN_UNMAPPED_M2 = 1.0
# An unmapped area is drawn this loosely around its modules.
RIM_M = 0.4


def renamed_tables(tables: gpd.GeoDataFrame) -> dict[str, str]:
    """The names that a person gave in `tables`, by those that the modules still have."""
    names = [(baseline_of(row).get("table_id"), row["table_id"]) for row in records(tables)]
    unchanged = {old for old, new in names if old == new}
    return {old: new for old, new in names if old and new and old not in unchanged}


def move_own_shapes(layer: gpd.GeoDataFrame, move: Move) -> gpd.GeoDataFrame:
    """Move the shapes that a person drew. The product's own are made again from their modules."""
    is_theirs = np.array([is_reshaped(row, baseline_of(row)) for row in records(layer)], bool)
    layer = layer.copy()
    layer.loc[is_theirs, GEOMETRY] = move.apply(layer.geometry[is_theirs])
    return layer


def update_tables(tables: gpd.GeoDataFrame, panels: gpd.GeoDataFrame, rgb_shifts_m: pd.DataFrame) -> pd.DataFrame:
    """A row for each `table_id` of `panels`. One without modules stays only if it has something of the user's."""
    derived = {row["table_id"]: row for row in records(tables_of(panels).to_crs(tables.crs))}
    shifts = {row["fid"]: row for row in records(rgb_shifts_m.dropna().round(3))}
    rows = records(tables)
    listed = {row["table_id"] for row in rows}
    rows += [dict.fromkeys(tables) | {"table_id": table_id} for table_id in derived if table_id not in listed]
    kept = []
    for row in rows:
        baseline, table = baseline_of(row), derived.get(row["table_id"])
        set_aside(row, typed_over(row, baseline, [*COUNTS, *SHIFT_COLUMNS]))
        if table or is_reshaped(row, baseline) or has_own_values(row, LAYERS["tables"]):
            values = {name: table[name] if table else 0 for name in COUNTS}
            values |= {name: shifts.get(row["table_id"], baseline).get(name) for name in SHIFT_COLUMNS}
            propose(row, baseline, {GEOMETRY: table[GEOMETRY]} if table else {})
            kept.append(row | values | {"baseline": json.dumps(baseline | values | {"table_id": row["table_id"]})})
    return as_layer(kept, tables)


def without_modules(unmapped: shapely.Geometry, corners: np.ndarray) -> np.ndarray:
    """The parts of an unmapped area that neither another flight block nor the register has outlines for."""
    if unmapped.is_empty:
        return np.zeros(0, object)
    outlines = shapely.polygons(corners)
    outlines = outlines[shapely.STRtree(outlines).query(unmapped, predicate="intersects")]
    return shapely.get_parts(unmapped - shapely.union_all(shapely.buffer(outlines, RIM_M, join_style="mitre")))


def update_unmapped(layer: gpd.GeoDataFrame, found: np.ndarray, ground: shapely.Geometry, move: Move) -> pd.DataFrame:
    """Replace the areas on the `ground` that a run covered by those that it `found`. Both are in metres."""
    frame = move.frame
    outside = shapely.difference(shapely.make_valid(move.apply_in_metres(frame.geometries_in(layer.geometry))), ground)
    parts, source = shapely.get_parts(np.concatenate([outside, found]), return_index=True)
    area_m2 = shapely.area(parts)
    # An area that the run cuts in two keeps its row for the first part.
    fids = np.append(layer.index, np.full(len(found), -1))[source]
    fids[pd.Index(fids).duplicated()] = -1
    shapes = shapely.transform(parts, lambda xy: frame.to_crs(xy, layer.crs))
    return gpd.GeoDataFrame({"area_m2": area_m2}, geometry=shapes, crs=layer.crs).set_axis(fids)[
        area_m2 >= MIN_UNMAPPED_M2
    ]
