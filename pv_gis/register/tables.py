"""The `tables` layer, which follows from the modules."""

from __future__ import annotations

import geopandas as gpd
import pandas as pd
import shapely

from ..schema import GEOMETRY, LAYERS, SHIFT_COLUMNS
from .rows import Row, as_layer, has_own_values, is_reshaped, propose, records, remember, set_aside

COUNTS = ["modules", "tiers", "cols"]


def renamed_tables(tables: gpd.GeoDataFrame) -> dict[str, str]:
    """Map the names that modules still have to those that a person gave their tables in `tables`."""
    names = [(row["baseline"].get("table_id"), row["table_id"]) for row in records(tables)]
    unchanged = {old for old, new in names if old == new}
    return {old: new for old, new in names if old and new and old not in unchanged}


def _tables_of(panels: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Make a row with the convex outline and the counts of each `table_id`."""
    panels = panels.dropna(subset="table_id").astype({"tier": float, "col": float})
    by_table = panels.groupby("table_id")
    tables = by_table.agg(modules=("tier", "size"), tiers=("tier", "max"), cols=("col", "max")).reset_index()
    shapes = panels.geometry.to_numpy()
    corners = (shapely.get_coordinates(shapes[by_table.indices[name]]) for name in tables["table_id"])
    outlines = [shapely.linestrings(points).convex_hull for points in corners]
    return gpd.GeoDataFrame(tables, geometry=outlines, crs=panels.crs)


def update_tables(tables: gpd.GeoDataFrame, panels: gpd.GeoDataFrame, rgb_shifts_m: dict[str, Row]) -> pd.DataFrame:
    """Make a row for each `table_id` of `panels`. One without modules stays only if it has something of the user's."""
    derived = {row["table_id"]: row for row in records(_tables_of(panels).to_crs(tables.crs))}
    listed = set(tables["table_id"])
    added = [dict.fromkeys(tables) | {"table_id": name, "baseline": {}} for name in derived if name not in listed]
    kept = []
    for row in [*records(tables), *added]:
        set_aside(row, [*COUNTS, *SHIFT_COLUMNS])
        if table := derived.get(row["table_id"]):
            propose(row, {GEOMETRY: table[GEOMETRY]})
        elif not is_reshaped(row) and not has_own_values(row, LAYERS["tables"]):
            continue
        row |= {name: table[name] if table else 0 for name in COUNTS}
        row |= {name: rgb_shifts_m.get(row["table_id"], row["baseline"]).get(name) for name in SHIFT_COLUMNS}
        remember(row, ["table_id", *COUNTS, *SHIFT_COLUMNS])
        kept.append(row)
    return as_layer(kept, tables)
