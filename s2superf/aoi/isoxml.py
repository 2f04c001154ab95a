"""The fields of ISO 11783 task data, as tractors export it. GDAL has no driver for it."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import shapely

from s2superf.aoi.features import Features
from s2superf.core.geometry import polygons_of

# A polygon's types. The others, such as treatment zones and headlands, are part of the field.
BOUNDARY = {"1"}
NOT_FARMED = {"3", "4", "5", "6"}  # water, buildings, roads and obstacles
EXTERIOR, INTERIOR = "1", "2"


def read_task_data(file: Path) -> Features:
    root = ElementTree.parse(file).getroot()
    # Only files beside it, whatever the reference says; terminals differ in their letter case.
    beside = {path.name.upper(): path for path in file.parent.iterdir()}
    documents = [root]
    for reference in root.iter("XFR"):
        name = f"{reference.get('A', '')}.XML".upper()
        if name.startswith(("PFD", "FRM", "CTP")):
            if name not in beside:
                raise ValueError(f"it needs {name}, so give the whole TASKDATA folder")
            documents.append(ElementTree.parse(beside.pop(name)).getroot())

    def elements(tag: str) -> Iterator[ElementTree.Element]:
        return (element for document in documents for element in document.iter(tag))

    names = {one.get("A"): one.get("B") for tag in ("FRM", "CTP") for one in elements(tag)}
    fields = list(elements("PFD"))
    attributes = [
        {
            "id": field.get("A"),
            "code": field.get("B"),
            "name": field.get("C"),
            "farm": names.get(field.get("F")),
            "crop": names.get(field.get("G")),
        }
        for field in fields
    ]
    return Features(list(map(_boundary, fields)), attributes, "EPSG:4326")


def _boundary(field: ElementTree.Element) -> shapely.Geometry | None:
    outline = _area(field, BOUNDARY)
    return None if outline.is_empty else outline - _area(field, NOT_FARMED)


def _area(field: ElementTree.Element, kinds: set[str]) -> shapely.Geometry:
    parts = []
    for polygon in field.iterfind("PLN"):
        if polygon.get("A") in kinds:
            outer, holes = (
                polygons_of(shapely.GeometryCollection(list(_rings(polygon, kind))))
                for kind in (EXTERIOR, INTERIOR)
            )
            # An obstacle's only ring may be written as an inner one, which it is to the field.
            parts.append(holes if outer.is_empty and kinds is NOT_FARMED else outer - holes)
    return shapely.union_all(parts)


def _rings(polygon: ElementTree.Element, kind: str) -> Iterator[shapely.Geometry]:
    for line in polygon.iterfind(f"LSG[@A='{kind}']"):
        points = [(float(p.get("D", "")), float(p.get("C", ""))) for p in line.iterfind("PNT")]
        if len(points) >= 3:
            yield shapely.Polygon(points)
