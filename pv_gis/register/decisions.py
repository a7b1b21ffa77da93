"""What a person decided about a finding, how long that holds, and the grades that follow from it."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pandas as pd

from ..findings.grading import GRADES, grade
from ..schema import DRAWN, EVIDENCE, OVERRIDES, RESOLVED
from ..thermal.standard import Standard
from .baselines import Row, parsed, records, set_aside, typed_over
from .history import WORSE_SHARE, is_warmer, loses_more

DECISION = ("verdict", "class", *OVERRIDES.values())
# Giving a finding one of these classes rejects it.
NO_FAULT = ("normal", "glint", "good")
# The keys of `grades` that are no class: as it stands, as detected without a verdict, and for any other class.
SHOWN, UNJUDGED, OTHER = "_shown", "_unjudged", "other"
_FACTS = [*EVIDENCE, "class", "verdict", "modules", "tables"]
_JUDGED_FACTS = ("survey", "modules", "delta_t_k", "delta_t_norm_k")


def verdict_in_force(row: Row) -> str | None:
    """The verdict that counts: none once the finding has outgrown it."""
    if row["needs_review"]:
        return None
    return "rejected" if row["class"] in NO_FAULT else str(row["verdict"] or "").strip().lower() or None


def class_in_force(row: Row) -> str | None:
    return row["detected_class"] if row["needs_review"] else row["class"]


def counts(row: Row) -> bool:
    """Whether a finding is in the totals."""
    return verdict_in_force(row) != "rejected" and row["history"] != RESOLVED and not row["part_of"]


def is_decided(row: Row) -> bool:
    return row["class"] != row["detected_class"] or any(row[name] is not None for name in DECISION if name != "class")


def move_typed_grades(row: Row, baseline: Row, module_watts: float | None) -> None:
    """Move a grade, loss or action that a person typed over the product's to its override.

    The form fills them in too, from the column `grades`, and that is no typing.
    """
    looked_up = {name: entry for name, entry in parsed(row["grades"], {}).items() if isinstance(entry, list)}
    entries = {name: dict(zip(GRADES, entry, strict=True)) for name, entry in looked_up.items()}
    typed = typed_over(row, baseline, GRADES)
    # The form writes all of an entry at once, so its action tells which one that was.
    from_form = [entry for entry in entries.values() if row["action"] in (entry["action"], row["action_override"])]
    if any(row[name] != baseline.get(name) for name in (*DECISION, "needs_review")):
        typed = min((typed_over(row, entry, typed) for entry in from_form), key=len, default=typed)
    else:
        typed = typed_over(row, entries.get(SHOWN, {}), typed)
    row.update({OVERRIDES[name]: row[name] for name in typed if name in OVERRIDES})
    if "loss_modules" in typed and row["loss_kw"] == baseline.get("loss_kw"):
        set_aside(row, ["loss_modules"])
        if module_watts:
            row["loss_kw_override"] = round(row["loss_modules"] * module_watts / 1000, 4)


def note_decision(row: Row, baseline: Row) -> None:
    """Remember what the row showed when a person last decided: by changing their entries, or clearing the flag."""
    cleared = baseline.get("needs_review") and not row["needs_review"]
    if cleared or any(row[name] != baseline.get(name) for name in DECISION):
        baseline["judged_on"] = baseline.get("showed")


def _has_outgrown(judged: Row, now: Row) -> bool:
    grew = now["modules"] > (1 + WORSE_SHARE) * judged["modules"]
    # A spot without temperatures has no grade, and only a safety matter is worse than what was suspected.
    graver = (now["coa"] or 0) > (judged["coa"] or 2)
    return grew or graver or loses_more(judged, now) or (now["survey"] != judged["survey"] and is_warmer(judged, now))


def _facts(rows: Sequence[Row]) -> pd.DataFrame:
    return pd.DataFrame([[row.get(name) for name in _FACTS] for row in rows], columns=_FACTS, dtype=object)


def with_loss_share(sightings: list[Row], standard: Standard) -> list[Row]:
    """Add the share of a module's power that each sighting loses, by which surveys are compared."""
    facts = _facts([row | {"class": row["detected_class"], "verdict": "confirmed"} for row in sightings])
    shares = grade(facts, standard, None)["loss_modules"].fillna(0)
    return [row | {"loss_share": share} for row, share in zip(sightings, shares, strict=True)]


def grade_tables(rows: Sequence[Row], standard: Standard, module_watts: float | None) -> list[dict[str, Row]]:
    """For each finding, its grades as detected, as it now stands, and if it were confirmed in any class."""
    classes = [*dict.fromkeys(rule.kind for rule in standard.rules), OTHER]
    facts = _facts(rows)
    cases = {
        UNJUDGED: facts.assign(verdict=None, **{"class": facts["detected_class"]}),
        SHOWN: facts.assign(verdict=[verdict_in_force(row | {"needs_review": False}) for row in rows]),
        **{name: facts.assign(verdict="confirmed", **{"class": name}) for name in classes},
    }
    grades = records(grade(pd.concat(cases.values(), ignore_index=True), standard, module_watts))
    return [dict(zip(cases, grades[position :: len(rows)], strict=True)) for position in range(len(rows))]


