"""Bringing everything that follows from the logs and the user's edits up to date. A run and a report both end here."""

from __future__ import annotations

import json
import sqlite3
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import pandas as pd
from pyproj import CRS

from ..errors import LayerError
from ..register.findings import ids_by_module, update_findings
from ..register.grades import Grader
from ..register.history import replay
from ..register.places import Places
from ..register.rows import FID, Row, as_layer, parsed, records
from ..register.sightings import renormalised
from ..register.surveys import irradiance_of, last_runs, with_corrections
from ..schema import ADDRESS, COLUMNS, GEOMETRY, MEASURED, NOT_OBSERVED, PLANT_SETTINGS, TYPED, WIRING
from ..thermal.standard import Standard, load_standard, parse_standard
from .access import check_layers
from .layers import add_columns, read_rows, save_rows, table_names, update_rows
from .migration import prepare

_SHOWN = [name for name in MEASURED if name != "fault_class"]
_PANEL_COLUMNS = [*ADDRESS, *WIRING, "lat", "lon", "origin", "presence", "finding_id", "module_key"]
_PANEL_COLUMNS += ["thermal_class", "good_view", "fault_class", "fault_note", GEOMETRY]


@dataclass(frozen=True)
class Settled:
    """A register whose layers agree. `run` is the latest survey's last, with the plant's present settings."""

    run: Row
    surveys: list[Row]  # each one's last run, the oldest flight first
    standard: Standard
    panels: gpd.GeoDataFrame  # only the columns that findings and totals need
    unmapped: gpd.GeoDataFrame
    findings: list[Row] | None  # gravest first; None if the plant was never inspected


def _set_aside_typed_measurements(db: sqlite3.Connection) -> None:
    """Copy what a person typed over a module's measurement to a column of their own, before it is written over."""
    source = "panels p LEFT JOIN observations o ON (o.module_key, o.survey) = (p.module_key, p.survey)"
    differs = {name: f"(nullif(p.{name}, '') NOT NULL AND p.{name} IS NOT o.{name})" for name in _SHOWN}
    counts = db.execute(f"SELECT {', '.join(f'sum({each})' for each in differs.values())} FROM {source}").fetchone()  # nosec B608
    for name in (name for name, count in zip(differs, counts, strict=True) if count):
        add_columns(db, "panels", {name + TYPED: COLUMNS[name].sql_type})
        typed = f"SELECT p.rowid FROM {source} WHERE {differs[name]}"  # nosec B608
        db.execute(f"UPDATE panels SET {name + TYPED} = {name} WHERE rowid IN ({typed})")  # nosec B608


def _show_latest_observations(db: sqlite3.Connection, order: list[int]) -> None:
    """Give each module the measurements of the latest survey that saw it. A corrected `fault_class` stays."""
    values = {name: f"o.{name}" for name in (*_SHOWN, "survey")} | {"detected_fault_class": "o.fault_class"}
    values["fault_class"] = "iif(nullif(p.fault_class, '') IS p.detected_fault_class, o.fault_class, p.fault_class)"
    values["presence"] = f"iif(o.survey = ?2, o.presence, '{NOT_OBSERVED}')"
    db.execute(
        f"""WITH latest AS MATERIALIZED (
                SELECT module_key, observations.rowid AS observation, max(ranks.key)
                FROM json_each(?1) ranks JOIN observations ON survey = ranks.value GROUP BY module_key)
            UPDATE panels AS p SET ({", ".join(values)}) = ({", ".join(values.values())})
            FROM panels own LEFT JOIN latest ON latest.module_key = own.module_key
                LEFT JOIN observations o ON o.rowid = observation
            WHERE p.rowid = own.rowid
                AND ({", ".join(f"p.{name}" for name in values)}) IS NOT ({", ".join(values.values())})""",  # nosec B608
        (json.dumps(order), order[-1]),
    )


def _correct_irradiance(db: sqlite3.Connection, run: Row, standard: Standard) -> None:
    """Normalise a run's ΔT again, for the irradiance that a person corrected in `runs`."""
    seen, sightings = (read_rows(db, log, None, "run_id = ?", run["run_id"]) for log in ("observations", "sightings"))
    values, old = irradiance_of(run), seen["irradiance_w_m2"]
    by_block = seen["block"].map(dict(enumerate(values, 1))).astype(float)
    new = pd.Series(values[0], seen.index, float) if len(values) == 1 else by_block
    good_view = seen["thermal_note"].isna() & seen["thermal_class"].notna() & ~(new < standard.min_irradiance_w_m2)
    corrected = renormalised(seen, old, new, standard).assign(irradiance_w_m2=new, good_view=good_view)
    update_rows(db, "observations", seen, corrected)
    by_module = pd.DataFrame({"old": old, "new": new}).groupby(seen["module_key"]).first()
    of_sighting = by_module.reindex([row["members"][0] for row in records(sightings)]).set_axis(sightings.index)
    update_rows(db, "sightings", sightings, renormalised(sightings, of_sighting["old"], of_sighting["new"], standard))


