"""What the page knows of each field from the start."""

from collections import defaultdict
from typing import Any

import shapely

from s2superf.aoi.naming import natural_order
from s2superf.core.geometry import footprint
from s2superf.export.changes import StoredChange
from s2superf.export.items import StoredItem
from s2superf.export.trends import Trend
from s2superf.report.details import without_sheets
from s2superf.report.sheets import corners_of

SURROUNDINGS = "ground-around"  # the asset
MOST_VERTICES = 300  # of a field's outline
DIGITS = 6  # of a degree


def fields_of(
    found: list[Trend], composites: list[StoredItem], changes: list[StoredChange]
) -> list[dict[str, Any]]:
    """In the order of their names."""
    trends, changed = defaultdict(list), defaultdict(list)
    for trend in [Trend(item, []) for item in composites] + found:
        trends[trend.item["name"]].append(trend)
    for change in changes:
        (first, last, index), file = change, f"{change.stem}.tif"
        own = {"first": str(first.date), "last": str(last.date), "index": index, "file": file}
        changed[last["name"]].append(own)
    names = sorted(trends, key=natural_order)
    return [_field(trends[name]) | {"changes": changed[name]} for name in names]


def _field(trends: list[Trend]) -> dict[str, Any]:
    last = trends[-1].item
    surrounded = next((t.item for t in reversed(trends) if t.item["surroundings"]), None)
    grids = {trend.item.grid_id: trend.item for trend in trends}  # mostly one
    rows = [_row(trend) | {"frame": list(grids).index(trend.item.grid_id)} for trend in trends]
    return {
        "name": last["name"],
        "label": last["field"],
        "area": last["area_ha"],
        "attributes": last["attributes"],
        "crop": last["crop"],
        "outline": _outline(last),
        "around": surrounded
        and {"file": surrounded.path(SURROUNDINGS), "corners": surrounded["surroundings"]},
        "frames": [corners_of(item.grid) for item in grids.values()],
        "results": [row for row, trend in zip(rows, trends, strict=True) if not trend.item.span],
        "composites": [row for row, trend in zip(rows, trends, strict=True) if trend.item.span],
    }


def _row(trend: Trend) -> dict[str, Any]:
    item = trend.item
    row = {
        "id": item.id,
        "date": "..".join(map(str, item.span or [item.date])),
        "values": item.means,
        "smooth": trend.smooth,
        "changes": trend.change,
        "since": trend.since and str(trend.since),
        "overCrop": trend.over_crop,
        "own": item["clear_share"],
        "clearDates": round(sum(date["clear_share"] for date in item["dates"])),
        "error": item["ndvi_error"],
        "weak": item["patches_ha"],
        "flags": trend.flags,
    }
    return row if item["has_map"] else row | {"details": without_sheets(item)}


def _outline(item: StoredItem) -> dict[str, Any]:
    shape = footprint(item.shape.simplify(10**-DIGITS), MOST_VERTICES)
    return dict(shapely.geometry.mapping(shapely.transform(shape, lambda xy: xy.round(DIGITS))))
