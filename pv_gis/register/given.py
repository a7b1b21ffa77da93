"""The ids and columns that modules given with --panels bring along."""

from __future__ import annotations

import geopandas as gpd
import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ..geometry.modules import Modules
from ..schema import GEOMETRY, LAYERS, free_name
from .layers import panel_ids, unused

# Where a drawing keeps its modules' names, best first.
ID_COLUMNS = ("panel_id", "module_id", "id", "name", "text")
NAMES = ("inverter", "string_id")
# No drawing has all of these, and every result does, even as a Shapefile.
RESULT_COLUMNS = {"panel_id", "table_id", "origin"}
SHAPEFILE_NAME_LENGTH = 10
# Outlines with their centres this close are one module, drawn twice.
SAME_MODULE_M = 0.1


def as_text(column: pd.Series) -> pd.Series:
    """Whole numbers read as 7, not 7.0, and blanks as missing."""
    text = column.convert_dtypes().astype("string").str.strip()
    return text.mask(text == "")


def _own_ids(own: pd.DataFrame) -> pd.Series | None:
    """Named after the column that they come from."""
    spelling = {name.lower(): name for name in own}
    for name in ID_COLUMNS:
        if name in spelling:
            ids = as_text(own[spelling[name]])
            # A module that was copied in QGIS has the id of its original, which keeps it.
            ids = ids.mask(ids.duplicated())
            if ids.count() > (0 if name == "panel_id" else len(ids) / 2):
                return ids
    return None


def distinct(modules: Modules, own: pd.DataFrame) -> np.ndarray:
    """False for each copy that lies on another module, as a drawing's hatch does on its outline. A named one stays."""
    pairs = KDTree(modules.centres, balanced_tree=False).query_pairs(SAME_MODULE_M, output_type="ndarray")
    kept = np.ones(len(modules), dtype=bool)
    if len(pairs):
        names = own.loc[:, own.columns.str.lower().isin(ID_COLUMNS)].notna().sum(axis=1).to_numpy()
        first, second = pairs.T
        kept[np.where(names[second] > names[first], first, second)] = False
    return kept


def naming_notes(own: pd.DataFrame) -> list[str]:
    """Where the given modules' ids come from, unless that goes without saying."""
    ids = _own_ids(own)
    if ids is None:
        return []
    notes = [f"The given modules are named by their column `{ids.name}`."] * (str(ids.name).lower() != "panel_id")
    if repeated := as_text(own[ids.name]).count() - ids.count():
        notes.append(f"Given modules with the `{ids.name}` of an earlier one: {repeated:,}. They are named by address.")
    return notes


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


def _not_adopted(own: pd.DataFrame, panels: gpd.GeoDataFrame) -> pd.DataFrame:
    """The given columns that say something more than `panels` does, under names that are not the product's."""
    ours = (*LAYERS["panels"], GEOMETRY)
    clashing = [name for name in own if name.lower() in ours]
    if RESULT_COLUMNS.issubset(own.columns.str.lower()):
        shortened = [name[:SHAPEFILE_NAME_LENGTH] for name in ours]
        return own.drop(columns=[*clashing, *shortened], errors="ignore")
    for name in clashing:
        given = as_text(own[name]).dropna()
        adopted = name.lower() in (*NAMES, "panel_id", "table_id", "tier", "col") and given.equals(
            as_text(panels[name.lower()])[given.index]
        )
        own = own.drop(columns=name) if adopted else own.rename(columns={name: free_name(name, [*ours, *own])})
    return own


def with_own_columns(panels: gpd.GeoDataFrame, own: pd.DataFrame) -> gpd.GeoDataFrame:
    """Row i of `own` belongs to row i of `panels`. What an earlier run measured is left out, to be measured again."""
    own = own.reset_index(drop=True)
    columns = {name.lower(): own[name] for name in own}
    panels = panels.assign(**{name: as_text(columns[name]) for name in NAMES if name in columns})
    ids = _own_ids(own)
    if "table_id" in columns:
        named = pd.Series(True, panels.index) if ids is None else ids.notna()
        panels = panels.assign(**_addresses(panels, columns, named))
        panels["panel_id"] = panel_ids(panels["table_id"], panels["tier"], panels["col"])
    taken = pd.Series(pd.NA, panels.index, "string") if ids is None else ids
    fresh = unused(panels["panel_id"].astype("string")[taken.isna()], taken.dropna())
    panels["panel_id"] = taken.fillna(fresh)
    return panels.join(_not_adopted(own, panels))
