"""Aliases, drop-downs and the finding's form. They use only what QGIS and QField have built in."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any
from xml.etree.ElementTree import Element  # XML is only written, never parsed  # nosec B405

from ..schema import COLUMNS, DRAWN, HISTORY, KEYS, LAYERS, PICTURES, STATUSES, VERDICTS
from ..thermal.standard import CAUSES
from .qml import node, option
from .symbols import RGB_HATCHING, SEVERITIES, THERMAL_COLOURS, in_words
from .table import FID

_NULL = "{2839923C-8B7D-419E-B84B-CA2FE9B80EC7}"  # how QGIS spells NULL in a drop-down
_HIDDEN = (FID, *PICTURES, "footprint", "standard")
_READ_ONLY = ("finding_id", "source", "detected_class", "run_id", "survey", "format_version", "flight", "edited")
_PICTURE_HEIGHT_PX = 170
_CENTRE = "transform(point_on_surface($geometry), @layer_crs, 'EPSG:4326')"
# What a finding starts with when a person draws it.
_DEFAULTS = {
    "finding_id": "'U-' || format_date(now(), 'yyMMdd-hhmmss')",
    "source": f"'{DRAWN}'",
    "verdict": "'confirmed'",
    "lat": f"try(round(y({_CENTRE}), 8))",
    "lon": f"try(round(x({_CENTRE}), 8))",
}
_TABS = {
    "Check": ("verdict", "class", "coa", "status", "note", "action"),
    "Location": (
        "finding_id",
        "panel_id",
        "table_id",
        "extent",
        "inverter",
        "string_id",
        "modules",
        "tables",
        "lat",
        "lon",
    ),
}
_TITLE = """concat(replace("class", '_', ' '), ' · ' || coalesce(panel_id, extent, table_id, finding_id))"""
_FIGURES = (
    "array_to_string(array_filter(array('ΔT ' || format_number(delta_t_k, 1) || ' K',"
    " format_number(loss_kw, 2) || ' kW lost', 'likely ' || replace(thermal_cause, '_', ' ')),"
    " @element IS NOT NULL), ' · ')"
)


def _choices(names: Iterable[str], empty: str) -> dict[str, str]:
    return {empty: _NULL} | {in_words(name): name for name in names}


_DROP_DOWNS = {
    "verdict": _choices(VERDICTS, "Not checked"),
    "status": _choices(STATUSES, "—"),
    "history": _choices(HISTORY, "—"),
    "coa": {"—": _NULL} | {f"{coa}: {text.lower()}": str(coa) for coa, text in SEVERITIES.items()},
    "class": _choices(
        (*(name for name in THERMAL_COLOURS if name != "glint"), *CAUSES, *RGB_HATCHING, "missing", "other"), "—"
    ),
    "thermal_class": _choices(("normal", *THERMAL_COLOURS), "—"),
}


def _widget(name: str) -> Element:
    # Not the note: an empty field of several lines shows the word NULL, which the user would have to delete.
    settings: dict[str, Any] = {"IsMultiline": name in ("action", "warnings", "options", "inputs")}
    kind = "Hidden" if name in _HIDDEN else "CheckBox" if COLUMNS[name].sql_type == "BOOLEAN" else "TextEdit"
    if name in _DROP_DOWNS:
        kind, settings = "ValueMap", {"map": [{label: value} for label, value in _DROP_DOWNS[name].items()]}
    if kind == "CheckBox":
        settings = {"AllowNullState": True}
    return node("field", node("editWidget", node("config", option(settings)), type=kind), name=name)


def _as_text(expression: str) -> str:
    """An expression whose result goes into HTML. A person may have typed any of it."""
    return f"[% replace(replace({expression}, '&', '&amp;'), '<', '&lt;') %]"


def _card() -> str:
    """A finding's title and pictures as rich text, which needs neither a web engine nor files beside the GeoPackage."""
    tag = f'<img height="{_PICTURE_HEIGHT_PX}" src="data:image/jpeg;base64,'
    pictures = " ".join(f"""[% if({name} IS NULL, '', '{tag}' || to_base64({name}) || '">') %]""" for name in PICTURES)
    return f"<p><b>{_as_text(_TITLE)}</b><br>{_as_text(_FIGURES)}</p><p>{pictures}</p>"


def _finding_form(columns: Sequence[str]) -> list[Element]:
    placed = {name for names in _TABS.values() for name in names} | set(_HIDDEN)
    tabs = {title: [name for name in names if name in columns] for title, names in _TABS.items()}
    tabs["Check"] += [name for name in columns if name not in LAYERS["findings"]]
    tabs["Details"] = [name for name in LAYERS["findings"] if name not in placed]
    card = node("attributeEditorTextElement", text=_card(), name="Pictures", showLabel=0)
    pages = (
        node(
            "attributeEditorContainer",
            *([card] if title == "Check" else []),
            *(node("attributeEditorField", name=name, showLabel=1) for name in names),
            name=title,
            type="Tab",
            groupBox=0,
            columnCount=1,
            showLabel=1,
        )
        for title, names in tabs.items()
    )
    return [
        node("editorlayout", text="tablayout"),
        node("attributeEditorForm", *pages),
        node("defaults", *(node("default", field=name, expression=text) for name, text in _DEFAULTS.items())),
        node("previewExpression", text=_TITLE),
        node("mapTip", text=_card(), enabled=1),
    ]


def form(layer: str, columns: Sequence[str]) -> list[Element]:
    """The parts of a layer's style that describe its fields. The user's own columns keep QGIS's defaults."""
    ours = LAYERS[layer]
    shown = (node("column", type="field", name=name, width=-1, hidden=int(name in _HIDDEN)) for name in (FID, *columns))
    parts = [
        node("fieldConfiguration", *map(_widget, (FID, *ours))),
        node("aliases", *(node("alias", field=name, name=COLUMNS[name].alias) for name in ours)),
        node("editable", *(node("field", name=name, editable=int(name not in _READ_ONLY)) for name in ours)),
        node("attributetableconfig", node("columns", *shown)),
    ]
    if layer == "findings":
        return parts + _finding_form(columns)
    return [*parts, node("previewExpression", text=KEYS.get(layer, "run_id"))]
