"""One page about everything in an output. It loads each result's own files as they are needed."""

from functools import cache
from importlib.metadata import distribution
from typing import Any

from markupsafe import Markup

from s2superf import __version__
from s2superf.core.products import CHANGE_COLOURS, RASTERS, ZONE_COLOURS
from s2superf.export.changes import StoredChange
from s2superf.export.items import StoredItem
from s2superf.export.styles import FILLED, TEMPLATES, WEAK, index_stops
from s2superf.export.trends import Trend
from s2superf.export.vectors import LAYERS
from s2superf.report.fields import fields_of

REPORT = "report.html"
CHARTS = f"{LAYERS}/plotly.min.js"  # beside the page, since it is large and seldom needed at first


def report_files(
    found: list[Trend],
    composites: list[StoredItem],
    changes: list[StoredChange],
    evaluations: list[dict[str, Any]],
) -> dict[str, bytes]:
    """By name."""
    items = [trend.item for trend in found] + composites
    fields, verdicts = fields_of(found, composites, changes), {e["name"]: e for e in evaluations}
    for field in fields:
        field["evaluation"] = verdicts.pop(field["name"], None)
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
        has_table=bool(found),
        has_zones=any(item["zones"] for item in items),
        leaflet={kind: _leaflet(kind) for kind in ("css", "js")},
        charts=CHARTS,
        pixel_sizes=sorted({round(item["pixel_m"], 2) for item in items}) or [2],
        credit=" ".join(sorted({item["credit"] for item in items}))
        or "Contains modified Copernicus Sentinel data.",
        layers=LAYERS,
        version=__version__,
    )
    charts = {CHARTS: _shipped("plotly", "plotly/package_data/plotly.min.js")}
    return {REPORT: page.encode()} | (charts if len(found) > 1 else {})


def _leaflet(kind: str) -> Markup:
    """Without its links to pictures and source maps, which the page does not use."""
    lines = _shipped("XStatic-Leaflet", f"xstatic/pkg/leaflet/data/leaflet.{kind}").decode()
    kept = (
        n for n in lines.splitlines() if "url(images" not in n and not n.startswith("//# source")
    )
    return Markup("\n".join(kept))


@cache
def _shipped(package: str, name: str) -> bytes:
    return distribution(package).locate_file(name).read_bytes()  # type: ignore[attr-defined]
