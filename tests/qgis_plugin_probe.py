"""Runs in the system's Python, which has QGIS: installs and uses the plugin, reporting JSON."""

import csv
import json
import sys
import zipfile
from pathlib import Path

from qgis import utils
from qgis.core import (
    QgsApplication,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProject,
    QgsVectorLayer,
)

folder, catalog, end = Path(sys.argv[1]), *sys.argv[2:]
application = QgsApplication([], False)
application.initQgis()
zipfile.ZipFile(folder / "s2superf-qgis.zip").extractall(folder / "plugins")
sys.path.append(str(folder / "plugins"))
utils.plugin_paths = [str(folder / "plugins")]
utils.updateAvailablePlugins()
assert utils.loadPlugin("s2superf_qgis") and utils.startProcessingPlugin("s2superf_qgis")

project = QgsProject.instance()
farm = project.addMapLayer(QgsVectorLayer(str(folder / "farm.gpkg"), "my farm"))
farm.selectByIds([1, 3])


def used(name, cancel=False, **parameters):
    context, feedback, progress = QgsProcessingContext(), QgsProcessingFeedback(), []
    context.setProject(project)
    feedback.progressChanged.connect(progress.append)
    if cancel:
        feedback.progressChanged.connect(lambda _: feedback.cancel())
    before, table = set(project.mapLayers()), folder / name / "ndvi.csv"
    parameters |= {"CATALOG": catalog, "END": end, "MONTHS": 3, "OUTPUT": str(folder / name)}
    algorithm = QgsApplication.processingRegistry().createAlgorithmById("s2superf:sharpen")
    _, ok = algorithm.run(parameters, context, feedback)
    rows = csv.DictReader(table.read_text("utf-8-sig").splitlines()) if table.exists() else []
    new = [layer for key, layer in project.mapLayers().items() if key not in before]
    return {
        "ok": ok,
        "log": feedback.textLog(),
        "progress": progress,
        "fields": sorted(row["field"] for row in rows),
        "loaded": {layer.name(): layer.isValid() for layer in new},
    }


selected, box = QgsProcessingFeatureSourceDefinition(farm.id(), True), farm.extent()
extent = (
    f"{box.xMinimum()},{box.xMaximum()},{box.yMinimum()},{box.yMaximum()} [{farm.crs().authid()}]"
)
report = {
    "selection": used("selection", FIELDS=selected, ID_FIELD="plot"),
    "cancelled": used("extent", cancel=True, EXTENT=extent),
    "extent": used("extent", EXTENT=extent),
    "refused": used("refused", FIELDS=farm.id(), INDICES="ndxyz"),
}
(folder / "report.json").write_text(json.dumps(report))
