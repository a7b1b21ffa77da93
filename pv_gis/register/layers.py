"""The `panels` and `tables` layers, from modules."""

from __future__ import annotations

from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from ..geometry.frame import Frame
from ..geometry.modules import ORIGINS, Modules

SHIFT_COLUMNS = ["rgb_shift_x_m", "rgb_shift_y_m"]


def _padded(numbers: Any, digits: int) -> np.ndarray:
    distinct, index = np.unique(np.asarray(numbers, dtype=int), return_inverse=True)
    return np.array([f"{number:0{digits}}" for number in distinct], dtype=object)[index]


def table_ids(numbers: Any) -> np.ndarray:
    """Ids such as T012, wide enough to sort in order."""
    return "T" + _padded(numbers, max(3, len(str(np.max(numbers, initial=0)))))


def panel_ids(table_id: Any, tier: Any, col: Any) -> np.ndarray:
    """Ids such as T012-2-07: table, tier and column."""
    return np.asarray(table_id, dtype=object) + "-" + _padded(tier, 1) + "-" + _padded(col, 2)


def unused(ids: pd.Series, taken: pd.Series) -> pd.Series:
    """The ids, with a "+" added to each until it is neither taken nor doubled."""
    while (clash := ids.isin(taken) | ids.duplicated()).any():
        ids = ids.mask(clash, ids + "+")
    return ids


def panels_of(modules: Modules, frame: Frame) -> gpd.GeoDataFrame:
    """A row for each addressed module, in their order."""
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
    """The convex outline and counts of each `table_id`."""
    panels = panels[panels["table_id"].notna() & (shapely.get_num_coordinates(panels.geometry.to_numpy()) > 0)]
    by_table = panels.astype({"tier": float, "col": float}).groupby("table_id")
    tables = by_table.agg(modules=("tier", "size"), tiers=("tier", "max"), cols=("col", "max")).reset_index()
    points, row = shapely.get_coordinates(panels.geometry.to_numpy(), return_index=True)
    table = by_table.ngroup().to_numpy()[row]
    order = np.argsort(table, kind="stable")
    hulls = shapely.convex_hull(shapely.linestrings(points[order], indices=table[order])) if len(order) else []
    return gpd.GeoDataFrame(tables, geometry=hulls, crs=panels.crs)
