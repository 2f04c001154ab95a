"""What the report loads when a result is opened."""

from typing import Any

from s2superf.export.items import StoredItem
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
        "metres": item["pixel_m"],
        "filling": item.filling if item["filled_share"] else None,
        "empty": round(1 - item["data_share"], 4),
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
