"""Opening a register: the checks before any work, and reading it for a run, a report or a script."""

from __future__ import annotations

import hashlib
import json
import marshal
import sqlite3
from pathlib import Path

import pandas as pd
from pyproj import CRS

from ..errors import LayerError, OutputError, PvGisError
from ..files import check_folder
from ..register.result import Stored
from ..register.rows import Row, records
from ..register.surveys import Checksums, identify, with_corrections
from ..schema import ADDRESS, FORMAT_VERSION, LAYERS, MAPPED, MEASURED, PICTURES, PRESENT, SEEN_IN_RGB, WIRING
from .layers import CHUNK_ROWS, IN_JSON, column_types, columns_but, crs_of, quoted, read_rows, table_names
from .migration import prepare
from .transaction import connect, explained, reading, working_copy

# Before the work, a lock is worth only a short wait.
FIRST_WAIT_S = 3.0
# A column by which each layer is known to be the product's, and not a namesake.
_MARKS = {"panels": "panel_id", "tables": "table_id", "findings": "finding_id", "observations": "run_id"}
_MARKS |= {"sightings": "members", "unmapped": "area_m2", "runs": "format_version", MAPPED: "module_key"}
# Columns of `panels` that only follow from the runs.
_FOLLOWING = {*LAYERS["panels"]} - {*ADDRESS, *WIRING, "origin", "module_key"}
_IN_RGB = ["module_key", *SEEN_IN_RGB, "rgb_unchecked"]
_SIGHTED = ["module_key", "survey", "confidence", "looks_bare"]
_WITHOUT_REFERENCES = 2  # the last version of `marshal` that gives equal values equal bytes


def format_of(db: sqlite3.Connection, path: Path, error_type: type[PvGisError]) -> int:
    """Read the register's format: 0 if the GeoPackage holds none. Raises for a newer one, and for any other file."""
    names = table_names(db)
    if names and "gpkg_contents" not in names:
        raise error_type(f"{path} is a database, but not a GeoPackage. Choose another file.")
    if "format_version" not in column_types(db, "runs"):
        return 0
    version = db.execute("SELECT max(CAST(format_version AS INTEGER)) FROM runs").fetchone()[0] or 0
    if version > FORMAT_VERSION:
        raise error_type(
            f"{path} was written by a newer PV Inspection (format {version}; this one knows {FORMAT_VERSION}). "
            "Update PV Inspection."
        )
    return version


def check_layers(db: sqlite3.Connection, path: Path, error_type: type[PvGisError]) -> int:
    """Raise unless each of the product's layers is the product's, or absent and can be made. Returns the format."""
    version, names = format_of(db, path, error_type), table_names(db)
    for layer, mark in _MARKS.items():
        if layer in names and not (version and mark in column_types(db, layer)):
            raise error_type(
                f"{path} has a layer `{layer}` that PV Inspection didn't write, or that has lost its column `{mark}`. "
                "Rename that layer, or choose another file."
            )
    if version and crs_of(db, "panels") is None:
        raise error_type(f"{path} has lost its layer `panels`, or that its coordinate system. Restore its backup.")
    return version


def check_geopackage(path: Path) -> None:
    """Raise now what writing this GeoPackage would raise after the work."""
    check_folder(path)
    with explained(path, OutputError):
        if not path.exists():
            return
        with connect(path, FIRST_WAIT_S) as db:
            db.execute("BEGIN EXCLUSIVE")
            check_layers(db, path, OutputError)
            db.execute("CREATE TABLE pv_gis_probe (a)")  # never committed; only a write tells that a file is read-only


def has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def read_runs(path: Path) -> list[Row]:
    """Read a register's runs with the user's corrections, oldest first. A new or another GeoPackage has none."""
    if not has_content(path):
        return []
    with reading(path) as db:
        return with_corrections(records(read_rows(db, "runs")), path) if format_of(db, path, LayerError) else []


def register_to_continue(output: Path, previous: Path | None) -> Path:
    """Choose the file that a run starts from: `previous`, until `output` has been made from it."""
    if previous is None:
        return output
    if not previous.is_file():
        raise LayerError(f"{previous} does not exist. Give --previous the GeoPackage of an earlier survey.")
    if not (earlier := read_runs(previous)):
        raise LayerError(f"{previous} was not written by PV Inspection. Give --previous an earlier survey's file.")
    if not has_content(output):
        return previous
    marks = ("run_id", "created", "flight")
    if not any(all(run[name] == earlier[-1][name] for name in marks) for run in read_runs(output)):
        raise OutputError(
            f"{output} exists, and is no continuation of {previous}. --previous starts a new file from a copy of the "
            "earlier one: choose another name, or leave out --previous to continue this file."
        )
    return output


def revision(db: sqlite3.Connection) -> str:
    """Compute a checksum that changes whenever a run or a person changes the layout or the settings."""
    digest = hashlib.sha256()
    for layer in ("runs", "tables", "panels"):
        if names := [quoted(name) for name in column_types(db, layer) if name not in _FOLLOWING]:
            rows = db.execute(f"SELECT rowid, {', '.join(names)} FROM {layer}")  # nosec B608
            while chunk := rows.fetchmany(CHUNK_ROWS):
                digest.update(marshal.dumps(chunk, _WITHOUT_REFERENCES))
    return digest.hexdigest()


def read_stored(path: Path, crs: CRS, rasters: Checksums, survey_time: str | None) -> Stored:
    """Read the register in `path` as a run finds it, in today's format. Without one, it is empty and in `crs`.

    `rasters` and `survey_time` identify the run's flight.
    """
    with working_copy(path if has_content(path) else None) as db:
        version, as_found = check_layers(db, path, LayerError), revision(db)
        prepare(db, version, crs, inspected=False)
        runs = with_corrections(records(read_rows(db, "runs")), path)
        survey = identify(runs, rasters, survey_time, path)
        has_rgb_class = f"fault_class NOT NULL AND module_key NOT NULL AND survey {IN_JSON}"
        return Stored(
            path=path,
            version=version,
            revision=as_found,
            runs=runs,
            survey=survey,
            panels=read_rows(db, "panels", columns_but(db, "panels", {*MEASURED} - {"fault_class"})),
            mapped=read_rows(db, MAPPED),
            tables=read_rows(db, "tables"),
            findings=read_rows(db, "findings", columns_but(db, "findings", PICTURES)),
            sighted=read_rows(db, "observations", _SIGHTED, f"presence = '{PRESENT}'"),
            seen_in_rgb=read_rows(db, "observations", _IN_RGB, has_rgb_class, json.dumps(survey.known)),
        )


def read_layer(path: Path, name: str) -> pd.DataFrame:
    """Read a layer as it now stands: a GeoDataFrame if it has shapes.

    What is empty is None in text and pictures, NaN in real numbers and `pd.NA` in whole ones.
    """
    with reading(path) as db:
        format_of(db, path, LayerError)
        if name.lower() not in table_names(db):
            job = "detect" if name in ("panels", "tables", "runs") else "inspect"
            raise LayerError(f"{path} has no layer `{name}`. Give a GeoPackage that `pv-gis {job}` wrote.")
        return read_rows(db, name).reset_index(drop=True)
