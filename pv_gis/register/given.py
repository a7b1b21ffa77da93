"""The ids and columns that modules given with --panels bring along."""

from __future__ import annotations

import geopandas as gpd
import pandas as pd

from ..output.schema import LAYERS
from .layers import panel_ids

# Where a drawing keeps its modules' names, best first.
ID_COLUMNS = ("panel_id", "module_id", "id", "name")
NAMES = ("inverter", "string_id")


def as_text(column: pd.Series) -> pd.Series:
    """Whole numbers read as 7, not 7.0, and blanks as missing."""
    text = column.convert_dtypes().astype("string").str.strip()
    return text.mask(text == "")


def _own_ids(columns: dict[str, pd.Series]) -> pd.Series | None:
    for name in ID_COLUMNS:
        if name in columns:
            ids = as_text(columns[name])
            # A module that was copied in QGIS has the id of its original, which keeps it.
            ids = ids.mask(ids.duplicated())
            if ids.count() > (0 if name == "panel_id" else len(ids) / 2):
                return ids
    return None


def _addresses(panels: gpd.GeoDataFrame, columns: dict[str, pd.Series], named: pd.Series) -> pd.DataFrame:
    """The given table, tier and column. Modules without them are counted on from those of their table."""
    table_id = as_text(columns["table_id"]).where(named)
    fresh = panels["table_id"].mask(panels["table_id"].isin(table_id), panels["table_id"] + "+")
    result = {"table_id": table_id.fillna(table_id.groupby(panels["table_id"]).transform("first")).fillna(fresh)}
    for name in ("tier", "col"):
        given = pd.to_numeric(columns.get(name, panels[name]), errors="coerce").where(named)
        offset = (given - panels[name]).groupby(panels["table_id"]).transform("first").fillna(0)
        result[name] = given.fillna(panels[name] + offset).astype(int)
    return pd.DataFrame(result)


def with_own_columns(panels: gpd.GeoDataFrame, own: pd.DataFrame) -> gpd.GeoDataFrame:
    """Row i of `own` belongs to row i of `panels`. What an earlier run measured is left out, to be measured again."""
    own = own.reset_index(drop=True)
    columns = {name.lower(): own[name] for name in own}
    panels = panels.assign(**{name: as_text(columns[name]) for name in NAMES if name in columns})
    ids = _own_ids(columns)
    if "table_id" in columns:
        named = pd.Series(True, panels.index) if ids is None else ids.notna()
        panels = panels.assign(**_addresses(panels, columns, named))
        panels["panel_id"] = panel_ids(panels["table_id"], panels["tier"], panels["col"])
    taken = pd.Series(pd.NA, panels.index, "string") if ids is None else ids
    fresh = panels["panel_id"].astype("string")
    while (clash := taken.isna() & (fresh.isin(taken.dropna()) | fresh.where(taken.isna()).duplicated())).any():
        fresh = fresh.mask(clash, fresh + "+")
    panels["panel_id"] = taken.fillna(fresh)
    return panels.join(own[[name for name in own if name.lower() not in (*LAYERS["panels"], "geometry")]])
