"""What the report loads when a result is opened."""

from typing import Any

import numpy as np

from s2superf.core.geometry import LONLAT, transformed
from s2superf.export.items import StoredItem


def details_of(entry: StoredItem) -> dict[str, Any]:
    """As far as its item tells."""
    assets, properties = entry.document["assets"], entry.document["properties"]
    files = {
        asset.get("title") or key: entry.path(key)
        for key, asset in assets.items()
        if "overview" not in asset["roles"]
    }
    return {
        "time": f"{entry.time:%Y-%m-%d, %H:%M} UTC",
        "metres": 10 / entry["settings"]["scale"],
        "filling": entry.filling if entry["filled_share"] else None,
        "empty": round(1 - entry["data_share"], 4),
        "error": entry["error_at_10m"],
        "deblurred": entry["deblurred_only"]
        and ("resampled" if properties.get("s2superf:resampled") else "few"),
        "lattice": entry["settings"]["method"] != "fast" or entry["lattice_share"] >= 0.5,
        "dates": [
            [date["datetime"][:10], date["used"], date["shown"], date["reason"]]
            for date in entry["dates"]
        ],
        "timeline": entry.path("timeline"),
        "files": files | {"STAC item": f"{entry.id}/{entry.id}.json"},
        "settings": {key: value for key, value in entry["settings"].items() if value},
    }


def without_sheets(entry: StoredItem) -> dict[str, Any]:
    """For an item of an earlier release. Its two pictures serve where they show all of it."""
    asset = entry.document["assets"][entry.products[0]]
    a, b, west, d, e, north = asset["proj:transform"]
    rows, columns = asset["proj:shape"]
    zoom = entry["settings"]["scale"] if entry.raster(entry.products[0]).fine else 1
    sheets = []
    if [rows // zoom, columns // zoom] == entry["preview_shape"]:
        corners = np.array(
            [
                (west, north),
                (west + a * columns, north + d * columns),
                (west + b * rows, north + e * rows),
            ]
        )
        pictures = {"image": entry.path("preview-after"), "before": entry.path("preview-before")}
        places = transformed(corners, entry.crs, LONLAT)[:, ::-1].tolist()
        sheets.append(
            {"file": "", "level": 0, "corners": places, "shift": [0, 0], "pictures": pictures}
        )
    return details_of(entry) | {
        "sheets": sheets,
        "ranges": {},
        "zones": [],
        "patches": [],
        "filled": [],
    }
