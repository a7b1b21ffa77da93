{% extends "fields.qml" %}
{% block map %}
{% from "parts.qml" import FAR, hatching, labels, renderer %}
{% call(rule) renderer() %}{{ rule("Looks like modules, not mapped", "", hatching("b_diagonal", "#EE3377")) }}{% endcall %}
{{ labels("'not mapped: ' || format_number(area_m2, 0) || ' m²'", 8, farthest=FAR // 3, priority=6) }}
{% endblock %}
