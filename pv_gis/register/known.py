"""The register's modules before a run, with what the user has made of them.

The layer `pv_gis_modules` is to `panels` what a baseline is to a row: each module as the product last left it.
"""

from __future__ import annotations

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from ..geometry.frame import Frame
from ..schema import ADDRESS, BY_HAND, GEOMETRY, LAYERS, WIRING
from ..vector import quads
from .decisions import has_users_work
from .naming import unused
from .result import Stored
from .rows import FID, records
from .tables import renamed_tables

# Reprojecting a layer moves its corners by less than this, and a person who drags one by more.
RESHAPED_M = 0.005


@dataclass(frozen=True)
class Known:
    """The frames are indexed by `module_key`. Row i of `modules` has `corners[i]`, in the flight's metres.

    `modules` has the columns of `panels`, and `fid`. A deleted module stays in it, so that it is not mapped again.
    """

    modules: gpd.GeoDataFrame
    corners: np.ndarray
    deleted: np.ndarray
    annotated: np.ndarray  # whether a person has put anything into its row, or into one of its findings
    written: gpd.GeoDataFrame  # the rows of `pv_gis_modules`, with `fid`


def is_typed(cells: pd.Series | pd.DataFrame, written: pd.Series | pd.DataFrame) -> pd.Series | pd.DataFrame:
    """Tell which cells hold something else than the product wrote. Both have the same labels."""
    return cells.notna() & (cells.astype(object).fillna("") != written.astype(object).fillna(""))


def _keys(panels: gpd.GeoDataFrame, written: gpd.GeoDataFrame) -> pd.Series:
    """Look up each row's `module_key`, by its id if it has lost that. It is NaN for a module that a person added."""
    keys = panels["module_key"].astype(float).where(panels["module_key"].isin(written.index))
    unclaimed = written["panel_id"][~written.index.isin(keys)].dropna().drop_duplicates()
    return keys.fillna(panels["panel_id"].map(pd.Series(unclaimed.index, unclaimed)).astype(float))


def _lies_in_place(shapes: gpd.GeoSeries, written: gpd.GeoSeries, frame: Frame) -> pd.Series:
    # Nearly all are identical, which spares converting them to metres.
    in_place = shapely.equals_identical(shapes.to_numpy(), written.to_numpy())
    others_m = [frame.geometries_in(each[~in_place]) for each in (shapes, written)]
    in_place[~in_place] = shapely.equals_exact(*others_m, RESHAPED_M)
    return pd.Series(in_place, shapes.index)


def _part_doubled_ids(panels: pd.DataFrame, written: pd.DataFrame) -> None:
    """Leave an id that several modules have to the one that the product gave it.

    A pasted copy gets an address of its own, and a renamed module a "+".
    """
    is_copy = ~panels.index.isin(written.index) & panels["panel_id"].duplicated(keep=False)
    panels.loc[is_copy, list(ADDRESS)] = None
    ids = panels["panel_id"].dropna()
    is_renamed = is_typed(ids, written["panel_id"].reindex(ids.index))
    panels.loc[ids.index[is_renamed], "panel_id"] = unused(ids[is_renamed], taken=ids[~is_renamed])


def _annotated(panels: pd.DataFrame, written: pd.DataFrame, findings: pd.DataFrame) -> pd.Series:
    names = [*ADDRESS, *WIRING, *panels.columns.difference([*LAYERS["panels"], GEOMETRY, FID])]
    named = is_typed(panels[names], written.reindex(panels.index, columns=names)).any(axis=1)
    corrected = panels["fault_class"].fillna("") != panels["detected_fault_class"].fillna("")
    reviewed = [key for row in records(findings) if has_users_work(row) for key in row["members"]]
    return named | corrected | panels.index.isin(reviewed)


def known_modules(stored: Stored, frame: Frame) -> Known:
    """Compare `panels` with the product's own copy, to see which modules were drawn, reshaped, renamed or deleted.

    A row without an outline is left out, and left alone.
    """
    written = stored.mapped.reset_index(names=FID).astype({"module_key": int}).set_index("module_key")
    panels = stored.panels[shapely.area(stored.panels.convex_hull.array) > 0].reset_index(names=FID)
    keys = _keys(panels, written)
    in_place = _lies_in_place(panels.geometry, written.geometry.reindex(keys), frame)
    # A pasted copy has its original's key, which the one that lies in place keeps.
    is_added = keys.isna() | keys[in_place.sort_values(ascending=False, kind="stable").index].duplicated()
    keys[is_added] = max(written.index, default=0) + 1 + np.arange(is_added.sum())
    panels.loc[is_added | ~in_place, "origin"] = BY_HAND
    panels = panels.drop(columns="module_key").set_index(keys.to_numpy(int))

    _part_doubled_ids(panels, written)
    panels["table_id"] = panels["table_id"].replace(renamed_tables(stored.tables))
    deleted = written[~written.index.isin(panels.index) & written.geometry.notna()]
    modules = pd.concat([panels, deleted.to_crs(panels.crs)]) if len(deleted) else panels
    corners = quads(frame.geometries_in(modules.geometry)).reshape(-1, 4, 2)
    annotated = modules.index.isin(panels.index[_annotated(panels, written, stored.findings)])
    return Known(modules, corners, modules.index.isin(deleted.index), annotated, written)
