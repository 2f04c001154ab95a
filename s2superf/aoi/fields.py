"""The fields of a job: each becomes one result."""

import logging
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from s2superf.aoi.files import Features, read_features
from s2superf.aoi.geometry import (
    LONLAT,
    area_km2,
    neighbourhoods,
    parse_crs,
    polygons_of,
    projected,
    simple_parts,
    utm_epsg,
)
from s2superf.errors import S2SuperFError, UsageError

log = logging.getLogger(__name__)

MAX_KM2 = 60_000
MAX_VERTICES = 2_000_000
MAX_FIELDS = 20_000
MAX_SPAN = 12  # degrees; one result lies on one UTM grid, which distorts beyond that
FAR_APART = 0.05  # degrees, some 5 km; parts of an AOI beyond this become separate results


@dataclass(frozen=True)
class Field:
    label: str  # as the user wrote it
    name: str  # safe in file names, and distinct within the job
    shape: shapely.Geometry  # polygons in longitude and latitude


@dataclass(frozen=True)
class AreaRequest:
    """Its fields are the settings of the same names."""

    aoi: Any
    aoi_path: Path | None
    bbox: tuple[float, float, float, float] | None
    layer: str | None
    aoi_crs: str | None
    buffer: float | None
    id_field: str | None
    name: str | None

    @property
    def title(self) -> str:
        return self.name or (self.aoi_path.stem if self.aoi_path else "area")


Failures = dict[str, S2SuperFError]  # by field name


def load_fields(request: AreaRequest) -> tuple[list[Field], Failures]:
    """The usable fields, and why each of the others is not."""
    features = _features(request)
    if all(shape is None for shape in features.geometries):
        raise UsageError(
            "the AOI holds no shapes of a known type with numeric coordinates; export it again"
        )
    if shapely.get_num_coordinates(features.geometries).sum() > MAX_VERTICES:
        raise UsageError(f"the AOI has over {MAX_VERTICES:,} vertices; simplify it")
    crs = _crs(features, request.aoi_crs)
    if request.id_field is None:
        shapes = [shape for shape in features.geometries if shape is not None]
        whole = _area(shapely.GeometryCollection(shapes), crs, request.buffer)
        candidates = _split_if_far_apart(request.title, whole)
    else:
        labels = _labels(features, request.id_field)
        candidates = list(zip(labels, features.geometries, strict=True))
    if len(candidates) > MAX_FIELDS:
        raise UsageError(f"the AOI has over {MAX_FIELDS:,} fields; split the file")

    prefix = f"{request.name}-" if request.name and request.id_field else ""
    names = distinct_names([prefix + label for label, _ in candidates])
    fields: list[Field] = []
    failures: Failures = {}
    for name, (label, shape) in zip(names, candidates, strict=True):
        try:
            area = _area(shape, crs, request.buffer) if request.id_field else shape
            fields.append(Field(label, name, _compact(area)))
        except UsageError as error:
            failures[name] = error
    if not fields:
        raise next(iter(failures.values()))
    total = sum(area_km2(field.shape) for field in fields)
    if total > MAX_KM2:
        raise UsageError(
            f"the AOI covers {total:,.0f} km², over the limit of {MAX_KM2:,}; split it"
        )
    return fields, failures


def distinct_names(labels: list[str]) -> list[str]:
    """File names that differ even where the file system ignores case."""
    names: dict[str, str] = {}
    repeats: dict[str, int] = {}
    for label in labels:
        letters = unicodedata.normalize("NFKD", label)
        plain = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", letters))
        name = stem = re.sub(r"\W+", "-", plain)[:40].strip("-") or "field"
        while name.casefold() in names:
            repeats[stem] = repeats.get(stem, 1) + 1
            name = f"{stem}-{repeats[stem]}"
        names[name.casefold()] = name
    return list(names.values())


