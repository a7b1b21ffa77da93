"""The register as it is handed over: settled as a run settles it, with each finding as it counts."""

from __future__ import annotations

import sqlite3
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from ..errors import LayerError, OutputError
from ..geometry.frame import Frame
from ..geopackage.access import FIRST_WAIT_S, format_of
from ..geopackage.layers import crs_of, read_rows, table_names
from ..geopackage.settling import Settled, settle, take_in_edits
from ..geopackage.transaction import commit, working_copy
from ..register.decisions import class_in_force, counts, verdict_in_force
from ..register.rows import Row, as_layer
from ..schema import BOOKKEEPING, COLUMNS, FORMAT_VERSION, GEOMETRY, LAYERS, MISSING, PRESENT
from ..thermal.standard import Standard

_DTYPES = {"REAL": float, "INTEGER": "Int64"}


@dataclass(frozen=True)
class Register:
    """`findings` is sorted gravest first, and holds the rejected and the resolved ones too."""

    path: Path
    run: Row
    surveys: int
    standard: Standard
    frame: Frame
    panels: GeoDataFrame
    tables: GeoDataFrame
    unmapped: GeoDataFrame
    findings: GeoDataFrame

    @cached_property
    def judged(self) -> pd.Series:
        """Whether the latest survey could judge each module."""
        return self.panels["thermal_class"].notna() & self.panels["presence"].isin([PRESENT])

    @cached_property
    def kept(self) -> GeoDataFrame:
        """The findings that are neither rejected nor part of another."""
        return self.findings[~self.findings["verdict"].isin(["rejected"]) & self.findings["part_of"].isna()]

    @cached_property
    def open(self) -> GeoDataFrame:
        """The findings that count in totals."""
        return self.findings[self.findings["counts"]]


def findings_in_force(settled: Settled) -> pd.DataFrame:
    """List the findings with the verdict and class that count, and `counts` for whether they are in the totals."""
    rows = [
        {name: value for name, value in row.items() if name not in BOOKKEEPING}
        | {"verdict": verdict_in_force(row), "class": class_in_force(row), "counts": counts(row)}
        for row in settled.findings or []
    ]
    names = [name for name in LAYERS["findings"] if name not in BOOKKEEPING]
    findings = as_layer(rows, pd.DataFrame(columns=[*names, "counts"])).reset_index(drop=True)
    dtypes = {name: _DTYPES.get(COLUMNS[name].sql_type, object) for name in names}
    return findings.astype(dtypes | {"counts": bool})


def unmapped_share(panels: GeoDataFrame, unmapped: GeoDataFrame) -> float:
    """Compute the share of the module area that could not be mapped."""
    unmapped_area = shapely.area(unmapped.to_crs(panels.crs).geometry.to_numpy()).sum()
    standing = panels.geometry[~panels["presence"].isin([MISSING])]
    return float(unmapped_area and unmapped_area / (unmapped_area + np.nansum(shapely.area(standing.to_numpy()))))


def _settle(db: sqlite3.Connection, path: Path) -> Settled:
    take_in_edits(db, path, None, inspected=True)
    return settle(db, path)


def read_register(path: Path, all_columns: bool = False) -> Register:
    """Read a register of any format. `panels` has only the columns that a report needs, unless `all_columns`.

    What follows from the user's edits is also written back, if the file is of today's format and can be written.
    """
    with working_copy(path) as db:
        version = format_of(db, path, LayerError)
        if not version:
            raise LayerError(f"{path} was not written by PV Inspection. Give a GeoPackage that `pv-gis inspect` wrote.")
        if "findings" not in table_names(db):
            raise LayerError(f"{path} has no layer `findings`. Give a GeoPackage that `pv-gis inspect` wrote.")
        settled, is_stale = _settle(db, path), db.total_changes > 0
        panels = (read_rows(db, "panels") if all_columns else settled.panels).drop(columns="module_key")
        tables, crs = read_rows(db, "tables"), crs_of(db, "findings")
    if is_stale and version == FORMAT_VERSION:
        with suppress(OutputError):  # The report is right all the same, and the next run updates the file.
            commit(path, lambda db: _settle(db, path), wait_s=FIRST_WAIT_S)
    findings = findings_in_force(settled)
    findings = GeoDataFrame(findings, geometry=GEOMETRY if len(findings) else [], crs=crs)
    west, south = panels.total_bounds[:2] if len(panels) else (np.nan, np.nan)
    frame = Frame.at(panels.crs, west, south) if np.isfinite(west) else Frame(panels.crs)
    return Register(
        path, settled.run, len(settled.surveys), settled.standard, frame, panels, tables, settled.unmapped, findings
    )
