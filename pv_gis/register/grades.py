"""The CoA, loss and action that hold for each finding, given its evidence and what a person decided.

All of them come from `findings.grading.grade`. So that the QGIS form can show them as soon as a class changes, each
finding also stores its grades in every class, as JSON in the column `grades`.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from ..findings.grading import grade
from ..schema import DRAWN, EVIDENCE, GRADES, OVERRIDES, SEVERITIES
from ..thermal.standard import Standard
from .decisions import DECISION, counts, flag_for_review, given_verdict, verdict_in_force
from .rows import Row, changed, parsed, set_aside, typed_over

# The cases besides the standard's classes: as a person left it, as detected without a verdict, and any other class.
SHOWN, UNJUDGED, OTHER = "_shown", "_unjudged", "other"
_FACTS = [*EVIDENCE, "class", "modules", "tables"]


class Grades(NamedTuple):
    coa: float | None
    loss_modules: float | None
    loss_kw: float | None
    action: str


@dataclass(frozen=True)
class Grader:
    """A plant's table of thresholds and its modules' power."""

    standard: Standard
    module_watts: float | None

    def in_kw(self, loss_modules: float) -> float | None:
        return round(loss_modules * self.module_watts / 1000, 4) if self.module_watts else None

    def loss_shares(self, sightings: pd.DataFrame) -> list[float]:
        """Work out the share of a module's power that each sighting loses, by which surveys are compared."""
        confirmed = sightings.assign(verdict="confirmed", **{"class": sightings["detected_class"]})
        return grade(confirmed, self.standard, None)["loss_modules"].fillna(0).tolist()

    def cases(self, rows: Sequence[Row]) -> list[dict[str, Grades]]:
        """Grade each finding as `UNJUDGED`, as `SHOWN`, and as if it were confirmed in each class."""
        facts = pd.DataFrame(rows, columns=_FACTS, dtype=object)
        classes = [*dict.fromkeys(rule.kind for rule in self.standard.rules), OTHER]
        cases = {
            UNJUDGED: facts.assign(verdict=None, **{"class": facts["detected_class"]}),
            SHOWN: facts.assign(verdict=[given_verdict(row) for row in rows]),
            **{name: facts.assign(verdict="confirmed", **{"class": name}) for name in classes},
        }
        graded = grade(pd.concat(cases.values(), ignore_index=True), self.standard, self.module_watts)
        grades = [Grades(*cells) for cells in graded.to_numpy(object, na_value=None).tolist()]
        return [dict(zip(cases, grades[position :: len(rows)], strict=True)) for position in range(len(rows))]

    def for_form(self, row: Row, cases: dict[str, Grades]) -> str:
        """Write the column `grades`: the cases, and the entries of the row for which `SHOWN` holds."""
        entries = {"_decided": f"{row['verdict'] or ''}|{row['class'] or ''}", "_flagged": int(row["needs_review"])}
        return json.dumps({**cases, **entries, "_watts": self.module_watts}, ensure_ascii=False)

    def for_drawn_finding(self) -> str:
        """Write the column `grades` for a finding that a person has just drawn, and that has no evidence."""
        row = {"source": DRAWN, "class": None, "verdict": None, "needs_review": False}
        return self.for_form(row, self.cases([row])[0])


def move_typed_grades(row: Row, grader: Grader) -> None:
    """Move a CoA, loss or action that a person typed over the product's to its override.

    The form fills them in too, with one of the cases in the column `grades`, and that is no typing.
    """
    if not (typed := typed_over(row, GRADES)):
        return
    cases = {name: Grades(*case) for name, case in parsed(row["grades"], {}).items() if isinstance(case, list)}
    from_form = [case for name, case in cases.items() if name == SHOWN]
    if changed(row, (*DECISION, "needs_review")):
        # The form writes all of a case at once, so the action tells which ones it may have been.
        from_form = [case for case in cases.values() if row["action"] in (case.action, row["action_override"])]
    unexplained = ([name for name in typed if row[name] != getattr(case, name)] for case in from_form)
    typed = min(unexplained, key=len, default=typed)
    row.update({OVERRIDES[name]: row[name] for name in typed if name in OVERRIDES})
    if "loss_modules" in typed and not changed(row, ["loss_kw"]):
        set_aside(row, ["loss_modules"])
        if grader.module_watts:
            row["loss_kw_override"] = grader.in_kw(row["loss_modules"])


def _overrides(row: Row, module_watts: float | None) -> Row:
    """Collect a person's own grades by the product's column. What can be no CoA, or no loss, is left out."""
    own = {"action": row["action_override"]} if row["action_override"] is not None else {}
    if row["coa_override"] in SEVERITIES:
        own["coa"] = row["coa_override"]
    if row["loss_kw_override"] is not None and row["loss_kw_override"] >= 0:
        own["loss_kw"] = row["loss_kw_override"]
        if module_watts:
            own["loss_modules"] = round(own["loss_kw"] * 1000 / module_watts, 4)
    return own


def _grades_in_force(row: Row, cases: dict[str, Grades], module_watts: float | None) -> Grades:
    """Choose a finding's grades. One that needs review counts as detected, but never as less grave than was said."""
    theirs, detected = cases[SHOWN]._replace(**_overrides(row, module_watts)), cases[UNJUDGED]
    if not row["needs_review"]:
        return theirs
    if given_verdict(row) != "rejected" and (theirs.coa or 0) > (detected.coa or 0):
        return detected._replace(coa=theirs.coa, action=theirs.action)
    return detected


def _has_own_loss(row: Row) -> bool:
    return "loss_kw" in _overrides(row, None) and not row["needs_review"]


def _claim_on_loss(row: Row) -> tuple[Any, ...]:
    """Sort first the finding that counts a shared module's loss: a person's figure, then a sure and a large one."""
    may_be_seam = bool(row["maybe_seam"]) and verdict_in_force(row) != "confirmed"
    return not _has_own_loss(row), may_be_seam, row["source"] == DRAWN, -len(row["members"])


def _count_losses_once(rows: list[Row], grader: Grader) -> None:
    """Reduce the losses of overlapping findings, so that together they count each module at its worst, once."""
    lost: dict[int, float] = defaultdict(float)
    for row in sorted((row for row in rows if row["loss_modules"] and row["members"]), key=_claim_on_loss):
        share = row["loss_modules"] / len(row["members"])
        counted = sum(min(share, lost[key]) for key in row["members"])
        lost.update({key: max(share, lost[key]) for key in row["members"]})
        if counted and not _has_own_loss(row):
            row["loss_modules"] = round(max(row["loss_modules"] - counted, 0), 4)
            row["loss_kw"] = grader.in_kw(row["loss_modules"])


def grade_rows(rows: list[Row], grader: Grader) -> None:
    """Set each finding's `needs_review`, `GRADES` and `grades`. One that doesn't count has no loss."""
    all_cases = grader.cases(rows)
    for row, cases in zip(rows, all_cases, strict=True):
        as_detected = cases.get(row["detected_class"], cases[OTHER])
        flag_for_review(row, as_detected.coa, as_detected.loss_modules)
        row |= _grades_in_force(row, cases, grader.module_watts)._asdict()
        if not counts(row):
            row |= {"loss_kw": None, "loss_modules": None}
    _count_losses_once(rows, grader)
    for row, cases in zip(rows, all_cases, strict=True):
        # The form applies overrides by itself, and needs the product's grades for when one is cleared.
        if row["needs_review"] or not _overrides(row, grader.module_watts):
            cases[SHOWN] = Grades(*(row[name] for name in GRADES))
        row["grades"] = grader.for_form(row, cases)
