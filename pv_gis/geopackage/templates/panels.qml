{% extends "fields.qml" %}
{% block map %}
{% from "parts.qml" import CLOSE, FAR, fill, hatching, labels, renderer %}
{% set SKY, BLUE, GREY = "#56B4E9", "#0072B2", "#999999" %}
{% set seen = "(presence IS NULL OR presence = 'present')" %}
{% call(rule) renderer() %}
  {# Beyond 1:FAR the tables stand in for healthy modules, and QGIS reads only the others. #}
  {{ rule("Normal", "thermal_class = 'normal' AND " + seen, fill(SKY, 0.35, BLUE, 0.2, 0.25), FAR) }}
  {{ rule("Not assessed", "thermal_class IS NULL AND " + seen, fill(SKY, 0.12, SKY, 0.25, 0.25), FAR) }}
  {% for name, colour in COLOURS.items() %}
  {{ rule(name | in_words, "thermal_class = '%s'" % name, fill(colour, 0.9, GREY if name == "glint" else colour)) }}
  {% endfor %}
  {{ rule("Other pattern", "thermal_class NOT IN ('normal', '%s')" % "', '".join(COLOURS), fill(GREY, 0.9, GREY)) }}
  {% for name, style in HATCHING.items() %}
  {{ rule("RGB: " + name | in_words | lower, "fault_class = '%s'" % name, hatching(style)) }}
  {% endfor %}
  {{ rule("RGB: other fault", "fault_class NOT IN ('good', '%s')" % "', '".join(HATCHING), hatching("f_diagonal")) }}
  {{ rule("Missing", "presence = 'missing'", fill("#000000", 0.9, "#000000")) }}
  {{ rule("Outside this survey", "presence = 'not_observed'", hatching("no", GREY, "dot"), FAR) }}
{% endcall %}
{{ labels("panel_id", 7, farthest=CLOSE // 3, priority=2) }}
{% endblock %}
