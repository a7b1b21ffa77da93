"""The class of abnormality, the loss and the action of each finding."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..thermal.standard import PATTERNS, Standard

GRADES = ["coa", "loss_modules", "loss_kw", "action"]
UNKNOWN_ACTION = "Have it checked on site."
MONITORING = "Check the monitoring data first: a seam between flights can look the same."
INVERTER = "Whole tables are off: check their inverter and combiner box."
CONFIRM = "Seen in the RGB picture only: check it there, then confirm or reject it."


def _by_class(findings: pd.DataFrame, standard: Standard, module_watts: float | None) -> pd.DataFrame:
    """The `GRADES` of findings. Without temperatures, `coa` is empty for a class whose rules differ in it."""
    numbers = findings.reindex(columns=["delta_t_k", "delta_t_norm_k", "cell_delta_t_k", "modules", "substrings"])
    numbers = numbers.astype(float)
    peak_k = numbers["delta_t_norm_k"].fillna(numbers["delta_t_k"])
    cell_k = numbers["cell_delta_t_k"].fillna(peak_k)
    grades = pd.DataFrame({"coa": np.nan, "loss_modules": np.nan, "action": UNKNOWN_ACTION}, findings.index)
    for kind in dict.fromkeys(rule.kind for rule in standard.rules):
        rules, here = [rule for rule in standard.rules if rule.kind == kind], findings["class"].isin([kind])
        for rule in rules:
            reached = (cell_k if rule.over_cell else peak_k) >= rule.from_k
            grades.loc[here & (reached | (rule is rules[0]))] = rule.coa, rule.loss, rule.action
        if len({rule.coa for rule in rules}) > 1:
            middle = rules[len(rules) // 2]
            grades.loc[here & peak_k.isna()] = np.nan, middle.loss, middle.action
    grades["loss_modules"] *= numbers["modules"].fillna(1)
    grades["loss_modules"] *= numbers["substrings"].where(findings["class"].isin(["substring"])).fillna(1)
    # Visible damage on a module that is warm too counts at once. The thermal action stays, in case it is not real.
    visible = findings.get("fault_class", pd.Series(None, findings.index, object))
    for rule in standard.rules:
        graver = visible.isin([rule.kind]) & findings["class"].isin(PATTERNS)
        graver &= rule.coa > grades["coa"].fillna(1)
        grades.loc[graver, "coa"] = rule.coa
        grades.loc[graver, "action"] += f" If the RGB picture bears out {rule.kind.replace('_', ' ')}: {rule.action}"
    grades["loss_kw"] = grades["loss_modules"] * (module_watts or np.nan) / 1000
    return grades[GRADES].round(4)


def grade(findings: pd.DataFrame, standard: Standard, module_watts: float | None) -> pd.DataFrame:
    """The `GRADES` of findings by their class and verdict. One from RGB alone has none until a person judges it."""
    facts = findings.reindex(
        columns=["class", "source", "verdict", "maybe_seam", "tables", "detected_class", "fault_class"]
    )
    rgb_alone = facts["source"].isin(["rgb"])
    reclassified = facts["detected_class"].fillna(facts["class"]).ne(facts["class"]) & facts["class"].notna()
    # A person who gives such a finding another class has overruled its RGB one.
    visible = facts["fault_class"].mask(rgb_alone)
    grades = _by_class(findings.assign(fault_class=visible), standard, module_watts)
    unconfirmed, warm = ~facts["verdict"].isin(["confirmed"]), facts["class"].isin(["warm_string"])
    grades.loc[warm & (facts["tables"].astype(float) > 2), "action"] = INVERTER
    doubtful = warm & unconfirmed & facts["maybe_seam"].isin([True])
    grades.loc[doubtful, "action"] = MONITORING + " " + grades["action"]
    grades.loc[unconfirmed & ~reclassified & rgb_alone, GRADES] = np.nan, np.nan, np.nan, CONFIRM
    return grades
