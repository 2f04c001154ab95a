"""Shapes between coordinate systems."""

import json
from functools import lru_cache
from typing import Any

import numpy as np
import pyproj
import shapely

from s2superf.core.errors import UsageError

LONLAT = 4326
EQUAL_AREA = 6933
METRES_PER_DEGREE = 111_000
THINNING = (0.5, 1, 2, 4)  # metres
AnyCrs = int | str
Feature = dict[str, Any]  # of GeoJSON


def parse_crs(text: str, what: str) -> pyproj.CRS:
    try:
        crs = pyproj.CRS.from_user_input(text.strip())
    except pyproj.exceptions.CRSError:
        crs = None
    if crs is None or not (crs.is_projected or crs.is_geographic):
        raise UsageError(f"{what} {text[:60]!r} is not a map CRS; write it like EPSG:32633")
    return crs


@lru_cache(maxsize=256)
def _transformer(source: AnyCrs, target: AnyCrs) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def transformed(points: np.ndarray, source: AnyCrs, target: AnyCrs) -> np.ndarray:
    """(point, x or y)."""
    return np.column_stack(_transformer(source, target).transform(points[:, 0], points[:, 1]))


def projected(shape: shapely.Geometry, source: AnyCrs, target: AnyCrs) -> shapely.Geometry:
    """Long edges get extra vertices first, since a straight line bends in another CRS."""
    if source == target or shape.is_empty:
        return shape
    west, south, east, north = shape.bounds
    step = max(east - west, north - south) / 32
    dense = shapely.segmentize(shape, step) if step > 0 else shape
    moved = shapely.transform(dense, lambda points: transformed(points, source, target))
    if not np.isfinite(shapely.get_coordinates(moved)).all():
        return shapely.Polygon()
    return moved if moved.is_valid else polygons_of(moved)


def polygons_of(shape: shapely.Geometry) -> shapely.Geometry:
    """The valid area of any shape; rings that cross or overlap cover all they enclose."""
    areas = [part for part in simple_parts(shape) if isinstance(part, shapely.Polygon)]
    valid = shapely.make_valid(np.array(areas, object), method="structure", keep_collapsed=False)
    return shapely.union_all(valid) if areas else shapely.Polygon()


def simple_parts(shape: shapely.Geometry) -> list[shapely.Geometry]:
    if not hasattr(shape, "geoms"):
        return [] if shape.is_empty else [shape]
    return [part for member in shape.geoms for part in simple_parts(member)]


def thinned(shape: shapely.Geometry, vertices: int, metre: float) -> shapely.Geometry:
    """Within half a metre, or up to 4 m toward so few `vertices`. `metre` is one in its CRS.

    A logged outline's jitter makes a buffer of it take minutes and gigabytes.
    """
    for tolerance in THINNING:
        simple = shape.simplify(tolerance * metre, preserve_topology=False)
        if shapely.get_num_coordinates(simple) <= vertices:
            break
    return polygons_of(simple) or shape


def footprint(shape: shapely.Geometry, vertices: int) -> shapely.Geometry:
    """The shape, which is in degrees, or one like it that has at most so many vertices."""
    tolerance = 1 / METRES_PER_DEGREE
    if shapely.get_num_coordinates(shape) > vertices:
        shape = thinned(shape, vertices, tolerance)
    while shapely.get_num_coordinates(shape) > vertices:
        shape, tolerance = shape.buffer(tolerance, 1).simplify(tolerance), 4 * tolerance
    return shape


def utm_epsg(shape: shapely.Geometry) -> int:
    centre = shape.envelope.centroid
    return (32601 if centre.y >= 0 else 32701) + min(59, int((centre.x + 180) // 6))


def area_km2(shape: shapely.Geometry) -> float:
    """Of a shape in longitude and latitude."""
    return projected(shape, LONLAT, EQUAL_AREA).area / 1e6


def neighbourhoods(shapes: list[shapely.Geometry], gap: float) -> list[list[int]]:
    """Indices of the shapes, grouped so that groups lie more than `gap` apart."""
    west, south, east, north = shapely.bounds(shapes).T
    reach = shapely.box(west - gap / 2, south - gap / 2, east + gap / 2, north + gap / 2)
    groups = shapely.get_parts(shapely.union_all(reach))
    members, group_of = shapely.STRtree(groups).query(shapely.centroid(reach), "intersects")
    found: dict[int, list[int]] = {}
    for member, group in sorted(zip(members.tolist(), group_of.tolist(), strict=True)):
        found.setdefault(group, []).append(member)
    return list(found.values())


def feature(shape: shapely.Geometry, properties: dict[str, Any]) -> Feature:
    geometry = shapely.geometry.mapping(shapely.orient_polygons(shape))
    return {"type": "Feature", "properties": properties, "geometry": geometry}


def collection(features: list[Feature]) -> bytes:
    return json.dumps({"type": "FeatureCollection", "features": features}).encode()
