"""The polygons of all results together: for the project, and for machines and other programs."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from s2superf.core.geometry import Feature, collection
from s2superf.export.items import StoredItem
from s2superf.export.table import attribute_columns, table_rows
from s2superf.export.trends import Trend
from s2superf.store.files import AT_ONCE
from s2superf.store.local import temporary_folder

LAYERS = "s2superf-layers"
PLACE = {"field": str, "date": str}
COLUMNS: dict[str, dict[str, type]] = {
    "zones": {"zone": int, "area_ha": float, "ndvi": float, "index": str, "value": float},
    "patches": {
        **dict.fromkeys(("area_ha", "ndvi", "below"), float),
        **{"number": int, "since": str, "dates_seen": int, "lat": float, "lon": float},
    },
}
LONGEST_NAME, LONGEST_TEXT = 10, 254  # bytes, in a shapefile
MOST_COLUMNS = 200  # of attributes, since a shapefile holds 255 in all


def gathered(found: list[Trend], read: Callable[[str], list[Feature]]) -> dict[str, list[Feature]]:
    """By layer. A feature has its field's attributes, and stands `until` its field's next date."""
    items, columns = [trend.item for trend in found], attribute_columns(found)
    following = {a.id: str(b.date) for a, b in pairwise(items) if a["name"] == b["name"]}

    def dated(item: StoredItem, geometry: Any, properties: dict[str, Any]) -> dict[str, Any]:
        own = {"field": item["field"], "date": str(item.date), "until": following.get(item.id)}
        own["latest"] = int(own["until"] is None)
        own |= {column: item["attributes"].get(name) for name, column in columns.items()}
        return {"type": "Feature", "geometry": geometry, "properties": properties | own}

    def features(asset: str, item: StoredItem) -> list[Feature]:
        stored = read(item.path(asset)) if asset in item.assets else []
        return [dated(item, one["geometry"], one["properties"]) for one in stored]

    rows = zip(items, table_rows(found), strict=True)
    layers = {"fields": [dated(item, item.document["geometry"], row) for item, row in rows]}
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for asset in ("patches", "zones", "filled"):
            layers[asset] = list(chain.from_iterable(pool.map(partial(features, asset), items)))
    return layers


def vector_files(
    layers: dict[str, list[Feature]], attributes: list[str], had_zones: bool
) -> dict[str, bytes]:
    """By name. The shapefiles, which terminals take, hold each field's last date alone."""
    # Empty ones too, or a project that the user saved would go on showing what is gone.
    files = {f"{name}.geojson": collection(own) for name, own in layers.items()}
    if layers["zones"] or had_zones:
        with temporary_folder() as folder:
            for name, figures in COLUMNS.items():
                columns = figures | dict.fromkeys(attributes[:MOST_COLUMNS], str)
                latest = [one for one in layers[name] if one["properties"]["latest"]]
                write_layer(
                    folder / "zones.gpkg", name, layers[name], PLACE | {"latest": int} | columns
                )
                write_layer(folder / f"{name}.shp", name, latest, PLACE | columns)
            files |= {path.name: path.read_bytes() for path in folder.iterdir()}
    return {f"{LAYERS}/{name}": content for name, content in files.items()}


def write_layer(path: Path, layer: str, features: list[Feature], columns: dict[str, type]) -> None:
    """A shapefile, or a layer of a GeoPackage. A feature may lack some of the `columns`."""
    import pyogrio  # slow to import

    names, shortened = list(columns), path.suffix == ".shp"
    arrays, missing = [], []
    for name, kind in columns.items():
        values = [one["properties"].get(name) for one in features]
        missing.append(np.array([value is None for value in values], bool))
        values = [kind() if value is None else value for value in values]
        if shortened and kind is str:
            values = [_cut(value, LONGEST_TEXT) for value in values]
        arrays.append(np.array(values, {str: object, int: np.int32}.get(kind, float)))
    pyogrio.raw.write(
        path,
        shapely.to_wkb(np.array([shapely.geometry.shape(f["geometry"]) for f in features], object)),
        arrays,
        _short_names(names) if shortened else names,
        missing,
        layer=layer,
        crs="EPSG:4326",
        geometry_type="MultiPolygon",
        promote_to_multi=True,
        dataset_options=None if shortened else {"VERSION": "1.2"},  # for older QGIS
    )


def _short_names(names: list[str]) -> list[str]:
    """GDAL would shorten them too, but it says so on stderr, past all logging."""
    found: dict[str, str] = {}
    for position, name in enumerate(names):
        short = _cut(re.sub(r"\W", "_", name), LONGEST_NAME)
        if short.casefold() in found:
            short = _cut(short, LONGEST_NAME - len(suffix := f"_{position}")) + suffix
        found[short.casefold()] = short
    return list(found.values())


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")
