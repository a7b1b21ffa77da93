"""The GeoPackage as it now stands, with what follows from the user's verdicts, corrections and additions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from ..findings.grading import GRADES, grade
from ..geometry.frame import Frame
from ..geopackage.access import read_layer, read_run
from ..geopackage.verdicts import unique_ids
from ..schema import DRAWN, LAYERS
from ..thermal.standard import Standard, load_standard, parse_standard

ADDRESS = ["panel_id", "table_id", "inverter", "string_id", "lat", "lon"]
PANEL_COLUMNS = [*ADDRESS, "finding_id", "presence", "thermal_class", "good_view", "fault_class", "fault_note"]
# Giving a finding one of these classes rejects it.
NO_FAULT = ("normal", "glint", "good")
GRAVEST_FIRST = ["coa", "loss_modules", "delta_t_k", "spot_excess"]


@dataclass(frozen=True)
class Register:
    """`findings` is sorted gravest first, and holds the rejected and the resolved ones too."""

    path: Path
    run: dict[str, Any]
    standard: Standard
    frame: Frame
    panels: GeoDataFrame
    tables: GeoDataFrame
    findings: GeoDataFrame

    @cached_property
    def kept(self) -> GeoDataFrame:
        """The findings that are not rejected."""
        return self.findings[~self.findings["verdict"].isin(["rejected"])]

    @cached_property
    def open(self) -> GeoDataFrame:
        """The findings that count in totals."""
        return self.kept[~self.kept["history"].isin(["resolved"])]


def _addressed(findings: GeoDataFrame, panels: GeoDataFrame, frame: Frame) -> tuple[GeoDataFrame, pd.Series]:
    """Findings that a person added get an id, and the address of the modules that they name or are drawn over.

    Also returns those modules' rows, indexed by their finding's.
    """
    added = findings[findings["lat"].isna() & (findings["source"].isna() | findings["source"].isin([DRAWN]))]
    under = pd.Series([], dtype=int)
    if len(added):
        named = panels[panels["panel_id"].notna()].drop_duplicates("panel_id").set_index("panel_id")
        named = named.reindex(added["panel_id"]).set_axis(added.index)
        shapes = shapely.make_valid(named.geometry.fillna(added.geometry).to_numpy())
        finding, panel = panels.sindex.query(shapes, predicate="intersects", sort=True)
        touched = panels.geometry.to_numpy()[panel]
        # A rough outline brushes the neighbours, and a small mark covers little of its module.
        shared = shapely.area(shapely.intersection(shapes[finding], touched))
        inside = shared >= 0.5 * np.minimum(shapely.area(touched), shapely.area(shapes[finding]))
        under = pd.Series(panel[inside], added.index[finding[inside]])
        members = panels[ADDRESS].iloc[under].groupby(under.index)
        drawn = members.first().assign(modules=members.size())
        extent = drawn["panel_id"].astype(object) + " to " + members["panel_id"].last().astype(object)
        drawn["extent"] = extent.where(drawn["modules"] > 1)
        drawn["panel_id"] = drawn["panel_id"].where(drawn["modules"] == 1)
        middle = shapely.bounds(frame.geometries_in(added.geometry)).reshape(-1, 2, 2).mean(axis=1)
        place = pd.DataFrame(frame.lonlat(middle), added.index, ["lon", "lat"]).replace(np.inf, np.nan)
        findings = findings.fillna(named[ADDRESS[1:]]).fillna(drawn).fillna(place)
        findings.geometry = findings.geometry.fillna(named.geometry)
        findings.loc[added.index[added["verdict"].isna()], "verdict"] = "confirmed"
    ids = unique_ids(findings["finding_id"].to_numpy(object, na_value=None), [])
    return findings.assign(finding_id=ids), under


def _counted_once(findings: GeoDataFrame, panels: GeoDataFrame, under: pd.Series, watts: float | None) -> GeoDataFrame:
    """An added finding loses only the power that other findings have left to the modules `under` it."""
    share = (findings["loss_modules"] / findings["modules"].astype(float).fillna(1)).fillna(0)
    share = share.mask(findings["verdict"].isin(["rejected"]), 0)
    lost = panels["finding_id"].map(share.groupby(findings["finding_id"]).max()).fillna(0).to_numpy(float, copy=True)
    findings = findings.copy()
    for row, modules in under.groupby(level=0):
        further = np.clip(1 - lost[modules], 0, share[row])
        lost[modules] += further
        if (further < share[row]).any():
            findings.loc[row, "loss_modules"] = round(further.sum(), 4)
            findings.loc[row, "loss_kw"] = round(further.sum() * (watts or np.nan) / 1000, 4)
    return findings


def _linked(panels: GeoDataFrame, findings: GeoDataFrame, under: pd.Series) -> GeoDataFrame:
    """A module with no other finding, or a rejected one, gets the id of the added finding that lies over it."""
    kept = findings.loc[~findings["verdict"].isin(["rejected"]), "finding_id"]
    added = pd.Series(kept.reindex(under.index).to_numpy(), under.to_numpy()).groupby(level=0).first()
    own = panels["finding_id"].astype(object)
    return panels.assign(finding_id=own.where(own.isin(kept), added).fillna(own))


def _regraded(findings: GeoDataFrame, standard: Standard, module_watts: float | None) -> GeoDataFrame:
    """Grades follow a finding's present class and verdict, except those that a person typed in."""
    as_found = findings.assign(verdict=None, **{"class": findings["detected_class"]})
    first, now = (grade(each, standard, module_watts) for each in (as_found, findings))
    grades = {}
    for name in GRADES:
        if name == "action":
            stored, unchanged = findings[name], findings[name] == first[name]
        else:
            stored = findings[name].astype(float)
            unchanged = np.isclose(stored, first[name], atol=1e-4) & findings["detected_class"].notna()
        grades[name] = now[name].where(stored.isna() | unchanged, stored)
    if module_watts:
        # A person may have typed either loss, and the other follows.
        typed_kw = ~np.isclose(grades["loss_kw"], now["loss_kw"], equal_nan=True)
        grades["loss_modules"] = grades["loss_modules"].mask(typed_kw, grades["loss_kw"] * 1000 / module_watts)
        grades["loss_kw"] = (grades["loss_modules"] * module_watts / 1000).round(4)
    resolved = findings["history"].isin(["resolved"])
    losses = {name: grades[name].mask(resolved) for name in ("loss_kw", "loss_modules")}
    return findings.assign(**(grades | losses)).astype({"coa": "Int64"})


