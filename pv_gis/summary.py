"""What the user is told when a survey ends."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from .jobs import Summary
from .options import DetectOptions, InspectOptions
from .register.result import Result
from .report.content import register_of
from .report.totals import by_value, counted, summarise_findings


def _as_reported(result: Result, path: Path) -> pd.DataFrame:
    """The findings that count, graded as the report grades them after the user's edits."""
    return register_of(path, result.run, result.panels, result.tables, result.findings).open


def _rgb_lines(panels: pd.DataFrame) -> list[str]:
    lines = [f"RGB classes: {by_value(panels['fault_class'].fillna('without one'))}."]
    reasons = panels.loc[panels["fault_class"].isna(), "fault_note"].value_counts()
    if len(reasons):
        lines.append(f"Why there is none, for {counted(reasons.iloc[0], 'module')}: {reasons.index[0]}")
    return lines


def summarise(result: Result, options: DetectOptions) -> Summary:
    panels = result.panels
    if "presence" in panels:
        panels = panels[~panels["presence"].isin(["missing", "not_observed"])]
    modules, tables = len(panels), panels["table_id"].nunique()
    inferred = int((panels["origin"] == "inferred").sum())
    counts: dict[str, float] = {"modules": modules, "tables": tables, "inferred": inferred}
    from_grid = f", {inferred:,} of them inferred from their table's grid" if inferred else ""
    lines = [f"{counted(modules, 'module')} on {counted(tables, 'table')}{from_grid}."]
    if not modules:
        inside = f" inside {options.area.name}" if options.area else ""
        lines = [f"No modules were found in {', '.join(path.name for path in options.thermal)}{inside}."]
    if options.panels and (unseen := result.panels["presence"].isin(["not_observed"]).sum()):
        lines.append(f"Not counted, since this run did not see them: {counted(unseen, 'module')}.")
    written = [options.output]
    if isinstance(options, InspectOptions) and options.output:
        findings = summarise_findings(_as_reported(result, options.output))
        counts |= findings.counts
        lines += findings.lines if modules else []
        if options.rgb and modules:
            lines += _rgb_lines(panels)
        written.append(options.report)
    return Summary([*lines, *result.notes, *(f"Wrote {path}" for path in written if path)], counts)
