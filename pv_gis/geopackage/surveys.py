"""The file's memory: `runs`, with a row for each run, and `observations`, with one for each module and survey."""

from __future__ import annotations

import sqlite3
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import PvGisError
from ..schema import FORMAT_VERSION, LAYERS
from .container import append_rows, column_types, read_table
from .styles import write_style
from .table import objects, tabulate

Run = dict[str, Any]

# Columns that a user's table of the same name won't have.
_MARKS = {
    "runs": {"run_id", "survey", "format_version", "edited"},
    "observations": {"run_id", "survey", "panel_id", "edited"},
}
LOGS = tuple(_MARKS)
_OF_THE_PLANT = ("site", "client")
_OF_THE_FLIGHT = (*_OF_THE_PLANT, "inspector", "survey_time", "camera", "wind", "air_temperature")


def is_ours(db: sqlite3.Connection, log: str) -> bool:
    return _MARKS[log] <= set(column_types(db, log))


def read_runs(db: sqlite3.Connection, path: Path, error_type: type[PvGisError]) -> list[Run]:
    """The runs, oldest first, unless a later release made one of them."""
    if "format_version" not in column_types(db, "runs"):
        return []
    rows = read_table(db, "runs").rows
    version = pd.to_numeric(rows["format_version"], errors="coerce").astype(float).max()
    if version > FORMAT_VERSION:
        raise error_type(
            f"{path} was written by a newer PV Inspection (format {version:g}; this one knows {FORMAT_VERSION}). "
            "Update PV Inspection."
        )
    return [dict(zip(rows, values, strict=True)) for values in objects(rows)] if is_ours(db, "runs") else []


def last_survey(runs: list[Run]) -> Run:
    """The last inspection, or failing that the last run. Empty if there is none."""
    return next((run for run in reversed(runs) if run["survey"]), runs[-1] if runs else {})


def next_run(run: Run, earlier: list[Run], inspected: bool, same_flight: bool) -> Run:
    """A run with its numbers, and with the descriptions that it wasn't given again."""
    last = last_survey(earlier)
    survey = (same_flight and last.get("survey")) or 1 + max((old["survey"] or 0 for old in earlier), default=0)
    known = {name: last.get(name) for name in (_OF_THE_FLIGHT if same_flight else _OF_THE_PLANT)}
    run_id = 1 + max((old["run_id"] or 0 for old in earlier), default=0)
    given = {name: value for name, value in run.items() if value is not None}
    return (
        run
        | known
        | given
        | {"run_id": run_id, "survey": survey if inspected else None, "format_version": FORMAT_VERSION}
    )


def edited_rows(db: sqlite3.Connection) -> set[tuple[Any, ...]]:
    """The rows of the logs that a person changed or added."""
    found = set()
    for log in LOGS:
        if is_ours(db, log):
            rows = db.execute(f"SELECT * FROM {log} WHERE edited IS NOT 0")  # nosec B608
            found |= {row[1:] for row in rows}
    return found


def _observe(db: sqlite3.Connection, run: Run) -> None:
    append_rows(db, "observations", tabulate("observations", pd.DataFrame()))
    db.execute("DELETE FROM observations WHERE survey = ? AND edited = 0", (run["survey"],))
    names = ", ".join(name for name in LAYERS["observations"] if name in LAYERS["panels"])
    db.execute(
        f"INSERT INTO observations (survey, run_id, survey_time, edited, {names})"  # nosec B608
        f" SELECT ?, ?, ?, 0, {names} FROM panels WHERE presence IS NOT 'not_observed'",
        (run["survey"], run["run_id"], run.get("survey_time")),
    )


def record(db: sqlite3.Connection, run: Run) -> None:
    """Log a run whose layers are written. A repeated flight replaces its observations, but for annotated ones."""
    append_rows(db, "runs", tabulate("runs", pd.DataFrame([run | {"edited": False}])))
    if run["survey"]:
        _observe(db, run)
    for log in LOGS:
        if is_ours(db, log):
            mark = f"UPDATE {log} SET edited = 1 WHERE rowid = NEW.rowid AND edited IS NOT 1"  # nosec B608
            db.execute(f"CREATE TRIGGER IF NOT EXISTS pv_gis_{log}_edited AFTER UPDATE ON {log} BEGIN {mark}; END")
            write_style(db, log)
