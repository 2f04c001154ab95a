"""One page about everything in an output. It loads each result's own files as they are needed."""

from importlib.metadata import distribution
from itertools import groupby
from typing import Any

import shapely
from markupsafe import Markup

from s2superf import __version__
from s2superf.core.products import CHANGE_COLOURS, RASTERS, ZONE_COLOURS
from s2superf.export.items import StoredItem
from s2superf.export.styles import FILLED, TEMPLATES, WEAK, index_stops
from s2superf.export.table import changes, row_flags
from s2superf.export.vectors import LAYERS
from s2superf.report.details import without_sheets

PRINTED = ("preview-after", "preview-ndvi")
MOST_VERTICES = 300  # of a field's outline


def report_page(entries: list[StoredItem], evaluations: list[dict[str, Any]]) -> bytes:
    """`entries` come by field, then date."""
    rows = {
        entry.id: _row(entry, flags, change)
        for entry, flags, change in zip(entries, row_flags(entries), changes(entries), strict=True)
    }
    verdicts, fields = {found["name"]: found for found in evaluations}, []
    for name, run in groupby(entries, lambda entry: entry["name"]):
        own = list(run)
        fields.append(
            {
                "name": name,
                "label": own[-1]["field"],
                "area": own[-1]["area_ha"],
                "outline": _outline(own[-1]),
                "printed": [
                    own[-1].path(key) for key in PRINTED if key in own[-1].document["assets"]
                ],
                "width": _picture_width(own[-1]),
                "results": [rows[entry.id] for entry in own],
                "evaluation": verdicts.pop(name, None),
            }
        )
    indices = {"ndvi": {"title": "NDVI", "stops": RASTERS["ndvi"].style["stops"]}}
    for name, stops in index_stops(entries).items():
        indices[name] = {"title": name.upper(), "stops": stops}
    styles = {
        "indices": indices,
        "change": CHANGE_COLOURS,
        "uncertainty": RASTERS["uncertainty"].style["stops"],
        "dates": RASTERS["quality"].style["stops"],
        "zones": ZONE_COLOURS,
        "filled": FILLED,
        "weak": WEAK,
    }
    page = TEMPLATES.get_template("page.html").render(
        fields=fields,
        styles=styles,
        evaluations=list(verdicts.values()),
        has_zones=any(entry["zones"] for entry in entries),
        libraries={
            "leaflet.css": _shipped("XStatic-Leaflet", "leaflet/data/leaflet.css"),
            "leaflet.js": _shipped("XStatic-Leaflet", "leaflet/data/leaflet.js"),
            "d3.js": _shipped("XStatic-D3", "d3/data/d3.js"),
        },
        pixel_sizes=sorted({round(10 / entry["settings"]["scale"], 2) for entry in entries}) or [2],
        credit=" ".join(sorted({entry["credit"] for entry in entries}))
        or "Contains modified Copernicus Sentinel data.",
        layers=LAYERS,
        version=__version__,
    )
    return page.encode()


def _row(entry: StoredItem, flags: str, change: dict[str, float]) -> dict[str, Any]:
    row = {
        "id": entry.id,
        "date": str(entry.date),
        "values": entry.means,
        "changes": change,
        "own": entry["clear_share"],
        "weak": entry["patches_ha"],
        "flags": flags,
    }
    return row if entry["has_map"] else row | {"details": without_sheets(entry)}


def _picture_width(entry: StoredItem) -> int:
    """Metres. Those of earlier releases show only a part of a large area."""
    if not entry["has_map"]:
        return int(10 * entry["preview_shape"][1])
    product = entry.products[0]
    zoom = entry["settings"]["scale"] if entry.raster(product).fine else 1
    return int(10 * entry.document["assets"][product]["proj:shape"][1] / zoom)


def _outline(entry: StoredItem) -> dict[str, Any]:
    shape, tolerance = shapely.geometry.shape(entry.document["geometry"]), 2e-6
    while (
        shapely.get_num_coordinates(shape.simplify(tolerance)) > MOST_VERTICES and tolerance < 1e-3
    ):
        tolerance *= 2
    return dict(
        shapely.geometry.mapping(
            shapely.transform(shape.simplify(tolerance), lambda xy: xy.round(6))
        )
    )


def _shipped(package: str, name: str) -> Markup:
    """Without its links to pictures and source maps, which the page does not use."""
    text = distribution(package).locate_file(f"xstatic/pkg/{name}").read_text(encoding="utf-8")  # type: ignore[call-arg]
    lines = (
        line
        for line in text.splitlines()
        if "url(images" not in line and not line.startswith("//# source")
    )
    return Markup("\n".join(lines))
