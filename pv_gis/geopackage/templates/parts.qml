{# The pieces that the styles are made of. Colours are #RRGGBB, or #AARRGGBB with an opacity. #}

{# Map scales. A module is 5 mm wide at the first, and less than a pixel at the second. #}
{% set CLOSE, FAR = 200, 4000 %}

{# QGIS's nested settings. #}
{% macro option(value, name="") -%}
{% if value is mapping -%}
<Option type="Map" name="{{ name }}">{% for key, item in value.items() %}{{ option(item, key) }}{% endfor %}</Option>
{%- else -%}
<Option type="QString" name="{{ name }}" value="{{ value }}"/>
{%- endif %}
{%- endmacro %}

{# A layer of a symbol. The `expressions` override its `settings` while the map is drawn. #}
{% macro symbol_layer(kind, settings, expressions={}, inner="") -%}
<layer class="{{ kind }}" enabled="1">{{ option(settings) }}{{ inner }}
  <data_defined_properties><Option type="Map"><Option type="Map" name="properties">
    {% for name, text in expressions.items() %}{{ option({"active": "true", "expression": text, "type": 3}, name) }}{% endfor %}
  </Option></Option></data_defined_properties>
</layer>
{%- endmacro %}

{# Close up the fill goes, so that the thermal image shows. Far off the outline thins, or a plant's would run together. #}
{% macro fill(colour, opacity, outline, width_mm=0.2, close_width_mm=1.0) -%}
{{ symbol_layer(
  "SimpleFill",
  {"color": "#%02X%s" % ((255 * opacity) | round | int, colour[1:]), "outline_color": outline, "outline_width": width_mm, "joinstyle": "miter"},
  {"fillStyle": "if(@map_scale <= %d, 'no', 'solid')" % CLOSE,
   "outlineWidth": "if(@map_scale <= %d, %s, %s * min(1, 500 / @map_scale))" % (CLOSE, close_width_mm, width_mm)}) }}
{%- endmacro %}

{% macro hatching(style, colour="#000000", outline="solid") -%}
{{ symbol_layer("SimpleFill", {"style": style, "color": colour, "outline_color": colour, "outline_style": outline, "outline_width": 0.2}) }}
{%- endmacro %}

{# The caller lists each `rule(label, condition, symbol, farthest scale)`. QML wants them once as rules and once as
   symbols. Every rule that a feature meets is drawn, and features with a high `top_first` lie above the others. #}
{% macro as_rule(label, condition, symbol, farthest=0) -%}
<rule key="{{ label }}" label="{{ label }}" symbol="{{ label }}" filter="{{ condition }}" scalemaxdenom="{{ farthest }}"/>
{%- endmacro %}
{% macro as_symbol(label, condition, symbol, farthest=0) -%}
<symbol name="{{ label }}" type="fill" alpha="1">{{ symbol }}</symbol>
{%- endmacro %}
{% macro renderer(top_first="") -%}
<renderer-v2 type="RuleRenderer" enableorderby="{{ 1 if top_first else 0 }}">
  <rules key="root">{{ caller(as_rule) }}</rules>
  <symbols>{{ caller(as_symbol) }}</symbols>
  {% if top_first %}<orderby><orderByClause asc="1" nullsFirst="1">{{ top_first }}</orderByClause></orderby>{% endif %}
</renderer-v2>
{%- endmacro %}

{# Bold black on a white halo, which reads on any image. By default a label lies inside its shape. #}
{% macro labels(expression, size_pt, farthest, priority, place={"placement": 4}) -%}
<labeling type="simple"><settings>
  <text-style fieldName="{{ expression }}" isExpression="1" multilineHeight="1" fontSize="{{ size_pt }}"
    fontSizeUnit="Point" fontWeight="75" forcedBold="1" textColor="#000000" textOpacity="1">
    <text-buffer bufferDraw="1" bufferSize="0.6" bufferSizeUnits="MM" bufferColor="#FFFFFF" bufferOpacity="1"/>
  </text-style>
  <text-format multilineAlign="1"/>
  <placement priority="{{ priority }}" distUnits="MM" layerType="PolygonGeometry"{{ place | xmlattr }}/>
  <rendering drawLabels="1" scaleVisibility="1" scaleMin="0" scaleMax="{{ farthest }}" obstacle="0"/>
</settings></labeling>
{%- endmacro %}
