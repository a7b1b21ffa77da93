"""CSV for an asset system, and KML for a technician's phone."""

from __future__ import annotations

import pandas as pd

from ..errors import OutputError
from ..files import FORMULA, for_spreadsheets
from ..register.rows import records
from .content import Register
from .formatting import render


def _as_text(column: pd.Series) -> pd.Series:
    return column.astype("str").str.replace(FORMULA, "'", regex=True).where(column.notna())


def _csv(table: pd.DataFrame, register: Register) -> bytes:
    table = pd.DataFrame(table).drop(columns=["geometry", "counts"], errors="ignore")
    table = table.assign(**{name: register.run[name] for name in ("site", "survey_time") if name not in table})
    texts = table.select_dtypes(["object", "string"]).columns
    pictures = [name for name in texts if name.endswith("_picture") or pd.api.types.infer_dtype(table[name]) == "bytes"]
    table = table.assign(**{name: _as_text(table[name]) for name in texts.drop(pictures)}).drop(columns=pictures)
    text = table.to_csv(index=False, header=list(_as_text(table.columns.to_series())), lineterminator="\r\n")
    return for_spreadsheets(text)


def findings_csv(register: Register) -> bytes:
    """List every finding that is not rejected, with the user's own columns."""
    return _csv(register.kept, register)


def modules_csv(register: Register) -> bytes:
    """List every module, with what has become of its finding."""
    findings = register.findings.drop_duplicates("finding_id").set_index("finding_id")
    panels = register.panels
    states = {f"finding_{name}": panels["finding_id"].map(findings[name]) for name in ("class", "coa", "verdict")}
    return _csv(panels.assign(**states), register)


def findings_kml(register: Register) -> bytes:
    """Write a placemark for each open finding that has a place."""
    if register.frame.crs.geodetic_crs is None:
        raise OutputError(
            f"{register.path} is not tied to the Earth, so its findings have no place in a KML. Write .html or .csv."
        )
    placed = register.open.dropna(subset=["lat", "lon"])
    return render("findings.kml", name=register.run["site"] or register.path.stem, findings=records(placed))
