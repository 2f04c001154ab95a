"""What the report loads when a result is opened."""

from typing import Any

import numpy as np
import shapely

from s2superf.core.geometry import LONLAT, Feature, transformed
from s2superf.export.items import StoredItem
from s2superf.export.styles import FILLED, TEMPLATES, WEAK
from s2superf.report.sheets import corners_of


def details_of(item: StoredItem) -> dict[str, Any]:
    """As far as its item tells."""
    files = {
        asset.get("title") or key: item.path(key)
        for key, asset in item.assets.items()
        if "overview" not in asset["roles"]
    }
    return {
        "time": f"{item.time:%Y-%m-%d, %H:%M} UTC",
        "metres": 10 / item["settings"]["scale"],
        "filling": item.filling if item["filled_share"] else None,
        "empty": round(1 - item["data_share"], 4),
        "error": item["error_at_10m"],
        "deblurred": item["deblurred_only"] and ("resampled" if item["resampled"] else "few"),
        "lattice": item["settings"]["method"] == "paper" or item["lattice_share"] >= 0.5,
        "dates": [
            [date["datetime"][:10], date["used"], date["shown"], date["reason"]]
            for date in item["dates"]
        ],
        "timeline": item.path("timeline"),
        "files": files | {"STAC item": f"{item.id}/{item.file}"},
        "settings": {key: value for key, value in item["settings"].items() if value},
    }


def without_sheets(item: StoredItem) -> dict[str, Any]:
    """For an item of an earlier release. Its two pictures serve where they show all of it."""
    pictures = {"image": item.path("preview-after"), "before": item.path("preview-before")}
    sheet = {"file": "", "level": 0, "corners": corners_of(item.grid), "shift": [0, 0]}
    sheets = [sheet | {"pictures": pictures}] * (list(item.grid.shape) == item["preview_shape"])
    nothing: dict[str, Any] = {"ranges": {}, "zones": [], "patches": [], "filled": []}
    return details_of(item) | nothing | {"sheets": sheets}


def marks_picture(item: StoredItem, filled: list[Feature], patches: list[Feature]) -> bytes:
    """An SVG of their outlines, to lay over the result's pictures."""

    def rings(features: list[Feature]) -> list[list[float]]:
        shapes = shapely.get_parts([shapely.geometry.shape(one["geometry"]) for one in features])
        points = map(shapely.get_coordinates, shapely.get_rings(shapes))
        places = (transformed(ring, LONLAT, item.crs).T for ring in points)
        return [np.ravel(~grid.transform @ (x, y), "F").round(2).tolist() for x, y in places]

    grid = item.grid
    marks = {FILLED: rings(filled), WEAK: rings(patches)}
    return TEMPLATES.get_template("marks.svg").render(grid=grid, marks=marks).encode()
