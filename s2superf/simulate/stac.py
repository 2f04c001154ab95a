"""Simulated series as static STAC catalogs, in Earth Search's shape."""

import datetime as dt
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pystac
import rasterio
import shapely

from s2superf.core.bands import COARSE, FINE, OFFSET, SCALE
from s2superf.core.counts import to_counts
from s2superf.core.geometry import LONLAT, projected
from s2superf.core.grid import Box
from s2superf.simulate.instrument import observe_coarse
from s2superf.simulate.series import Series

EPSG = 32632
CORNER = (-560_000, 50_000)  # row and column of a `Box`


def series_box(series: Series) -> Box:
    return Box(0, 0, *series.frames.shape[2:]).moved(*CORNER)


def write_scene(
    folder: Path,
    scene_id: str,
    time: dt.datetime,
    rasters: Mapping[str, np.ndarray],
    box: Box,
    epsg: int = EPSG,
) -> pystac.Item:
    """One COG for each array of counts, all covering `box`."""
    outline = projected(box.outline, epsg, LONLAT).simplify(1e-6)
    properties = {
        "constellation": "sentinel-2",
        "proj:code": f"EPSG:{epsg}",
        "s2:processing_baseline": "05.11",
        "s2superf:simulated": True,
    }
    item = pystac.Item(
        scene_id, shapely.geometry.mapping(outline), list(outline.bounds), time, properties
    )
    (folder / scene_id).mkdir(parents=True, exist_ok=True)
    for name, pixels in rasters.items():
        step = box.shape[0] // len(pixels)
        path, grid = (folder / scene_id / f"{name}.tif").resolve(), box.geobox(epsg).zoom_out(step)
        profile = {
            "crs": str(grid.crs),
            "transform": grid.transform,
            "dtype": pixels.dtype,
            "nodata": 0,
        }
        with rasterio.open(
            path,
            "w",
            "COG",
            grid.width,
            grid.height,
            1,
            compress="deflate",
            level=1,
            blocksize=1024 // step // 16 * 16,
            **profile,
        ) as file:
            file.write(pixels, 1)
        fields: dict[str, object] = {
            "proj:shape": list(pixels.shape),
            "proj:transform": list(grid.transform)[:6],
        }
        if name != "scl":
            fields["raster:bands"] = [{"nodata": 0, "scale": SCALE, "offset": OFFSET}]
        item.add_asset(
            name, pystac.Asset(str(path), None, None, pystac.MediaType.COG, ["data"], fields)
        )
    return item


def write_scenes(folder: Path, series: Series, coarse: bool = False) -> list[pystac.Item]:
    items = []
    for date, time in enumerate(series.times):
        rasters = dict(zip(FINE, to_counts(series.frames[date]), strict=True))
        rasters["scl"] = series.scl(date)
        if coarse:
            rasters |= zip(COARSE, to_counts(observe_coarse(series.truth[date])), strict=True)
        items.append(
            write_scene(
                folder, f"SIMULATED_{time:%Y%m%dT%H%M}_L2A", time, rasters, series_box(series)
            )
        )
    return items


def write_catalog(
    folder: Path, items: list[pystac.Item], collection_id: str = "sentinel-2-l2a"
) -> Path:
    description = "Simulated scenes. This is not Sentinel-2 imagery."
    collection = pystac.Collection(
        collection_id, description, pystac.Extent.from_items(items), license="other"
    )
    collection.add_items(item.clone() for item in items)
    catalog = pystac.Catalog("simulated", description)
    catalog.add_child(collection)
    catalog.normalize_hrefs(str(folder.resolve()))
    catalog.make_all_asset_hrefs_relative()
    catalog.save(pystac.CatalogType.SELF_CONTAINED)
    return folder / "catalog.json"
