"""One QGIS project for everything in an output."""

import datetime as dt
from functools import cache
from itertools import groupby
from typing import Any

import pyproj
import shapely

from s2superf.aoi.geometry import LONLAT, projected
from s2superf.export.items import Entry
from s2superf.export.styles import FILLED, TEMPLATES, style_of
from s2superf.products import RASTERS

# QGIS drops comments when it saves, so a project without this one holds the user's own work.
MARK = "<!-- Written by s2superf, and rewritten by each run until it is saved from QGIS. -->"
DAY = dt.timedelta(days=1)


def project_file(entries: list[Entry]) -> bytes:
    """`entries` come by field, then date."""
    fields = [_field(list(own)) for _, own in groupby(entries, lambda entry: entry["name"])]
    crs = _crs_of(entries[0])
    area = shapely.box(*shapely.total_bounds([shapely.box(*e.document["bbox"]) for e in entries]))
    view = projected(area, LONLAT, crs["wkt"])
    if view.is_empty:  # the fields lie too far apart for one UTM zone
        crs, view = _described("EPSG:4326"), area
    dates = [entry.date for entry in entries]
    text = TEMPLATES.get_template("project.qgs").render(
        mark=MARK,
        filled_colour=FILLED,
        fields=fields,
        crs=crs,
        lonlat=_described("EPSG:4326"),
        extent=view.bounds,
        first=min(dates),
        after_last=max(dates) + DAY,
    )
    return text.encode()


def _field(entries: list[Entry]) -> dict[str, Any]:
    latest = entries[-1]
    # In the temporal controller each date stands until the next one.
    ends = [entry.date - DAY for entry in entries[1:]] + [latest.date]
    dates = [
        {
            "name": str(entry.date),
            "start": entry.date,
            "end": end,
            "crs": _crs_of(entry),
            "filled": "filled" in entry.document["assets"]
            and _layer(entry, "filled", "Filled from other dates", checked=True),
            "layers": [
                _layer(entry, product, RASTERS[product].title, checked=position == 0)
                | {
                    "style": style_of(product, entry["dates"]),
                    "offset": _offset_bands(entry, product),
                }
                for position, product in enumerate(entry.products)
            ],
        }
        for entry, end in zip(entries, ends, strict=True)
    ]
    outline = _layer(latest, "aoi", "Outline", checked=True)
    return {"label": latest["field"], "outline": outline, "dates": dates[::-1]}


def _layer(entry: Entry, asset: str, title: str, checked: bool) -> dict[str, Any]:
    return {
        "id": f"s2superf_{entry.id}_{asset}",
        "name": f"{title}, {entry['field']}" + ("" if asset == "aoi" else f", {entry.date}"),
        "source": f"./{entry.path(asset)}",
        "checked": checked,
    }


def _offset_bands(entry: Entry, product: str) -> list[tuple[int, float]]:
    """Bands of format version 1 whose nodata, 0, QGIS would also find in reflectance 0.0."""
    bands = entry.document["assets"][product]["raster:bands"]
    return [(number, band["offset"]) for number, band in enumerate(bands, 1) if band["offset"]]


def _crs_of(entry: Entry) -> dict[str, str]:
    properties = entry.document["properties"]
    return _described(properties.get("proj:code") or properties["proj:wkt2"])


@cache
def _described(crs: str) -> dict[str, str]:
    return {
        "wkt": pyproj.CRS(crs).to_wkt("WKT1_GDAL"),
        "authid": crs if crs.startswith("EPSG:") else "",
    }
