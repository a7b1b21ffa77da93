"""Writing a result into a GeoPackage without losing anything that a person put there, and reading it again."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from ..errors import LayerError, OutputError, PvGisError
from ..files import check_folder
from ..register.result import Result
from ..schema import COLUMNS
from . import container, surveys
from .store import Earlier, store_result
from .surveys import Run
from .table import storable
from .transaction import commit, connect, explained, reading

# Before the work, a lock is worth only a short wait.
_FIRST_WAIT_S = 3.0


def _runs(db: sqlite3.Connection, path: Path, error_type: type[PvGisError]) -> list[Run]:
    names = container.table_names(db)
    if names and "gpkg_contents" not in names:
        raise error_type(f"{path} is a database, but not a GeoPackage. Choose another file.")
    return surveys.read_runs(db, path, error_type)


def check_geopackage(path: Path) -> None:
    """Raise now what writing this GeoPackage would raise after the work.

    It may also be an input, since its other layers stay and a replaced one with edits is kept.
    """
    check_folder(path)
    with explained(path, OutputError):
        if not path.exists():
            return
        with connect(path, _FIRST_WAIT_S) as db:
            db.execute("BEGIN EXCLUSIVE")
            _runs(db, path, OutputError)
            db.execute("CREATE TABLE pv_gis_probe (a)")  # never committed; only a write tells that a file is read-only


def read_layer(path: Path, name: str, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """A layer as it now stands, or some of its columns: a GeoDataFrame if it has shapes.

    What is empty is None in text and pictures, NaN in real numbers and `pd.NA` in whole ones.
    """
    with reading(path) as db:
        _runs(db, path, LayerError)
        if name.lower() not in container.table_names(db):
            job = "detect" if name in ("panels", "tables", "runs") else "inspect"
            raise LayerError(f"{path} has no layer `{name}`. Give a GeoPackage that `pv-gis {job}` wrote.")
        try:
            table = container.read_table(db, name, columns)
        except NotImplementedError as error:
            raise LayerError(
                f"The layer `{name}` of {path} has curves. Straighten them with Segmentize in QGIS."
            ) from error
    rows = table.rows.reset_index(drop=True)
    for column in rows.columns[rows.dtypes == "object"].intersection(list(COLUMNS)):
        # SQL lets a person put text where a number belongs.
        if (sql_type := table.types[column]) in ("INTEGER", "REAL"):
            rows[column] = storable(rows[column], sql_type, None)
    return rows


def layer_names(path: Path) -> list[str]:
    """The layers that `read_layer` can read."""
    with reading(path) as db:
        _runs(db, path, LayerError)
        return container.table_names(db)


def read_run(path: Path) -> Run:
    """The last inspection's row of `runs`, or the last run's if the plant was never inspected."""
    with reading(path) as db:
        runs = _runs(db, path, LayerError)
    if not runs:
        raise LayerError(f"{path} was not written by PV Inspection. Give a GeoPackage that `pv-gis inspect` wrote.")
    return surveys.last_survey(runs)


def write_result(result: Result, path: Path, previous: Path | None = None) -> tuple[Result, list[str]]:
    """Store all of a result or none of it. Returns it as stored, with the user's edits, and what to tell the user.

    Edits follow from `previous`, which is only read, and from the file itself. A layer whose edits can't follow, or
    that another program wrote, is kept under another name.
    """
    is_apart = previous and not (path.exists() and previous.exists() and path.samefile(previous))
    with ExitStack() as stack:
        earlier = None
        if previous and is_apart and result.continues:
            source = stack.enter_context(reading(previous))
            earlier = Earlier(source, _runs(source, previous, LayerError))
        return commit(path, lambda db: store_result(db, _runs(db, path, OutputError), result, earlier))
