"""The `findings` layer: a row for each fault that the history has, joined with the user's work on it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from ..findings.grading import GRADES
from ..schema import DRAWN, EVIDENCE, GEOMETRY, LAYERS, MISSING, NEW, NOT_OBSERVED, PICTURES, PLACE, RESOLVED, TYPED_IN
from ..thermal.standard import Standard
from .baselines import Row, baseline_of, has_own_values, is_reshaped, propose, set_aside, typed_over
from .decisions import DECISION, apply_decisions, counts, move_typed_grades, note_decision
from .history import Track
from .places import Places
from .sightings import link

DELETED_NOTE = "Deleted from the list after an earlier run."
_PRODUCT_COLUMNS = [name for name in LAYERS["findings"] if name not in TYPED_IN]
_STATE = ("survey", "history", "resolved_earlier", "part_of")


@dataclass(frozen=True)
class Listing:
    """The rows of `findings`, and what the other layers say of them."""

    rows: list[Row]
    of_sighting: dict[int, Row]  # by the sighting's `fid`
    of_module: dict[int, str]  # the `finding_id` by `module_key`


def has_users_work(row: Row) -> bool:
    """Whether a person has drawn the finding, or put anything into its row."""
    baseline = baseline_of(row)
    return (
        row["source"] == DRAWN
        or row["class"] != baseline.get("detected_class")
        or has_own_values(row, _PRODUCT_COLUMNS)
        or bool(typed_over(row, baseline, ["finding_id", *PLACE, *GRADES, *EVIDENCE]))
        or is_reshaped(row, baseline)
    )


def _adopt(rows: list[Row], keys: Iterator[int], module_watts: float | None) -> list[Row]:
    """Take in what a person did to the rows. Returns each one's baseline.

    A row without a key of its own was drawn or pasted, and is all theirs.
    """
    baselines, seen = [], {None}
    for row in rows:
        baseline = baseline_of(row)
        if row["finding_key"] in seen:
            row |= {"finding_key": next(keys), "source": DRAWN, "verdict": row["verdict"] or "confirmed"}
            row |= dict.fromkeys(_STATE)
            baseline = {name: baseline.get(name) for name in (*PLACE, *GRADES)}
        seen.add(row["finding_key"])
        move_typed_grades(row, baseline, module_watts)
        if row["source"] != DRAWN and baseline:
            set_aside(row, typed_over(row, baseline, [*EVIDENCE, "history"]))
            note_decision(row, baseline)
        baselines.append(baseline)
    return baselines


def _pair(tracks: list[Track], rows: dict[int, Row], baselines: dict[int, Row]) -> list[int | None]:
    """The `finding_key` for each track: that of its latest sighting which has one. Open tracks choose first."""
    keys: list[int | None] = [None] * len(tracks)
    taken: set[int | None] = {None}
    for position in reversed(range(len(tracks))):
        free = [row["finding_key"] for row in tracks[position].sightings if row["finding_key"] not in taken]
        # Of findings that prove to be one, the one that a person worked on goes on.
        worked_on = [key for key in free if key in rows and has_users_work(rows[key])]
        keys[position] = (worked_on or free or [None])[-1]
        taken.add(keys[position])
    # A finding that was part of another gets its row back when that falls apart.
    absorbed = [key for key, row in rows.items() if row["part_of"] and key not in taken]
    unpaired = [position for position, key in enumerate(keys) if key is None]
    heirs = link([baselines[key] for key in absorbed], [tracks[position].latest for position in unpaired]).heirs
    for now, then in heirs.items():
        keys[unpaired[now]] = absorbed[then]
    return keys


def _show_track(row: Row, baseline: Row, track: Track, places: Places) -> None:
    if row["class"] in (None, baseline.get("detected_class")):
        row["class"] = track.latest["detected_class"]
    row |= {name: track.latest[name] for name in (*EVIDENCE, *PICTURES, "survey")}
    row |= {"history": track.history, "resolved_earlier": track.resolved_earlier or None, "part_of": None}
    baseline["members"] = track.latest["members"]
    propose(row, baseline, places.describe(baseline["members"]))


def _show_drawn(row: Row, baseline: Row, places: Places, latest_survey: int | None) -> None:
    named = row["panel_id"] if typed_over(row, baseline, ["panel_id"]) else None
    if named or is_reshaped(row, baseline) or "members" not in baseline:
        baseline["members"] = places.under(row, named)
    baseline["members"] = [key for key in baseline["members"] if key in places.existing]
    propose(row, baseline, places.describe(baseline["members"], row[GEOMETRY]))
    row["survey"] = row["survey"] or latest_survey
    # No survey can resolve what a person saw, so that is left to them.
    row["history"] = RESOLVED if row["history"] == RESOLVED else NEW if row["survey"] == latest_survey else NOT_OBSERVED


def _show_leftovers(leftovers: list[Row], current: list[Row], baselines: dict[int, Row], places: Places) -> None:
    """Rows that a person worked on and that have no track: they are part of a larger finding now, or long resolved."""
    hosts = [row for row in current if row["history"] != RESOLVED]
    was_open = [row for row in leftovers if row["history"] != RESOLVED]
    faults = [[baselines[row["finding_key"]] for row in rows] for rows in (hosts, was_open)]
    closest = link(*faults).closest
    for row in leftovers:
        baseline = baselines[row["finding_key"]]
        baseline["members"] = [key for key in baseline["members"] if key in places.existing]
        propose(row, baseline, places.describe(baseline["members"]) if baseline["members"] else {})
        row |= {"history": RESOLVED, "resolved_earlier": True, "part_of": None}
    for position, host in closest.items():
        was_open[position] |= {"history": hosts[host]["history"], "resolved_earlier": None}
        was_open[position]["part_of"] = hosts[host]["finding_id"]


def _name(rows: list[Row], baselines: dict[int, Row], places: Places) -> None:
    """Give each row an id of its own: F-, S- or M- and its first module, or U- and a number for a drawn one."""
    taken: set[str] = set()
    present = {row["finding_id"] for row in rows}
    numbered = (name for number in count(1) if (name := f"U-{number}") not in present)
    for row in sorted(rows, key=lambda row: (row["finding_id"] is None, row["source"] == DRAWN)):
        baseline, name = baselines[row["finding_key"]], row["finding_id"]
        if name is None and (row["source"] == DRAWN or not baseline["members"]):
            name = next(numbered)
        elif name is None:
            prefix = "M" if row["detected_class"] == MISSING else "F" if len(baseline["members"]) == 1 else "S"
            name = f"{prefix}-{places.first_id(baseline['members'])}"
        while name in taken:
            name += "+"
        if row["finding_id"] is None:
            baseline["finding_id"] = name
        row["finding_id"] = name
        taken.add(name)


def update_findings(
    rows: list[Row],
    tracks: list[Track],
    places: Places,
    latest_survey: int | None,
    standard: Standard,
    watts: float | None,
) -> Listing:
    """Bring the rows of `findings` up to date with the `tracks` and with what a person has changed."""
    used = [row["finding_key"] or 0 for row in (*rows, *(row for track in tracks for row in track.sightings))]
    new_keys = count(1 + max(used, default=0))
    adopted = _adopt(rows, new_keys, watts)
    by_key = {row["finding_key"]: row for row in rows}
    baselines = dict(zip(by_key, adopted, strict=True))
    drawn = [row for row in rows if row["source"] == DRAWN]
    unclaimed = {key: row for key, row in by_key.items() if row["source"] != DRAWN}
    worked_on = {key for key, row in unclaimed.items() if has_users_work(row)}

    current: list[Row] = []
    of_sighting: dict[int, Row] = {}
    for track, key in zip(tracks, _pair(tracks, unclaimed, baselines), strict=True):
        row = unclaimed.pop(key, None)
        if track.resolved_earlier and key not in worked_on:
            continue
        if row is None:
            # Deleting a finding rejects what its survey showed, and nothing that a later one shows.
            was_deleted = key is not None and track.sightings[-1]["finding_key"] == key and track.history != RESOLVED
            row = dict.fromkeys([*LAYERS["findings"], GEOMETRY]) | {"finding_key": next(new_keys)}
            row |= {"verdict": "rejected", "note": DELETED_NOTE} if was_deleted else {}
        _show_track(row, baselines.setdefault(row["finding_key"], {}), track, places)
        baselines[row["finding_key"]]["detected_class"] = row["detected_class"]
        current.append(row)
        of_sighting |= {sighting["fid"]: row for sighting in track.sightings}
    for row in drawn:
        _show_drawn(row, baselines[row["finding_key"]], places, latest_survey)
    leftovers = [row for key, row in unclaimed.items() if key in worked_on]
    rows = [*current, *drawn, *leftovers]
    _name(rows, baselines, places)
    _show_leftovers(leftovers, current, baselines, places)

    apply_decisions(rows, [baselines[row["finding_key"]] for row in rows], standard, watts)
    for row in rows:
        written = {name: row[name] for name in (*EVIDENCE, *GRADES, *DECISION, "history", "needs_review")}
        row["baseline"] = json.dumps(baselines[row["finding_key"]] | written, ensure_ascii=False, sort_keys=True)
    return Listing(sorted(rows, key=gravest_first), of_sighting, _ids_by_module([*current, *drawn], baselines))


def gravest_first(row: Row) -> tuple[object, ...]:
    # A finding without a class of abnormality is not yet known to be harmless.
    sizes = (-(row[name] or 0) for name in ("loss_modules", "delta_t_k", "spot_excess"))
    return -(row["coa"] or 1.5), *sizes, row["finding_id"]


def _ids_by_module(rows: list[Row], baselines: dict[int, Row]) -> dict[int, str]:
    """Each module's open finding. Of several: one that counts, that this survey saw, and that the product found."""
    ranked = sorted(rows, key=lambda row: (counts(row), row["history"] != NOT_OBSERVED, row["source"] != DRAWN))
    return {
        key: row["finding_id"]
        for row in ranked
        if row["history"] != RESOLVED
        for key in baselines[row["finding_key"]]["members"]
    }
