<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.22.0" styleCategories="Symbology">
<pipe>
  <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" alphaBand="-1" classificationMin="-0.2" classificationMax="1.0">
    <rastershader>
      <colorrampshader colorRampType="INTERPOLATED" classificationMode="1" clip="0" minimumValue="-0.2" maximumValue="1.0">
        <item value="-0.2" label="-0.2" color="#4575b4" alpha="255"/>
        <item value="0.0" label="0.0" color="#d9d9d9" alpha="255"/>
        <item value="0.15" label="0.15" color="#bf812d" alpha="255"/>
        <item value="0.35" label="0.35" color="#fee08b" alpha="255"/>
        <item value="0.55" label="0.55" color="#a6d96a" alpha="255"/>
        <item value="0.75" label="0.75" color="#1a9850" alpha="255"/>
        <item value="1.0" label="1.0" color="#00441b" alpha="255"/>
      </colorrampshader>
    </rastershader>
  </rasterrenderer>
</pipe></qgis>