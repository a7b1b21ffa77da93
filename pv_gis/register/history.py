"""A result as the register's next state: with the modules that this flight doesn't have, and each finding's past."""

from __future__ import annotations

from dataclasses import replace

import geopandas as gpd
import pandas as pd
import shapely

from ..geometry.frame import Frame
from ..options import DetectOptions, InspectOptions
from ..schema import HISTORY, MEASURED
from .changes import NEW, PERSISTING, WORSE, compare_findings
from .identity import MISSING, NOT_OBSERVED, PRESENT, Match
from .layers import SHIFT_COLUMNS, tables_of
from .previous import LASTING
from .result import Result


def add_history(
    result: Result, match: Match | None, frame: Frame, footprint: shapely.Geometry, options: DetectOptions
) -> Result:
    """The result as the register's next state. In a first survey, every finding is new."""
    outline = shapely.transform(match.footprint if match else footprint, frame.to_crs)
    panels = result.panels.assign(presence=PRESENT)
    if options.panels:
        # Given modules may lie beyond the flight.
        seen = shapely.transform(footprint, frame.to_crs)
        shapely.prepare(seen)
        panels.loc[~shapely.intersects(seen, panels.geometry.to_numpy()), "presence"] = NOT_OBSERVED
    result = replace(result, panels=panels, run=result.run | {"footprint": outline.wkt})
    if result.findings is not None:
        result = replace(result, findings=result.findings.assign(history=NEW))
    if match is None:
        return result
    result = replace(result, continues=True, same_flight=match.previous.same_flight)
    result, absent = _without_bare(result, match)
    gaps = _missing(absent, options) if isinstance(options, InspectOptions) else None
    if len(absent):
        panels = _joined(result.panels, absent if gaps is None else absent.join(gaps["finding_id"]))
        shifts = result.tables[["table_id", *SHIFT_COLUMNS]]
        tables = tables_of(panels).drop(columns=SHIFT_COLUMNS).merge(shifts, "left", "table_id")
        result = replace(result, panels=panels, tables=tables)
    if not isinstance(options, InspectOptions):
        return result
    marked, findings, carried = compare_findings(result.panels, _joined(result.findings, gaps), match, frame)
    # At this run's rating, or else a total would be that of only some findings.
    loss_kw = carried["loss_modules"].astype(float) * (options.module_watts or float("nan")) / 1000
    findings = _joined(findings, carried.assign(loss_kw=loss_kw.round(4)))
    notes = (*result.notes, *_notes(findings, match))
    return replace(result, panels=result.panels.assign(finding_id=marked), findings=findings, notes=notes)


def _without_bare(result: Result, match: Match) -> tuple[Result, gpd.GeoDataFrame]:
    """The result without what it measured on the ground where given modules are gone, and all absent modules."""
    if not match.bare.any():
        return result, match.absent
    bare = result.panels[match.bare].drop(columns=list(MEASURED), errors="ignore").assign(presence=MISSING)
    findings = result.findings
    if findings is not None:
        findings = findings[~findings["panel_id"].isin(bare["panel_id"])].reset_index(drop=True)
    panels = result.panels[~match.bare].reset_index(drop=True)
    return replace(result, panels=panels, findings=findings), _joined(bare.reset_index(drop=True), match.absent)


def _joined(first: gpd.GeoDataFrame, second: pd.DataFrame) -> gpd.GeoDataFrame:
    """The rows of both. Empty columns of the second don't decide a column's type."""
    if not len(second):
        return first
    second = gpd.GeoDataFrame(second.dropna(axis=1, how="all"), geometry=second["geometry"].to_numpy(), crs=first.crs)
    return pd.concat([first, second], ignore_index=True)


def _missing(absent: gpd.GeoDataFrame, options: InspectOptions) -> pd.DataFrame:
    from ..findings.grading import grade
    from ..thermal.standard import load_standard

    rows = absent[absent["presence"] == MISSING].reindex(columns=[*LASTING, "lat", "lon", "geometry"])
    rows = rows.drop(columns=["tier", "col", "origin"])
    facts = {"class": MISSING, "detected_class": MISSING, "source": "history", "modules": 1, "history": NEW}
    rows = rows.assign(finding_id="M-" + rows["panel_id"].astype(object), **facts)
    return rows.join(grade(rows, load_standard(options.standard), options.module_watts))


def _notes(findings: pd.DataFrame, match: Match) -> list[str]:
    if match.previous.surveys <= match.previous.same_flight or not len(findings):
        return []
    counts = findings["history"].value_counts()
    states = ", ".join(f"{counts[state]:,} {state.replace('_', ' ')}" for state in HISTORY if state in counts)
    notes = [f"Findings since the last survey: {states}."]
    compared = findings[findings["history"].isin([PERSISTING, WORSE])]
    if (compared["delta_t_k"].notna() & compared["delta_t_norm_k"].isna()).any():
        notes.append("Without --irradiance, ΔT is compared as measured, and more sun can make a finding look worse.")
    return notes
