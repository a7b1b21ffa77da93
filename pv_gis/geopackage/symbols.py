"""How the layers look on the map, from a whole plant down to one module.

Colours are Okabe and Ito's and Paul Tol's, which stay apart under colour blindness, and severity has a shape as well.
Close up, fills and markers give way to outlines, so that the thermal image shows.
"""

from __future__ import annotations

from xml.etree.ElementTree import Element  # XML is only written, never parsed  # nosec B405

from .qml import ABOVE_NORTH_WEST_CORNER, INSIDE, OUTSIDE, Rule, labels, node, renderer, rgba, symbol_layer

# Map scales. A module is 5 mm wide at the first, and less than a pixel at the second.
CLOSE, FAR = 200, 4000
BLACK, WHITE, GREY, SKY, BLUE = "#000000", "#FFFFFF", "#999999", "#56B4E9", "#0072B2"

THERMAL_COLOURS = {
    "hot_spot": "#E69F00",
    "multi_hot_spot": "#D55E00",
    "substring": "#F0E442",
    "patchwork": "#CC79A7",
    "warm_module": "#882255",
    "warm_string": "#332288",
    "junction_box": "#009E73",
    "glint": WHITE,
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
# Findings that a gardener mends, and not an electrician, are tinted as well as flagged.
CAUSE_COLOURS = {"vegetation": "#117733", "shading": "#555555"}
REJECTED = """NOT coalesce(needs_review, false)
    AND (verdict IS 'rejected' OR coalesce("class", '') IN ('normal', 'glint', 'good'))"""
SEVERITIES = {3: "Safety matter", 2: "Have it checked", 1: "No abnormality"}


def in_words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _fill(colour: str, opacity: float, outline: str, width_mm: float, close_width_mm: float) -> Element:
    settings = {"color": rgba(colour, opacity), "outline_color": rgba(outline), "outline_width": width_mm}
    return symbol_layer(
        "SimpleFill",
        settings | {"joinstyle": "miter"},
        fillStyle=f"if(@map_scale <= {CLOSE}, 'no', 'solid')",
        # Thinning with the modules, or the outlines of a whole plant would run together.
        outlineWidth=f"if(@map_scale <= {CLOSE}, {close_width_mm}, {width_mm} * min(1, 500 / @map_scale))",
    )


def _pattern(style: str, colour: str = BLACK, outline: str = "solid") -> Element:
    settings = {"style": style, "color": rgba(colour), "outline_color": rgba(colour), "outline_style": outline}
    return symbol_layer("SimpleFill", settings | {"outline_width": 0.2})


def panels() -> list[Element]:
    seen = "(presence IS NULL OR presence = 'present')"
    patterns, faults = (", ".join(map(repr, classes)) for classes in (THERMAL_COLOURS, ("good", *RGB_HATCHING)))
    # At 1:FAR the tables stand in for healthy modules, and QGIS reads only the others.
    rules = [
        Rule("Normal", f"thermal_class = 'normal' AND {seen}", (_fill(SKY, 0.35, BLUE, 0.2, 0.25),), FAR),
        Rule("Not assessed", f"thermal_class IS NULL AND {seen}", (_fill(SKY, 0.12, SKY, 0.25, 0.25),), FAR),
        *(
            Rule(
                in_words(name),
                f"thermal_class = '{name}'",
                (_fill(colour, 0.9, GREY if colour == WHITE else colour, 0.2, 1.0),),
            )
            for name, colour in THERMAL_COLOURS.items()
        ),
        Rule("Other pattern", f"thermal_class NOT IN ('normal', {patterns})", (_fill(GREY, 0.9, GREY, 0.2, 1.0),)),
        *(
            Rule(f"RGB: {in_words(name).lower()}", f"fault_class = '{name}'", (_pattern(style),))
            for name, style in RGB_HATCHING.items()
        ),
        Rule("RGB: other fault", f"fault_class NOT IN ({faults})", (_pattern("f_diagonal"),)),
        Rule("Missing", "presence = 'missing'", (_fill(BLACK, 0.9, BLACK, 0.2, 1.0),)),
        Rule("Outside this survey", "presence = 'not_observed'", (_pattern("no", GREY, "dot"),), FAR),
    ]
    return [renderer(rules), labels("panel_id", 7, farthest=CLOSE // 3, priority=2, place=INSIDE)]


def tables() -> list[Element]:
    settings = {"color": rgba(SKY, 0.7), "outline_color": rgba(BLUE), "outline_width": 0.4, "joinstyle": "miter"}
    outline = symbol_layer(
        "SimpleFill",
        settings,
        fillStyle=f"if(@map_scale > {FAR}, 'solid', 'no')",
        outlineWidth="clamp(0.05, 300 / @map_scale, 0.5)",
    )
    return [
        renderer([Rule("Table", "", (outline,))]),
        labels("table_id", 7.5, farthest=FAR // 3, priority=5, place=ABOVE_NORTH_WEST_CORNER),
    ]


def unmapped() -> list[Element]:
    text = "'not mapped: ' || format_number(area_m2, 0) || ' m²'"
    return [
        renderer([Rule("Looks like modules, not mapped", "", (_pattern("b_diagonal", "#EE3377"),))]),
        labels(text, 8, farthest=FAR // 3, priority=6, place=INSIDE),
    ]


def _flag(shape: str, colour: str, rim: str, size_mm: float) -> tuple[Element, ...]:
    """An outline on a casing that sets it off from any ground, and a marker for when the outline is too small."""
    lines = (
        symbol_layer(
            "SimpleLine",
            {"line_color": rgba(ink), "line_width": width_mm, "joinstyle": "miter"},
            outlineWidth=f"{width_mm} * clamp(0.3, {CLOSE} / @map_scale, 1)",
            # Close up it stands clear of the module's own outline.
            offset=f"if(@map_scale <= {CLOSE}, -1.1, 0)",
        )
        for ink, width_mm in ((rim, 1.1), (colour, 0.7))
    )
    settings = {"name": shape, "color": rgba(colour), "outline_color": rgba(rim), "outline_width": 0.3, "size": size_mm}
    # Smaller over a large plant, which has hundreds of them.
    size = f"if(@map_scale > {2 * CLOSE}, {size_mm} * clamp(0.6, {FAR // 2} / @map_scale, 1), 0)"
    marker = symbol_layer("SimpleMarker", settings, size=size)
    centre = {"point_on_surface": 1, "point_on_all_parts": 0}
    return *lines, symbol_layer("CentroidFill", centre, node("symbol", marker, name="@marker", type="marker", alpha=1))


def findings() -> list[Element]:
    rejected, settled = f"({REJECTED})", "history IS 'resolved'"
    live = f"NOT {rejected} AND NOT {settled} AND part_of IS NULL"
    rules = [
        *(
            Rule(in_words(name), f"{live} AND \"class\" = '{name}'", (_fill(colour, 0.8, colour, 0.2, 0.2),))
            for name, colour in CAUSE_COLOURS.items()
        ),
        Rule(f"{SEVERITIES[3]} (CoA 3)", f"{live} AND coa = 3", _flag("equilateral_triangle", "#CC3311", WHITE, 5.6)),
        Rule(f"{SEVERITIES[2]} (CoA 2)", f"{live} AND coa = 2", _flag("circle", "#F0E442", BLACK, 3.0)),
        Rule(f"{SEVERITIES[1]} (CoA 1)", f"{live} AND coa = 1", _flag("circle", WHITE, BLACK, 2.0)),
        Rule("No severity yet", f"{live} AND coalesce(coa, 0) NOT IN (1, 2, 3)", _flag("diamond", BLUE, WHITE, 3.6)),
        Rule("Resolved", f"NOT {rejected} AND {settled}", _flag("square", "#009E73", WHITE, 2.2)),
        Rule("Rejected", rejected, _flag("cross_fill", WHITE, GREY, 2.6)),
    ]
    verdict = "if(needs_review, 'review again', verdict)"
    text = f"concat(replace(\"class\", '_', ' '), ' ' || format_number(delta_t_k, 1) || ' K', ' (' || {verdict} || ')')"
    return [
        renderer(rules, top_first=f"if({live}, coalesce(coa, 1), 0)"),
        labels(text, 8, farthest=2 * CLOSE, priority=8, place=OUTSIDE),
    ]
