"""The register's modules before a run, with what the user has made of them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely

from ..geometry.frame import Frame
from ..schema import ADDRESS, BY_HAND, GEOMETRY, LAYERS, WIRING
from ..vector import quads
from .baselines import baseline_of, records
from .findings import has_users_work
from .layers import unused
from .result import Stored
from .tables import renamed_tables

# Reprojecting a layer moves its corners by less than this, and a person who drags one by more.
RESHAPED_M = 0.005


@dataclass(frozen=True)
class Known:
    """The frames are indexed by `module_key`. Row i of `modules` has `corners[i]`, in the flight's metres.

    `modules` has the columns of `panels`, and `fid`, `deleted` and `annotated`. A deleted module stays in it, so that
    it is not mapped again.
    """

    modules: pd.DataFrame
    corners: np.ndarray
    written: pd.DataFrame  # the names that the product last gave
    shapeless: pd.DataFrame  # rows of `panels` without an outline, which are left alone
    deleted_ids: list[str]  # of modules that were deleted under format 1, which didn't keep their places
    next_key: int


def _keys(panels: pd.DataFrame, written: pd.DataFrame, shapes: np.ndarray) -> tuple[pd.Series, np.ndarray]:
    """Each row's `module_key`, empty if it is new, and whether its shape is as it was written.

    A pasted copy has its original's key, and the one that lies in place keeps it.
    """
    by_id = pd.Series(written.index, written["panel_id"])
    keys = panels["module_key"].astype(float).where(panels["module_key"].isin(written.index))
    keys = keys.fillna(panels["panel_id"].map(by_id[~by_id.index.duplicated() & ~by_id.isin(keys)]).astype(float))
    in_place = shapely.equals_exact(shapes, written[GEOMETRY].reindex(keys).to_numpy(object, na_value=None), RESHAPED_M)
    order = np.argsort(~in_place, kind="stable")
    return keys.mask(keys.iloc[order].duplicated()), in_place


def _with_unique_ids(panels: pd.DataFrame, is_new: pd.Series) -> pd.DataFrame:
    """A copy gives up its original's address, and gets its own. Any other doubled id gets a "+"."""
    is_copy = is_new & panels["panel_id"].duplicated(keep=False)
    panels.loc[is_copy, list(ADDRESS)] = None
    named = panels["panel_id"].dropna()
    panels.loc[named.index, "panel_id"] = unused(named, pd.Series([], dtype=object))
    return panels


def _annotated(panels: pd.DataFrame, written: pd.DataFrame, stored: Stored) -> pd.Series:
    """Whether a person has put anything into a module's row, or into one of its findings."""
    shared = [*ADDRESS, *WIRING, *panels.columns.difference([*LAYERS["panels"], GEOMETRY, "fid"])]
    values, baseline = (rows.reindex(panels.index, columns=shared).astype(object) for rows in (panels, written))
    typed = (values.notna() & (values.fillna("") != baseline.fillna(""))).any(axis=1)
    corrected = panels["fault_class"].fillna("") != panels["detected_fault_class"].fillna("")
    reviewed = [baseline_of(row).get("members", []) for row in records(stored.findings) if has_users_work(row)]
    return typed | corrected | panels.index.isin([key for members in reviewed for key in members])


def known_modules(stored: Stored, frame: Frame) -> Known:
    """Compare `panels` with the product's own copy, to see which modules were drawn, reshaped, renamed or deleted."""
    written = pd.DataFrame(stored.mapped).assign(geometry=frame.geometries_in(stored.mapped.geometry))
    written = written.set_index(written["module_key"].to_numpy(int)).drop(columns="module_key")
    shapes = frame.geometries_in(stored.panels.geometry)
    has_shape = shapely.area(shapely.convex_hull(shapes)) > 0
    panels, shapes = pd.DataFrame(stored.panels)[has_shape].reset_index(names="fid"), shapes[has_shape]

    keys, in_place = _keys(panels, written, shapes)
    panels = _with_unique_ids(panels, keys.isna())
    panels["table_id"] = panels["table_id"].replace(renamed_tables(stored.tables))
    panels.loc[keys.isna() | ~in_place, "origin"] = BY_HAND
    next_key = 1 + int(max(written.index, default=0))
    keys[keys.isna()] = next_key + np.arange(keys.isna().sum())
    panels = panels.assign(geometry=shapes).drop(columns="module_key").set_index(keys.to_numpy(int))
    panels = panels.assign(annotated=_annotated(panels, written, stored), deleted=False)

    gone = written[~written.index.isin(panels.index)]
    placed = gone[gone[GEOMETRY].notna()].assign(fid=-1, annotated=True, deleted=True)
    modules = pd.concat([panels, placed]) if len(placed) else panels
    return Known(
        modules,
        quads(modules[GEOMETRY].to_numpy()).reshape(-1, 4, 2),
        written.drop(columns=GEOMETRY),
        stored.panels[~has_shape],
        gone.loc[gone[GEOMETRY].isna(), "panel_id"].tolist(),
        max(next_key, 1 + int(max(panels.index, default=0))),
    )
