"""One result's folder: its rasters, styles, pictures and item."""

import datetime as dt
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from odc.geo.geobox import GeoBox
from odc.geo.geom import Geometry

from s2superf import __version__
from s2superf.aoi.fields import Field
from s2superf.aoi.geometry import LONLAT, area_km2, parse_crs, projected
from s2superf.errors import UsageError
from s2superf.grid import PIXEL, Box
from s2superf.mosaic.stitch import Mosaic
from s2superf.publish.figures import Figures
from s2superf.publish.filled import FilledParts
from s2superf.publish.index import json_bytes
from s2superf.publish.items import Entry, item_document
from s2superf.publish.previews import preview_window, previews, timeline_strip
from s2superf.publish.rasters import RASTERS, to_cog, write_rasters
from s2superf.publish.store import Store
from s2superf.publish.styles import qml
from s2superf.settings import Settings


@dataclass(frozen=True)
class Draft:
    """A result that is solved but not yet written."""

    id: str
    field: Field
    time: dt.datetime
    mosaic: Mosaic
    thumbnails: np.ndarray  # uint8 (date, 3, row, column)
    record: dict[str, Any]  # for the item


def output_grid(field: Field, epsg: int, crs: str | None) -> tuple[GeoBox, shapely.Geometry]:
    """The grid of 10 m pixels that covers the field, and its outline there."""
    target = parse_crs(crs, "--crs") if crs else None
    if target is None or target.to_epsg() == epsg:
        outline = projected(field.shape, LONLAT, epsg)
        return Box.around(outline.bounds).geobox(epsg), outline
    name = target.to_string()
    outline = projected(field.shape, LONLAT, name)
    # The size of 10 m on the ground, in a CRS that may count in feet or degrees, or stretch.
    size = PIXEL * (outline.area / (area_km2(field.shape) * 1e6)) ** 0.5
    if not size > 0:
        raise UsageError(f"--crs {crs} does not cover {field.label}; choose another")
    size = PIXEL if abs(size - PIXEL) < 0.3 else float(f"{size:.2g}")
    return GeoBox.from_geopolygon(Geometry(outline.envelope, name), resolution=size), outline


def publish(draft: Draft, settings: Settings, store: Store, staging: Path, threads: int) -> Entry:
    """Build the folder aside, and move it into the store when it is whole."""
    folder = staging / draft.id
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    grid, outline = output_grid(draft.field, next(iter(draft.mosaic.coverage)), settings.crs)
    bands: dict[str, tuple[str, ...]] = {
        product: RASTERS[product].bands or settings.bands for product in settings.products
    }
    if settings.write_masks:
        bands["masks"] = tuple(date["datetime"][:19] for date in draft.record["dates"])
    files = {product: f"{draft.id}_{product}.tif" for product in bands}
    plain = {product: folder / f"{product}.partial" for product in files}
    tags = {
        "TIFFTAG_COPYRIGHT": draft.record["credit"],
        "TIFFTAG_SOFTWARE": f"s2superf {__version__}",
        "DATE_SHOWN": f"{draft.time:%Y-%m-%d}",
    }
    figures, filled = Figures(), FilledParts(draft.time)
    write_rasters(draft.mosaic, grid, outline, plain, bands, tags, [figures.add, filled.add])
    for product, name in files.items():
        to_cog(plain[product], folder / name, product, settings.scale * max(grid.shape), threads)
        (folder / name).with_suffix(".qml").write_bytes(qml(product, draft.record["dates"]))

    window = preview_window(grid, outline, settings.scale)
    small = previews(draft.mosaic, window, outline, "uncertainty" in files)
    small["timeline.jpg"] = timeline_strip(draft.thumbnails)
    feature = {
        "type": "Feature",
        "properties": {"field": draft.field.label},
        "geometry": shapely.geometry.mapping(draft.field.shape),
    }
    small["aoi.geojson"] = json.dumps(feature).encode()
    if filled.outlines:
        small["filled.geojson"] = filled.geojson(outline, str(grid.crs))
    for name, content in small.items():
        (folder / name).write_bytes(content)
        files[Path(name).stem] = name

    record = (
        draft.record
        | figures.properties()
        | {"filled": filled.sources(), "preview_shape": window.shape.yx}
    )
    document = item_document(
        draft.id, draft.time, draft.field.shape, grid, settings.scale, bands, files, record
    )
    content = json_bytes(document)
    (folder / f"{draft.id}.json").write_bytes(content)
    unwanted = [product for product in RASTERS if product not in bands]
    stale = [f"{draft.id}_{product}.{suffix}" for product in unwanted for suffix in ("tif", "qml")]
    stale += [name for name in ("filled.geojson", "preview-filled.png") if name not in small]
    store.install(folder, f"{draft.id}.json", stale)
    return Entry(json.loads(content))
