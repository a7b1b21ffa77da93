"""Aliases, drop-downs and the finding's form. They use only what QGIS and QField have built in."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any
from xml.etree.ElementTree import Element  # XML is only written, never parsed  # nosec B405

from ..register.decisions import SHOWN, UNJUDGED, drawn_grades
from ..schema import (
    ADDRESS,
    COLUMNS,
    DRAWN,
    FLIGHT_SETTINGS,
    HISTORY,
    LAYERS,
    PICTURES,
    PLANT_SETTINGS,
    STATUSES,
    TYPED_IN,
    VERDICTS,
    WIRING,
)
from ..thermal.standard import CAUSES, Standard
from .qml import node, option
from .symbols import RGB_HATCHING, SEVERITIES, THERMAL_COLOURS, in_words

FID = "fid"
_NULL = "{2839923C-8B7D-419E-B84B-CA2FE9B80EC7}"  # how QGIS spells NULL in a drop-down
_HIDDEN = (
    FID,
    *PICTURES,
    "footprint",
    "standard",
    "anchors",
    "module_key",
    "finding_key",
    "members",
    "baseline",
    "grades",
)
# Every other column of the product's is read-only.
_EDITABLE = {
    "panels": (*ADDRESS, *WIRING, "fault_class"),
    "tables": ("table_id",),
    "findings": ("class", "needs_review", "panel_id", *TYPED_IN),
    "runs": (*PLANT_SETTINGS, *FLIGHT_SETTINGS, "irradiance"),
}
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
    "Check": ("verdict", "class", "status", "note", "coa", "loss_kw", "action", "needs_review"),
    "Your grades": ("coa_override", "loss_kw_override", "action_override"),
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
_UNCHANGED = "concat(verdict, '|', \"class\") = @grades['_decided']"
_FLAGGED = f"coalesce(needs_review, false) AND {_UNCHANGED}"
# Which entry of the column `grades` holds. The form only looks up what `findings.grading.grade` has worked out.
_ENTRY = f"""CASE
    WHEN {_UNCHANGED} AND if(needs_review, 1, 0) = @grades['_flagged'] THEN @grades['{SHOWN}']
    WHEN "class" IS detected_class AND verdict IS NOT 'confirmed' THEN @grades['{UNJUDGED}']
    ELSE coalesce(@grades[coalesce("class", '')], @grades['other']) END"""
_COUNTS = f"""history IS NOT 'resolved' AND part_of IS NULL AND (({_FLAGGED})
    OR (verdict IS NOT 'rejected' AND coalesce("class", '') NOT IN ('normal', 'glint', 'good')))"""
_OWN_LOSS = "loss_kw_override * 1000 / @grades['_watts']"
_ON_UPDATE = {
    "coa": f"coalesce(if({_FLAGGED}, NULL, coa_override), @entry[0])",
    "loss_modules": f"if({_COUNTS}, coalesce(if({_FLAGGED}, NULL, round({_OWN_LOSS}, 4)), @entry[1]), NULL)",
    "loss_kw": f"if({_COUNTS}, coalesce(if({_FLAGGED}, NULL, loss_kw_override), @entry[2]), NULL)",
    "action": f"coalesce(if({_FLAGGED}, NULL, nullif(action_override, '')), @entry[3])",
    "needs_review": _FLAGGED,
}
_TITLE = """concat(replace("class", '_', ' '), ' · ' || coalesce(panel_id, extent, table_id, finding_id))"""
_FIGURES = (
    "array_to_string(array_filter(array('ΔT ' || format_number(delta_t_k, 1) || ' K',"
    " 'likely ' || replace(thermal_cause, '_', ' ')),"
    " @element IS NOT NULL), ' · ')"
)


def _choices(names: Iterable[str], empty: str) -> dict[str, str]:
    return {empty: _NULL} | {in_words(name): name for name in names}


_DROP_DOWNS = {
    "verdict": _choices(VERDICTS, "Not checked"),
    "status": _choices(STATUSES, "—"),
    "history": _choices(HISTORY, "—"),
    **dict.fromkeys(
        ("coa", "coa_override"), {"—": _NULL} | {f"{coa}: {text.lower()}": str(coa) for coa, text in SEVERITIES.items()}
    ),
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
    outgrown = "if(needs_review, '<br><b>It has grown or got graver since it was judged. Decide again.</b>', '')"
    return f"<p><b>{_as_text(_TITLE)}</b><br>{_as_text(_FIGURES)}[% {outgrown} %]</p><p>{pictures}</p>"


def _defaults(grades_if_drawn: str) -> Element:
    """What a drawn finding starts with, and the grades that follow a change of class or verdict at once."""
    literal = "'" + grades_if_drawn.replace("\\", "\\\\").replace("'", "''") + "'"
    scope = f"with_variable('grades', from_json(coalesce(grades, {literal})), with_variable('entry', {_ENTRY}, "
    on_creation = (
        node("default", field=name, expression=text) for name, text in (_DEFAULTS | {"grades": literal}).items()
    )
    on_update = (
        node("default", field=name, expression=f"{scope}{text}))", applyOnUpdate=1) for name, text in _ON_UPDATE.items()
    )
    return node("defaults", *on_creation, *on_update)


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
        node("previewExpression", text=_TITLE),
        node("mapTip", text=_card(), enabled=1),
    ]


def form(layer: str, columns: Sequence[str], standard: Standard, module_watts: float | None) -> list[Element]:
    """The parts of a layer's style that describe its fields. The user's own columns keep QGIS's defaults."""
    ours = LAYERS[layer]
    shown = (node("column", type="field", name=name, width=-1, hidden=int(name in _HIDDEN)) for name in (FID, *columns))
    parts = [
        node("fieldConfiguration", *map(_widget, (FID, *ours))),
        node("aliases", *(node("alias", field=name, name=COLUMNS[name].alias) for name in ours)),
        node("editable", *(node("field", name=name, editable=int(name in _EDITABLE.get(layer, ()))) for name in ours)),
        node("attributetableconfig", node("columns", *shown)),
    ]
    if layer == "findings":
        return [*parts, *_finding_form(columns), _defaults(drawn_grades(standard, module_watts))]
    return [*parts, node("previewExpression", text=ours[0])]
