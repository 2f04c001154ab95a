"""The small files beside a result's rasters."""

import json
from dataclasses import asdict

import numpy as np
import shapely
from rasterio.dtypes import dtype_rev, typename_fwd

from s2superf.export.draft import Draft
from s2superf.export.items import Provenance
from s2superf.export.previews import previews, timeline_strip
from s2superf.export.rasters import refined
from s2superf.export.statistics import Statistics
from s2superf.export.stitch import Stitcher
from s2superf.export.styles import TEMPLATES, qml
from s2superf.grid import Box
from s2superf.products import RASTERS


def companions(
    draft: Draft,
    provenance: Provenance,
    statistics: Statistics,
    stitcher: Stitcher,
    thumbnails: np.ndarray,
) -> dict[str, bytes]:
    """By name. `thumbnails` is uint8 (date, 3, row, column)."""
    window = draft.grid_of(draft.preview)
    files = previews(stitcher, window, draft.outline, "uncertainty" in draft.bands)
    files["timeline.jpg"] = timeline_strip(thumbnails)
    feature = {
        "type": "Feature",
        "properties": {"field": draft.field.label},
        "geometry": shapely.geometry.mapping(draft.field.shape),
    }
    files["aoi.geojson"] = json.dumps(feature).encode()
    if statistics.filled.outlines:
        files["filled.geojson"] = statistics.filled.geojson(draft.outline, str(draft.grid.crs))
    dates = [asdict(date) for date in provenance.dates]
    for product in draft.bands:
        files[f"{draft.id}_{product}.qml"] = qml(product, dates)
        if not draft.whole:
            files[draft.file(product)] = _vrt(draft, product)
    return files


def _vrt(draft: Draft, product: str) -> bytes:
    raster = RASTERS[product]
    zoom = draft.mosaic.scale if raster.fine else 1
    text = TEMPLATES.get_template("mosaic.vrt").render(
        grid=refined(draft.grid, zoom),
        tags=draft.tags,
        bands=draft.bands[product],
        raster=raster,
        data_type=typename_fwd[dtype_rev[raster.dtype]],
        parts=[(draft.file(product, part), Box(*(zoom * n for n in part))) for part in draft.parts],
    )
    return text.encode()
