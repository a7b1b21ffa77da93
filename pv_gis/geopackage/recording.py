"""Merging a run into the register, in one transaction."""

from __future__ import annotations

import json
import sqlite3
from collections import Counter
from pathlib import Path

import pandas as pd

from ..errors import OutputError
from ..register.decisions import has_users_work
from ..register.grades import Grader
from ..register.result import Log, Move, Result, Stored
from ..register.rows import NEW_FID, Row, as_layer, is_reshaped, records
from ..register.sightings import replace_sightings
from ..register.tables import update_tables
from ..register.unmapped import update_unmapped
from ..schema import FORMAT_VERSION, GEOMETRY, LAYERS, MAPPED
from .access import revision
from .layers import IN_JSON, read_rows, save_rows, table_names, update_rows
from .settling import Settled, settle, take_in_edits
from .styles import write_style
from .transaction import commit

BACKUP, FORMAT_1_BACKUP = ".bak", ".format1.bak"


class OvertakenError(OutputError):
    """Another run or a person changed the layout while this run measured. It can be measured again."""


def _join_surveys(db: sqlite3.Connection, numbers: list[int]) -> None:
    """Make one survey of blocks that were inspected apart."""
    for log in ("runs", "observations", "sightings"):
        update = f"UPDATE {log} SET survey = ? WHERE survey = ?"  # nosec B608
        db.executemany(update, [(numbers[0], other) for other in numbers[1:]])


def _save_log(db: sqlite3.Connection, run: Row, log: Log) -> None:
    """Replace what the run's survey had logged of the same modules."""
    stamp = {name: run[name] for name in ("survey", "run_id")}
    new = log.observations.assign(**stamp, survey_time=run["survey_time"], finding_id=None)
    covered = new["module_key"].tolist()
    same_modules = f"survey = ? AND module_key {IN_JSON}"
    old = read_rows(db, "observations", list(new), same_modules, run["survey"], json.dumps(covered))
    fids = pd.Series(old.index).groupby(old["module_key"].to_numpy(int)).last()
    save_rows(db, "observations", old, new.set_axis(fids.reindex(covered, fill_value=NEW_FID)))

    # Without its only sighting, a finding that a person worked on would count as resolved.
    times_sighted = Counter(key for (key,) in db.execute("SELECT finding_key FROM sightings"))
    worked_on = [row["finding_key"] for row in records(read_rows(db, "findings")) if has_users_work(row)]
    protected = {key for key in worked_on if times_sighted[key] == 1}
    old = read_rows(db, "sightings", None, "survey = ?", run["survey"])
    sightings = replace_sightings(records(old), [row | stamp for row in log.sightings], set(covered), protected)
    save_rows(db, "sightings", old, as_layer(sightings, old))


def _move_drawn_shapes(db: sqlite3.Connection, layer: str, move: Move) -> None:
    """Move the shapes that a person drew. The product's own are made again from their modules."""
    rows = read_rows(db, layer, ["baseline", GEOMETRY])
    is_drawn = [is_reshaped(row) for row in records(rows)]
    moved = rows.copy()
    moved.loc[is_drawn, GEOMETRY] = move.apply(rows.geometry.loc[is_drawn])
    update_rows(db, layer, rows, moved)


def _save_layout(db: sqlite3.Connection, stored: Stored, result: Result) -> None:
    update_rows(db, "panels", stored.panels, result.panels)
    update_rows(db, MAPPED, stored.mapped, result.mapped)
    for layer in {"panels", MAPPED, "observations"}.intersection(table_names(db)):
        db.execute(f"DELETE FROM {layer} WHERE module_key {IN_JSON}", (json.dumps(result.dropped),))  # nosec B608
    for layer in {"tables", "findings"}.intersection(table_names(db)):
        _move_drawn_shapes(db, layer, result.move)
    tables, unmapped = read_rows(db, "tables"), read_rows(db, "unmapped")
    save_rows(db, "tables", tables, update_tables(tables, result.panels, result.rgb_shifts_m))
    save_rows(db, "unmapped", unmapped, update_unmapped(unmapped, result))


def _record(db: sqlite3.Connection, stored: Stored, result: Result) -> Settled:
    if revision(db) != stored.revision:
        raise OvertakenError(f"{stored.path} keeps changing during this run. Run again when others have finished.")
    take_in_edits(db, stored.path, stored.panels.crs, inspected=bool(result.logs))
    if stored.version == 1:  # This notes what each verdict was about, before the run changes that.
        settle(db, stored.path)
    _save_layout(db, stored, result)
    if result.logs:
        _join_surveys(db, stored.survey.known)
    for run, log in result.logs:
        _save_log(db, run, log)
    for fid, pictures in result.drawn_pictures.items():
        db.execute(
            "UPDATE findings SET thermal_picture = coalesce(:thermal_picture, thermal_picture),"
            " rgb_picture = coalesce(:rgb_picture, rgb_picture) WHERE rowid = :fid",
            pictures | {"fid": fid},
        )
    update_rows(db, "runs", pd.DataFrame(), as_layer([result.run], pd.DataFrame()))
    settled = settle(db, stored.path)
    for layer in LAYERS:
        if layer in table_names(db) and layer != MAPPED:
            write_style(db, layer, Grader(settled.standard, settled.run["module_watts"]))
    return settled


def record_run(output: Path, stored: Stored, result: Result) -> Settled:
    """Store all of a run or none. A new `output` starts as a copy of the register, and an old one is backed up."""
    backup = FORMAT_1_BACKUP if 0 < stored.version < FORMAT_VERSION else BACKUP
    source = None if stored.path == output else stored.path
    return commit(output, lambda db: _record(db, stored, result), source, backup)
