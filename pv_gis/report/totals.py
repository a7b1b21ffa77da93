"""The totals of the findings, in words and as figures."""

from __future__ import annotations

import pandas as pd

from ..findings.grading import awaits_monitoring
from ..jobs import Summary
from ..schema import DRAWN, SEVERITIES
from ..thermal.standard import SPOTS


def counted(count: float, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def by_value(column: pd.Series) -> str:
    return ", ".join(f"{count:,} {str(value).replace('_', ' ')}" for value, count in column.value_counts().items())


def losses(findings: pd.DataFrame) -> dict[str, float]:
    """Sum `loss_kw` and `loss_modules`, and apart from them `possible_loss_kw` and `possible_loss_modules`.

    A sum is NaN where there are findings and none has that figure.
    """
    doubtful = awaits_monitoring(findings)
    totals = {}
    for name in ("loss_kw", "loss_modules"):
        loss = findings[name].astype(float)
        is_known = loss.notna().any() or findings.empty
        totals[name] = float(loss[~doubtful].sum()) if is_known else float("nan")
        totals[f"possible_{name}"] = float(loss[doubtful].sum()) if is_known else float("nan")
    return totals


def spots_without_temperatures(findings: pd.DataFrame) -> str | None:
    """Word the warning that is due where hot spots could not be graded."""
    with_hot_points = (*SPOTS, "junction_box", "patchwork")
    is_spot = findings["class"].isin(with_hot_points) | findings["thermal_class"].isin(with_hot_points)
    count = int((is_spot & findings["delta_t_k"].isna() & ~findings["source"].isin([DRAWN])).sum())
    if not count:
        return None
    return f"Without temperatures, hot cells and boxes may be safety matters. Findings with any: {count:,}."


def summarise_findings(facts: pd.DataFrame) -> Summary:
    """Summarise the findings that count: neither rejected nor resolved."""
    counts: dict[str, float] = {"findings": len(facts), "safety_findings": int(facts["coa"].isin([3]).sum())}
    lines = [f"{counted(len(facts), 'finding')}: {by_value(facts['class'])}." if len(facts) else "No findings."]
    if counts["safety_findings"]:
        lines.append(f"Safety matters among them: {counts['safety_findings']:,}.")
    if outgrown := int(facts["needs_review"].isin([True]).sum()):
        counts["needs_review"] = outgrown
        lines.append(f"To review again, since they have grown or got graver: {outgrown:,}.")
    is_no_coa = facts["coa_override"].notna() & ~facts["coa_override"].isin(SEVERITIES)
    if unusable := facts.loc[is_no_coa | (facts["loss_kw_override"] < 0), "finding_id"].tolist():
        lines.append(f"Overrides need a CoA from 1 to 3 and a loss from 0. Not used for: {', '.join(unusable)}.")
    if warning := spots_without_temperatures(facts):
        lines.append(warning)
    lost, doubtful = losses(facts), int(awaits_monitoring(facts).sum())
    possible = f"the power of {lost['possible_loss_modules']:,.0f} modules"
    if facts["loss_kw"].notna().any():
        counts["loss_kw"] = round(lost["loss_kw"], 3)
        lines.append(f"Estimated power lost: {lost['loss_kw']:,.2f} kW.")
        if doubtful:
            counts["possible_loss_kw"] = round(lost["possible_loss_kw"], 3)
            possible = f"{lost['possible_loss_kw']:,.2f} kW"
    if doubtful:
        lines.append(f"Not counted until confirmed: {possible} in {counted(doubtful, 'finding')} that may be a seam.")
    return Summary(lines, counts)
