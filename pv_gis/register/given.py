"""The ids and columns that modules given with --panels bring along."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ..geometry.modules import Modules
from ..schema import ADDRESS, GEOMETRY, LAYERS, WIRING, free_name

# Where a drawing keeps its modules' names, best first.
ID_COLUMNS = ("panel_id", "module_id", "id", "name", "text")
# No drawing has all of these, and every result does, even as a Shapefile.
RESULT_COLUMNS = {"panel_id", "table_id", "origin"}
SHAPEFILE_NAME_LENGTH = 10
# Outlines with their centres this close are one module, drawn twice.
SAME_MODULE_M = 0.1


def as_text(column: pd.Series) -> pd.Series:
    """Convert to text, with whole numbers as 7, not 7.0, and blanks as missing."""
    text = column.convert_dtypes().astype("string").str.strip()
    return text.mask(text == "")


def _own_ids(own: pd.DataFrame) -> pd.Series | None:
    """Find the given modules' ids, if they have any. The series has the name of their column."""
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
    """Mark False each copy that lies on another module, as a hatch does on its outline. A named one stays."""
    pairs = KDTree(modules.centres, balanced_tree=False).query_pairs(SAME_MODULE_M, output_type="ndarray")
    kept = np.ones(len(modules), dtype=bool)
    if len(pairs):
        names = own.loc[:, own.columns.str.lower().isin(ID_COLUMNS)].notna().sum(axis=1).to_numpy()
        first, second = pairs.T
        kept[np.where(names[second] > names[first], first, second)] = False
    return kept


def naming_notes(own: pd.DataFrame) -> list[str]:
    """Say where the given modules' ids come from, unless that goes without saying."""
    ids = _own_ids(own)
    if ids is None:
        return []
    notes = []
    if str(ids.name).lower() != "panel_id":
        notes.append(f"The given modules are named by their column `{ids.name}`.")
    if repeated := as_text(own[ids.name]).count() - ids.count():
        notes.append(f"Given modules with the `{ids.name}` of an earlier one: {repeated:,}. They are named by address.")
    return notes


def _not_adopted(own: pd.DataFrame, adopted: pd.DataFrame) -> pd.DataFrame:
    """Keep the given columns that say something more than `adopted` does, under names that are not the product's."""
    ours = (*LAYERS["panels"], GEOMETRY, "fid", "geom")
    clashing = [name for name in own if name.lower() in ours]
    if RESULT_COLUMNS.issubset(own.columns.str.lower()):
        shortened = [name[:SHAPEFILE_NAME_LENGTH] for name in ours]
        return own.drop(columns=[*clashing, *shortened], errors="ignore")
    for name in clashing:
        given = as_text(own[name]).dropna()
        is_adopted = name.lower() in adopted and given.equals(as_text(adopted[name.lower()])[given.index])
        own = own.drop(columns=name) if is_adopted else own.rename(columns={name: free_name(name, [*ours, *own])})
    return own


def offered_columns(own: pd.DataFrame) -> pd.DataFrame:
    """Collect the ids, addresses, wiring and further columns of given modules, but no earlier run's measurements."""
    own = own.reset_index(drop=True)
    columns = {name.lower(): own[name] for name in own}
    adopted = pd.DataFrame({name: as_text(columns[name]) for name in WIRING if name in columns}, own.index)
    ids = _own_ids(own)
    if "table_id" in columns:
        adopted["table_id"] = as_text(columns["table_id"])
        for name in {"tier", "col"}.intersection(columns):
            adopted[name] = pd.to_numeric(columns[name], errors="coerce")
    if ids is not None:
        adopted["panel_id"] = ids
        # A copy has its original's address too.
        adopted.loc[ids.isna(), adopted.columns.intersection(ADDRESS)] = None
    return adopted.join(_not_adopted(own, adopted))
