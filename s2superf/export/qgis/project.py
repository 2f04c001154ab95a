"""One QGIS project for everything in an output, with a few layers for any number of fields."""

import datetime as dt
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache, reduce
from operator import or_
from statistics import median
from typing import Any

import pyproj
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox

from s2superf.core.fingerprint import fingerprint
from s2superf.core.geometry import LONLAT, projected
from s2superf.core.grid import Box
from s2superf.core.products import USUAL_WHITE, ZONE_COLOURS
from s2superf.export.items import StoredItem
from s2superf.export.mosaics import Placed, vrt
from s2superf.export.styles import FILLED, TEMPLATES, WEAK, index_ranges, style_of
from s2superf.export.vectors import LAYERS

# QGIS drops comments when it saves, so a project without this one holds the user's own work.
MARK = "<!-- Written by s2superf, and rewritten by each run until it is saved from QGIS. -->"
DAY = dt.timedelta(days=1)
MOST_LAYERS = 90  # beyond which earlier dates keep only their picture and their NDVI
VECTORS = {
    "fields": ("Fields", "#ffd600", True),
    "patches": ("Weak patches", WEAK, True),
    "filled": ("Filled from other dates", FILLED, True),
    "zones": ("Zones", None, False),
}


def project_files(
    items: list[StoredItem], vectors: Collection[str]
) -> tuple[bytes, dict[str, bytes]]:
    """The project, and the mosaics that it needs by name. `items` come by field, then date."""
    crs = _described(items[0].crs)
    area = shapely.box(*shapely.total_bounds([shapely.box(*one.document["bbox"]) for one in items]))
    view = projected(area, LONLAT, crs["wkt"])
    if view.is_empty:  # the fields lie too far apart for one UTM zone
        crs, view = _described("EPSG:4326"), area
    by_date = defaultdict(list)
    for item in items:
        by_date[item.date].append(item)
    days, white = sorted(by_date, reverse=True), median(item["white"] for item in items)
    mosaics: dict[str, bytes] = {}
    dates, room, ranges = [], MOST_LAYERS - len(vectors) - 2 * len(days), index_ranges(items)
    for day in days:
        layers = list(_layers(by_date[day], white, ranges, mosaics))
        lean = [layer for layer in layers if layer["checked"] or layer["product"] == "ndvi"]
        room -= len(layers) - 2
        dates.append({"day": day, "layers": layers if room >= 0 or day == days[0] else lean})
    text = TEMPLATES.get_template("project.qgs").render(
        mark=MARK,
        vectors=[_vector(name) for name in VECTORS if name in vectors],
        zone_colours=ZONE_COLOURS,
        dates=dates,
        crs=crs,
        lonlat=_described("EPSG:4326"),
        extent=view.bounds,
        first=days[-1],
        last=days[0],
        after_last=days[0] + DAY,
    )
    return text.encode(), mosaics


def _vector(name: str) -> dict[str, Any]:
    title, colour, checked = VECTORS[name]
    source = f"./{LAYERS}/{name}.geojson"
    return {
        "id": f"s2superf_{name}",
        "name": title,
        "source": source,
        "colour": colour,
        "checked": checked,
    }


def _layers(
    items: list[StoredItem],
    white: float,
    ranges: dict[str, tuple[float, float]],
    mosaics: dict[str, bytes],
) -> Iterator[dict[str, Any]]:
    """Of one date: one for each product, unless its results differ in their grids or bands."""
    alike = defaultdict(list)
    for item in items:
        for product in item.products:
            asset = item.document["assets"][product]
            alike[
                product, fingerprint(item.crs, asset["proj:transform"][0], asset["raster:bands"])
            ].append(item)
    # The true-colour file's own curve suits usual ground only.
    products = sorted(
        dict.fromkeys(product for product, _ in alike),
        key=lambda p: next(one.raster(p).rank for one in items if p in one.products),
    )
    first = "reflectance" if white != USUAL_WHITE and "reflectance" in products else products[0]
    for (product, kind), own in sorted(alike.items(), key=lambda pair: products.index(pair[0][0])):
        item, source = own[0], own[0].path(product)
        bands = item.document["assets"][product]["raster:bands"]
        if len(own) > 1:
            source = f"{LAYERS}/mosaics/{item.date}_{product}_{kind[:6]}.vrt"
            mosaics[source] = _mosaic(own, product)
        yield {
            "id": f"s2superf_{item.date:%Y%m%d}_{product}_{kind}",
            "name": f"{item.raster(product).title}, {item.date}",
            "product": product,
            "source": f"./{source}",
            "checked": product == first,
            "crs": _described(item.crs),
            "style": style_of(item.raster(product), item["dates"], white, ranges.get(product)),
            # Of format version 1, whose nodata, 0, QGIS would also find in reflectance 0.0.
            "offset": [(n, band["offset"]) for n, band in enumerate(bands, 1) if band["offset"]],
        }


def _mosaic(items: list[StoredItem], product: str) -> bytes:
    assets = [item.document["assets"][product] for item in items]
    transform, sources = Affine(*assets[0]["proj:transform"]), []
    for item, asset in zip(items, assets, strict=True):
        left, top = (round(n) for n in ~transform @ tuple(asset["proj:transform"][2::3]))
        sources.append(
            Placed(f"../../{item.path(product)}", Box(0, 0, *asset["proj:shape"]).moved(top, left))
        )
    whole = reduce(or_, (source.box for source in sources))
    grid = GeoBox(whole.shape, transform @ Affine.translation(whole.left, whole.top), items[0].crs)
    placed = [Placed(file, box.moved(-whole.top, -whole.left)) for file, box in sources]
    return vrt(grid, assets[0]["raster:bands"], placed, {})


@cache
def _described(crs: str) -> dict[str, str]:
    return {
        "wkt": pyproj.CRS(crs).to_wkt("WKT1_GDAL"),
        "authid": crs if crs.startswith("EPSG:") else "",
    }
