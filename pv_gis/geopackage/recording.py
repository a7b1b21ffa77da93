"""Merging a run into the register, in one transaction."""

from __future__ import annotations

import json
import sqlite3
from collections import Counter
from pathlib import Path

import pandas as pd

from ..errors import OutputError
from ..register.baselines import Row, as_layer, records
from ..register.findings import has_users_work
from ..register.layers import SHIFT_COLUMNS
from ..register.result import Inspection, Result, Stored
from ..register.sightings import read_sightings, replace_sightings
from ..register.surveys import with_baseline
from ..register.tables import move_own_shapes, update_tables, update_unmapped
from ..schema import FORMAT_VERSION, LAYERS, MAPPED
from .access import check_layers, revision
from .layers import read_rows, save_rows, table_names
from .migration import prepare
from .settling import Settled, apply_corrections, set_aside_typed_measurements, settle
from .styles import write_style
from .transaction import commit

BACKUP, FORMAT_1_BACKUP = ".bak", ".format1.bak"


class OvertakenError(OutputError):
    """Another run or a person changed the layout while this run measured. It can be measured again."""


def _join_surveys(db: sqlite3.Connection, numbers: list[int]) -> None:
    """Make one survey of blocks that were inspected apart."""
    for log in ("runs", "observations", "sightings"):
        db.executemany(f"UPDATE {log} SET survey = ? WHERE survey = ?", [(numbers[0], other) for other in numbers[1:]])  # nosec B608


def _log(db: sqlite3.Connection, run: Row, inspection: Inspection) -> None:
    """Replace what the run's survey had logged of the same modules."""
    stamp = {name: run[name] for name in ("survey", "run_id")}
    new = inspection.observations.assign(**stamp, survey_time=run["survey_time"], finding_id=None)
    covered = new["module_key"].tolist()
    same_modules = "survey = ? AND module_key IN (SELECT value FROM json_each(?))"
    old = read_rows(db, "observations", list(new), same_modules, run["survey"], json.dumps(covered))
    fids = pd.Series(old.index).groupby(old["module_key"].to_numpy(int)).last()
    save_rows(db, "observations", old, new.set_axis(fids.reindex(covered, fill_value=-1)))

    sighted = Counter(key for (key,) in db.execute("SELECT finding_key FROM sightings"))
    findings = read_rows(db, "findings")
    protected = {
        row["finding_key"] for row in records(findings) if sighted[row["finding_key"]] == 1 and has_users_work(row)
    }
    log = read_rows(db, "sightings", None, "survey = ?", run["survey"])
    sightings = replace_sightings(
        read_sightings(log), [row | stamp for row in inspection.sightings], covered, protected
    )
    save_rows(db, "sightings", log, as_layer([row | {"members": json.dumps(row["members"])} for row in sightings], log))
    for fid, pictures in inspection.drawn_pictures.items():
        db.execute(
            "UPDATE findings SET thermal_picture = coalesce(?, thermal_picture), rgb_picture = coalesce(?, rgb_picture)"
            " WHERE rowid = ?",
            (pictures["thermal_picture"], pictures["rgb_picture"], fid),
        )


def _save_layout(db: sqlite3.Connection, stored: Stored, result: Result) -> None:
    save_rows(db, "panels", stored.panels, result.panels)
    save_rows(db, MAPPED, stored.mapped, result.mapped)
    shifts = result.inspection.rgb_shifts_m if result.inspection else pd.DataFrame(columns=SHIFT_COLUMNS)
    save_rows(
        db, "tables", stored.tables, update_tables(move_own_shapes(stored.tables, result.move), result.panels, shifts)
    )
    unmapped = read_rows(db, "unmapped")
    save_rows(db, "unmapped", unmapped, update_unmapped(unmapped, result.unmapped, result.ground, result.move))
    if "findings" in table_names(db):
        findings = read_rows(db, "findings", ["baseline", "geometry"])
        save_rows(db, "findings", findings, move_own_shapes(findings, result.move))
        dropped = "DELETE FROM observations WHERE module_key IN (SELECT value FROM json_each(?))"
        db.execute(dropped, (json.dumps(result.dropped),))


def _record(db: sqlite3.Connection, stored: Stored, result: Result) -> Settled:
    if revision(db) != stored.revision:
        raise OvertakenError(f"{stored.path} keeps changing during this run. Run again when others have finished.")
    check_layers(db, stored.path, OutputError)
    prepare(db, stored.version, stored.panels.crs, inspected=result.inspection is not None)
    if "observations" in table_names(db):
        set_aside_typed_measurements(db)
    apply_corrections(db, stored.path)
    _save_layout(db, stored, result)
    if result.inspection:
        _join_surveys(db, stored.survey.known)
        _log(db, result.run, result.inspection)
    no_runs = read_rows(db, "runs", None, "0")
    save_rows(db, "runs", no_runs, as_layer([with_baseline(result.run)], no_runs))
    settled = settle(db, stored.path)
    for layer in (layer for layer in LAYERS if layer in table_names(db) and layer != MAPPED):
        write_style(db, layer, settled.standard, settled.run["module_watts"])
    return settled


def record_run(output: Path, stored: Stored, result: Result) -> Settled:
    """Store all of a run or none. A new `output` starts as a copy of the register, and an old one is backed up."""
    backup = FORMAT_1_BACKUP if 0 < stored.version < FORMAT_VERSION else BACKUP
    return commit(
        output, lambda db: _record(db, stored, result), None if stored.path == output else stored.path, backup
    )
