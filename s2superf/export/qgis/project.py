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
from s2superf.core.products import CHANGE_COLOURS, ZONE_COLOURS
from s2superf.core.times import Period
from s2superf.core.tone import USUAL_WHITE, Tone
from s2superf.export.changes import StoredChange
from s2superf.export.items import StoredItem
from s2superf.export.mosaics import Placed, vrt
from s2superf.export.styles import FILLED, TEMPLATES, WEAK, index_ranges, style_of
from s2superf.export.vectors import LAYERS

# QGIS drops comments when it saves, so a project without this one holds the user's own work.
MARK = "<!-- Written by s2superf, and rewritten by each run until it is saved from QGIS. -->"
DAY = dt.timedelta(days=1)
MOST_LAYERS = 90  # beyond which earlier dates keep only their picture and their NDVI
CHANGE_BAND = {"data_type": "float32", "nodata": "nan", "scale": 1.0, "offset": 0.0}
VECTORS = {
    "fields": ("Fields", "#ffd600", True),
    "patches": ("Weak patches", WEAK, True),
    "filled": ("Filled from other dates", FILLED, True),
    "zones": ("Zones", None, False),
}


def project_files(
    items: list[StoredItem], changes: list[StoredChange], vectors: Collection[str]
) -> tuple[bytes, dict[str, bytes]]:
    """The project, and the mosaics that it needs by name. `items` come by field, then date."""
    crs = _described(items[0].crs)
    area = shapely.box(*shapely.total_bounds([shapely.box(*one.document["bbox"]) for one in items]))
    view = projected(area, LONLAT, crs["wkt"])
    if view.is_empty:  # the fields lie too far apart for one UTM zone
        crs, view = _described("EPSG:4326"), area
    by_date: dict[dt.date, list[StoredItem]] = defaultdict(list)
    by_span: dict[Period, list[StoredItem]] = defaultdict(list)
    for item in items:
        (by_span[item.span] if item.span else by_date[item.date]).append(item)
    days, ranges = sorted(by_date, reverse=True), index_ranges(items)
    tone = Tone(median(item["white"] for item in items), items[-1].tone.air)
    mosaics: dict[str, bytes] = {}
    groups = [_group("Change", list(_changes(changes, mosaics)))] if changes else []
    room = MOST_LAYERS - len(vectors) - 2 * len(days)
    for day in days:
        layers = list(_layers(by_date[day], str(day), tone, ranges, mosaics))
        lean = [layer for layer in layers if layer["checked"] or layer["product"] == "ndvi"]
        room -= len(layers) - 2
        groups.append(_group(str(day), layers if room >= 0 or day == days[0] else lean, day))
    for span in sorted(by_span, reverse=True):  # at the bottom, as the basemap that it is
        title = "Composite, {} to {}".format(*span)
        groups.append(
            _group(title, list(_layers(by_span[span], title.lower(), tone, ranges, mosaics)))
        )
    first, last = min(item.date for item in items), max(item.date for item in items)
    text = TEMPLATES.get_template("project.qgs").render(
        mark=MARK,
        vectors=[_vector(name) for name in VECTORS if name in vectors],
        zone_colours=ZONE_COLOURS,
        groups=groups,
        timed=len(days) > 1,
        crs=crs,
        lonlat=_described("EPSG:4326"),
        extent=view.bounds,
        first=first,
        last=last,
        after_last=last + DAY,
    )
    return text.encode(), mosaics


def _group(name: str, layers: list[dict[str, Any]], day: dt.date | None = None) -> dict[str, Any]:
    """With a `day`, it follows the temporal controller."""
    return {"name": name, "layers": layers, "day": day}


def _changes(changes: list[StoredChange], mosaics: dict[str, bytes]) -> Iterator[dict[str, Any]]:
    """A layer for each pair of dates, the newest first."""
    alike = defaultdict(list)
    for change in changes:
        grid = change.last.crs, change.last.fine_grid.transform.a
        alike[change.last.date, change.first.date, change.of, fingerprint(grid)].append(change)
    for (last, first, index, kind), own in sorted(alike.items(), reverse=True):
        name, source = f"{first}_{last}_{index}_{kind[:6]}", f"{own[0].stem}.tif"
        if len(own) > 1:
            files = {f"{one.stem}.tif": one.last.fine_grid for one in own}
            source = f"{LAYERS}/mosaics/{name}.vrt"
            mosaics[source] = _mosaic(files, [CHANGE_BAND | {"name": index}])
        yield {
            "id": f"s2superf_change_{name}",
            "name": f"Change in {index.upper()}, {first} to {last}",
            "source": f"./{source}",
            "checked": False,
            "crs": _described(own[0].last.crs),
            "style": {"stops": CHANGE_COLOURS},
            "offset": [],
        }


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
    when: str,
    tone: Tone,
    ranges: dict[str, tuple[float, float]],
    mosaics: dict[str, bytes],
) -> Iterator[dict[str, Any]]:
    """Of one date or span: one for each product, unless results differ in grid or bands."""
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
    first = (
        "reflectance" if tone.white != USUAL_WHITE and "reflectance" in products else products[0]
    )
    for (product, kind), own in sorted(alike.items(), key=lambda pair: products.index(pair[0][0])):
        item, source = own[0], own[0].path(product)
        bands = item.document["assets"][product]["raster:bands"]
        days = "_".join(map(str, item.span or [item.date]))
        if len(own) > 1:
            files = {
                one.path(product): one.fine_grid if one.raster(product).fine else one.grid
                for one in own
            }
            source = f"{LAYERS}/mosaics/{days}_{product}_{kind[:6]}.vrt"
            mosaics[source] = _mosaic(files, bands)
        yield {
            "id": f"s2superf_{days.replace('-', '')}_{product}_{kind}",
            "name": f"{item.raster(product).title}, {when}",
            "product": product,
            "source": f"./{source}",
            "checked": product == first,
            "crs": _described(item.crs),
            "style": style_of(item.raster(product), item["dates"], tone, ranges.get(product)),
            # Of format version 1, whose nodata, 0, QGIS would also find in reflectance 0.0.
            "offset": [(n, band["offset"]) for n, band in enumerate(bands, 1) if band["offset"]],
        }


def _mosaic(files: dict[str, GeoBox], bands: list[dict[str, Any]]) -> bytes:
    """`files` has each path within the output, and its part of a grid that they share."""
    first, sources = next(iter(files.values())), []
    for path, grid in files.items():
        left, top = (round(n) for n in ~first.transform @ (grid.transform @ (0, 0)))
        sources.append(Placed(f"../../{path}", Box(0, 0, *grid.shape.yx).moved(top, left)))
    whole = reduce(or_, (source.box for source in sources))
    grid = GeoBox(
        whole.shape, first.transform @ Affine.translation(whole.left, whole.top), first.crs
    )
    placed = [Placed(file, box.moved(-whole.top, -whole.left)) for file, box in sources]
    return vrt(grid, bands, placed, {})


@cache
def _described(crs: str) -> dict[str, str]:
    return {
        "wkt": pyproj.CRS(crs).to_wkt("WKT1_GDAL"),
        "authid": crs if crs.startswith("EPSG:") else "",
    }
