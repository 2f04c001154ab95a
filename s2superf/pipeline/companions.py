"""The small files beside a result's rasters, and its item."""

import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import shapely
from dask.system import CPU_COUNT

from s2superf.core.gdal import unplaced_quietly
from s2superf.core.geometry import collection
from s2superf.core.grid import Box
from s2superf.core.products import MOST_UNCERTAINTY, NDVI_COLOURS
from s2superf.core.settings import ZoneSettings
from s2superf.export.draft import Draft
from s2superf.export.items import OUTLINE, StoredItem
from s2superf.export.mosaics import Placed, vrt
from s2superf.export.rasters import refined
from s2superf.export.styles import qml, style_of
from s2superf.farm.advice import Values, advice_for
from s2superf.farm.rasters import stored_values
from s2superf.output.results import Results
from s2superf.report.details import details_of, marks_picture
from s2superf.report.pictures import on_paper, shaded, side_by_side
from s2superf.report.sheets import DETAILS, NDVI_RANGE, STEPS, content_of, script, uncoded
from s2superf.store.files import read_json

FILLED, ZONES, PATCHES, MARKS = "filled.geojson", "zones.geojson", "patches.geojson", "marks.svg"
FROM_RASTERS = {ZONES, PATCHES, MARKS}  # which can be made again without solving

Contents = dict[str, bytes | None]  # by name; None where a result has no such file


def companions(
    draft: Draft,
    item: StoredItem,
    details: dict[str, Any],
    previews: dict[str, np.ndarray],
    thumbnails: np.ndarray,
    values: Values,
) -> tuple[StoredItem, Contents]:
    """`details` has the map's `sheets` and `filled`. `thumbnails` is (date, 3, row, column)."""
    outline = shapely.geometry.mapping(draft.field.shape)
    field = {"type": "Feature", "properties": {"field": draft.field.label}, "geometry": outline}
    index = uncoded(previews["ndvi"][0], *NDVI_RANGE)
    files: Contents = {
        "preview-after.jpg": on_paper(previews["image"]),
        "preview-ndvi.jpg": on_paper(shaded(index, NDVI_COLOURS)),
        "timeline.jpg": side_by_side(list(thumbnails)),
        OUTLINE: json.dumps(field).encode(),
        FILLED: collection(details["filled"]) if details["filled"] else None,
    }
    for product, raster in draft.rasters.items():
        style = style_of(raster, item["dates"], draft.white, draft.ranges.get(product))
        files[f"{draft.id}_{product}.qml"] = qml(style)
        if not draft.whole:
            zoom, bands = (
                draft.mosaic.scale if raster.fine else 1,
                item.assets[product]["raster:bands"],
            )
            parts = [
                Placed(draft.file(product, p), Box(*(zoom * n for n in p))) for p in draft.parts
            ]
            files[draft.file(product)] = vrt(refined(draft.grid, zoom), bands, parts, draft.tags)
    ranges = {"ndvi": NDVI_RANGE, **draft.ranges, "dates": (0, STEPS)}
    ranges |= {"uncertainty": (0, 2 * MOST_UNCERTAINTY)} if "uncertainty" in draft.bands else {}
    details = details | {"ranges": ranges}
    item, advice = _advised(
        item.with_files(files), draft.field.shape, details, values, draft.zoning
    )
    return item, files | advice


def advise_again(results: Results, items: Iterable[StoredItem], settings: ZoneSettings) -> None:
    """Give stored results their zones and patches anew, from their own rasters."""
    store = results.store

    def advised(item: StoredItem) -> tuple[StoredItem, Contents]:
        shape = shapely.geometry.shape(read_json(store, item.path("aoi"))["geometry"])
        details = content_of(store.read(f"{item.id}/{DETAILS}") or b"") if item["has_map"] else {}
        details["filled"] = read_json(store, f"{item.id}/{FILLED}").get("features", [])
        return _advised(item, shape, details, partial(stored_values, store, item), settings)

    with unplaced_quietly(), ExitStack() as stack:
        pool = ThreadPoolExecutor(CPU_COUNT)
        stack.callback(pool.shutdown, cancel_futures=True)
        for item, files in pool.map(advised, items):
            results.amend(item, files)


def _advised(
    item: StoredItem,
    shape: shapely.Geometry,
    details: dict[str, Any],
    values: Values,
    settings: ZoneSettings,
) -> tuple[StoredItem, Contents]:
    """With all that follows from the zone settings."""
    filled = details["filled"]
    zones, patches = advice_for(item, shape, filled, values, settings)
    weak = round(sum(patch["properties"]["area_ha"] for patch in patches), 2)
    figures = {"zones": len(zones), "patches": len(patches), "patches_ha": weak}
    files: Contents = {
        ZONES: collection(zones) if zones else None,
        PATCHES: collection(patches) if patches else None,
        MARKS: marks_picture(item, filled, patches) if filled or patches else None,
    }
    item = item.with_files(files).with_properties(
        **figures if zones else dict.fromkeys(figures),
        settings=item["settings"] | settings.model_dump(),
    )
    if item["has_map"]:
        details = details | details_of(item) | {"zones": zones, "patches": patches}
        files[DETAILS] = script(f"{item.id}/{DETAILS}", details)
    return item.with_files(files), files
