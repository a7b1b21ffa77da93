"""Default styles in the GeoPackage's `layer_styles` table, where QGIS and QField look for them."""

from __future__ import annotations

import sqlite3
from xml.etree.ElementTree import tostring  # XML is only written, never parsed  # nosec B405

from ..thermal.standard import Standard
from . import symbols
from .forms import form
from .layers import add_columns, column_types, create_layers
from .qml import node

_SYMBOLS = {
    "panels": symbols.panels,
    "tables": symbols.tables,
    "findings": symbols.findings,
    "unmapped": symbols.unmapped,
}
GEOM = "geom"
_TYPES = {
    **dict.fromkeys(("f_table_catalog", "f_table_schema", "f_table_name", "f_geometry_column"), "TEXT"),
    **dict.fromkeys(("styleName", "styleQML", "styleSLD"), "TEXT"),
    "useAsDefault": "BOOLEAN",
    **dict.fromkeys(("description", "owner", "ui"), "TEXT"),
    "update_time": "DATETIME",
}
# QGIS drops the comment when it saves a style, so a style that begins with it is not the user's.
_MARK = "<!-- Written by PV Inspection, and replaced by each run. -->"
_QGIS_VERSION = "3.34.0"  # an older number would have QGIS convert the style, and a newer one have it warn


def _style(layer: str, columns: list[str], standard: Standard, module_watts: float | None) -> str:
    drawn = _SYMBOLS[layer]() if layer in _SYMBOLS else []
    fields = form(layer, columns, standard, module_watts)
    root = node("qgis", *drawn, *fields, version=_QGIS_VERSION, labelsEnabled=1, simplifyDrawingHints=0)
    return _MARK + tostring(root, encoding="unicode")


def write_style(db: sqlite3.Connection, layer: str, standard: Standard, module_watts: float | None) -> None:
    """Store a layer's style. A default that the user saved stays the default."""
    create_layers(db, ["layer_styles"], None)
    add_columns(db, "layer_styles", _TYPES)
    db.execute("DELETE FROM layer_styles WHERE f_table_name = ? AND instr(styleQML, ?) = 1", (layer, _MARK))
    has_own = db.execute("SELECT 1 FROM layer_styles WHERE f_table_name = ? AND useAsDefault", (layer,)).fetchall()
    columns = [name for name in column_types(db, layer) if name != GEOM]
    db.execute(
        "INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name, f_geometry_column, styleName,"
        " styleQML, useAsDefault, update_time)"
        " VALUES ('', '', ?, ?, 'PV Inspection', ?, ?, strftime('%Y-%m-%dT%H:%M:%fZ'))",
        (layer, GEOM if layer in _SYMBOLS else "", _style(layer, columns, standard, module_watts), not has_own),
    )
