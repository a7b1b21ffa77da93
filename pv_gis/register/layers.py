"""The `panels` and `tables` layers, from modules."""

from __future__ import annotations

import geopandas as gpd
import numpy as np
import shapely

from ..geometry.frame import Frame
from ..geometry.modules import ORIGINS, Modules
from .naming import panel_ids, table_ids

SHIFT_COLUMNS = ["rgb_shift_x_m", "rgb_shift_y_m"]


def panels_of(modules: Modules, frame: Frame) -> gpd.GeoDataFrame:
    """Make a row for each addressed module, in their order."""
    table_id, (lon, lat) = table_ids(modules.table), frame.lonlat(modules.centres).T
    columns = {
        "panel_id": panel_ids(table_id, modules.tier, modules.col),
        "table_id": table_id,
        "tier": modules.tier,
        "col": modules.col,
        "block": modules.block + 1,
        "origin": np.array(ORIGINS, dtype=object)[modules.origin],
        "confidence": modules.confidence,
        "lat": lat,
        "lon": lon,
    }
    return gpd.GeoDataFrame(columns, geometry=frame.polygons(modules.corners), crs=frame.crs)


def tables_of(panels: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Make a row with the convex outline and the counts of each `table_id`."""
    panels = panels[panels["table_id"].notna() & (shapely.get_num_coordinates(panels.geometry.to_numpy()) > 0)]
    by_table = panels.astype({"tier": float, "col": float}).groupby("table_id")
    tables = by_table.agg(modules=("tier", "size"), tiers=("tier", "max"), cols=("col", "max")).reset_index()
    points, row = shapely.get_coordinates(panels.geometry.to_numpy(), return_index=True)
    table = by_table.ngroup().to_numpy()[row]
    order = np.argsort(table, kind="stable")
    hulls = shapely.convex_hull(shapely.linestrings(points[order], indices=table[order])) if len(order) else []
    return gpd.GeoDataFrame(tables, geometry=hulls, crs=panels.crs)
