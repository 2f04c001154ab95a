"""A farm that comes as one file per field."""

from pathlib import Path

import shapely

from s2superf.aoi.features import Features
from s2superf.core.geometry import LONLAT, polygons_of, projected

FILE_COLUMN = "file"
SAME_GROUND = 0.5  # of the smaller shape; neighbours overlap by slivers


def farm_of(parts: dict[Path, Features]) -> Features | None:
    """All files as one. None where they are unlike things, or versions of the same fields."""
    own = list(parts.values())
    one_each = all(len(features.geometries) == 1 for features in own)
    if not one_each and len({frozenset(features.columns) for features in own}) > 1:
        return None
    if len({features.crs for features in own}) > 1:
        for path, features in parts.items():
            if not (features.crs or features.degrees_by_default):
                raise ValueError(f"{path.name} states no CRS, unlike the other files")
        own = list(map(_in_degrees, own))
    if _overlap(own):
        return None
    files = [
        name for name, one in zip(_names(list(parts)), own, strict=True) for _ in one.geometries
    ]
    rows = [row for features in own for row in features.attributes]
    return Features(
        [shape for features in own for shape in features.geometries],
        [{FILE_COLUMN: file} | row for file, row in zip(files, rows, strict=True)],
        own[0].crs,
        all(features.degrees_by_default for features in own),
        files,
    )


def _in_degrees(features: Features) -> Features:
    crs = features.crs or LONLAT
    shapes = [shape and projected(shape, crs, LONLAT) for shape in features.geometries]
    return Features(shapes, features.attributes, f"EPSG:{LONLAT}")


def _overlap(parts: list[Features]) -> bool:
    shapes = [
        polygons_of(shapely.GeometryCollection(list(filter(None, p.geometries)))) for p in parts
    ]
    pairs = shapely.STRtree(shapes).query(shapes, "intersects").T
    return any(
        (shapes[a] & shapes[b]).area > SAME_GROUND * min(shapes[a].area, shapes[b].area)
        for a, b in pairs
        if a < b
    )


def _names(paths: list[Path]) -> list[str]:
    """The nearest part of their paths that tells them apart: North/boundary.shp is North."""
    steps = [[path.stem, *(folder.name for folder in path.parents)] for path in paths]
    for names in zip(*steps, strict=False):
        if len(set(names)) == len(paths):
            return list(names)
    return [f"{path.parent.name}-{path.stem}" for path in paths]
