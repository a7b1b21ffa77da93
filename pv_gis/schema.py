"""The GeoPackage's layers and columns: their names, types, aliases, vocabularies and owners."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

FORMAT_VERSION = 2

VERDICTS = ("confirmed", "rejected", "unsure")
STATUSES = ("open", "assigned", "repaired", "closed")
HISTORY = ("new", "persisting", "worse", "resolved", "not_observed")
NEW, PERSISTING, WORSE, RESOLVED, NOT_OBSERVED = HISTORY
PRESENT, MISSING = "present", "missing"  # with NOT_OBSERVED, a module's `presence`
BY_HAND = "drawn"  # the `origin` of a module that a person drew or reshaped
DRAWN = "user"  # the `source` of a finding that a person added
SEVERITIES = {3: "Safety matter", 2: "Have it checked", 1: "No abnormality"}  # by class of abnormality


@dataclass(frozen=True)
class Column:
    sql_type: str
    alias: str
    decimals: int | None = None


COLUMNS = {
    # Addresses
    "panel_id": Column("TEXT", "Module"),
    "table_id": Column("TEXT", "Table"),
    "tier": Column("INTEGER", "Tier"),
    "col": Column("INTEGER", "Column"),
    "inverter": Column("TEXT", "Inverter"),
    "string_id": Column("TEXT", "String"),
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
    "detected_fault_class": Column("TEXT", "RGB class as detected"),
    "rgb_unchecked": Column("TEXT", "RGB classes too fine to see"),
    "usual_excess": Column("REAL", "Usual excess in the flight block", 4),
    "usual_t_c": Column("REAL", "Usual temperature in the flight block (°C)", 2),
    "looks_bare": Column("BOOLEAN", "Looks like bare ground"),
    "area_m2": Column("REAL", "Area (m²)", 1),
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
    "verdict": Column("TEXT", "Verdict"),
    "status": Column("TEXT", "Status"),
    "note": Column("TEXT", "Note"),
    "needs_review": Column("BOOLEAN", "Has outgrown its verdict"),
    "part_of": Column("TEXT", "Now part of"),
    "coa_override": Column("INTEGER", "Your class of abnormality"),
    "loss_kw_override": Column("REAL", "Your power lost (kW)"),
    "action_override": Column("TEXT", "Your action"),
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
    "flight": Column("TEXT", "Checksums of the pixels"),
    "footprint": Column("TEXT", "Ground seen (WKT)"),
    # The product's own bookkeeping, which the forms hide
    "module_key": Column("INTEGER", "Module's key"),
    "finding_key": Column("INTEGER", "Finding's key"),
    "members": Column("TEXT", "Modules' keys"),
    "baseline": Column("TEXT", "The row as it was written"),
    "grades": Column("TEXT", "Grades for each class"),
    "anchors": Column("TEXT", "Where each raster lies"),
    "gaps": Column("TEXT", "Bare gaps in tables"),
}

# Where a module is, and what it is called. A run proposes these, and what the user changes stays.
ADDRESS = ("panel_id", "table_id", "tier", "col")
WIRING = ("inverter", "string_id")
LAYOUT = (*ADDRESS, *WIRING, "block", "origin", "confidence", "presence", "lat", "lon")
SHIFT_COLUMNS = ["rgb_shift_x_m", "rgb_shift_y_m"]
# What `inspect` finds out about a module. `panels` shows each module's latest row of `observations`.
SEEN_IN_RGB = ("fault_class", "fault_confidence", "fault_note")
MEASURED = (
    *("t_mean_c", "t_max_c", "delta_t_k", "thermal_class", "thermal_cause"),
    *("delta_t_norm_k", "cell_delta_t_k", "substrings", "irradiance_w_m2", "good_view", "thermal_note"),
    *("spot_excess", "area_excess", *SEEN_IN_RGB),
)
# What a survey saw of a finding. `findings` shows each one's latest row of `sightings`.
EVIDENCE = (
    *("source", "detected_class", "substrings", "delta_t_k", "delta_t_norm_k", "cell_delta_t_k", "t_max_c"),
    *("spot_excess", "thermal_class", "thermal_cause", "fault_class", "fault_confidence", "maybe_seam"),
)
PICTURES = ("thermal_picture", "rgb_picture")
# Where a finding is, which follows from its modules.
PLACE = ("panel_id", "table_id", *WIRING, "extent", "modules", "tables", "lat", "lon")
GRADES = ("coa", "loss_modules", "loss_kw", "action")
# The user's columns of `findings`. Each override takes the place of one of the product's grades.
OVERRIDES = {"coa": "coa_override", "loss_kw": "loss_kw_override", "action": "action_override"}
TYPED_IN = ("verdict", "status", "note", *OVERRIDES.values())
# The user's columns of `runs`. They stay, with the plant or with the flight, until they are changed.
PLANT_SETTINGS = ("site", "client", "module_watts", "standard")
FLIGHT_SETTINGS = ("inspector", "survey_time", "camera", "wind", "air_temperature")
# What only the product reads.
BOOKKEEPING = ("module_key", "finding_key", "members", "baseline", "grades", "anchors", "gaps")

MAPPED = "pv_gis_modules"  # every module as the product last left it, those that the user deleted included
# The columns that each layer always has. Any other is the user's own. New ones go last, since scripts count them.
LAYERS = {
    "panels": (*LAYOUT, *MEASURED, "finding_id", "survey", "detected_fault_class", "module_key"),
    "tables": ("table_id", "modules", "tiers", "cols", *SHIFT_COLUMNS, "baseline"),
    "findings": (
        *("finding_id", "class", "coa", "verdict", "status", "note", "panel_id", "table_id", *WIRING, "extent"),
        *("modules", "tables", "substrings", "source", "delta_t_k", "delta_t_norm_k", "cell_delta_t_k", "t_max_c"),
        *("thermal_cause", "fault_class", "fault_confidence", "detected_class", "maybe_seam", "loss_kw"),
        *("loss_modules", "action", "history", "resolved_earlier", "lat", "lon", *PICTURES),
        *("needs_review", *OVERRIDES.values(), "thermal_class", "spot_excess", "survey", "part_of"),
        *("finding_key", "members", "baseline", "grades"),
    ),
    "unmapped": ("area_m2",),
    "observations": (
        *("survey", "run_id", "survey_time", "panel_id", "presence", *MEASURED, "finding_id"),
        *("confidence", "block", "usual_excess", "usual_t_c", "rgb_unchecked", "looks_bare", "module_key"),
    ),
    "sightings": ("survey", "run_id", *EVIDENCE, *PICTURES, "members", "finding_key"),
    "runs": (
        *("run_id", "survey", "format_version", "product_version", "job", "created", "inputs", "options"),
        *(*PLANT_SETTINGS, *FLIGHT_SETTINGS, "irradiance", "gsd_m", "models", "warnings"),
        *("flight", "footprint", "anchors", "gaps", "baseline"),
    ),
    MAPPED: ("module_key", *ADDRESS, *WIRING),
}
SHAPES = {
    "panels": "Polygon",
    "tables": "Polygon",
    "findings": "MultiPolygon",
    "unmapped": "Polygon",
    MAPPED: "Polygon",
}
GEOMETRY = "geometry"
# A value that a person typed over one of the product's is moved to a column of the same name with this ending.
TYPED = "_typed"


def free_name(name: str, taken: Iterable[str]) -> str:
    """`name`, or `name_2` and so on. SQLite ignores case."""
    used = {other.lower() for other in taken}
    candidates = (name if number == 1 else f"{name}_{number}" for number in range(1, len(used) + 2))
    return next(candidate for candidate in candidates if candidate.lower() not in used)
