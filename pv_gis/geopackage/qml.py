"""The pieces of QML, QGIS's style format. Written without QGIS, which the core doesn't have."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element  # XML is only written, never parsed  # nosec B405

_EXPRESSION = 3  # the kind of a data-defined property

# Where a label goes.
INSIDE = {"placement": 4}
OUTSIDE = {"placement": 8, "dist": 2.5}
ABOVE_NORTH_WEST_CORNER = {
    "placement": 1,
    "quadOffset": 2,
    "geometryGeneratorEnabled": 1,
    "geometryGeneratorType": "PointGeometry",
    "geometryGenerator": "closest_point($geometry, make_point(x_min($geometry), y_max($geometry)))",
}


def node(tag: str, /, *children: Element, text: str | None = None, **attributes: Any) -> Element:
    element = Element(tag, {name: str(value) for name, value in attributes.items()})
    element.extend(children)
    element.text = text
    return element


def option(value: Any, **name: str) -> Element:
    """QGIS's nested settings."""
    if isinstance(value, dict):
        return node("Option", *(option(item, name=key) for key, item in value.items()), type="Map", **name)
    if isinstance(value, list):
        return node("Option", *map(option, value), type="List", **name)
    kind = {bool: "bool", int: "int"}.get(type(value), "QString")
    return node("Option", type=kind, value=str(value).lower() if kind == "bool" else value, **name)


def rgba(colour: str, opacity: float = 1.0) -> str:
    """A colour given as #RRGGBB."""
    return ",".join(map(str, (*bytes.fromhex(colour[1:]), round(255 * opacity))))


def symbol_layer(kind: str, settings: dict[str, Any], *children: Element, **expressions: str) -> Element:
    """`expressions` override settings while the map is drawn."""
    rules = {name: {"active": True, "expression": text, "type": _EXPRESSION} for name, text in expressions.items()}
    defined = node("data_defined_properties", option({"name": "", "properties": rules, "type": "collection"}))
    return node("layer", option(settings), defined, *children, enabled=1, **{"class": kind})


@dataclass(frozen=True)
class Rule:
    """One entry of the legend, drawn at map scales up to 1:`farthest` if that is given."""

    label: str
    condition: str
    layers: tuple[Element, ...]
    farthest: int = 0


def renderer(rules: list[Rule], top_first: str = "") -> Element:
    """Every rule that a feature meets is drawn. Features with a high `top_first` lie above the others."""
    entries = [
        node(
            "rule",
            key=f"rule{index}",
            label=rule.label,
            filter=rule.condition,
            symbol=index,
            scalemaxdenom=rule.farthest,
        )
        for index, rule in enumerate(rules)
    ]
    symbols = [node("symbol", *rule.layers, name=index, type="fill", alpha=1) for index, rule in enumerate(rules)]
    order = node("orderby", node("orderByClause", text=top_first, asc=1, nullsFirst=1))
    parts = node("rules", *entries, key="root"), node("symbols", *symbols), *([order] if top_first else [])
    return node("renderer-v2", *parts, type="RuleRenderer", enableorderby=int(bool(top_first)))


def labels(expression: str, size_pt: float, farthest: int, priority: int, place: dict[str, Any]) -> Element:
    """Bold black on a white halo, which reads on any image."""
    halo = node(
        "text-buffer", bufferDraw=1, bufferSize=0.6, bufferSizeUnits="MM", bufferColor=rgba("#FFFFFF"), bufferOpacity=1
    )
    font: dict[str, Any] = {
        "fontSize": size_pt,
        "fontSizeUnit": "Point",
        "fontWeight": 75,
        "forcedBold": 1,
        "textColor": rgba("#000000"),
        "textOpacity": 1,
    }
    settings = (
        node("text-style", halo, fieldName=expression, isExpression=1, multilineHeight=1, **font),
        node("text-format", multilineAlign=1),
        node("placement", priority=priority, distUnits="MM", layerType="PolygonGeometry", **place),
        node("rendering", drawLabels=1, scaleVisibility=1, scaleMin=0, scaleMax=farthest, obstacle=0),
    )
    return node("labeling", node("settings", *settings), type="simple")
