"""A result's zones and weak patches, from its rasters."""

from collections.abc import Callable
from functools import partial

import numpy as np
import shapely
from rasterio.features import rasterize

from s2superf.core.counts import to_counts
from s2superf.core.geometry import LONLAT, Feature, feature, projected, thinned, transformed
from s2superf.core.grid import PIXEL
from s2superf.core.ndvi import ndvi
from s2superf.core.settings import ZoneSettings
from s2superf.export.items import StoredItem
from s2superf.export.rasters import refined
from s2superf.farm.canopy import Canopy
from s2superf.farm.patches import find_patches
from s2superf.farm.zones import find_zones

SOURCES = {"ndvi", "reflectance"}  # of which a stored result needs one
LARGEST = 100_000  # 10 m pixels in the bounding box, or 1,000 ha; more is not one field
SHOWN = 0.7  # the share of a field that the date itself must show
FEWEST_PIXELS = 5
MOST_VERTICES = 500  # beyond which an outline is followed less closely
CORNER_STEPS = 3  # per right angle, where the margin goes round a corner
TOLERANCE = 0.01  # metres
PRECISION = 1e-8  # degrees
USUAL_DEVIATION = 0.006  # reflectance, where the result has no uncertainty
USUAL_NDVI_DEVIATION = 0.03  # and NDVI, where it has no reflectance either

Values = Callable[[str], np.ndarray]  # a product's, as `stored_values` gives them


def advice_for(
    item: StoredItem,
    shape: shapely.Geometry,
    filled: list[Feature],
    values: Values,
    settings: ZoneSettings,
) -> tuple[list[Feature], list[Feature]]:
    """Zones and patches; none if they are unwanted, or the field too large, narrow or cloudy."""
    if not settings.zones or item.grid.width * item.grid.height > LARGEST:
        return [], []
    grid, metre = refined(item.grid, item["settings"]["scale"]), item.grid.transform.a / PIXEL
    outline = thinned(projected(shape, LONLAT, item.crs), MOST_VERTICES, metre)
    inner = outline.buffer(-settings.zone_margin * metre, quad_segs=CORNER_STEPS)
    if inner.is_empty:
        return [], []
    burnt = partial(rasterize, out_shape=grid.shape.yx, transform=grid.transform)
    others = [
        projected(shapely.geometry.shape(one["geometry"]), LONLAT, item.crs) for one in filled
    ]
    own = burnt([(inner, 1), *((part, 0) for part in others if part)]) > 0
    index, deviation = _ndvi_and_deviation(item.products, values)
    index = np.where(own, index, np.nan)
    if np.isfinite(index).sum() < max(SHOWN * burnt([inner]).sum(), FEWEST_PIXELS):
        return [], []
    canopy = Canopy(index, deviation, grid.transform, inner, PIXEL / item["settings"]["scale"])

    def described(part: shapely.Geometry, **figures: float) -> Feature:
        in_degrees = partial(transformed, source=item.crs, target=LONLAT)
        part = shapely.transform(part.simplify(TOLERANCE * metre), in_degrees)
        rounded = {name: round(value, 3) for name, value in figures.items()}
        properties = {"field": item["field"], "date": str(item.date), **rounded}
        return feature(shapely.set_precision(part, PRECISION), properties)

    zones, patches = find_zones(canopy, settings.zones, settings.zone_min_ha), find_patches(canopy)
    return (
        [
            described(z.shape, zone=z.number, zones=len(zones), area_ha=z.area_ha, ndvi=z.ndvi)
            for z in zones
        ],
        [described(p.shape, area_ha=p.area_ha, ndvi=p.ndvi, below=p.below) for p in patches],
    )


def _ndvi_and_deviation(products: list[str], values: Values) -> tuple[np.ndarray, np.ndarray]:
    if "reflectance" not in products:
        index = values("ndvi")[0]
        return index, np.full_like(index, USUAL_NDVI_DEVIATION)
    bands = values("reflectance")[:4]
    red, nir = bands[[0, 3]]
    spreads = values("uncertainty")[[0, 3]] if "uncertainty" in products else [USUAL_DEVIATION] * 2
    deviation = 2 * np.hypot(nir * spreads[0], red * spreads[1]) / np.square(red + nir).clip(1e-4)
    return ndvi(to_counts(bands))[0], deviation
