"""Writing a result into a GeoPackage without losing anything that a person put there, and reading it again."""

from __future__ import annotations

import sqlite3
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import LayerError, OutputError, PvGisError
from ..register.carry import carry, read_edits
from ..register.edits import Draft, renumber_by_place
from ..register.fingerprints import Edited, save_fingerprints
from ..register.result import Result
from . import container, surveys
from .schema import KEYS
from .styles import hand_styles_on, write_style
from .surveys import LOGS, Run
from .table import Table, free_name, tabulate
from .transaction import commit, connect, explained, reading

# Before the work, a lock is worth only a short wait.
_FIRST_WAIT_S = 3.0


def _runs(db: sqlite3.Connection, path: Path, error_type: type[PvGisError]) -> list[Run]:
    names = container.table_names(db)
    if names and "gpkg_contents" not in names:
        raise error_type(f"{path} is a database, but not a GeoPackage. Choose another file.")
    return surveys.read_runs(db, path, error_type)


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Raise now what writing this file, of any kind, would raise after the work.

    A GeoPackage may also be an input, since its other layers stay and a replaced one with edits is kept.
    """
    with explained(path, OutputError):
        if path.is_dir():
            raise OutputError(f"{path} is a folder. Give the name of a file.")
        if not path.parent.is_dir():
            raise OutputError(
                f"{path} can't be written: there is no folder {path.parent}. Create it, or choose another."
            )
        with tempfile.TemporaryFile(dir=path.parent, buffering=0) as probe:
            probe.write(b"\0")
        if not path.exists():
            return
        if path.suffix.lower() != ".gpkg":
            if any(other.exists() and path.samefile(other) for other in inputs):
                raise OutputError(f"{path} is also an input, and would be overwritten. Choose another name.")
            path.open("ab").close()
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
        return container.read_table(db, name, columns).rows.reset_index(drop=True)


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


def _set_aside(db: sqlite3.Connection, layer: str, foreign: bool) -> str:
    name = free_name(f"{layer}_kept", container.table_names(db))
    container.rename_table(db, layer, name, views_follow=foreign)
    hand_styles_on(db, layer, name, move=foreign)
    return name


def _store(db: sqlite3.Connection, layer: str, draft: Draft, replaced: Edited | None) -> None:
    """Features and columns keep their numbers, by which QGIS saves the edits that it still holds."""
    types, fids, last_fid = draft.table.types, np.zeros_like(draft.fids), 0
    if replaced:
        types = {name: types[name] for name in replaced.table.types if name in types} | types
        fids, last_fid = draft.fids.copy(), replaced.table.rows.index.to_numpy().max(initial=0)
    fids[fids == 0] = last_fid + 1 + np.arange((fids == 0).sum())
    container.write_table(db, layer, Table(draft.table.rows.set_axis(fids), types), multipart=layer == "findings")
    save_fingerprints(db, layer, draft.written[~draft.drawn])


def _is_of(run: Run, flight: str | None) -> bool:
    return flight is not None and run.get("flight") == flight


def _write(
    db: sqlite3.Connection, path: Path, result: Result, source: sqlite3.Connection | None, source_runs: list[Run]
) -> tuple[Result, list[str]]:
    """`source` is the earlier survey, where that is another file."""
    runs = _runs(db, path, OutputError)
    container.prepare(db)
    inspected, crs = result.findings is not None, result.panels.crs
    frames = {layer: getattr(result, layer) for layer in KEYS}
    drafts = {layer: Draft.of(tabulate(layer, frame)) for layer, frame in frames.items() if frame is not None}
    notes = []
    if source:
        carried = carry(read_edits(source, crs)[0], drafts, result.same_flight, inspected)
        notes += carried.notes
        notes += [
            f"Some edits to `{layer}` couldn't follow, and stay in the earlier file." for layer in carried.stranded
        ]
        for draft in drafts.values():
            draft.fids[:] = 0

    old, foreign = read_edits(db, crs)
    foreign |= {log for log in LOGS if log in container.table_names(db) and not surveys.is_ours(db, log)}
    in_place = result.continues and not source
    flight = result.run.get("flight")
    same_flight = (in_place and result.same_flight) or _is_of(surveys.last_survey(runs), flight)
    related = dict(old) if in_place else {}
    if not in_place and runs and _is_of(runs[-1], flight) and "panels" in old:
        related = renumber_by_place(old, drafts["panels"].table.rows)
    if in_place and same_flight and not inspected:
        related.pop("findings", None)
    carried = carry(related, drafts, same_flight, inspected)
    notes += carried.notes

    # Layers with other ids, or of another plant, belong together: all of them stay, or none.
    unrelated = set() if in_place else set(old) - set(related) - foreign
    outdated = set() if in_place else {log for log in LOGS if surveys.is_ours(db, log)}
    known_flights = {flight, *(run.get("flight") for run in source_runs)} - {None}
    other_surveys = {run["survey"] for run in runs if run["survey"] and run.get("flight") not in known_flights}
    worth_keeping = (
        any(old[layer].has_edits for layer in unrelated)
        or len(other_surveys) > (1 if unrelated else 0)
        or ("findings" in unrelated and not inspected)
        or surveys.has_annotations(db)
    )
    replaced = {*drafts, "runs", *(LOGS if inspected or source else ())}
    for layer in (*KEYS, *LOGS):
        if layer in foreign & replaced:
            notes.append(
                f"The layer `{layer}` wasn't written here by PV Inspection. It is kept as `{_set_aside(db, layer, True)}`."
            )
        elif layer in carried.stranded - foreign:
            notes.append(
                f"Some edits to `{layer}` couldn't follow. The edited layer is kept as `{_set_aside(db, layer, False)}`."
            )
        elif layer in unrelated | outdated and worth_keeping:
            notes.append(
                f"The earlier `{layer}` doesn't match this result. It is kept as `{_set_aside(db, layer, False)}`."
            )
        elif layer in unrelated | outdated:
            container.drop_table(db, layer)
            if layer == "panels":
                notes.append(f"{path.name} held modules that don't match these, and no edits. They are replaced.")

    for layer, draft in drafts.items():
        _store(db, layer, draft, related.get(layer))
    if source:
        surveys.copy_logs(source, db)
    run = surveys.next_run(result.run, runs if in_place else source_runs, inspected, result.same_flight)
    surveys.record(db, run)
    for layer in (*drafts, *(log for log in LOGS if surveys.is_ours(db, log))):
        write_style(db, layer)
    layers = {layer: drafts[layer].table.rows.reset_index(drop=True) for layer in KEYS if frames[layer] is not None}
    return replace(result, **layers, run=run), list(dict.fromkeys(notes))


def write_result(result: Result, path: Path, previous: Path | None = None) -> tuple[Result, list[str]]:
    """Store all of a result or none of it. Returns it as stored, with the user's edits, and what to tell the user.

    Edits follow from `previous`, which is only read, and from the file itself. A layer whose edits can't follow, or
    that another program wrote, is kept under another name.
    """
    with ExitStack() as stack:
        source, source_runs = None, []
        if previous and not (path.exists() and previous.exists() and path.samefile(previous)):
            if result.continues:
                source = stack.enter_context(reading(previous))
                source_runs = _runs(source, previous, LayerError)
        return commit(path, lambda db: _write(db, path, result, source, source_runs))
