"""The fields of a job: each becomes one result."""

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import shapely

from s2superf.aoi.drivers import features_of_table
from s2superf.aoi.features import Features, common_attributes, matching, spelled
from s2superf.aoi.files import read_features
from s2superf.aoi.naming import distinct_names
from s2superf.aoi.outlines import area_of
from s2superf.core.errors import UsageError
from s2superf.core.fingerprint import fingerprint
from s2superf.core.geometry import area_km2, neighbourhoods, parse_crs, simple_parts
from s2superf.core.settings import AreaSettings

MAX_KM2 = 60_000
MAX_VERTICES = 2_000_000
MAX_FIELDS = 20_000
MAX_SPAN = 12  # degrees; one result lies on one UTM grid, which distorts beyond that
FAR_APART = 0.05  # degrees, some 5 km; parts of an AOI beyond this become separate results
CROP_COLUMNS = ("crop", "crop_name", "crop_type", "cultivo", "culture", "gewas", "kultur")


@dataclass(frozen=True)
class Field:
    label: str  # as the user wrote it
    name: str  # safe in file names, and distinct within the output
    shape: shapely.Geometry  # polygons in longitude and latitude
    outline_id: str = ""  # results that share it show the same ground
    attributes: tuple[tuple[str, str], ...] = ()  # the boundary file's, by column
    crop: str | None = None


class Unusable(NamedTuple):
    """A feature that gives no field."""

    label: str
    name: str
    error: UsageError


def load_fields(request: AreaSettings) -> tuple[list[Field], list[Unusable]]:
    """They are named as in an empty output."""
    features = _features(request)
    if all(shape is None for shape in features.geometries):
        raise UsageError(
            "the AOI holds no shapes of a known type with numeric coordinates; export it again"
        )
    chosen = matching(features, request.where) if request.where else range(len(features.geometries))
    shapes = [features.geometries[position] for position in chosen]
    if shapely.get_num_coordinates(shapes).sum() > MAX_VERTICES:
        raise UsageError(f"the AOI has over {MAX_VERTICES:,} vertices; simplify it")
    crs = _crs(features, request.aoi_crs)
    files = features.files and [features.files[n] for n in chosen]
    rows = [features.attributes[position] for position in chosen]
    candidates: list[tuple[str, list[shapely.Geometry | None], dict[str, str]]]
    if request.id_field:
        column = _column(features, request.id_field, "--id-field")
        stand_ins = files or (f"feature-{n + 1}" for n in chosen)
        candidates = [
            (spelled(row.get(column)) or stand_in, [shape], common_attributes([row]))
            for row, stand_in, shape in zip(rows, stand_ins, shapes, strict=True)
        ]
    elif files:
        prefix = f"{request.name}-" if request.name else ""
        runs = [(file, list(run)) for file, run in groupby(range(len(files)), files.__getitem__)]
        candidates = [
            (prefix + file, [shapes[n] for n in run], common_attributes([rows[n] for n in run]))
            for file, run in runs
        ]
    else:
        parts = _split_if_far_apart(spelled(request.title), area_of(shapes, crs, request.buffer))
        common = common_attributes(rows)
        candidates = [(label, [part], common) for label, part in parts]
    if len(candidates) > MAX_FIELDS:
        raise UsageError(f"the AOI has over {MAX_FIELDS:,} fields; split the file")

    names = distinct_names([full_label(label, request) for label, *_ in candidates])
    crop = _crop_column(features, request.crop_field)
    fields: list[Field] = []
    unusable: list[Unusable] = []
    for name, (label, own, common) in zip(names, candidates, strict=True):
        try:
            area = _compact(
                area_of(own, crs, request.buffer) if request.id_field or files else own[0]
            )
            fields.append(
                Field(label, name, area, fingerprint(area), tuple(common.items()), common.get(crop))
            )
        except UsageError as error:
            unusable.append(Unusable(label, name, error))
    if not fields:
        raise unusable[0].error
    total = sum(area_km2(field.shape) for field in fields)
    if total > MAX_KM2:
        raise UsageError(
            f"the AOI covers {total:,.0f} km², over the limit of {MAX_KM2:,}; split it"
        )
    return fields, unusable


def full_label(label: str, request: AreaSettings) -> str:
    """What a field's name is made from."""
    return f"{request.name}-{label}" if request.name and request.id_field else label


def _features(request: AreaSettings) -> Features:
    aoi = request.aoi
    if request.bbox:
        west, south, east, north = request.bbox
        if west >= east or south >= north:
            raise UsageError(
                "--bbox must be west,south,east,north; across the antimeridian, run each side alone"
            )
        return Features([shapely.box(west, south, east, north)], [{}], None, True)
    if request.aoi_path:
        return read_features(request.aoi_path, request.layer, request.aoi_encoding)
    if isinstance(aoi, shapely.Geometry):
        return Features([aoi], [{}], None, True)
    if hasattr(aoi, "geometry") and hasattr(aoi, "crs"):
        return features_of_table(aoi)
    raise UsageError("aoi must be a path, a shapely geometry or a GeoDataFrame")


def _crs(features: Features, given: str | None) -> str:
    stated = features.crs and parse_crs(features.crs, "the AOI's CRS").to_2d()
    chosen = parse_crs(given, "--aoi-crs").to_2d() if given else stated
    if stated and chosen and not stated.equals(chosen, ignore_axis_order=True):
        raise UsageError(f"the AOI states its CRS as {stated.name}; leave out --aoi-crs")
    if not chosen and not features.degrees_by_default:
        raise UsageError("the AOI states no CRS (a missing .prj file?); give it with --aoi-crs")
    return chosen.to_wkt() if chosen else "EPSG:4326"


def _column(features: Features, name: str, option: str) -> str:
    columns = features.columns
    alike = [column for column in columns if str(column).casefold() == name.casefold()]
    if not alike:
        known = ", ".join(map(str, columns)) or "none"
        raise UsageError(f"the AOI has no attribute {name!r} for {option}; it has: {known}")
    return name if name in alike else alike[0]


def _crop_column(features: Features, name: str | None) -> str:
    """Empty if there is none."""
    if name:
        return spelled(_column(features, name, "--crop-field"))
    return next((spelled(c) for c in features.columns if spelled(c).casefold() in CROP_COLUMNS), "")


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
