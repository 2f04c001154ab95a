"""GeoJSON and Esri JSON, with attributes and the CRS as written, where GDAL would guess."""

import json
import uuid
from pathlib import Path
from typing import Any

import shapely

from s2superf.aoi.drivers import read_layer
from s2superf.aoi.features import Features

ESRI_SHAPES = {"rings": "Polygon", "paths": "Polyline", "points": "Multipoint", "x": "Point"}


class Spelled(float):
    """A number that keeps its spelling, so that the ids 1.1 and 1.10 stay apart."""

    text: str

    def __new__(cls, text: str) -> "Spelled":
        number = super().__new__(cls, text)
        number.text = text
        return number


def read_json(file: Path, scratch: Path) -> Features:
    document = json.loads(file.read_bytes(), parse_float=Spelled)
    if isinstance(document, list) and document and all(isinstance(f, dict) for f in document):
        document = {"features": document}
    if not isinstance(document, dict):
        raise ValueError("it is not a GeoJSON object")
    members = document.get("features", [document])
    if not isinstance(members, list) or not all(isinstance(f, dict) for f in members):
        raise ValueError("its features are not a list of objects")
    if "features" not in document and not document.keys() & {"geometry", "type", *ESRI_SHAPES}:
        raise ValueError("it is neither GeoJSON nor Esri JSON")
    shapes = [feature.get("geometry", feature) for feature in members]
    shapes = [shape if isinstance(shape, dict) else {} for shape in shapes]
    attributes = list(map(_attributes, members))
    if kind := next(
        (kind for key, kind in ESRI_SHAPES.items() if any(key in s for s in shapes)), None
    ):
        return Features(
            _esri_shapes(shapes, kind, scratch), attributes, _esri_crs(document, *shapes), True
        )
    return Features(list(map(_shape, shapes)), attributes, _named_crs(document.get("crs")), True)


def _shape(member: Any) -> shapely.Geometry | None:
    """Whatever the letter case of its type, and with or without heights."""
    try:
        if member["type"].lower() == "geometrycollection":
            return shapely.GeometryCollection(list(filter(None, map(_shape, member["geometries"]))))
        return shapely.geometry.shape(
            {"type": member["type"], "coordinates": _flat(member["coordinates"])}
        )
    except (
        KeyError,
        IndexError,
        TypeError,
        ValueError,
        AttributeError,
        shapely.errors.ShapelyError,
    ):
        return None


def _flat(coordinates: list[Any]) -> list[Any]:
    if coordinates and isinstance(coordinates[0], list):
        return list(map(_flat, coordinates))
    return [number + 0.0 for number in coordinates[:2]]


def _esri_shapes(
    shapes: list[dict[str, Any]], kind: str, scratch: Path
) -> list[shapely.Geometry | None]:
    """GDAL knows which rings are holes. It gets nothing else, so that it follows no link."""
    bare = {
        "geometryType": f"esriGeometry{kind}",
        "fields": [{"name": "n", "type": "esriFieldTypeInteger"}],
        "features": [{"attributes": {"n": n}, "geometry": shape} for n, shape in enumerate(shapes)],
    }
    copy = scratch / f"{uuid.uuid4().hex}.json"
    copy.write_text(json.dumps(bare))
    read = read_layer(f"ESRIJSON:{copy}")
    found = {row["n"]: shape for row, shape in zip(read.attributes, read.geometries, strict=True)}
    return list(map(found.get, range(len(shapes))))


def _attributes(feature: dict[str, Any]) -> dict[str, Any]:
    own = feature.get("properties") or feature.get("attributes")
    values = ({"id": feature["id"]} if "id" in feature else {}) | (
        own if isinstance(own, dict) else {}
    )
    # Programs write whole numbers as 7.0, which no one means as part of an id.
    return {
        name: value.text.removesuffix(".0") if isinstance(value, Spelled) else value
        for name, value in values.items()
    }


def _named_crs(member: Any) -> str | None:
    """The `crs` member of GeoJSON from before 2016."""
    if isinstance(member, dict):
        properties = member.get("properties") or {}
        member = properties.get("name") or properties.get("code") or "a link"
    return None if member is None else str(member)


def _esri_crs(*holders: dict[str, Any]) -> str | None:
    stated: Any = next(
        (one["spatialReference"] for one in holders if one.get("spatialReference")), {}
    )
    if not isinstance(stated, dict):
        stated = {"wkid": stated}
    if number := stated.get("latestWkid") or stated.get("wkid"):
        return f"{'EPSG' if int(number) < 32768 else 'ESRI'}:{number}"
    return stated.get("wkt2") or stated.get("wkt")
