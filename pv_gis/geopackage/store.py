"""Inside the transaction: which stored layers a result continues, replaces or sets aside."""

from __future__ import annotations

import sqlite3
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..register.result import Result
from ..schema import KEYS, free_name
from . import container, surveys
from .edits import Draft, renumber_by_place
from .fingerprints import Edited, forget_fingerprints, save_fingerprints
from .merge import carry, read_edits
from .styles import hand_styles_on, write_style
from .surveys import LOGS, Run
from .table import Table, tabulate

_FOREIGN = "The layer `{}` wasn't written here by PV Inspection. It is kept as `{}`."
_STRANDED = "Some edits to `{}` couldn't follow into the new result. The edited layer is kept as `{}`."
_CORRECTED = "The layer `{}` as you edited it is kept as `{}`."
_UNRELATED = "The earlier `{}` doesn't belong with this result. It is kept as `{}`."
_REPLACED = "The GeoPackage held a result that doesn't match this one, and no edits. That result is replaced."
_LEFT_BEHIND = "Some edits to `{}` couldn't follow, and stay in the earlier file."


@dataclass(frozen=True)
class Earlier:
    """The survey that a result continues, where that is in another file."""

    db: sqlite3.Connection
    runs: list[Run]


def _is_of(run: Run, flight: str | None) -> bool:
    return flight is not None and run.get("flight") == flight


def _holds_more(
    db: sqlite3.Connection, runs: list[Run], unrelated: list[Edited], run: Run, earlier: Earlier | None
) -> bool:
    """Whether replacing what is in the file would lose more than one run can make again."""
    going_on = [run, *(earlier.runs if earlier else [])]
    others = {old["survey"] for old in runs if not any(_is_of(old, new.get("flight")) for new in going_on)} - {None}
    is_register = len(others) > (1 if unrelated else 0)
    annotated = surveys.edited_rows(db) - (surveys.edited_rows(earlier.db) if earlier else set())
    return is_register or bool(annotated) or any(layer.has_edits for layer in unrelated)


def _set_aside(db: sqlite3.Connection, layer: str, reason: str) -> str:
    """Give a layer a free name, and return the sentence that says so."""
    name = free_name(f"{layer}_kept", container.table_names(db))
    container.rename_table(db, layer, name, views_follow=reason == _FOREIGN)
    hand_styles_on(db, layer, name, move=reason == _FOREIGN)
    forget_fingerprints(db, layer)
    return reason.format(layer, name)


def _write_layer(db: sqlite3.Connection, layer: str, draft: Draft, replaced: Edited | None) -> None:
    """Features and columns keep their numbers, by which QGIS saves the edits that it still holds."""
    types, fids, last_fid = draft.table.types, np.zeros_like(draft.fids), 0
    if replaced:
        types = {name: types[name] for name in replaced.table.types if name in types} | types
        fids, last_fid = draft.fids.copy(), replaced.table.rows.index.to_numpy().max(initial=0)
    fids[fids == 0] = last_fid + 1 + np.arange((fids == 0).sum())
    container.write_table(db, layer, Table(draft.table.rows.set_axis(fids), types), multipart=layer == "findings")
    save_fingerprints(db, layer, draft.written[~draft.drawn])
    write_style(db, layer)


def _make_room(
    db: sqlite3.Connection, runs: list[Run], result: Result, drafts: dict[str, Draft], earlier: Earlier | None
) -> tuple[dict[str, Edited], list[str]]:
    """Carry the file's edits into the drafts and put away what would be lost. Returns the layers that go on."""
    inspected, flight = result.findings is not None, result.run.get("flight")
    in_place = result.continues and not earlier
    same_flight = result.same_flight if in_place else _is_of(surveys.last_survey(runs), flight)
    old, foreign = read_edits(db, result.panels.crs, inspected)
    related = {}
    if in_place:
        related = {name: layer for name, layer in old.items() if name != "findings" or inspected or not same_flight}
    elif runs and _is_of(runs[-1], flight) and "panels" in old:
        related = renumber_by_place(old, drafts["panels"].table.rows)
    stranded, notes = carry(related, drafts, same_flight, inspected)

    logs = {log for log in LOGS if surveys.is_ours(db, log)}
    foreign |= set(LOGS).intersection(container.table_names(db)) - logs
    needed = {*drafts, *(LOGS if inspected or earlier else ["runs"])}
    reasons = dict.fromkeys(stranded, _STRANDED) | dict.fromkeys(foreign & needed, _FOREIGN)
    if reasons.get("panels") == _STRANDED and result.panels.get("origin", pd.Series()).isin(["given"]).any():
        reasons["panels"] = _CORRECTED  # it may be what was given, and then its shapes did follow
    if not in_place:
        # The layers of another plant and its logs belong together: all of them stay, or none.
        unrelated = {name: layer for name, layer in old.items() if name not in (*related, *foreign)}
        loses_findings = "findings" in unrelated and not inspected
        if loses_findings or _holds_more(db, runs, list(unrelated.values()), result.run, earlier):
            reasons |= dict.fromkeys([*unrelated, *logs], _UNRELATED)
        else:
            for layer in (*unrelated, *logs):
                container.drop_table(db, layer)
                forget_fingerprints(db, layer)
            notes += [_REPLACED] * ("panels" in unrelated and len(unrelated["panels"].drawn) > 0)
    return related, notes + [_set_aside(db, layer, reasons[layer]) for layer in (*KEYS, *LOGS) if layer in reasons]


def store_result(
    db: sqlite3.Connection, runs: list[Run], result: Result, earlier: Earlier | None
) -> tuple[Result, list[str]]:
    """Write a result into a file that has had these runs."""
    container.prepare(db)
    inspected = result.findings is not None
    made = [layer for layer in KEYS if getattr(result, layer) is not None]
    drafts = {layer: Draft.of(tabulate(layer, getattr(result, layer))) for layer in made}
    notes: list[str] = []
    if earlier:
        old = read_edits(earlier.db, result.panels.crs, inspected)[0]
        stranded, notes = carry(old, drafts, result.same_flight, inspected)
        notes += map(_LEFT_BEHIND.format, stranded)
        for draft in drafts.values():
            draft.fids[:] = 0
    related, own_notes = _make_room(db, runs, result, drafts, earlier)
    for layer, draft in drafts.items():
        _write_layer(db, layer, draft, related.get(layer))

    for log in LOGS:
        if earlier and surveys.is_ours(earlier.db, log):
            container.copy_table(earlier.db, db, log)
    before = earlier.runs if earlier else runs if result.continues else []
    run = surveys.next_run(result.run, before, inspected, result.same_flight)
    surveys.record(db, run)
    layers = {layer: drafts[layer].table.rows.reset_index(drop=True) for layer in made}
    return replace(result, **layers, run=run), list(dict.fromkeys(notes + own_notes))
