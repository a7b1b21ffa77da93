{# A finding's form and map tip, and what the form fills in by itself. #}
{% set title = "concat(replace(class, '_', ' '), ' · ' || coalesce(panel_id, extent, table_id, finding_id))" %}

{# Rich text needs neither a web engine nor files beside the GeoPackage. A person may have typed any of its words. #}
{% set card %}<![CDATA[<p><b>[% replace(replace({{ title | safe }}, '&', '&amp;'), '<', '&lt;') %]</b><br>
[% replace(replace(array_to_string(array_filter(
  array('ΔT ' || format_number(delta_t_k, 1) || ' K', 'likely ' || replace(thermal_cause, '_', ' ')),
  @element IS NOT NULL), ' · '), '&', '&amp;'), '<', '&lt;') %]
[% if(needs_review, '<br><b>It has grown or got graver since it was judged. Decide again.</b>', '') %]</p>
<p>{% for name in schema.PICTURES %}
[% if({{ name }} IS NULL, '', '<img height="170" src="data:image/jpeg;base64,' || to_base64({{ name }}) || '">') %]
{% endfor %}</p>]]>{% endset %}
<previewExpression>{{ title }}</previewExpression>
<mapTip enabled="1">{{ card }}</mapTip>

{% set tabs = {
  "Check": ["verdict", "class", "coa", "loss_kw", "status", "note", "action", "needs_review"]
    + columns | reject("in", ours) | list,
  "Your grades": schema.OVERRIDES.values() | list,
  "Location": ["finding_id"] + schema.PLACE | list,
} %}
{% set details = ours | reject("in", tabs.values() | sum(start=hidden | list)) %}
<editorlayout>tablayout</editorlayout>
<attributeEditorForm>
{% for tab, names in dict(tabs, Details=details).items() %}
  <attributeEditorContainer name="{{ tab }}" type="Tab" groupBox="0" columnCount="1" showLabel="1">
    {% if loop.first %}<attributeEditorTextElement name="Pictures" showLabel="0">{{ card }}</attributeEditorTextElement>{% endif %}
    {% for name in names %}<attributeEditorField name="{{ name }}" showLabel="1"/>{% endfor %}
  </attributeEditorContainer>
{% endfor %}
</attributeEditorForm>

{# The form grades nothing. It looks up the case that holds in the column `grades`: see register/grades.py. #}
{% set if_drawn = "'%s'" % grader.for_drawn_finding().replace("\\", "\\\\").replace("'", "''") %}
{% macro on_update(field, expression) %}
<default field="{{ field }}" applyOnUpdate="1" expression="
  with_variable('grades', from_json(coalesce(grades, {{ if_drawn }})),
  with_variable('same_decision', concat(verdict, '|', class) = @grades['_decided'],
  with_variable('flagged', coalesce(needs_review, false) AND @same_decision,
  with_variable('counts', history IS NOT 'resolved' AND part_of IS NULL
    AND (@flagged OR (verdict IS NOT 'rejected' AND coalesce(class, '') NOT IN ('normal', 'glint', 'good'))),
  with_variable('own_loss_kw', if(NOT @flagged AND loss_kw_override >= 0, loss_kw_override, NULL),
  with_variable('found', CASE
    WHEN @same_decision AND if(needs_review, 1, 0) = @grades['_flagged'] THEN @grades['_shown']
    WHEN class IS detected_class AND verdict IS NOT 'confirmed' THEN @grades['_unjudged']
    ELSE coalesce(@grades[coalesce(class, '')], @grades['other']) END,
  {{ expression }}))))))"/>
{% endmacro %}

{# A column of the modules under a drawn shape, as register/places.py finds them, if they all have the same value.
   It needs the same file's `panels` in the project, under any name. #}
{% macro from_modules(field) %}
<default field="{{ field }}" expression="try(
  with_variable('panels', array_first(array_filter(@layers, decode_uri(@element, 'layerName') = 'panels'
    AND decode_uri(@element, 'path') = decode_uri(@layer, 'path'))),
  with_variable('under', array_filter(overlay_intersects(@panels, array({{ field }}, $geometry)),
    area(intersection($geometry, @element[1])) >= {{ UNDER_SHARE }} * min(area($geometry), area(@element[1]))),
  with_variable('values', array_distinct(array_foreach(@under, @element[0])),
  if(array_length(@values) = 1, @values[0], NULL)))))"/>
{% endmacro %}

<defaults>
  <default field="finding_id" expression="'U-' || format_date(now(), 'yyMMdd-hhmmss')"/>
  <default field="source" expression="'{{ schema.DRAWN }}'"/>
  <default field="verdict" expression="'confirmed'"/>
  <default field="grades" expression="{{ if_drawn }}"/>
  {{ from_modules("panel_id") }}
  {{ from_modules("table_id") }}
  {{ on_update("needs_review", "@flagged") }}
  {{ on_update("coa", "if(NOT @flagged AND coa_override IN (1, 2, 3), coa_override, @found[0])") }}
  {{ on_update("loss_modules", "if(@counts, coalesce(round(@own_loss_kw * 1000 / @grades['_watts'], 4), @found[1]), NULL)") }}
  {{ on_update("loss_kw", "if(@counts, coalesce(@own_loss_kw, @found[2]), NULL)") }}
  {{ on_update("action", "coalesce(if(@flagged, NULL, nullif(action_override, '')), @found[3])") }}
</defaults>
