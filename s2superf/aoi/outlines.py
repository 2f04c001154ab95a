"""From whatever was drawn or walked to an area in longitude and latitude."""

import logging
from contextlib import suppress

import numpy as np
import pyproj
import shapely

from s2superf.core.errors import UsageError
from s2superf.core.geometry import (
    LONLAT,
    METRES_PER_DEGREE,
    polygons_of,
    projected,
    simple_parts,
    utm_epsg,
)

log = logging.getLogger(__name__)

# A walk around a field ends near its start: within this many metres, and this share of its length.
WIDEST_GAP, GAP_SHARE = 50, 0.1
DENSE, SPACING = 50_000, 2  # an outline of more points keeps only one in so many metres


def area_of(
    shapes: list[shapely.Geometry | None], crs: str, buffer: float | None
) -> shapely.Geometry:
    """The valid polygons that some features cover, each grown or shrunk by `buffer` metres."""
    features = [
        parts for shape in shapes if shape and (parts := simple_parts(shapely.force_2d(shape)))
    ]
    if not features:
        raise UsageError("the AOI holds no shapes; draw a polygon")
    areas, left_out = [], 0
    for parts in features:
        if not np.isfinite(shapely.get_coordinates(parts)).all():
            raise UsageError("the AOI has coordinates that are not numbers; export it again")
        parts = _with_lines_closed([_in_degrees(_spaced(part, crs), crs) for part in parts])
        own = simple_parts(polygons_of(shapely.GeometryCollection(parts))) if buffer else parts
        thin = [part for part in parts if shapely.get_dimensions(part) < 2]
        if buffer:
            own = [_buffered(part, buffer) for part in own + thin * (buffer > 0)]
        areas += own
        left_out += len(thin) * (not buffer or buffer < 0)
    area = polygons_of(shapely.GeometryCollection(areas))
    if area.is_empty and buffer and buffer < 0 and not left_out:
        raise UsageError(f"--buffer {buffer:g} leaves nothing of the area; make it smaller")
    if area.is_empty:
        raise UsageError("the AOI has no area; for points and open lines, give --buffer in metres")
    if left_out:
        log.warning(
            f"Left out {left_out} points or open lines, which have no area without --buffer"
        )
    return area


def _spaced(part: shapely.Geometry, crs: str) -> shapely.Geometry:
    """Among points that lie closer than their jitter, each test of validity takes minutes."""
    if shapely.get_num_coordinates(part) <= DENSE:
        return part
    metre = 1 / METRES_PER_DEGREE if pyproj.CRS(crs).is_geographic else 1
    with suppress(shapely.errors.GEOSException):  # a tiny ring would be left with too few
        return shapely.remove_repeated_points(part, SPACING * metre)
    return part


def _buffered(part: shapely.Geometry, metres: float) -> shapely.Geometry:
    zone = utm_epsg(part)
    around = projected(projected(part, LONLAT, zone).buffer(metres), zone, LONLAT)
    return around if around.is_empty else _in_degrees(around, "EPSG:4326")


def _with_lines_closed(parts: list[shapely.Geometry]) -> list[shapely.Geometry]:
    """A closed line means the field inside it, also where it was walked in several stretches."""
    lines = [part for part in parts if isinstance(part, shapely.LineString)]
    if not lines:
        return parts
    others = [part for part in parts if not isinstance(part, shapely.LineString)]
    merged = simple_parts(shapely.line_merge(shapely.MultiLineString(lines)))
    enclosed = [_enclosed([line]) for line in merged]
    if not any(enclosed) and (whole := _enclosed(lines)):
        return [*others, whole]
    return others + [area or line for area, line in zip(enclosed, merged, strict=True)]


def _enclosed(stretches: list[shapely.Geometry]) -> shapely.Geometry | None:
    zone, points = utm_epsg(stretches[0]), shapely.get_coordinates(stretches)
    metric = [projected(line, LONLAT, zone) for line in stretches]
    if len(points) < 4 or any(line.is_empty for line in metric):
        return None
    ends = shapely.get_point(metric, -1)
    gaps = shapely.distance(ends, np.roll(shapely.get_point(metric, 0), -1))
    if gaps.max() > WIDEST_GAP or gaps.sum() > GAP_SHARE * shapely.length(metric).sum():
        return None
    return polygons_of(shapely.Polygon(points)) or None


def _in_degrees(part: shapely.Geometry, crs: str) -> shapely.Geometry:
    if not crs.startswith("EPSG:4326"):
        part = projected(part, crs, LONLAT)
    west, south, east, north = part.bounds
    if part.is_empty or max(map(abs, part.bounds)) > 360:
        raise UsageError(
            "the AOI's coordinates do not fit its CRS; give the right one with --aoi-crs"
        )
    if max(-south, north) > 90:
        raise UsageError("the AOI has a latitude beyond 90°; write longitude first, then latitude")
    if east - west > 180 or max(-west, east) > 180:
        raise UsageError("the AOI crosses the antimeridian; split it at 180°, within ±180°")
    return part
