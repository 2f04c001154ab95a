"""Open what any release has stored. Items are brought up to date in memory only."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import shapely

from s2superf.aoi.fields import Field
from s2superf.core.errors import UsageError, redacted
from s2superf.core.fingerprint import fingerprint
from s2superf.core.grid import PIXEL
from s2superf.core.settings import USUAL_MONTHS, Settings
from s2superf.core.tone import USUAL_WHITE
from s2superf.export.items import FORMAT_VERSION, OUTLINE, StoredItem, without_paths
from s2superf.report.sheets import DETAILS
from s2superf.store.files import HIDDEN, Store, read_json

# What an item is taken to say where its format did not have the property yet.
UNSTATED: dict[str, Any] = {
    **dict.fromkeys(("ndvi_share", "haze", "noise", "zones", "patches", "patches_ha")),
    **dict.fromkeys(("decoder", "retired", "crop", "ndvi_error", "surroundings", "spots")),
    **dict.fromkeys(("resampled", "deblurred_only", "has_map"), False),
    **{"filled": [], "marks": {}, "indices": {}, "white": USUAL_WHITE},
    **{"air": [0, 0, 0], "attributes": {}},
}
# The settings that named an unfinished run up to release 0.2.0: always, and where they were set.
ALWAYS = "start months date catalog collection cloud_mask l1c_catalog scale bands method steps"
ALWAYS += " tile_size products crs"
IF_SET = (
    "cloudy_parts write_masks offset band_order indices write_fit zones zone_min_ha zone_margin"
)


def read_item(store: Store, folder: str, path: str) -> StoredItem | None:
    """That of a result's `folder`. None if it is missing, damaged or someone else's."""
    try:
        item = StoredItem(json.loads(store.read(path) or b""))
        if item["format_version"] > FORMAT_VERSION:
            raise UsageError(
                f"{store.location} was written by a newer s2superf; upgrade, or change --output"
            )
        item = item if item["format_version"] == FORMAT_VERSION else _upgraded(item, store)
        return item if item.id == folder else None
    except (ValueError, KeyError, TypeError):
        return None


def declared(scenes: Iterable[str], marks: Iterable[str | None]) -> str:
    """The start of a day's fingerprint, which is as much as every format has recorded."""
    return fingerprint(sorted(scenes), sorted(filter(None, marks)))


def _upgraded(old: StoredItem, store: Store) -> StoredItem:
    """Its rasters state their own offset and nodata, and stay as they are."""
    stated = {key.removeprefix("s2superf:"): v for key, v in old.document["properties"].items()}
    unstated = UNSTATED | {"filled_share": round(old["data_share"] - old["clear_share"], 4)}
    unstated |= {"zoom": old["settings"]["scale"], "pixel_m": PIXEL / old["settings"]["scale"]}
    old = old.with_properties(**{key: v for key, v in unstated.items() if key not in stated})
    return old if "inputs" in stated else _with_records(old, store)


def _with_records(old: StoredItem, store: Store) -> StoredItem:
    """Of its inputs and its files, which formats before 5 did not keep."""
    identities, by_day = (
        {one.partition("@")[0]: one for one in old["scenes_found"]},
        defaultdict(list),
    )
    for date in old["dates"]:
        if set(date["scenes"]).isdisjoint(old["unreadable_scenes"]):
            by_day[date["datetime"][:10]].append(date)
    inputs = {
        day: declared(
            (identities.get(scene, scene) for date in dates for scene in date["scenes"]),
            (old["marks"].get(date["datetime"]) for date in dates),
        )
        for day, dates in by_day.items()
    }
    names = [asset["href"].removeprefix("./") for asset in old.assets.values()]
    names += [f"{old.id}_{product}.qml" for product in old.products] + [DETAILS] * old["has_map"]
    outline = read_json(store, f"{old.id}/{OUTLINE}").get("geometry") or old.shape
    return old.with_properties(
        settings=without_paths(old["settings"]),
        inputs=inputs,
        outline=fingerprint(shapely.geometry.shape(outline)),
        files=dict.fromkeys(names),  # without stamps, so none is known to be unchanged
    )


def released_run_folder(fields: list[Field], settings: Settings) -> str:
    """Where an unfinished run of release 0.1.0 or 0.2.0 keeps the dates that it started with."""
    values = settings.model_dump(mode="json", include=set(ALWAYS.split()))
    values |= settings.model_dump(mode="json", include=set(IF_SET.split()), exclude_defaults=True)
    values["months"] = None if settings.start else settings.months or USUAL_MONTHS
    for key in filter(values.get, ("catalog", "l1c_catalog")):
        path = Path(values[key])
        values[key] = str(path.resolve()) if os.path.exists(path) else redacted(values[key])  # noqa: PTH110
    recipes = [fingerprint(values, field.name, field.shape) for field in fields]
    return f"{HIDDEN}/{fingerprint(recipes, settings.end)}"
