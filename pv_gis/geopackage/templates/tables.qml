{% extends "fields.qml" %}
{% block map %}
{% from "parts.qml" import FAR, labels, renderer, symbol_layer %}
{% call(rule) renderer() %}
  {{ rule("Table", "", symbol_layer(
    "SimpleFill",
    {"color": "#B256B4E9", "outline_color": "#0072B2", "outline_width": 0.4, "joinstyle": "miter"},
    {"fillStyle": "if(@map_scale > %d, 'solid', 'no')" % FAR, "outlineWidth": "clamp(0.05, 300 / @map_scale, 0.5)"})) }}
{% endcall %}
{# The name stands above the north-west corner. #}
{{ labels("table_id", 7.5, farthest=FAR // 3, priority=5, place={
  "placement": 1, "quadOffset": 2, "geometryGeneratorEnabled": 1, "geometryGeneratorType": "PointGeometry",
  "geometryGenerator": "closest_point($geometry, make_point(x_min($geometry), y_max($geometry)))"}) }}
{% endblock %}
