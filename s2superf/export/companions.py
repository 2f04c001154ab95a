"""The small files beside a result's rasters, and last its item."""

import json

import numpy as np
import shapely

from s2superf.core.geometry import LONLAT, transformed
from s2superf.core.grid import Box
from s2superf.core.products import MOST_UNCERTAINTY, NDVI_COLOURS
from s2superf.export.draft import Draft
from s2superf.export.index import json_bytes
from s2superf.export.items import Provenance, StoredItem, item_document
from s2superf.export.mosaics import Placed, vrt
from s2superf.export.rasters import refined
from s2superf.export.statistics import Statistics
from s2superf.export.styles import FILLED, WEAK, qml, style_of
from s2superf.export.vectors import collection
from s2superf.export.zoning import Advice, Feature
from s2superf.report.details import details_of
from s2superf.report.pictures import on_paper, shaded, side_by_side
from s2superf.report.sheets import FOLDER, NDVI_RANGE, script


def companions(
    draft: Draft,
    provenance: Provenance,
    statistics: Statistics,
    advice: Advice | None,
    previews: dict[str, np.ndarray],
    thumbnails: np.ndarray,
) -> tuple[StoredItem, dict[str, bytes]]:
    """The item, and the files by name. `thumbnails` is uint8 (date, 3, row, column)."""
    codes, (low, high) = previews["ndvi"][0], NDVI_RANGE
    values = np.where(codes > 0, low + (codes - 1.0) * (high - low) / 254, np.nan)
    outline = {
        "type": "Feature",
        "properties": {"field": draft.field.label},
        "geometry": shapely.geometry.mapping(draft.field.shape),
    }
    shapes = {
        "filled": statistics.filled.features(draft.outline, str(draft.grid.crs)),
        "zones": advice.zones if advice else [],
        "patches": advice.patches if advice else [],
    }
    marks = [
        (_in_preview(shapes[name], draft, codes.shape), colour)
        for name, colour in (("filled", FILLED), ("patches", WEAK))
    ]
    files = {
        "preview-after.jpg": on_paper(previews["image"], marks),
        "preview-ndvi.jpg": on_paper(shaded(values, NDVI_COLOURS), marks),
        "timeline.jpg": side_by_side(list(thumbnails)),
        "aoi.geojson": json.dumps(outline).encode(),
    }
    files |= {f"{name}.geojson": collection(own) for name, own in shapes.items() if own}
    findings = statistics.properties() | (
        advice.properties() if advice else dict.fromkeys(("zones", "patches", "patches_ha"))
    )
    content = json_bytes(item_document(draft, provenance, findings, list(files)))
    entry = StoredItem(json.loads(content))

    dates = entry["dates"]
    for product, raster in draft.rasters.items():
        style = style_of(raster, dates, draft.white, draft.ranges.get(product))
        files[f"{draft.id}_{product}.qml"] = qml(style)
        if not draft.whole:
            zoom = draft.mosaic.scale if raster.fine else 1
            parts = [
                Placed(draft.file(product, p), Box(*(zoom * n for n in p))) for p in draft.parts
            ]
            bands = entry.document["assets"][product]["raster:bands"]
            files[draft.file(product)] = vrt(refined(draft.grid, zoom), bands, parts, draft.tags)
    ranges = {"ndvi": NDVI_RANGE, **draft.ranges, "dates": (0, 254)}
    ranges |= {"uncertainty": (0, 2 * MOST_UNCERTAINTY)} if "uncertainty" in draft.bands else {}
    details = details_of(entry) | shapes | {"sheets": statistics.sheets, "ranges": ranges}
    files[f"{FOLDER}/details.js"] = script(f"{draft.id}/{FOLDER}/details.js", details)
    files[f"{draft.id}.json"] = content
    return entry, files


def _in_preview(features: list[Feature], draft: Draft, shape: tuple[int, ...]) -> list[np.ndarray]:
    """Their rings, each (point, column or row)."""
    to_pixels = ~draft.grid.zoom_to((shape[0], shape[1])).transform
    outlines = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    rings = map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(outlines)))
    return [
        np.column_stack(to_pixels @ tuple(transformed(ring, LONLAT, str(draft.grid.crs)).T))
        for ring in rings
    ]
