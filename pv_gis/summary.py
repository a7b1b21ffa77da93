"""What the user is told when a run ends."""

from __future__ import annotations

from collections import Counter

import pandas as pd

from .geopackage.settling import Settled
from .jobs import Summary
from .options import DetectOptions, InspectOptions
from .register.decisions import verdict_in_force
from .report.content import findings_in_force, unmapped_share
from .report.totals import by_value, counted, summarise_findings
from .schema import HISTORY, MISSING, NOT_OBSERVED, PERSISTING, WORSE

# From this share of the module area, what could not be mapped is the first thing to know.
NOTABLE_UNMAPPED_SHARE = 0.02


def _rgb_lines(panels: pd.DataFrame) -> list[str]:
    lines = [f"RGB classes: {by_value(panels['fault_class'].fillna('without one'))}."]
    reasons = panels.loc[panels["fault_class"].isna(), "fault_note"].value_counts()
    if len(reasons):
        lines.append(f"Why there is none, for {counted(reasons.iloc[0], 'module')}: {reasons.index[0]}")
    return lines


def history_notes(settled: Settled) -> list[str]:
    """Say what changed since the survey before the latest."""
    listed = [row for row in settled.findings or [] if not row["resolved_earlier"] and not row["part_of"]]
    listed = [row for row in listed if verdict_in_force(row) != "rejected"]
    if len(settled.surveys) < 2 or not listed:
        return []
    counts = Counter(row["history"] for row in listed)
    states = ", ".join(f"{counts[state]:,} {state.replace('_', ' ')}" for state in HISTORY if state in counts)
    notes = [f"Findings since the last survey: {states}."]
    compared = [row for row in listed if row["history"] in (PERSISTING, WORSE)]
    if any(row["delta_t_k"] is not None and row["delta_t_norm_k"] is None for row in compared):
        notes.append("Without --irradiance, ΔT is compared as measured, and more sun can make a finding look worse.")
    if counts[NOT_OBSERVED] and len({run["product_version"] for run in settled.surveys}) > 1:
        notes.append(
            "Another release inspected an earlier flight. What only that one listed stays open unless it has cooled: "
            "run that flight again to compare like with like."
        )
    return notes


def _layout_summary(settled: Settled, panels: pd.DataFrame, options: DetectOptions) -> Summary:
    modules, tables = len(panels), panels["table_id"].nunique()
    inferred = int((panels["origin"] == "inferred").sum())
    counts: dict[str, float] = {"modules": modules, "tables": tables, "inferred": inferred}
    from_grid = f", {inferred:,} of them inferred from their table's grid" if inferred else ""
    lines = [f"{counted(modules, 'module')} on {counted(tables, 'table')}{from_grid}."]
    if not modules:
        inside = f" inside {options.area.name}" if options.area else ""
        lines = [f"No modules were found in {', '.join(path.name for path in options.thermal)}{inside}."]
    if len(settled.unmapped):
        counts["unmapped_m2"] = round(float(settled.unmapped["area_m2"].sum()), 1)
        share = unmapped_share(settled.panels, settled.unmapped)
        percent = f"{100 * share:.0f}" if share >= 0.01 else "under 1"
        lines.append(
            f"{counts['unmapped_m2']:,.0f} m² look like modules but could not be mapped, {percent} % of the "
            "module area: see the layer `unmapped`."
        )
        if share >= NOTABLE_UNMAPPED_SHARE:
            lines = [" ".join(lines)]
    if unseen := settled.panels["presence"].isin([NOT_OBSERVED]).sum():
        lines.append(f"Not counted, since the latest survey did not see them: {counted(unseen, 'module')}.")
    return Summary(lines, counts)


def summarise(settled: Settled, notes: list[str], options: DetectOptions) -> Summary:
    """Describe the register as it now stands, followed by the run's `notes`."""
    panels = settled.panels[~settled.panels["presence"].isin([MISSING, NOT_OBSERVED])]
    layout = _layout_summary(settled, panels, options)
    lines, counts, written = layout.lines, layout.counts, [options.output]
    if isinstance(options, InspectOptions):
        listed = findings_in_force(settled)
        findings = summarise_findings(listed[listed["counts"]])
        counts |= findings.counts
        if len(panels) or findings.counts["findings"]:
            lines += findings.lines
        if options.rgb and len(panels):
            lines += _rgb_lines(panels)
        notes, written = [*notes, *history_notes(settled)], [options.output, options.report]
    return Summary([*lines, *notes, *(f"Wrote {path}" for path in written if path)], counts)
