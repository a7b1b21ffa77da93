{% extends "fields.qml" %}
{% block form %}{% include "finding_form.qml" %}{% endblock %}

{% block map %}
{% from "parts.qml" import CLOSE, FAR, fill, labels, renderer, symbol_layer %}
{% set WHITE, BLACK = "#FFFFFF", "#000000" %}
{% set rejected = "(NOT coalesce(needs_review, false)
  AND (verdict IS 'rejected' OR coalesce(class, '') IN ('normal', 'glint', 'good')))" %}
{% set counts = "NOT %s AND history IS NOT 'resolved' AND part_of IS NULL" % rejected %}

{# An outline on a casing that sets it off from any ground. Close up it stands clear of the module's own. Where it is
   too small there is a marker, which shrinks over a large plant. Severity has a shape as well as a colour. #}
{% macro flag(shape, colour, rim, size_mm) %}
  {% for ink, width_mm in ((rim, 1.1), (colour, 0.7)) %}{{ symbol_layer(
    "SimpleLine",
    {"line_color": ink, "line_width": width_mm, "joinstyle": "miter"},
    {"outlineWidth": "%s * clamp(0.3, %d / @map_scale, 1)" % (width_mm, CLOSE),
     "offset": "if(@map_scale <= %d, -1.1, 0)" % CLOSE}) }}
  {% endfor %}
  {% set marker %}<symbol name="@marker" type="marker" alpha="1">{{ symbol_layer(
    "SimpleMarker",
    {"name": shape, "color": colour, "outline_color": rim, "outline_width": 0.3, "size": size_mm},
    {"size": "if(@map_scale > %d, %s * clamp(0.6, %d / @map_scale, 1), 0)" % (2 * CLOSE, size_mm, FAR // 2)}) }}
  </symbol>{% endset %}
  {{ symbol_layer("CentroidFill", {"point_on_surface": 1, "point_on_all_parts": 0}, inner=marker) }}
{% endmacro %}

{% call(rule) renderer(top_first="if(%s, coalesce(coa, 1), 0)" % counts) %}
  {# What a gardener mends, and not an electrician, is tinted as well as flagged. #}
  {{ rule("Vegetation", counts + " AND class = 'vegetation'", fill("#117733", 0.8, "#117733", 0.2, 0.2)) }}
  {{ rule("Shading", counts + " AND class = 'shading'", fill("#555555", 0.8, "#555555", 0.2, 0.2)) }}
  {{ rule("Safety matter (CoA 3)", counts + " AND coa = 3", flag("equilateral_triangle", "#CC3311", WHITE, 5.6)) }}
  {{ rule("Have it checked (CoA 2)", counts + " AND coa = 2", flag("circle", "#F0E442", BLACK, 3.0)) }}
  {{ rule("No abnormality (CoA 1)", counts + " AND coa = 1", flag("circle", WHITE, BLACK, 2.0)) }}
  {{ rule("No severity yet", counts + " AND coalesce(coa, 0) NOT IN (1, 2, 3)", flag("diamond", "#0072B2", WHITE, 3.6)) }}
  {{ rule("Resolved", "history IS 'resolved' AND NOT " + rejected, flag("square", "#009E73", WHITE, 2.2)) }}
  {{ rule("Rejected", rejected, flag("cross_fill", WHITE, "#999999", 2.6)) }}
{% endcall %}
{{ labels(
  "concat(replace(class, '_', ' '), ' ' || format_number(delta_t_k, 1) || ' K',
    ' (' || if(needs_review, 'review again', verdict) || ')')",
  8, farthest=2 * CLOSE, priority=8, place={"placement": 8, "dist": 2.5}) }}
{% endblock %}