def _layer(path: Path, name: str, columns: list[str] | None = None) -> GeoDataFrame:
    """A layer with each of its own columns, even one that the user has deleted."""
    rows = read_layer(path, name, columns)
    return rows.assign(**{column: np.nan for column in columns or LAYERS[name] if column not in rows})


def read_register(path: Path, all_columns: bool = False) -> Register:
    """`panels` has only the columns that a report needs, unless `all_columns`."""
    run, findings = read_run(path), _layer(path, "findings")
    panels, tables = _layer(path, "panels", None if all_columns else PANEL_COLUMNS), _layer(path, "tables")
    return register_of(path, run, panels, tables, findings)


def register_of(
    path: Path, run: dict[str, Any], panels: GeoDataFrame, tables: GeoDataFrame, findings: GeoDataFrame
) -> Register:
    """The register of layers as they are stored in `path`."""
    standard = parse_standard(run["standard"], path) if run.get("standard") else load_standard()
    west, south = panels.total_bounds[:2] if len(panels) else (np.nan, np.nan)
    frame = Frame.at(panels.crs, west, south) if np.isfinite(west) else Frame(panels.crs, (1, 0, 0, 0, 1, 0))
    verdict = findings["verdict"].astype(object).str.strip().str.lower() if findings["verdict"].notna().any() else None
    findings = findings.assign(verdict=pd.Series(verdict, findings.index, object))
    findings.loc[findings["class"].isin(NO_FAULT), "verdict"] = "rejected"
    findings, under = _addressed(findings, panels, frame)
    untyped = findings[["loss_kw", "loss_modules"]].isna().all(axis=1)
    findings = _regraded(findings, standard, run["module_watts"])
    if len(under):
        findings = _counted_once(findings, panels, under[untyped[under.index].to_numpy()], run["module_watts"])
        panels = _linked(panels, findings, under)
    # A finding without a class of abnormality is not yet known to be harmless.
    order = findings.assign(coa=findings["coa"].astype(float).fillna(1.5))
    order = order.sort_values([*GRAVEST_FIRST, "finding_id"], ascending=[False] * len(GRAVEST_FIRST) + [True])
    return Register(path, run, standard, frame, panels, tables, findings.loc[order.index].reset_index(drop=True))
