"""The polygons of all results together: for the project, and for machines and other programs."""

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
from s2superf.export.table import table_rows
from s2superf.store.files import AT_ONCE
from s2superf.store.local import temporary_folder

LAYERS = "s2superf-layers"
COLUMNS = {"zones": ("zone", "area_ha", "ndvi"), "patches": ("area_ha", "ndvi", "below")}


def gathered(
    items: list[StoredItem], read: Callable[[str], list[Feature]]
) -> dict[str, list[Feature]]:
    """By layer. `items` come by field, then date; a feature stands `until` its field's next."""
    following = {a.id: str(b.date) for a, b in pairwise(items) if a["name"] == b["name"]}

    def dated(item: StoredItem, geometry: Any, properties: dict[str, Any]) -> dict[str, Any]:
        own = {"field": item["field"], "date": str(item.date), "until": following.get(item.id)}
        own["latest"] = int(own["until"] is None)
        return {"type": "Feature", "geometry": geometry, "properties": properties | own}

    def features(asset: str, item: StoredItem) -> list[Feature]:
        found = read(item.path(asset)) if asset in item.assets else []
        return [dated(item, one["geometry"], one["properties"]) for one in found]

    rows = zip(items, table_rows(items), strict=True)
    layers = {"fields": [dated(item, item.document["geometry"], row) for item, row in rows]}
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for asset in ("patches", "zones", "filled"):
            layers[asset] = list(chain.from_iterable(pool.map(partial(features, asset), items)))
    return layers


def vector_files(layers: dict[str, list[Feature]], had_zones: bool) -> dict[str, bytes]:
    """By name. The shapefiles, which terminals take, hold each field's last date alone."""
    # Empty ones too, or a project that the user saved would go on showing what is gone.
    files = {f"{name}.geojson": collection(own) for name, own in layers.items()}
    if layers["zones"] or had_zones:
        with temporary_folder() as folder:
            for name, columns in COLUMNS.items():
                latest = [one for one in layers[name] if one["properties"]["latest"]]
                _write(folder / "zones.gpkg", name, layers[name], ("latest", *columns))
                _write(folder / f"{name}.shp", name, latest, columns)
            files |= {path.name: path.read_bytes() for path in folder.iterdir()}
    return {f"{LAYERS}/{name}": content for name, content in files.items()}


def _write(path: Path, layer: str, features: list[Feature], numbers: tuple[str, ...]) -> None:
    import pyogrio  # slow to import

    rows = [feature["properties"] for feature in features]
    kinds: dict[str, Any] = {"field": object, "date": object}
    kinds |= {name: np.int32 if name in ("zone", "latest") else float for name in numbers}
    pyogrio.raw.write(
        path,
        shapely.to_wkb(np.array([shapely.geometry.shape(f["geometry"]) for f in features], object)),
        [np.array([row[name] for row in rows], kind) for name, kind in kinds.items()],
        list(kinds),
        layer=layer,
        crs="EPSG:4326",
        geometry_type="MultiPolygon",
        promote_to_multi=True,
        dataset_options={"VERSION": "1.2"} if path.suffix == ".gpkg" else None,  # for older QGIS
    )
