"""The class of abnormality (CoA), the loss and the action of each finding."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..schema import GRADES
from ..thermal.standard import CAUSES, PATTERNS, Standard

SAFETY_MATTER = 3
UNKNOWN_ACTION = "Have it checked on site."
MONITORING = "Check the monitoring data first: a seam between flights can look the same."
INVERTER = "Whole tables are off: check their inverter and combiner box."
CONFIRM = "Seen in the RGB picture only: check it there, then confirm or reject it."
# One string can span two tables, but hardly more.
MAX_STRING_TABLES = 2

_NUMBERS = ["delta_t_k", "delta_t_norm_k", "cell_delta_t_k", "t_max_c", "modules", "tables", "substrings"]
_LABELS = ["class", "detected_class", "thermal_class", "fault_class", "source", "verdict", "maybe_seam"]


def awaits_monitoring(findings: pd.DataFrame) -> pd.Series:
    """Tell which findings may be a seam or a cloud and are not confirmed. Their loss stands beside the total."""
    return findings["maybe_seam"].isin([True]) & ~findings["verdict"].isin(["confirmed"])


def _apply_rules(classes: pd.Series, facts: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """Look up `coa`, `loss` (a share of one module) and `action` for each class at its finding's ΔT.

    Without temperatures, a class whose rules differ in `coa` gets none, and the loss and action of its middle rule.
    """
    peak_k = facts["delta_t_norm_k"].fillna(facts["delta_t_k"]).to_numpy()
    cell_k = np.where(facts["cell_delta_t_k"].isna(), peak_k, facts["cell_delta_t_k"])
    coa, loss = np.full((2, len(facts)), np.nan)
    action = np.full(len(facts), UNKNOWN_ACTION, dtype=object)
    for kind, rows in classes.groupby(classes).indices.items():
        rules = standard.rules_of(kind)
        for rule in rules:
            delta_k = cell_k[rows] if rule.over_cell else peak_k[rows]
            reached = rows if rule is rules[0] else rows[delta_k >= rule.from_k]
            coa[reached], loss[reached], action[reached] = rule.coa, rule.loss, rule.action
        if len({rule.coa for rule in rules}) > 1:
            middle, unmeasured = rules[len(rules) // 2], rows[np.isnan(peak_k[rows])]
            coa[unmeasured], loss[unmeasured], action[unmeasured] = np.nan, middle.loss, middle.action
    return pd.DataFrame({"coa": coa, "loss": loss, "action": pd.Series(action, facts.index, object)}, facts.index)


def _raise_for_visible_damage(grades: pd.DataFrame, facts: pd.DataFrame, standard: Standard) -> None:
    """Visible damage on a module that is warm too counts at once. The thermal action stays, in case it is not real."""
    visible = _apply_rules(facts["fault_class"], facts, standard)
    is_warm = facts["class"].isin([*PATTERNS, *CAUSES]) & ~facts["source"].isin(["rgb"])
    graver = is_warm & (visible["coa"] > grades["coa"].fillna(1))
    damage = facts.loc[graver, "fault_class"].map(lambda name: name.replace("_", " "))
    grades.loc[graver, "coa"] = visible["coa"]
    grades.loc[graver, "action"] += " If the RGB picture bears out " + damage + ": " + visible.loc[graver, "action"]


def _raise_for_heat(grades: pd.DataFrame, facts: pd.DataFrame, standard: Standard) -> None:
    """No class lowers the grade that the pattern has at its ΔT, and great heat is a safety matter in any pattern."""
    pattern = facts["thermal_class"].fillna(facts["detected_class"]).fillna(facts["class"])
    earned = _apply_rules(pattern.where(pattern.isin(PATTERNS)), facts, standard)["coa"]
    earned[standard.is_dangerous(facts)] = SAFETY_MATTER
    grades["coa"] = np.fmax(grades["coa"], earned)
    # Weeds don't make a spot harmless whose heat is unknown.
    grades.loc[facts["class"].isin(CAUSES) & pattern.isin(PATTERNS) & earned.isna(), "coa"] = np.nan
    grades.loc[earned == SAFETY_MATTER, "action"] = standard.safety_action + " " + grades["action"]


def grade(findings: pd.DataFrame, standard: Standard, module_watts: float | None) -> pd.DataFrame:
    """Work out the `GRADES` of findings from their class, evidence and verdict. Any of those columns may be absent.

    The class decides the loss and the action. A finding from RGB alone has no grade until a person judges it.
    """
    facts = findings.reindex(columns=_NUMBERS).astype(float).join(findings.reindex(columns=_LABELS).astype(object))
    reclassified = facts["detected_class"].notna() & (facts["class"] != facts["detected_class"])
    judged = facts["verdict"].isin(["confirmed"]) | reclassified

    grades = _apply_rules(facts["class"], facts, standard)
    substrings = facts["substrings"].where(facts["class"].isin(["substring"])).fillna(1)
    grades["loss_modules"] = grades["loss"] * facts["modules"].fillna(1) * substrings
    grades["loss_kw"] = grades["loss_modules"] * (module_watts or np.nan) / 1000

    grades.loc[facts["class"].isin(["warm_string"]) & (facts["tables"] > MAX_STRING_TABLES), "action"] = INVERTER
    grades.loc[awaits_monitoring(facts), "action"] = MONITORING + " " + grades["action"]
    _raise_for_visible_damage(grades, facts, standard)
    grades.loc[facts["source"].isin(["rgb"]) & ~judged, list(GRADES)] = np.nan, np.nan, np.nan, CONFIRM
    _raise_for_heat(grades, facts, standard)
    return grades[list(GRADES)].round(4)
