"""One page about everything in an output. It loads each result's own files as they are needed."""

from importlib.metadata import distribution
from itertools import groupby
from typing import Any

import shapely
from markupsafe import Markup

from s2superf import __version__
from s2superf.core.geometry import footprint
from s2superf.core.grid import PIXEL
from s2superf.core.products import CHANGE_COLOURS, RASTERS, ZONE_COLOURS
from s2superf.export.items import StoredItem
from s2superf.export.styles import FILLED, TEMPLATES, WEAK, index_stops
from s2superf.export.table import trends
from s2superf.export.vectors import LAYERS
from s2superf.report.details import without_sheets

PRINTED = ("preview-after", "preview-ndvi")
MOST_VERTICES = 300  # of a field's outline
DIGITS = 6  # of a degree


def report_page(items: list[StoredItem], evaluations: list[dict[str, Any]]) -> bytes:
    """`items` come by field, then date."""
    rows = {item.id: _row(item, flags, change) for item, flags, change in trends(items)}
    verdicts, fields = {found["name"]: found for found in evaluations}, []
    for name, run in groupby(items, lambda item: item["name"]):
        own = list(run)
        last = own[-1]
        fields.append(
            {
                "name": name,
                "label": last["field"],
                "area": last["area_ha"],
                "outline": _outline(last),
                "printed": [last.path(key) for key in PRINTED if key in last.assets],
                "marks": "marks" in last.assets and last.path("marks"),
                # The pictures of earlier releases show only a part of a large area.
                "width": PIXEL * (last.grid.width if last["has_map"] else last["preview_shape"][1]),
                "results": [rows[item.id] for item in own],
                "evaluation": verdicts.pop(name, None),
            }
        )
    indices = {"ndvi": {"title": "NDVI", "stops": RASTERS["ndvi"].style["stops"]}}
    for name, stops in index_stops(items).items():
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
        has_zones=any(item["zones"] for item in items),
        libraries={
            "leaflet.css": _shipped("XStatic-Leaflet", "leaflet/data/leaflet.css"),
            "leaflet.js": _shipped("XStatic-Leaflet", "leaflet/data/leaflet.js"),
            "d3.js": _shipped("XStatic-D3", "d3/data/d3.js"),
        },
        pixel_sizes=sorted({round(10 / item["settings"]["scale"], 2) for item in items}) or [2],
        credit=" ".join(sorted({item["credit"] for item in items}))
        or "Contains modified Copernicus Sentinel data.",
        layers=LAYERS,
        version=__version__,
    )
    return page.encode()


def _row(item: StoredItem, flags: str, change: dict[str, float]) -> dict[str, Any]:
    row = {
        "id": item.id,
        "date": str(item.date),
        "values": item.means,
        "changes": change,
        "own": item["clear_share"],
        "weak": item["patches_ha"],
        "flags": flags,
    }
    return row if item["has_map"] else row | {"details": without_sheets(item)}


def _outline(item: StoredItem) -> dict[str, Any]:
    shape = footprint(item.shape.simplify(10**-DIGITS), MOST_VERTICES)
    return dict(shapely.geometry.mapping(shapely.transform(shape, lambda xy: xy.round(DIGITS))))


def _shipped(package: str, name: str) -> Markup:
    """Without its links to pictures and source maps, which the page does not use."""
    text = distribution(package).locate_file(f"xstatic/pkg/{name}").read_text(encoding="utf-8")  # type: ignore[call-arg]
    lines = (
        line
        for line in text.splitlines()
        if "url(images" not in line and not line.startswith("//# source")
    )
    return Markup("\n".join(lines))