def _flag_for_review(row: Row, baseline: Row, table: dict[str, Row]) -> None:
    detected = table.get(row["detected_class"], table[OTHER])
    showed = {name: row[name] for name in _JUDGED_FACTS}
    showed |= {"coa": detected["coa"], "loss_share": (detected["loss_modules"] or 0) / (row["modules"] or 1)}
    is_open = row["history"] != RESOLVED and not row["part_of"]
    judged = baseline.get("judged_on") or showed
    row["needs_review"] = is_open and row["source"] != DRAWN and is_decided(row) and _has_outgrown(judged, showed)
    baseline |= {"showed": showed, "judged_on": judged if is_decided(row) else None}


def _with_overrides(grades: Row, row: Row, module_watts: float | None) -> Row:
    own = {name: row[override] for name, override in OVERRIDES.items() if row[override] is not None}
    if "loss_kw" in own and module_watts:
        own["loss_modules"] = round(own["loss_kw"] * 1000 / module_watts, 4)
    return grades | own


def _grades_in_force(row: Row, table: dict[str, Row], module_watts: float | None) -> Row:
    """A finding that needs review counts as detected, but never as less grave than its user said it was."""
    theirs = _with_overrides(table[SHOWN], row, module_watts)
    if not row["needs_review"]:
        return theirs
    was_rejected = verdict_in_force(row | {"needs_review": False}) == "rejected"
    if not was_rejected and (theirs["coa"] or 0) > (table[UNJUDGED]["coa"] or 0):
        return table[UNJUDGED] | {"coa": theirs["coa"], "action": theirs["action"]}
    return table[UNJUDGED]


def _count_losses_once(rows: list[Row], baselines: list[Row], module_watts: float | None) -> None:
    """Where findings overlap, each module loses what the worst of them says, and the first in line counts it."""

    def has_own_loss(row: Row) -> bool:
        return row["loss_kw_override"] is not None and not row["needs_review"]

    def place_in_line(pair: tuple[Row, Row]) -> tuple[Any, ...]:
        row = pair[0]
        is_doubtful = bool(row["maybe_seam"]) and verdict_in_force(row) != "confirmed"
        return not has_own_loss(row), is_doubtful, row["source"] == DRAWN, -len(pair[1]["members"])

    lost: dict[int, float] = defaultdict(float)
    for row, baseline in sorted(zip(rows, baselines, strict=True), key=place_in_line):
        members = baseline["members"]
        if not row["loss_modules"] or not members:
            continue
        share = row["loss_modules"] / len(members)
        counted = sum(min(share, lost[key]) for key in members)
        lost.update({key: max(share, lost[key]) for key in members})
        if counted and not has_own_loss(row):
            row["loss_modules"] = round(max(row["loss_modules"] - counted, 0), 4)
            row["loss_kw"] = round(row["loss_modules"] * module_watts / 1000, 4) if module_watts else None


def form_grades(row: Row, table: dict[str, Row], module_watts: float | None) -> str:
    """The column `grades`, in which the form looks up a finding's grades as soon as its class or verdict changes."""
    entries: Row = {name: [grades[column] for column in GRADES] for name, grades in table.items()}
    state = {"_decided": f"{row['verdict'] or ''}|{row['class'] or ''}", "_flagged": int(bool(row["needs_review"]))}
    return json.dumps(entries | state | {"_watts": module_watts}, ensure_ascii=False)


def drawn_grades(standard: Standard, module_watts: float | None) -> str:
    """The column `grades` for a finding that a person has just drawn, until its modules are known."""
    row = dict.fromkeys([*_FACTS, "needs_review"]) | {"source": DRAWN}
    return form_grades(row, grade_tables([row], standard, module_watts)[0], module_watts)


def apply_decisions(rows: list[Row], baselines: list[Row], standard: Standard, module_watts: float | None) -> None:
    """Set each row's `needs_review`, grades, loss and action. A finding that doesn't count has no loss."""
    tables = grade_tables(rows, standard, module_watts)
    for row, baseline, table in zip(rows, baselines, tables, strict=True):
        _flag_for_review(row, baseline, table)
        grades = _grades_in_force(row, table, module_watts)
        row |= {name: grades[name] for name in GRADES}
        if not counts(row):
            row |= {"loss_kw": None, "loss_modules": None}
    _count_losses_once(rows, baselines, module_watts)
    for row, table in zip(rows, tables, strict=True):
        # The form applies overrides by itself, and needs the product's grades for when one is cleared.
        has_override = not row["needs_review"] and any(row[name] is not None for name in OVERRIDES.values())
        row["grades"] = form_grades(row, table if has_override else table | {SHOWN: row}, module_watts)
