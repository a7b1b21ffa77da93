"""Bringing everything that follows from the logs and the user's edits up to date. A run and a report both end here."""

from __future__ import annotations

import json
import sqlite3
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import pandas as pd

from ..register.baselines import Row, as_layer, records
from ..register.decisions import with_loss_share
from ..register.findings import update_findings
from ..register.history import replay
from ..register.places import Places
from ..register.sightings import read_sightings, renormalised
from ..register.surveys import irradiance_of, last_runs, with_corrections
from ..schema import ADDRESS, COLUMNS, GEOMETRY, MEASURED, NOT_OBSERVED, PLANT_SETTINGS, TYPED, WIRING
from ..thermal.standard import Standard, load_standard, parse_standard
from .layers import add_columns, read_rows, save_rows, table_names

_SHOWN = [name for name in MEASURED if name != "fault_class"]
_PANEL_COLUMNS = [*ADDRESS, *WIRING, "lat", "lon", "origin", "presence", "finding_id", "module_key"]
_PANEL_COLUMNS += ["thermal_class", "good_view", "fault_class", "fault_note", GEOMETRY]


@dataclass(frozen=True)
class Settled:
    """A register whose layers agree. `run` is the latest survey's last, with the plant's present settings."""

    run: Row
    surveys: int
    standard: Standard
    panels: gpd.GeoDataFrame  # only the columns that findings and totals need
    unmapped: gpd.GeoDataFrame
    findings: list[Row] | None  # gravest first; None if the plant was never inspected


def set_aside_typed_measurements(db: sqlite3.Connection) -> None:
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
    values["presence"] = f"iif(o.survey = ?2, o.presence, iif(?2 IS NULL, p.presence, '{NOT_OBSERVED}'))"
    db.execute(
        f"""WITH latest AS MATERIALIZED (
                SELECT module_key, observations.rowid AS observation, max(ranks.key)
                FROM json_each(?1) ranks JOIN observations ON survey = ranks.value GROUP BY module_key)
            UPDATE panels AS p SET ({", ".join(values)}) = ({", ".join(values.values())})
            FROM panels own LEFT JOIN latest ON latest.module_key = own.module_key
                LEFT JOIN observations o ON o.rowid = observation
            WHERE p.rowid = own.rowid
                AND ({", ".join(f"p.{name}" for name in values)}) IS NOT ({", ".join(values.values())})""",  # nosec B608
        (json.dumps(order), order[-1] if order else None),
    )


def _correct_irradiance(db: sqlite3.Connection, run: Row, standard: Standard) -> None:
    """Normalise a run's ΔT again, for the irradiance that a person corrected in `runs`."""
    seen, sightings = (read_rows(db, log, None, "run_id = ?", run["run_id"]) for log in ("observations", "sightings"))
    values, old = irradiance_of(run), seen["irradiance_w_m2"]
    by_block = seen["block"].map(dict(enumerate(values, 1))).astype(float)
    new = pd.Series(values[0], seen.index, float) if len(values) == 1 else by_block
    good_view = seen["thermal_note"].isna() & seen["thermal_class"].notna() & ~(new < standard.min_irradiance_w_m2)
    save_rows(
        db,
        "observations",
        seen,
        renormalised(seen, old, new, standard).assign(irradiance_w_m2=new, good_view=good_view),
    )
    first = [json.loads(members)[0] for members in sightings["members"]]
    old, new = (
        each.groupby(seen["module_key"]).first().reindex(first).set_axis(sightings.index) for each in (old, new)
    )
    save_rows(db, "sightings", sightings, renormalised(sightings, old, new, standard))


def standard_of(run: Row, path: Path) -> Standard:
    return parse_standard(run["standard"], path) if run.get("standard") else load_standard()


def apply_corrections(db: sqlite3.Connection, path: Path) -> list[Row]:
    """Pass on what a person corrected in `runs`, and return the runs."""
    layer = read_rows(db, "runs")
    stored = records(layer)
    runs = with_corrections(stored, path)
    save_rows(db, "runs", layer, as_layer(runs, layer))
    for old, run in zip(stored, runs, strict=True):
        if run["survey"] and old["baseline"] and json.loads(old["baseline"])["irradiance"] != run["irradiance"]:
            _correct_irradiance(db, run, standard_of(runs[-1], path))
    return runs


def _settle_findings(
    db: sqlite3.Connection, runs: list[Row], panels: gpd.GeoDataFrame, standard: Standard
) -> list[Row]:
    layer, log = read_rows(db, "findings"), read_rows(db, "sightings")
    seen = read_rows(db, "observations", None, "module_key IN (SELECT value FROM sightings, json_each(members))")
    places, surveys = Places(panels.to_crs(layer.crs)), last_runs(runs)
    sightings = [
        row | {"members": [key for key in row["members"] if key in places.existing]} for row in read_sightings(log)
    ]
    sightings = with_loss_share([row for row in sightings if row["members"]], standard)
    tracks = replay(surveys, runs, sightings, records(seen))
    listing = update_findings(records(layer), tracks, places, [None, *surveys][-1], standard, runs[-1]["module_watts"])
    save_rows(db, "findings", layer, as_layer(listing.rows, layer))

    keys = [listing.of_sighting.get(fid, {}).get("finding_key") for fid in log.index]
    save_rows(db, "sightings", log, log[[]].assign(finding_key=keys))
    listed = [(row, listing.of_sighting[row["fid"]]) for row in sightings if row["fid"] in listing.of_sighting]
    ids = {(row["survey"], key): finding["finding_id"] for row, finding in listed for key in row["members"]}
    seen_as = [
        ids.get((survey, key), old) for survey, key, old in seen[["survey", "module_key", "finding_id"]].to_numpy()
    ]
    save_rows(db, "observations", seen, seen[[]].assign(finding_id=seen_as))
    marked = panels[[]].assign(finding_id=places.keys.map(listing.of_module.get))
    save_rows(db, "panels", panels, marked)
    panels["finding_id"] = marked["finding_id"]
    return listing.rows


def settle(db: sqlite3.Connection, path: Path) -> Settled:
    """Update the modules' measurements and the findings. Call `set_aside_typed_measurements` before the logs change."""
    runs = apply_corrections(db, path)
    surveys, standard = last_runs(runs), standard_of(runs[-1], path)
    is_inspected = "findings" in table_names(db)
    if surveys:
        _show_latest_observations(db, list(surveys))
        db.execute(
            "UPDATE observations AS o SET panel_id = p.panel_id FROM panels p WHERE o.module_key = p.module_key"
            " AND o.panel_id IS NOT p.panel_id AND p.panel_id NOT NULL"
        )
    for survey, run in surveys.items():
        dated = "UPDATE observations SET survey_time = ?1 WHERE survey = ?2 AND survey_time IS NOT ?1"
        db.execute(dated, (run["survey_time"], survey))
    panels = read_rows(db, "panels", _PANEL_COLUMNS)
    findings = _settle_findings(db, runs, panels, standard) if is_inspected else None
    run = [runs[-1], *surveys.values()][-1] | {name: runs[-1][name] for name in PLANT_SETTINGS}
    return Settled(run, len(surveys), standard, panels, read_rows(db, "unmapped"), findings)
