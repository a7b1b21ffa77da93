{# Every layer's style: aliases, drop-downs, and what is hidden or read-only. The user's columns keep QGIS's defaults.
   An older version number would have QGIS convert the style, and a newer one have it warn. -#}
{% from "parts.qml" import option -%}
{% set ours = schema.LAYERS[layer] -%}
{% set hidden = ("fid", "footprint", "standard") + schema.PICTURES + schema.BOOKKEEPING -%}
{% set editable = {
  "panels": schema.ADDRESS + schema.WIRING + ("fault_class",),
  "tables": ("table_id",),
  "findings": ("class", "needs_review", "panel_id") + schema.TYPED_IN,
  "runs": schema.PLANT_SETTINGS + schema.FLIGHT_SETTINGS + ("irradiance",),
}.get(layer, ()) -%}
{% set choices = {
  "verdict": schema.VERDICTS,
  "status": schema.STATUSES,
  "history": schema.HISTORY,
  "coa_override": schema.SEVERITIES,
  "class": COLOURS | reject("eq", "glint") | list + CAUSES | list + HATCHING | list + ["missing", "other"],
  "thermal_class": ["normal"] + COLOURS | list,
} -%}
{% set NULL = "{2839923C-8B7D-419E-B84B-CA2FE9B80EC7}" -%}
<qgis version="3.34.0" labelsEnabled="1" simplifyDrawingHints="0">
{% block map %}{% endblock %}
<fieldConfiguration>
{% for name in ("fid",) + ours %}<field name="{{ name }}">
  {% if name in hidden %}<editWidget type="Hidden"/>
  {% elif name in choices %}<editWidget type="ValueMap"><config><Option type="Map"><Option type="List" name="map">
    {{ option({"Not checked" if name == "verdict" else "—": NULL}) }}
    {% for value in choices[name] %}
    {{ option({"%d: %s" % (value, choices[name][value] | lower) if value is number else value | in_words: value}) }}
    {% endfor %}
    </Option></Option></config></editWidget>
  {% elif schema.COLUMNS[name].sql_type == "BOOLEAN" %}
    <editWidget type="CheckBox"><config>{{ option({"AllowNullState": "true"}) }}</config></editWidget>
  {% else %}{# Not the note: an empty field of several lines shows the word NULL, which the user would have to delete. #}
    {% set is_long = name in ("action", "warnings", "options", "inputs") %}
    <editWidget type="TextEdit"><config>{{ option({"IsMultiline": is_long | lower}) }}</config></editWidget>
  {% endif %}
</field>{% endfor %}
</fieldConfiguration>
<aliases>{% for name in ours %}<alias field="{{ name }}" name="{{ schema.COLUMNS[name].alias }}"/>{% endfor %}</aliases>
<editable>{% for name in ours %}<field name="{{ name }}" editable="{{ (name in editable) | int }}"/>{% endfor %}</editable>
<attributetableconfig><columns>
  {% for name in ["fid"] + columns %}<column type="field" name="{{ name }}" width="-1" hidden="{{ (name in hidden) | int }}"/>{% endfor %}
</columns></attributetableconfig>
{% block form scoped %}<previewExpression>{{ ours[0] }}</previewExpression>{% endblock %}
</qgis>
