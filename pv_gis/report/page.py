"""The figures and sentences of the HTML report."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from ..errors import OptionError
from ..register.rows import Row, parsed, records
from ..register.surveys import irradiance_of
from ..schema import HISTORY
from .content import Register, unmapped_share
from .formatting import SEVERITIES, render, words
from .plant_map import draw_map
from .totals import losses, spots_without_temperatures

# Enough to show each different reason, and few enough to read.
MAX_REASONS = 6
# A warning's sentence on which option to give is for whoever ran the inspection, not for the client.
_REMEDY = re.compile(r"(?<=\.) (?:(?!\. ).)*\s--[a-z].*")


def _irradiance(run: Row) -> list[Any]:
    try:
        return irradiance_of(run)
    except OptionError:  # Format 1 took any text.
        return [run["irradiance"]]


def _totals(findings: pd.DataFrame) -> dict[str, Any]:
    counts = {coa: int((findings["coa"].fillna(0) == (coa or 0)).sum()) for coa in SEVERITIES}
    return {
        "findings": len(findings),
        "modules": int(findings["modules"].fillna(1).sum()),
        "coa": counts,
        **losses(findings),
    }


def _by(findings: pd.DataFrame, column: str) -> list[dict[str, Any]]:
    """Sum up the findings for each value of a column, the largest loss first."""
    rows = [
        {"name": name if isinstance(name, str) else None, **_totals(part)}
        for name, part in pd.DataFrame(findings).groupby(column, dropna=False)
    ]
    return sorted(rows, key=lambda row: (-np.nan_to_num(row["loss_modules"]), -row["findings"]))


def _by_inverter(register: Register) -> list[dict[str, Any]]:
    sizes = register.panels["inverter"].value_counts()
    rows = _by(register.open, "inverter") if len(sizes) else []
    return [row | {"share": row["loss_modules"] / sizes.get(row["name"], np.nan)} for row in rows]


def _rgb_limits(panels: pd.DataFrame) -> list[str]:
    """Say which classes could not be looked for, and why modules have none."""
    noted = panels[panels["fault_note"].notna()]
    notes = noted["fault_note"].astype(str).str.replace("^Possibly .*, but the", "The", regex=True)
    classed = noted["fault_class"].notna()
    unchecked = [words(note).replace("Not checked", "RGB faults not checked") for note in notes[classed].unique()]
    return unchecked[:MAX_REASONS] + [
        f"{count:,} of {len(panels):,} modules have no RGB class. {words(note).replace('this module', 'them')}"
        for note, count in notes[~classed].value_counts().head(MAX_REASONS).items()
    ]


def _limits(register: Register, irradiance: list[Any]) -> list[str]:
    """Say what falls short of the standard, what was not checked, and what the run warned of."""
    run, panels, findings = register.run, register.panels, register.open
    values = [value for value in irradiance if isinstance(value, (int, float))]
    limits = register.standard.shortfalls(values, run["gsd_m"] or 0)
    if not values:
        limits.append("The irradiance was not given: ΔT is not normalised, and is graded as it was measured.")
    if warning := spots_without_temperatures(findings):
        limits.append(warning)
    if not run["module_watts"]:
        limits.append("The modules' rated power was not given, so losses are in modules' worth and not in kW.")
    if unknown := findings["loss_modules"].isna().sum():
        limits.append(f"{unknown:,} of the findings have no loss estimate, and add nothing to the total.")
    if unplaced := (findings.geometry.isna() | findings.geometry.is_empty).sum():
        limits.append(f"{unplaced:,} of the findings have no outline and name no known module, so they have no place.")
    if unseen := panels["presence"].isin(["not_observed"]).sum():
        limits.append(f"{unseen:,} modules of earlier surveys lie outside this one.")
    if len(register.unmapped):
        area_m2 = register.unmapped["area_m2"].sum()
        limits.append(f"{area_m2:,.0f} m² look like modules but could not be mapped, and were not inspected.")
    if outgrown := findings["needs_review"].isin([True]).sum():
        limits.append(f"{outgrown:,} of the findings have outgrown their verdict, and count as detected.")
    warnings = (_REMEDY.sub("", str(warning)) for warning in parsed(run["warnings"], []))
    return list(dict.fromkeys([*limits, *_rgb_limits(panels), *warnings]))


def render_page(register: Register) -> bytes:
    run, findings = register.run, register.open
    standing = register.panels[~register.panels["presence"].isin(["missing"])]
    irradiance, totals = _irradiance(run), _totals(findings)
    surveyed = len(register.panels) or np.nan
    recent = register.kept[~register.kept["resolved_earlier"].isin([True])]
    changes = {state: _totals(recent[recent["history"].isin([state])]) for state in HISTORY}
    return render(
        "report.html",
        run=run,
        name=run["site"] or register.path.stem,
        standard=register.standard,
        irradiance=irradiance,
        modules=len(standing),
        tables=len(register.tables),
        covered=register.judged[standing.index].mean() * (1 - unmapped_share(register.panels, register.unmapped)),
        totals=totals | {"share": totals["loss_modules"] / surveyed},
        confirmed=int(findings["verdict"].isin(["confirmed"]).sum()),
        rejected=int(register.findings["verdict"].isin(["rejected"]).sum()),
        classes=_by(findings, "class"),
        inverters=_by_inverter(register),
        changes=changes if register.surveys > 1 else {},
        limits=_limits(register, irradiance),
        placed=register.frame.crs.geodetic_crs is not None,
        map=draw_map(register),
        findings=records(findings),
        resolved=records(recent[recent["history"].isin(["resolved"])]),
    )
