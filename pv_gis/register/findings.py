"""The `findings` layer: a row for each track of the history, joined with the user's work on it.

A row and the sightings of its track have the same `finding_key`.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

from ..schema import DRAWN, EVIDENCE, GEOMETRY, GRADES, LAYERS, MISSING, NEW, NOT_OBSERVED, PICTURES, PLACE, RESOLVED
from .decisions import DECISION, counts, has_users_work, is_open
from .grades import Grader, grade_rows, move_typed_grades
from .history import Track
from .places import Places
from .rows import Row, changed, propose, remember, set_aside
from .sightings import link

DELETED_NOTE = "Deleted from the list after an earlier run."
# A finding without a CoA is not yet known to be harmless, so it is listed between 1 and 2.
UNGRADED_RANK = 1.5


def _take_in_edits(rows: list[Row], new_keys: Iterator[int], grader: Grader) -> None:
    """Give typed values a home, and make each row that has no key of its own a drawn finding."""
    keys = {None}
    for row in rows:
        if row["finding_key"] in keys:  # It was drawn, or pasted with the key of its original.
            row |= dict.fromkeys(("survey", "history", "resolved_earlier", "part_of"))
            row |= {"finding_key": next(new_keys), "source": DRAWN, "verdict": row["verdict"] or "confirmed"}
            row |= {"members": [], "baseline": {name: row["baseline"].get(name) for name in (*PLACE, *GRADES)}}
        keys.add(row["finding_key"])
        move_typed_grades(row, grader)
        if row["source"] != DRAWN and row["baseline"]:
            set_aside(row, [*EVIDENCE, "history"])


def _pair(tracks: list[Track], rows: dict[int, Row], worked_on: set[int]) -> list[int | None]:
    """Choose the `finding_key` of each track: that of its latest sighting which has one. Open tracks choose first."""
    keys: list[int | None] = [None] * len(tracks)
    taken: set[int | None] = {None}
    for position in reversed(range(len(tracks))):
        free = [each["finding_key"] for each in tracks[position].sightings if each["finding_key"] not in taken]
        # Of findings that prove to be one, the one that a person worked on goes on.
        preferred = [key for key in free if key in worked_on] or free
        keys[position] = preferred[-1] if preferred else None
        taken.add(keys[position])
    # A finding that was part of another gets its row back when that falls apart.
    absorbed = [row for key, row in rows.items() if row["part_of"] and key not in taken]
    unpaired = [position for position, key in enumerate(keys) if key is None]
    for now, then in link(absorbed, [tracks[position].latest for position in unpaired]).heirs.items():
        keys[unpaired[now]] = absorbed[then]["finding_key"]
    return keys


def _new_row(track: Track, old_key: int | None, key: int) -> Row:
    """Start the row of a track. A key without a row was deleted, which rejects what the last survey showed."""
    row = dict.fromkeys([*LAYERS["findings"], GEOMETRY]) | {"finding_key": key, "baseline": {}}
    was_deleted = old_key is not None and track.sightings[-1]["finding_key"] == old_key
    if was_deleted and track.history != RESOLVED:
        row |= {"verdict": "rejected", "note": DELETED_NOTE}
    return row


def _show_track(row: Row, track: Track, places: Places) -> None:
    if row["class"] in (None, row["baseline"].get("detected_class")):
        row["class"] = track.latest["detected_class"]
    row |= {name: track.latest[name] for name in (*EVIDENCE, *PICTURES, "survey", "members")}
    row |= {"history": track.history, "resolved_earlier": track.resolved_earlier or None, "part_of": None}
    propose(row, places.describe(row["members"]))


def _show_drawn(rows: list[Row], places: Places, latest_survey: int | None) -> None:
    for row, members in zip(rows, places.of_drawn(rows), strict=True):
        row["members"] = members
        propose(row, places.describe(members, row[GEOMETRY]))
        row["survey"] = row["survey"] or latest_survey
        if row["history"] != RESOLVED:  # No survey can resolve what a person saw, so that is left to them.
            row["history"] = NEW if row["survey"] == latest_survey else NOT_OBSERVED


def _show_trackless(rows: list[Row], hosts: list[Row], places: Places) -> None:
    """Update rows that a person worked on and that have no track: part of one of the `hosts` now, or long resolved."""
    was_open = [row for row in rows if row["history"] != RESOLVED]
    for row in rows:
        row |= {"members": places.existing(row["members"]), "history": RESOLVED, "resolved_earlier": True}
        row["part_of"] = None
        if row["members"]:
            propose(row, places.describe(row["members"]))
    for position, host in link(hosts, was_open).closest.items():
        was_open[position] |= {"history": hosts[host]["history"], "resolved_earlier": None}
        was_open[position]["part_of"] = hosts[host]["finding_id"]


def _name(rows: list[Row], places: Places) -> None:
    """Give each row an id of its own: F-, S- or M- and its first module, or U- and a number for a drawn one."""
    present = {row["finding_id"] for row in rows}
    numbered = (name for number in count(1) if (name := f"U-{number}") not in present)

    def claim_on_name(row: Row) -> tuple[bool, ...]:
        return row["finding_id"] is None, row["source"] == DRAWN, bool(changed(row, ["finding_id"]))

    taken: set[str] = set()
    for row in sorted(rows, key=claim_on_name):
        name = row["finding_id"]
        if name is None and (row["source"] == DRAWN or not row["members"]):
            name = next(numbered)
        elif name is None:
            prefix = "M" if row["detected_class"] == MISSING else "F" if len(row["members"]) == 1 else "S"
            name = f"{prefix}-{places.first_id(row['members'])}"
        while name in taken:
            name += "+"
        if row["finding_id"] is None:
            row["baseline"]["finding_id"] = name
        row["finding_id"] = name
        taken.add(name)


def _gravest_first(row: Row) -> tuple[object, ...]:
    sizes = (-(row[name] or 0) for name in ("loss_modules", "delta_t_k", "spot_excess"))
    return -(row["coa"] or UNGRADED_RANK), *sizes, row["finding_id"]


def update_findings(
    rows: list[Row], tracks: list[Track], places: Places, latest_survey: int | None, grader: Grader
) -> tuple[list[Row], dict[int, Row]]:
    """Bring the rows of `findings` up to date with the `tracks` and with what a person has changed.

    Returns the rows, gravest first, and the row of each listed sighting by the sighting's `fid`.
    """
    used = [row["finding_key"] or 0 for row in (*rows, *(each for track in tracks for each in track.sightings))]
    new_keys = count(1 + max(used, default=0))
    _take_in_edits(rows, new_keys, grader)
    drawn = [row for row in rows if row["source"] == DRAWN]
    unclaimed = {row["finding_key"]: row for row in rows if row["source"] != DRAWN}
    worked_on = {key for key, row in unclaimed.items() if has_users_work(row)}

    tracked: list[Row] = []
    row_of_sighting: dict[int, Row] = {}
    for track, key in zip(tracks, _pair(tracks, unclaimed, worked_on), strict=True):
        if key in worked_on or not track.resolved_earlier:
            row = unclaimed.pop(key, None) or _new_row(track, key, next(new_keys))
            _show_track(row, track, places)
            tracked.append(row)
            row_of_sighting |= {sighting["fid"]: row for sighting in track.sightings}
    trackless = [row for key, row in unclaimed.items() if key in worked_on]
    rows = [*tracked, *drawn, *trackless]
    _show_drawn(drawn, places, latest_survey)
    _name(rows, places)
    _show_trackless(trackless, [row for row in tracked if is_open(row)], places)
    grade_rows(rows, grader)
    for row in rows:
        remember(row, (*EVIDENCE, *GRADES, *DECISION, "history", "needs_review"))
    return sorted(rows, key=_gravest_first), row_of_sighting


def ids_by_module(rows: list[Row]) -> dict[int, str]:
    """Name each module's open finding. Of several: one that counts, that this survey saw, that the product found."""
    ranked = sorted(rows, key=lambda row: (not counts(row), row["history"] == NOT_OBSERVED, row["source"] == DRAWN))
    return {key: row["finding_id"] for row in reversed(ranked) if is_open(row) for key in row["members"]}
