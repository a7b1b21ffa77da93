"""Default styles in the GeoPackage's `layer_styles` table, where QGIS and QField look for them.

Each is a template of QML, QGIS's style format. They use only what QGIS and QField have built in.
"""

from __future__ import annotations

import sqlite3

from jinja2 import Environment, PackageLoader, StrictUndefined

from .. import schema
from ..register.grades import Grader
from ..register.places import UNDER_SHARE
from ..thermal.standard import CAUSES
from .definitions import create_layers
from .layers import add_columns, column_types

# Okabe and Ito's and Paul Tol's colours, which stay apart under colour blindness.
THERMAL_COLOURS = {
    "hot_spot": "#E69F00",
    "multi_hot_spot": "#D55E00",
    "substring": "#F0E442",
    "patchwork": "#CC79A7",
    "warm_module": "#882255",
    "warm_string": "#332288",
    "junction_box": "#009E73",
    "glint": "#FFFFFF",
}
# Hatching, so that a module can show both its thermal and its RGB class.
RGB_HATCHING = {
    "burn_marks": "cross",
    "delamination": "horizontal",
    "discoloration": "b_diagonal",
    "glass_breakage": "diagonal_x",
    "snail_trail": "vertical",
    "soiling": "dense6",
}
_TEXTS = ("f_table_catalog", "f_table_schema", "f_table_name", "f_geometry_column", "styleName", "styleQML", "styleSLD")
_TYPES = dict.fromkeys((*_TEXTS, "description", "owner", "ui"), "TEXT")
_TYPES |= {"useAsDefault": "BOOLEAN", "update_time": "DATETIME"}
# QGIS drops the comment when it saves a style, so a style that begins with it is not the user's.
_MARK = "<!-- Written by PV Inspection, and replaced by each run. -->"

_TEMPLATES = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
_TEMPLATES.globals.update(schema=schema, COLOURS=THERMAL_COLOURS, HATCHING=RGB_HATCHING)
_TEMPLATES.globals.update(CAUSES=CAUSES, UNDER_SHARE=UNDER_SHARE)
_TEMPLATES.filters["in_words"] = lambda name: name.replace("_", " ").capitalize()


def write_style(db: sqlite3.Connection, layer: str, grader: Grader) -> None:
    """Store a layer's style. A default that the user saved stays the default."""
    template = _TEMPLATES.select_template([f"{layer}.qml", "fields.qml"])
    columns = [name for name in column_types(db, layer) if name != "geom"]
    style = _MARK + template.render(layer=layer, columns=columns, grader=grader)
    create_layers(db, ["layer_styles"], None)
    add_columns(db, "layer_styles", _TYPES)
    db.execute("DELETE FROM layer_styles WHERE f_table_name = ? AND instr(styleQML, ?) = 1", (layer, _MARK))
    has_own = db.execute("SELECT 1 FROM layer_styles WHERE f_table_name = ? AND useAsDefault", (layer,)).fetchall()
    db.execute(
        "INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name, f_geometry_column, styleName,"
        " styleQML, useAsDefault, update_time)"
        " VALUES ('', '', ?, ?, 'PV Inspection', ?, ?, strftime('%Y-%m-%dT%H:%M:%fZ'))",
        (layer, "geom" if layer in schema.SHAPES else "", style, not has_own),
    )
