"""The dialog's parameters, as options of the command, and its result as layers."""

from __future__ import annotations

import json
import re
import tempfile
from pathlib import Path
from typing import Any

from qgis.core import (
    NULL,
    QgsCoordinateReferenceSystem,
    QgsFeatureRequest,
    QgsProcessingAlgorithm,
    QgsProcessingException,
    QgsProcessingOutputHtml,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterNumber,
    QgsProcessingParameterString,
    QgsProject,
)

from .command import run_command

TEXTS = {
    "END": "Last day, as 2025-08-31 (default: today)",
    "INDICES": "Indices beside NDVI, such as ndre,evi",
    "CATALOG": "Catalog, or a folder of scenes (default: earth-search)",
}


class Sharpen(QgsProcessingAlgorithm):
    output: Path | None = None

    def name(self) -> str:
        return "sharpen"

    def displayName(self) -> str:
        return "Sharpen Sentinel-2"

    def shortHelpString(self) -> str:
        return (
            "Makes images with 2 m pixels, NDVI, zones and a report. Give a layer of fields, its "
            "selection, or an extent such as the canvas. A cancelled run resumes in its folder."
        )

    def createInstance(self) -> Sharpen:
        return Sharpen()

    def initAlgorithm(self, config: Any = None) -> None:
        for parameter in (
            QgsProcessingParameterFeatureSource("FIELDS", "Fields", optional=True),
            QgsProcessingParameterField(
                "ID_FIELD",
                "A result for each, named by",
                parentLayerParameterName="FIELDS",
                optional=True,
            ),
            QgsProcessingParameterExtent("EXTENT", "Or an extent", optional=True),
            QgsProcessingParameterNumber(
                "MONTHS", "Months", defaultValue=3, minValue=1, maxValue=36
            ),
            QgsProcessingParameterBoolean("ALL_DATES", "Every clear date", defaultValue=False),
            *(
                QgsProcessingParameterString(key, text, optional=True)
                for key, text in TEXTS.items()
            ),
            QgsProcessingParameterFolderDestination("OUTPUT", "Output folder"),
        ):
            self.addParameter(parameter)
        self.addOutput(QgsProcessingOutputHtml("REPORT", "Report"))

    def processAlgorithm(
        self, parameters: dict[str, Any], context: Any, feedback: Any
    ) -> dict[str, str]:
        def text(key: str) -> str:
            return str(self.parameterAsString(parameters, key, context))

        options = {key.lower(): text(key) for key in (*TEXTS, "OUTPUT")}
        options["months"] = str(self.parameterAsInt(parameters, "MONTHS", context))
        options["date"] = "all" * self.parameterAsBool(parameters, "ALL_DATES", context)
        with tempfile.TemporaryDirectory() as folder:
            options |= self._area(parameters, context, Path(folder))
            summary = run_command(
                [f"--{key}={value}" for key, value in options.items() if value], feedback
            )
        if summary is None:
            return {}
        self.output = Path(summary["output"])
        return {"OUTPUT": str(self.output), "REPORT": str(self.output / "report.html")}

    def _area(self, parameters: dict[str, Any], context: Any, folder: Path) -> dict[str, str]:
        source, degrees = (
            self.parameterAsSource(parameters, "FIELDS", context),
            QgsCoordinateReferenceSystem("EPSG:4326"),
        )
        if source is None:
            box = self.parameterAsExtent(parameters, "EXTENT", context, degrees)
            if box.isEmpty():
                raise QgsProcessingException("Choose a layer of fields, or an extent")
            return {"bbox": f"{box.xMinimum()},{box.yMinimum()},{box.xMaximum()},{box.yMaximum()}"}
        column = self.parameterAsString(parameters, "ID_FIELD", context)
        request = QgsFeatureRequest().setDestinationCrs(degrees, context.transformContext())
        features = []
        for feature in source.getFeatures(request):
            shape, value = feature.geometry(), feature[column] if column else NULL
            shape.convertToStraightSegment()
            properties = {"id": None if value == NULL else value}
            features.append(
                {
                    "type": "Feature",
                    "properties": properties,
                    "geometry": json.loads(shape.asJson(9)),
                }
            )
        path = folder / (re.sub(r"\W+", "-", source.sourceName()) + ".geojson")
        path.write_text(
            json.dumps({"type": "FeatureCollection", "features": features}, default=str)
        )
        return {"aoi": str(path), "id-field": "id" * bool(column)}

    def postProcessAlgorithm(self, context: Any, feedback: Any) -> dict[str, str]:
        """In the main thread: the output's own project, as a group of the open one."""
        if self.output is None or context.project() is None:
            return {}
        written, ours = QgsProject(), context.project()
        written.read(str(max(self.output.glob("s2superf*.qgs"), key=lambda p: p.stat().st_mtime)))
        group = ours.layerTreeRoot().insertGroup(0, f"s2superf: {self.output.name}")
        _copy(written.layerTreeRoot(), group, ours)
        return {}


def _copy(source: Any, target: Any, project: Any) -> None:
    for node in source.children():
        if hasattr(node, "layer"):
            copy = target.addLayer(project.addMapLayer(node.layer().clone(), False))
        else:
            copy = target.addGroup(node.name())
            _copy(node, copy, project)
        copy.setItemVisibilityChecked(node.itemVisibilityChecked())
        copy.setExpanded(node.isExpanded())
