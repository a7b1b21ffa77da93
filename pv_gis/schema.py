"""The GeoPackage's layers and columns: the one list of their names, types, aliases and vocabularies."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

FORMAT_VERSION = 1

VERDICTS = ("confirmed", "rejected", "unsure")
STATUSES = ("open", "assigned", "repaired", "closed")
HISTORY = ("new", "persisting", "worse", "resolved", "not_observed")
DRAWN = "user"  # the `source` of a finding that a person added


@dataclass(frozen=True)
class Column:
    """`lasting` marks what a new flight doesn't change, so that a person's entry outlives the survey it was made in."""

    sql_type: str
    alias: str
    decimals: int | None = None
    lasting: bool = False


COLUMNS = {
    # Addresses
    "panel_id": Column("TEXT", "Module", lasting=True),
    "table_id": Column("TEXT", "Table", lasting=True),
    "tier": Column("INTEGER", "Tier", lasting=True),
    "col": Column("INTEGER", "Column", lasting=True),
    "inverter": Column("TEXT", "Inverter", lasting=True),
    "string_id": Column("TEXT", "String", lasting=True),
    "block": Column("INTEGER", "Flight block"),
    "origin": Column("TEXT", "Outline from"),
    "confidence": Column("REAL", "Detection confidence (0–1)", 3),
    "presence": Column("TEXT", "Presence"),
    "lat": Column("REAL", "Latitude (°)", 8),
    "lon": Column("REAL", "Longitude (°)", 8),
    # Measurements
    "t_mean_c": Column("REAL", "Mean temperature (°C)", 2),
    "t_max_c": Column("REAL", "Highest temperature (°C)", 2),
    "delta_t_k": Column("REAL", "ΔT (K)", 2),
    "delta_t_norm_k": Column("REAL", "ΔT at 1,000 W/m² (K)", 2),
    "cell_delta_t_k": Column("REAL", "ΔT over the hottest cell (K)", 2),
    "spot_excess": Column("REAL", "Highest spot above its surroundings", 2),
    "area_excess": Column("REAL", "Warmest area above its neighbours", 2),
    "substrings": Column("REAL", "Warm substrings", 2),
    "irradiance_w_m2": Column("REAL", "Irradiance (W/m²)", 1),
    "good_view": Column("BOOLEAN", "Seen well"),
    "thermal_note": Column("TEXT", "Why no thermal pattern"),
    "thermal_class": Column("TEXT", "Thermal pattern"),
    "thermal_cause": Column("TEXT", "Likely cause"),
    "fault_class": Column("TEXT", "RGB class"),
    "fault_confidence": Column("REAL", "RGB confidence (0–1)", 3),
    "fault_note": Column("TEXT", "Why no RGB class"),
    # Tables
    "modules": Column("INTEGER", "Modules"),
    "tiers": Column("INTEGER", "Tiers"),
    "cols": Column("INTEGER", "Columns"),
    "rgb_shift_x_m": Column("REAL", "RGB shift east (m)", 3),
    "rgb_shift_y_m": Column("REAL", "RGB shift north (m)", 3),
    # Findings
    "finding_id": Column("TEXT", "Finding"),
    "source": Column("TEXT", "Seen in"),
    "class": Column("TEXT", "Class"),
    "coa": Column("INTEGER", "Class of abnormality"),
    "loss_kw": Column("REAL", "Power lost (kW)", 4),
    "loss_modules": Column("REAL", "Power lost (modules' worth)", 4),
    "extent": Column("TEXT", "Extent"),
    "tables": Column("INTEGER", "Tables"),
    "maybe_seam": Column("BOOLEAN", "May be a flight seam"),
    "detected_class": Column("TEXT", "Class as detected"),
    "action": Column("TEXT", "Action"),
    "history": Column("TEXT", "Since the last survey"),
    "resolved_earlier": Column("BOOLEAN", "Resolved before this survey"),
    "verdict": Column("TEXT", "Verdict", lasting=True),
    "status": Column("TEXT", "Status", lasting=True),
    "note": Column("TEXT", "Note", lasting=True),
    "thermal_picture": Column("BLOB", "Thermal picture"),
    "rgb_picture": Column("BLOB", "RGB picture"),
    # Runs
    "run_id": Column("INTEGER", "Run"),
    "survey": Column("INTEGER", "Survey"),
    "format_version": Column("INTEGER", "Format version"),
    "product_version": Column("TEXT", "PV Inspection version"),
    "job": Column("TEXT", "Job"),
    "created": Column("TEXT", "Written at"),
    "inputs": Column("TEXT", "Inputs"),
    "options": Column("TEXT", "Options"),
    "site": Column("TEXT", "Site"),
    "client": Column("TEXT", "Client"),
    "inspector": Column("TEXT", "Inspector"),
    "survey_time": Column("TEXT", "Time of flight"),
    "camera": Column("TEXT", "Camera"),
    "irradiance": Column("TEXT", "Irradiance (W/m²)"),
    "wind": Column("REAL", "Wind (m/s)"),
    "air_temperature": Column("REAL", "Air temperature (°C)"),
    "module_watts": Column("REAL", "Module power (W)"),
    "gsd_m": Column("REAL", "Pixel size (m)", 5),
    "models": Column("TEXT", "Model checksums"),
    "warnings": Column("TEXT", "Warnings"),
    "standard": Column("TEXT", "Table of thresholds"),
    "flight": Column("TEXT", "Checksum of the flight"),
    "footprint": Column("TEXT", "Ground seen (WKT)"),
    "edited": Column("BOOLEAN", "Edited by hand"),
}

# What `inspect` finds out about a module.
MEASURED = (
    *("t_mean_c", "t_max_c", "delta_t_k", "thermal_class", "thermal_cause"),
    *("delta_t_norm_k", "cell_delta_t_k", "substrings", "irradiance_w_m2", "good_view", "thermal_note"),
    *("spot_excess", "area_excess", "fault_class", "fault_confidence", "fault_note", "finding_id"),
)

# The columns that each layer always has, in order. Any other column is the user's own.
LAYERS = {
    "panels": (
        *("panel_id", "table_id", "tier", "col", "inverter", "string_id", "block", "origin", "confidence"),
        *("presence", "lat", "lon", *MEASURED),
    ),
    "tables": ("table_id", "modules", "tiers", "cols", "rgb_shift_x_m", "rgb_shift_y_m"),
    "findings": (
        *("finding_id", "class", "coa", "verdict", "status", "note", "panel_id", "table_id", "inverter", "string_id"),
        *("extent", "modules", "tables", "substrings", "source", "delta_t_k", "delta_t_norm_k", "cell_delta_t_k"),
        *("t_max_c", "spot_excess", "thermal_class", "thermal_cause", "fault_class", "fault_confidence"),
        *("detected_class", "maybe_seam"),
        *("loss_kw", "loss_modules", "action", "history", "resolved_earlier", "lat", "lon"),
        *("thermal_picture", "rgb_picture"),
    ),
    "observations": ("survey", "run_id", "survey_time", "panel_id", "presence", *MEASURED, "edited"),
    "runs": (
        *("run_id", "survey", "format_version", "product_version", "job", "created", "inputs", "options"),
        *("site", "client", "inspector", "survey_time", "camera", "irradiance", "wind", "air_temperature"),
        *("module_watts", "gsd_m", "models", "warnings", "standard", "flight", "footprint", "edited"),
    ),
}

# What only `inspect` fills in, and `detect` therefore leaves as it was.
INSPECTED = {"panels": MEASURED, "tables": ("rgb_shift_x_m", "rgb_shift_y_m")}

# The layers with shapes, and the column that names a row of each.
KEYS = {"panels": "panel_id", "tables": "table_id", "findings": "finding_id"}
TYPED_IN = ("verdict", "status", "note")
PICTURES = ("thermal_picture", "rgb_picture")
GEOMETRY = "geometry"


def free_name(name: str, taken: Iterable[str]) -> str:
    """`name`, or `name_2` and so on. SQLite ignores case."""
    used = {other.lower() for other in taken}
    candidates = (name if number == 1 else f"{name}_{number}" for number in range(1, len(used) + 2))
    return next(candidate for candidate in candidates if candidate.lower() not in used)
