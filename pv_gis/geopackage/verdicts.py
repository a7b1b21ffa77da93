"""The user has the last word on findings: what they judged, corrected, drew or deleted outlives the next run."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import count

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from ..schema import DRAWN, GEOMETRY, PICTURES, free_name
from .edits import Draft, carry_cells
from .fingerprints import EMPTY, Edited, fingerprint, first_match
from .table import Table, objects, typed

# Two findings are one if they share this much of their modules. A rejected hot spot must not swallow a dead string.
_SAME_FINDING = 0.5
_UNSEEN = ("resolved", "not_observed")
DELETED_NOTE = "Deleted from the list after an earlier run."


def _cells(rows: pd.DataFrame, name: str) -> np.ndarray:
    """A column that the user may have removed."""
    return objects(rows[name]) if name in rows else np.full(len(rows), None)


def _members(ids: np.ndarray, own_modules: np.ndarray, panels: pd.DataFrame) -> pd.DataFrame:
    """Each finding's row, with each of its modules and how many there are."""
    listed = pd.DataFrame({"id": ids, "module": own_modules}, dtype=object).assign(row=np.arange(len(ids)))
    marked = pd.DataFrame({"id": _cells(panels, "finding_id"), "module": _cells(panels, "panel_id")}, dtype=object)
    members = pd.concat([listed, marked.dropna().merge(listed[["id", "row"]], on="id")])
    members = members[["row", "module"]].dropna().drop_duplicates()
    return members.assign(size=members.groupby("row")["row"].transform("size"))


def _pair(old: Edited, old_panels: pd.DataFrame, draft: Draft, panels: pd.DataFrame, same_flight: bool) -> np.ndarray:
    """The draft's row for each stored finding, and then for each deleted one, or -1.

    A deleted finding is known by the modules that still name it.
    """
    stored, new = old.table.rows, draft.table.rows
    ids, new_ids = _cells(stored, "finding_id"), _cells(new, "finding_id")
    named = set(_cells(old_panels, "finding_id")) - {None, *ids[~old.drawn]} if old.deleted and same_flight else set()
    gone = np.array(sorted(named, key=str), dtype=object)
    ids, modules = np.append(ids, gone), np.append(_cells(stored, "panel_id"), np.full(len(gone), None))
    shared = _members(ids, modules, old_panels).merge(_members(new_ids, _cells(new, "panel_id"), panels), on="module")
    pairs = shared.groupby(["row_x", "row_y", "size_x", "size_y"]).size().reset_index(name="common")
    before, now = pairs["row_x"].to_numpy(), pairs["row_y"].to_numpy()
    overlap = (pairs["common"] / (pairs["size_x"] + pairs["size_y"] - pairs["common"])).to_numpy()

    # History repeats findings that this flight doesn't show under their ids, and no module names those.
    unseen = np.flatnonzero(np.isin(_cells(new, "history"), _UNSEEN))
    repeated = first_match(new_ids[unseen], np.where(old.drawn, "", ids[: len(stored)]))
    before, now = np.append(before, repeated[repeated >= 0]), np.append(now, unseen[repeated >= 0])
    overlap = np.append(overlap, np.ones((repeated >= 0).sum()))

    same_id, alike = ids[before] == new_ids[now], overlap >= _SAME_FINDING
    # A module that fails again after its repair is a new matter.
    closed = np.append(_cells(stored, "history") == "resolved", np.zeros(len(gone), dtype=bool))
    valid = (alike | (same_id & (not same_flight))) & (closed[before] <= np.isin(now, unseen))
    valid &= ~np.append(old.drawn, np.zeros(len(gone), dtype=bool))[before] & ~draft.drawn[now]
    best = np.lexsort((-overlap, ~same_id, before >= len(stored)))
    chosen = pd.DataFrame({"before": before, "now": now}).iloc[best[valid[best]]]
    chosen = chosen.drop_duplicates("now").drop_duplicates("before")
    target = np.full(len(ids), -1)
    target[chosen["before"]] = chosen["now"]
    return target


def _outgrown(old: Edited, draft: Draft, target: np.ndarray) -> np.ndarray:
    """Rejected findings that a new flight shows as another class, or a graver one. They need another look."""
    rows = np.flatnonzero((target >= 0) & (_cells(old.table.rows, "verdict") == "rejected"))
    outgrown = np.zeros(len(target), dtype=bool)
    for name in old.now.columns.intersection(["class", "coa"]):
        fresh = draft.written[name].to_numpy()[target[rows]]
        differs = (fresh != old.written[name].to_numpy()[rows]) & (fresh != old.now[name].to_numpy()[rows])
        outgrown[rows] |= differs & (name == "class" or _cells(draft.table.rows, "coa")[target[rows]] == 3)
    return outgrown


def _moved_along(shapes: np.ndarray, old_panels: pd.DataFrame, panels: pd.DataFrame) -> np.ndarray:
    """Shapes moved as their nearest module has: two flights lie metres apart."""
    target = first_match(_cells(old_panels, "panel_id"), _cells(panels, "panel_id"))
    before, now = old_panels.geometry.to_numpy()[target >= 0], panels.geometry.to_numpy()[target[target >= 0]]
    rows, nearest = shapely.STRtree(before).query_nearest(shapely.centroid(shapes), all_matches=False)
    shifts = np.zeros((len(shapes), 2))
    shifts[rows] = np.subtract(*(shapely.get_coordinates(shapely.centroid(at[nearest])) for at in (now, before)))
    return shapely.transform(shapes, lambda xy: xy + np.repeat(shifts, shapely.get_num_coordinates(shapes), axis=0))


