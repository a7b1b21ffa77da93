"""Ids and addresses for modules that have none, counted on from those of their table that do."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ..geometry.modules import Modules

COUNTED = ["tier", "col"]
# Further than any two modules of one table lie apart.
_TABLES_APART_M = 1e5


def _padded(numbers: Any, digits: int) -> np.ndarray:
    distinct, index = np.unique(np.asarray(numbers, dtype=int), return_inverse=True)
    return np.array([f"{number:0{digits}}" for number in distinct], dtype=object)[index]


def table_ids(numbers: Any) -> np.ndarray:
    """Make ids such as T012, wide enough to sort in order."""
    return "T" + _padded(numbers, max(3, len(str(np.max(numbers, initial=0)))))


def panel_ids(table_id: Any, tier: Any, col: Any) -> np.ndarray:
    """Make ids such as T012-2-07: table, tier and column."""
    return np.asarray(table_id, dtype=object) + "-" + _padded(tier, 1) + "-" + _padded(col, 2)


def unused(ids: pd.Series, taken: pd.Series) -> pd.Series:
    """Add a "+" to each id until it is neither taken nor doubled."""
    while (clash := ids.isin(taken) | ids.duplicated()).any():
        ids = ids.mask(clash, ids + "+")
    return ids


def _nearest_in_table(modules: Modules, is_guide: np.ndarray) -> np.ndarray:
    """Find for each module the nearest guide on its table, or the module itself where there is none."""
    rows = np.arange(len(modules))
    guide = rows.copy()
    if is_guide.any() and not is_guide.all():
        points = np.column_stack([modules.centres, modules.table * _TABLES_APART_M])
        guide[~is_guide] = rows[is_guide][KDTree(points[is_guide], balanced_tree=False).query(points[~is_guide])[1]]
    return np.where(modules.table[guide] == modules.table, guide, rows)


def _table_ids(table_id: pd.Series, modules: Modules, taken: pd.Series) -> np.ndarray:
    """Give each module the `table_id` of its nearest neighbour, and number new tables on from the highest."""
    ids = table_id.to_numpy(object, na_value=None)[_nearest_in_table(modules, table_id.notna().to_numpy())]
    is_new = pd.isna(ids)
    numbers = pd.Series([*taken.unique(), *table_id.unique()], dtype="string").str.extract(r"^T(\d{1,9})")[0].dropna()
    rank = np.unique(modules.table[is_new], return_inverse=True)[1]
    ids[is_new] = table_ids(max(map(int, numbers), default=0) + 1 + rank)
    return ids


def _tiers_and_cols(known: pd.DataFrame, modules: Modules) -> pd.DataFrame:
    """Fill in `tier` and `col` by counting on from the nearest module that has them."""
    now = pd.DataFrame({"tier": modules.tier, "col": modules.col}, known.index, dtype=float)
    guide = _nearest_in_table(modules, known.notna().all(axis=1).to_numpy())
    # A table near the angle at which counting changes direction may be counted from its other end this time.
    centred = [part - part.groupby(modules.table).transform("mean") for part in (now.where(known.notna()), known)]
    direction = np.where((centred[0] * centred[1]).groupby(modules.table).transform("sum") < 0, -1, 1)
    counted_on = known.to_numpy()[guide] + direction * (now - now.to_numpy()[guide])
    return known.fillna(counted_on).fillna(now)


def complete_addresses(names: pd.DataFrame, modules: Modules, taken: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Fill in each module's `panel_id`, `table_id`, `tier` and `col`, with ids that the rows `taken` don't have.

    Where a table proves to start earlier than was known, its modules count from there, as a technician would, and
    keep their ids. The second result has, by `table_id`, what to add to the `tier` and `col` of its other modules.
    """
    table_id = _table_ids(names["table_id"], modules, taken["table_id"])
    known = names[COUNTED].astype("Float64").astype(float)
    counted = _tiers_and_cols(known, modules)
    raised = (1 - counted.where(known.isna()).groupby(table_id).min()).clip(lower=0).fillna(0)
    counted = (counted + raised.loc[table_id].to_numpy()).astype(int)

    panel_id = names["panel_id"].astype(object)
    unnamed = panel_id.isna().to_numpy()
    by_address = pd.Series(panel_ids(table_id[unnamed], *counted[unnamed].to_numpy().T), dtype=object)
    panel_id[unnamed] = unused(by_address, pd.concat([panel_id, taken["panel_id"]]).dropna()).to_numpy()
    return counted.assign(panel_id=panel_id, table_id=table_id), raised
