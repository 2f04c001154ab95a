<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology">
<pipe>
  <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" alphaBand="-1" classificationMin="0.0" classificationMax="20.0">
    <rastershader>
      <colorrampshader colorRampType="INTERPOLATED" classificationMode="1" clip="0" minimumValue="0.0" maximumValue="20.0">
        <item value="0.0" label="0.0" color="#fff7bc" alpha="255"/>
        <item value="5.0" label="5.0" color="#a1dab4" alpha="255"/>
        <item value="10.0" label="10.0" color="#41b6c4" alpha="255"/>
        <item value="15.0" label="15.0" color="#2c7fb8" alpha="255"/>
        <item value="20.0" label="20.0" color="#253494" alpha="255"/>
      </colorrampshader>
    </rastershader>
  </rasterrenderer>
</pipe></qgis>