def unique_ids(ids: np.ndarray, taken: Iterable[str]) -> np.ndarray:
    """A finding without an id gets the next of U-1, U-2 and so on, and a copy of another gets a suffix."""
    used, unique, named = {str(name) for name in taken}, ids.copy(), set(ids)
    numbered = (name for number in count(1) if (name := f"U-{number}") not in named and name not in used)
    for row, name in enumerate(ids):
        if not name:
            unique[row] = next(numbered)
        elif name in used:
            unique[row] = free_name(str(name), [*used, *map(str, ids)])
        used.add(unique[row])
    return unique


def _append(old: Edited, draft: Draft, rows: np.ndarray, changes: dict[str, np.ndarray]) -> None:
    """Add stored findings to the draft as they stand, but for `changes`. Their edits stay edits."""
    stored, drawn, types = old.table.rows.iloc[rows], old.drawn[rows], draft.table.types
    spelling = {draft.column(name, sql_type): name for name, sql_type in old.table.types.items()}
    cells = {name: _cells(stored, spelling.get(name, name)) for name in types} | changes
    cells["source"] = np.where(drawn, DRAWN, cells["source"])
    for name in PICTURES:
        cells[name] = np.array([value if isinstance(value, bytes) else None for value in cells[name]], dtype=object)

    # Copies of the drawn ones, made by history or carried from --previous, give way to the originals.
    new = draft.table.rows
    copies = draft.drawn | np.isin(_cells(new, "history"), _UNSEEN)
    only_drawn = set(cells["finding_id"][drawn]) - set(_cells(old.table.rows, "finding_id")[~old.drawn])
    stay = ~(copies & np.array([name in only_drawn for name in _cells(new, "finding_id")], dtype=bool))
    cells["finding_id"] = unique_ids(cells["finding_id"], _cells(new, "finding_id")[stay])

    joined = {name: typed(np.append(objects(new[name])[stay], cells[name]), types[name]) for name in types}
    shapes = np.append(new.geometry.to_numpy()[stay], cells[GEOMETRY])
    draft.table = Table(gpd.GeoDataFrame(joined, geometry=gpd.array.from_shapely(shapes, new.crs)), types)
    added = fingerprint(draft.table.rows.iloc[stay.sum() :])
    for ours, name in (spelling | {GEOMETRY: GEOMETRY}).items():
        if ours != "finding_id":
            added[ours] = np.where(old.changed[name].iloc[rows], old.written[name].iloc[rows], added[ours])
    draft.written = pd.concat([draft.written[stay], added], ignore_index=True)
    draft.drawn = np.append(draft.drawn[stay], drawn)
    draft.fids = np.append(draft.fids[stay], stored.index)


def carry_findings(
    old: Edited, old_panels: pd.DataFrame, draft: Draft, panels: pd.DataFrame, same_flight: bool, inspected: bool
) -> tuple[bool, list[str]]:
    """Bring the user's work into the draft. Returns whether all of it could follow, and what to tell them."""
    target, deleted = np.split(_pair(old, old_panels, draft, panels, same_flight), [len(old.drawn)])
    draft.fids[target[target >= 0]] = old.table.rows.index[target >= 0]
    notes = []

    outgrown = np.zeros(len(target), dtype=bool) if same_flight else _outgrown(old, draft, target)
    heeded = old
    if outgrown.any():
        heeded = replace(old, changed=old.changed.assign(verdict=old.changed["verdict"] & ~outgrown))
        notes.append(
            f"Rejected findings that look different in this flight, and are to be checked again: {outgrown.sum()}."
        )
    stuck = carry_cells("findings", heeded, draft, target, same_flight) & (target >= 0)

    if (returned := deleted[deleted >= 0]).size:
        draft.put("verdict", returned, "rejected", EMPTY)
        draft.put("note", returned, DELETED_NOTE, EMPTY)
        notes.append(f"Findings that you had deleted are listed as rejected: {returned.size}.")

    rows = np.flatnonzero((target < 0) & (old.touched | (not inspected)))
    if rows.size:
        stored = old.table.rows.iloc[rows]
        changes = {GEOMETRY: stored.geometry.to_numpy()}
        if not same_flight:
            changes[GEOMETRY] = _moved_along(changes[GEOMETRY], old_panels, panels)
        if inspected and not same_flight:
            closed = _cells(stored, "history") == "resolved"
            changes["history"] = np.where(closed, *_UNSEEN).astype(object)
            changes["resolved_earlier"] = np.where(closed, np.array(True, object), np.array(None))
        _append(old, draft, rows, changes)
        if inspected:
            notes.append(
                f"Findings that you added or edited stay listed, though this run didn't find them: {rows.size}."
            )
    return not (stuck.any() or outgrown.any() or old.deleted > len(deleted)), notes