def _standard_of(run: Row, path: Path) -> Standard:
    return parse_standard(run["standard"], path) if run["standard"] else load_standard()


def _apply_corrections(db: sqlite3.Connection, path: Path) -> list[Row]:
    """Pass on what a person corrected in `runs`, and return the runs."""
    layer = read_rows(db, "runs")
    stored = records(layer)
    runs = with_corrections(stored, path)
    for old, run in zip(stored, runs, strict=True):
        if run["survey"] and old["baseline"].get("irradiance", run["irradiance"]) != run["irradiance"]:
            standard = _standard_of(runs[-1], path)
            _correct_irradiance(db, run, standard)
            outdated = standard.shortfalls(parsed(old["baseline"]["irradiance"], []), gsd_m=0)
            warnings = [warning for warning in parsed(run["warnings"], []) if warning not in outdated]
            run["warnings"] = json.dumps(warnings, ensure_ascii=False)
    update_rows(db, "runs", layer, as_layer(runs, layer))
    return runs


def take_in_edits(db: sqlite3.Connection, path: Path, crs: CRS | None, inspected: bool) -> None:
    """Give the file today's format, keep typed measurements, and apply corrected settings. Comes before `settle`."""
    prepare(db, check_layers(db, path, LayerError), crs, inspected)
    if "observations" in table_names(db):
        _set_aside_typed_measurements(db)
    _apply_corrections(db, path)


def _settle_findings(db: sqlite3.Connection, runs: list[Row], panels: gpd.GeoDataFrame, grader: Grader) -> list[Row]:
    """Replay the logs, update `findings`, and tell the other layers which finding each of their rows is part of."""
    layer, log = read_rows(db, "findings"), read_rows(db, "sightings")
    seen = read_rows(db, "observations", None, "module_key IN (SELECT value FROM sightings, json_each(members))")
    places, surveys = Places(panels.to_crs(layer.crs)), last_runs(runs)
    sightings: list[Row] = []
    for row, share in zip(records(log), grader.loss_shares(log), strict=True):
        if members := places.existing(row["members"]):
            sightings.append(row | {"members": members, "loss_share": share})
    tracks = replay(surveys, runs, sightings, records(seen))
    rows, row_of_sighting = update_findings(records(layer), tracks, places, next(reversed(surveys), None), grader)
    save_rows(db, "findings", layer, as_layer(rows, layer))

    keys = [row_of_sighting.get(fid, {}).get("finding_key") for fid in log.index]
    update_rows(db, "sightings", log, pd.DataFrame({"finding_key": keys}, log.index))
    listed = [(sighting, row_of_sighting[sighting[FID]]) for sighting in sightings if sighting[FID] in row_of_sighting]
    ids = {(sighting["survey"], key): row["finding_id"] for sighting, row in listed for key in sighting["members"]}
    seen_as = [ids.get((row.survey, row.module_key), row.finding_id) for row in seen.itertuples()]
    update_rows(db, "observations", seen, pd.DataFrame({"finding_id": seen_as}, seen.index))
    marked = pd.Series(places.keys, panels.index, name="finding_id").map(ids_by_module(rows))
    update_rows(db, "panels", panels, marked.to_frame())
    panels["finding_id"] = marked
    return rows


def settle(db: sqlite3.Connection, path: Path) -> Settled:
    """Update the modules' measurements and the findings from the logs."""
    runs = _apply_corrections(db, path)
    surveys, standard = last_runs(runs), _standard_of(runs[-1], path)
    if surveys:
        _show_latest_observations(db, list(surveys))
        db.execute(
            "UPDATE observations AS o SET panel_id = p.panel_id FROM panels p WHERE o.module_key = p.module_key"
            " AND o.panel_id IS NOT p.panel_id AND p.panel_id NOT NULL"
        )
    for survey, run in surveys.items():
        dated = "UPDATE observations SET survey_time = ?1 WHERE survey = ?2 AND survey_time IS NOT ?1"
        db.execute(dated, (run["survey_time"], survey))
    panels, findings = read_rows(db, "panels", _PANEL_COLUMNS), None
    if "findings" in table_names(db):
        findings = _settle_findings(db, runs, panels, Grader(standard, runs[-1]["module_watts"]))
    latest = next(reversed(surveys.values()), runs[-1]) | {name: runs[-1][name] for name in PLANT_SETTINGS}
    return Settled(latest, list(surveys.values()), standard, panels, read_rows(db, "unmapped"), findings)
