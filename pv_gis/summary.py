"""What the user is told when a survey ends."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from .jobs import Summary
from .options import DetectOptions, InspectOptions
from .register.result import Result


def _counted(count: float, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _by_value(column: pd.Series) -> str:
    return ", ".join(f"{count:,} {str(value).replace('_', ' ')}" for value, count in column.value_counts().items())


def summarise_findings(facts: pd.DataFrame) -> Summary:
    """Of the findings that count: neither rejected nor resolved."""
    counts: dict[str, float] = {"findings": len(facts), "safety_findings": int(facts["coa"].isin([3]).sum())}
    lines = [f"{_counted(len(facts), 'finding')}: {_by_value(facts['class'])}." if len(facts) else "No findings."]
    if counts["safety_findings"]:
        lines.append(f"Safety matters among them: {counts['safety_findings']:,}.")
    if facts["loss_kw"].notna().any():
        counts["loss_kw"] = round(float(facts["loss_kw"].sum()), 3)
        lines.append(f"Estimated power lost: {counts['loss_kw']:,.2f} kW.")
    return Summary(lines, counts)


def _as_reported(result: Result, path: Path) -> pd.DataFrame:
    """The findings that count, graded as the report grades them after the user's edits."""
    from .register.standing import register_of

    return register_of(path, result.run, result.panels, result.tables, result.findings).open


def _rgb_lines(panels: pd.DataFrame) -> list[str]:
    lines = [f"RGB classes: {_by_value(panels['fault_class'].fillna('without one'))}."]
    reasons = panels.loc[panels["fault_class"].isna(), "fault_note"].value_counts()
    if len(reasons):
        lines.append(f"Why there is none, for {_counted(reasons.iloc[0], 'module')}: {reasons.index[0]}")
    return lines


def summarise(result: Result, options: DetectOptions) -> Summary:
    panels = result.panels
    if "presence" in panels:
        panels = panels[~panels["presence"].isin(["missing", "not_observed"])]
    modules, tables = len(panels), panels["table_id"].nunique()
    inferred = int((panels["origin"] == "inferred").sum())
    counts: dict[str, float] = {"modules": modules, "tables": tables, "inferred": inferred}
    from_grid = f", {inferred:,} of them inferred from their table's grid" if inferred else ""
    lines = [f"{_counted(modules, 'module')} on {_counted(tables, 'table')}{from_grid}."]
    if not modules:
        inside = f" inside {options.area.name}" if options.area else ""
        lines = [f"No modules were found in {', '.join(path.name for path in options.thermal)}{inside}."]
    if options.panels and (unseen := result.panels["presence"].isin(["not_observed"]).sum()):
        lines.append(f"Not counted, since this run did not see them: {_counted(unseen, 'module')}.")
    written = [options.output]
    if isinstance(options, InspectOptions) and options.output:
        findings = summarise_findings(_as_reported(result, options.output))
        counts |= findings.counts
        lines += findings.lines if modules else []
        if options.rgb and modules:
            lines += _rgb_lines(panels)
        written.append(options.report)
    return Summary([*lines, *result.notes, *(f"Wrote {path}" for path in written if path)], counts)
