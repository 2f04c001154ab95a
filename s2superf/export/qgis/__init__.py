"""The QGIS project, its layers, and the Processing plugin."""
