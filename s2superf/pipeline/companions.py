"""The small files beside a result's rasters, and its item."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import shapely

from s2superf.core.geometry import Feature, collection
from s2superf.core.grid import Box
from s2superf.core.products import MOST_UNCERTAINTY, NDVI_COLOURS
from s2superf.export.draft import Draft, Surroundings
from s2superf.export.items import OUTLINE, StoredItem
from s2superf.export.mosaics import Placed, vrt
from s2superf.export.rasters import refined
from s2superf.export.stitch import on_dates
from s2superf.export.styles import qml, style_of
from s2superf.farm.canopy import Values, canopy_of
from s2superf.pipeline.advising import FILLED, LAKES, Contents, advised, first_advice
from s2superf.report.fields import SURROUNDINGS
from s2superf.report.pictures import cut_out, on_paper, shaded, side_by_side
from s2superf.report.sheets import NDVI_RANGE, STEPS, corners_of, uncoded
from s2superf.store.work import Arrays


def companions(
    draft: Draft,
    item: StoredItem,
    details: dict[str, Any],
    lakes: list[Feature],
    previews: Arrays,
    load: Callable[[str], Arrays],
    values: Values,
) -> tuple[StoredItem, Contents]:
    """`details` has the map's `sheets` and `filled`, and `load` reads from the work folder."""
    outline = shapely.geometry.mapping(draft.field.shape)
    field = {"type": "Feature", "properties": {"field": draft.field.label}, "geometry": outline}
    index, (file, key) = uncoded(previews["ndvi"][0], *NDVI_RANGE), draft.thumbnails
    thumbnails = on_dates(load(file)[key], load(file)["times"], draft.mosaic.times)
    files: Contents = {
        "preview-after.jpg": on_paper(previews["image"]),
        "preview-ndvi.jpg": on_paper(shaded(index, NDVI_COLOURS)),
        "timeline.jpg": side_by_side(list(map(draft.tone.colours, thumbnails))),
        OUTLINE: json.dumps(field).encode(),
        FILLED: collection(details["filled"]) if details["filled"] else None,
        LAKES: collection(lakes) if lakes else None,
        **_beside_rasters(draft, item),
    }
    if around := draft.surroundings:
        files[f"{SURROUNDINGS}.webp"] = cut_out(draft.tone.colours(_backdrop(around, load)))
        item = item.with_properties(surroundings=corners_of(around.box.geobox(around.epsg)))
    ranges = {"ndvi": NDVI_RANGE, **draft.ranges, "dates": (0, STEPS)}
    ranges |= {"uncertainty": (0, 2 * MOST_UNCERTAINTY)} if "uncertainty" in draft.bands else {}
    canopy = canopy_of(item, draft.field.shape, details["filled"], lakes, values, draft.zoning)
    advice = first_advice(item, canopy, draft.zoning)
    details = details | {"ranges": ranges, "indices_at_10m": True}
    item, own = advised(item.with_files(files), advice, details, draft.zoning)
    return item, files | own


def _beside_rasters(draft: Draft, item: StoredItem) -> Contents:
    """Their styles, and for a large result the VRTs over its parts."""
    files: Contents = {}
    for product, raster in draft.rasters.items():
        style = style_of(raster, item["dates"], draft.tone, draft.ranges.get(product))
        files[f"{draft.id}_{product}.qml"] = qml(style)
        if not draft.whole:
            zoom, bands = (
                draft.mosaic.zoom if raster.fine else 1,
                item.assets[product]["raster:bands"],
            )
            parts = [
                Placed(draft.file(product, p), Box(*(zoom * n for n in p))) for p in draft.parts
            ]
            files[draft.file(product)] = vrt(refined(draft.grid, zoom), bands, parts, draft.tags)
    return files


def _backdrop(around: Surroundings, load: Callable[[str], Arrays]) -> np.ndarray:
    """Counts (3, row, column)."""
    counts = np.zeros((3, *around.box.shape), np.uint16)
    for tile in map(load, around.files):
        box = Box(*tile["box"].tolist())
        if not (common := box & around.box).empty:
            counts[:, *common.within(around.box)] = tile["backdrop"][:, *common.within(box)]
    return counts
