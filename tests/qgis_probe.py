"""Runs in the system's Python, which has QGIS: loads an output, renders it, and reports as JSON."""

import json
import sys
from pathlib import Path

from qgis.core import (
    QgsApplication,
    QgsDateTimeRange,
    QgsExpressionContext,
    QgsExpressionContextUtils,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProject,
    QgsRasterLayer,
)
from qgis.PyQt.QtCore import QDateTime, QSize, Qt
from qgis.PyQt.QtGui import QColor

pictures, output = map(Path, sys.argv[1:3])
application = QgsApplication([], False)
application.initQgis()


def render(name, layers, crs, extent, day=None):
    settings = QgsMapSettings()
    settings.setLayers(layers)
    settings.setDestinationCrs(crs)
    settings.setExtent(extent)
    settings.setOutputSize(QSize(round(extent.width() / 2), round(extent.height() / 2)))
    settings.setBackgroundColor(QColor(0, 0, 0, 0))
    if day:
        start = QDateTime.fromString(f"{day}T00:00:00Z", Qt.ISODate)
        settings.setIsTemporal(True)
        settings.setTemporalRange(QgsDateTimeRange(start, start.addDays(1), True, False))
    context = QgsExpressionContext()
    context.appendScope(QgsExpressionContextUtils.mapSettingsScope(settings))
    settings.setExpressionContext(context)
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    job.renderedImage().save(str(pictures / f"{name}.png"))


def described(layer):
    return {
        "name": layer.name(),
        "valid": layer.isValid(),
        "crs": layer.crs().authid(),
        "extent": list(layer.extent().toRectF().getCoords()),
        "renderer": layer.renderer().type(),
    }


project = QgsProject.instance()
assert project.read(str(output / "s2superf.qgs"))
tree = project.layerTreeRoot()
layers = [node.layer() for node in tree.findLayers()]
rasters = [layer for layer in layers if isinstance(layer, QgsRasterLayer)]
crs, extent = project.crs(), rasters[0].extent()
shown = [layer for layer in tree.checkedLayers() if layer.name() not in ("Fields", "Weak patches")]
render("project", [layer for layer in shown if layer in rasters], crs, extent)
render("outline", layers[:1], crs, extent)
for layer in rasters:
    render(layer.name(), [layer], crs, extent)
for day in sys.argv[3:]:
    render(f"on-{day}", shown, crs, extent, day)

alone = {}
for path in sorted(output.glob("*/*.tif")):
    layer = QgsRasterLayer(str(path), path.stem)
    alone[path.stem] = described(layer)
    render(path.stem, [layer], crs, extent)

report = {
    "crs": crs.authid(),
    "view": list(project.viewSettings().defaultViewExtent().toRectF().getCoords()),
    "first_day": project.timeSettings().temporalRange().begin().toString(Qt.ISODate),
    "groups": [group.name() for group in tree.findGroups()],
    "vectors": [layer.name() for layer in layers if layer not in rasters],
    "columns": layers[0].fields().names(),
    "labels": [feature["field"] for feature in layers[0].getFeatures()],
    "layers": list(map(described, layers)),
    "alone": alone,
}
project.write(str(output / "s2superf.qgs"))
(pictures / "report.json").write_text(json.dumps(report))
