<pipe>
{% if style.classes is defined %}
  <rasterrenderer type="paletted" band="{{ style.band }}" opacity="1" alphaBand="-1">
    <colorPalette>
    {% for value, label, colour in style.classes %}
      <paletteEntry value="{{ value }}" label="{{ label }}" color="{{ colour }}" alpha="255"/>
    {% endfor %}
    </colorPalette>
  </rasterrenderer>
{% elif style.stops is defined %}
  <rasterrenderer type="singlebandpseudocolor" band="{{ style.get('band', 1) }}" opacity="1" alphaBand="-1" classificationMin="{{ style.stops[0][0] }}" classificationMax="{{ style.stops[-1][0] }}">
    <rastershader>
      <colorrampshader colorRampType="INTERPOLATED" classificationMode="1" clip="0" minimumValue="{{ style.stops[0][0] }}" maximumValue="{{ style.stops[-1][0] }}">
      {% for value, colour in style.stops %}
        <item value="{{ value }}" label="{{ value }}" color="{{ colour }}" alpha="255"/>
      {% endfor %}
      </colorrampshader>
    </rastershader>
  </rasterrenderer>
{% else %}
  <rasterrenderer type="multibandcolor" redBand="1" greenBand="2" blueBand="3" opacity="1" alphaBand="-1">
    <minMaxOrigin><limits>None</limits><extent>WholeRaster</extent></minMaxOrigin>
  {% for channel in ("red", "green", "blue") %}
    <{{ channel }}ContrastEnhancement>
      <minValue>{{ style.limits[loop.index0][0] }}</minValue>
      <maxValue>{{ style.limits[loop.index0][1] }}</maxValue>
      <algorithm>StretchToMinimumMaximum</algorithm>
    </{{ channel }}ContrastEnhancement>
  {% endfor %}
  </rasterrenderer>
  <brightnesscontrast brightness="0" contrast="0" gamma="{{ style.gamma }}"/>
{% endif %}
</pipe>