def _features(request: AreaRequest) -> Features:
    aoi = request.aoi
    if request.bbox:
        west, south, east, north = request.bbox
        if west >= east or south >= north:
            raise UsageError(
                "--bbox must be west,south,east,north; across the antimeridian, run each side alone"
            )
        return Features([shapely.box(west, south, east, north)], [{}], None, True)
    if request.aoi_path:
        return read_features(request.aoi_path, request.layer)
    if isinstance(aoi, shapely.Geometry):
        return Features([aoi], [{}], None, True)
    if hasattr(aoi, "geometry") and hasattr(aoi, "crs"):
        table = aoi.to_frame() if aoi.ndim == 1 else aoi
        return Features(list(aoi.geometry), table.to_dict("records"), aoi.crs and aoi.crs.to_wkt())
    raise UsageError("aoi must be a path, a shapely geometry or a GeoDataFrame")


def _crs(features: Features, given: str | None) -> str:
    stated = features.crs and parse_crs(features.crs, "the AOI's CRS").to_2d()
    chosen = parse_crs(given, "--aoi-crs").to_2d() if given else stated
    if stated and chosen and not stated.equals(chosen, ignore_axis_order=True):
        raise UsageError(f"the AOI states its CRS as {stated.name}; leave out --aoi-crs")
    if not chosen and not features.degrees_by_default:
        raise UsageError("the AOI states no CRS (a missing .prj file?); give it with --aoi-crs")
    return chosen.to_wkt() if chosen else "EPSG:4326"


def _labels(features: Features, id_field: str) -> list[str]:
    columns = list(dict.fromkeys(column for row in features.attributes for column in row))
    alike = [column for column in columns if str(column).casefold() == id_field.casefold()]
    if not alike:
        known = ", ".join(map(str, columns)) or "none"
        raise UsageError(f"the AOI has no attribute {id_field!r} for --id-field; it has: {known}")
    column = id_field if id_field in alike else alike[0]
    return [
        _label(row.get(column)) or f"feature-{number}"
        for number, row in enumerate(features.attributes, 1)
    ]


def _label(value: Any) -> str:
    if isinstance(value, float):  # a column of whole numbers with gaps comes as floats
        return "" if np.isnan(value) else f"{value:.15g}"
    return "" if value is None else re.sub(r"[\s\x00-\x1f]+", " ", str(value)).strip()


def _area(shape: shapely.Geometry | None, crs: str, buffer: float | None) -> shapely.Geometry:
    """Valid polygons in longitude and latitude."""
    parts = [] if shape is None else simple_parts(shapely.force_2d(shape))
    if not parts:
        raise UsageError("the AOI holds no shapes; draw a polygon")
    if not np.isfinite(shapely.get_coordinates(parts)).all():
        raise UsageError("the AOI has coordinates that are not numbers; export it again")
    parts = [_in_degrees(part, crs) for part in parts]
    thin = [part for part in parts if shapely.get_dimensions(part) < 2]
    if buffer:
        for part in thin:
            zone = utm_epsg(part)
            around = projected(projected(part, LONLAT, zone).buffer(buffer), zone, LONLAT)
            parts.append(_in_degrees(around, "EPSG:4326"))
    area = polygons_of(shapely.GeometryCollection(parts))
    if area.is_empty:
        raise UsageError("the AOI has no area; for points and lines, give --buffer in metres")
    if thin and not buffer:
        log.warning("Left out %d points or lines, which have no area without --buffer", len(thin))
    return area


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


def _split_if_far_apart(title: str, area: shapely.Geometry) -> list[tuple[str, shapely.Geometry]]:
    parts = sorted(simple_parts(area), key=lambda part: part.bounds)
    groups = neighbourhoods(parts, FAR_APART)
    if len(groups) == 1:
        return [(title, area)]
    return [
        (f"{title}-{number}", shapely.MultiPolygon([parts[member] for member in group]))
        for number, group in enumerate(groups, 1)
    ]


def _compact(area: shapely.Geometry) -> shapely.Geometry:
    west, south, east, north = area.bounds
    if max(east - west, north - south) > MAX_SPAN:
        raise UsageError(
            f"the AOI spans over {MAX_SPAN}°, beyond the limit of one result; split it"
        )
    return shapely.normalize(area)
