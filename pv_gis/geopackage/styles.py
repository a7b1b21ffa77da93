"""Default styles in the GeoPackage's `layer_styles` table, where QGIS and QField look for them."""

from __future__ import annotations

import sqlite3
from xml.etree.ElementTree import tostring  # XML is only written, never parsed  # nosec B405

import pandas as pd

from . import symbols
from .container import append_rows, column_types, table_names
from .forms import form
from .qml import node
from .table import FID, GEOM, Table

_SYMBOLS = {"panels": symbols.panels, "tables": symbols.tables, "findings": symbols.findings}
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


def _style(layer: str, columns: list[str]) -> str:
    drawn = _SYMBOLS[layer]() if layer in _SYMBOLS else []
    root = node("qgis", *drawn, *form(layer, columns), version=_QGIS_VERSION, labelsEnabled=1, simplifyDrawingHints=0)
    return _MARK + tostring(root, encoding="unicode")


def write_style(db: sqlite3.Connection, layer: str) -> None:
    """Store a layer's style. A default that the user saved stays the default."""
    append_rows(db, "layer_styles", Table(pd.DataFrame(columns=list(_TYPES)), _TYPES))
    db.execute("DELETE FROM layer_styles WHERE f_table_name = ? AND instr(styleQML, ?) = 1", (layer, _MARK))
    has_own = db.execute("SELECT 1 FROM layer_styles WHERE f_table_name = ? AND useAsDefault", (layer,)).fetchall()
    columns = [name for name in column_types(db, layer) if name not in (FID, GEOM)]
    db.execute(
        "INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name, f_geometry_column, styleName,"
        " styleQML, useAsDefault, update_time)"
        " VALUES ('', '', ?, ?, 'PV Inspection', ?, ?, strftime('%Y-%m-%dT%H:%M:%fZ'))",
        (layer, GEOM if layer in _SYMBOLS else "", _style(layer, columns), not has_own),
    )


def hand_styles_on(db: sqlite3.Connection, layer: str, name: str, move: bool) -> None:
    """Give a renamed layer its styles. Unless they `move`, the layer that takes its place has them too."""
    if "layer_styles" not in table_names(db):
        return
    others = ", ".join(
        column for column in _TYPES if column != "f_table_name" and column in column_types(db, "layer_styles")
    )
    of_layer = "FROM layer_styles WHERE f_table_name = ? COLLATE NOCASE"
    db.execute(f"INSERT INTO layer_styles (f_table_name, {others}) SELECT ?, {others} {of_layer}", (name, layer))
    if move:
        db.execute(f"DELETE {of_layer}", (layer,))
