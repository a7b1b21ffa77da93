"""The totals of the findings, in words and as figures."""

from __future__ import annotations

import pandas as pd

from ..jobs import Summary


def counted(count: float, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def by_value(column: pd.Series) -> str:
    return ", ".join(f"{count:,} {str(value).replace('_', ' ')}" for value, count in column.value_counts().items())


def summarise_findings(facts: pd.DataFrame) -> Summary:
    """Of the findings that count: neither rejected nor resolved."""
    counts: dict[str, float] = {"findings": len(facts), "safety_findings": int(facts["coa"].isin([3]).sum())}
    lines = [f"{counted(len(facts), 'finding')}: {by_value(facts['class'])}." if len(facts) else "No findings."]
    if counts["safety_findings"]:
        lines.append(f"Safety matters among them: {counts['safety_findings']:,}.")
    if facts["loss_kw"].notna().any():
        counts["loss_kw"] = round(float(facts["loss_kw"].sum()), 3)
        lines.append(f"Estimated power lost: {counts['loss_kw']:,.2f} kW.")
    return Summary(lines, counts)
