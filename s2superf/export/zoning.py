"""A result's zones and weak patches, as GeoJSON features."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import shapely
from rasterio.features import rasterize

from s2superf.core.bands import SCALE
from s2superf.core.counts import Origin, from_counts
from s2superf.core.geometry import LONLAT, transformed
from s2superf.core.grid import PIXEL
from s2superf.export.draft import Draft
from s2superf.export.rasters import Slab
from s2superf.export.stitch import Stitcher
from s2superf.farm.canopy import Canopy, Zoning
from s2superf.farm.patches import find_patches
from s2superf.farm.zones import find_zones

LARGEST = 100_000  # 10 m pixels in the bounding box, or 1,000 ha; more is not one field
SHOWN = 0.7  # the share of a field that the date itself must show
USUAL_DEVIATION = 0.006  # reflectance, where no uncertainty was asked for
Feature = dict[str, Any]


class Advice(NamedTuple):
    zones: list[Feature]
    patches: list[Feature]

    def properties(self) -> dict[str, Any]:
        weak = sum(patch["properties"]["area_ha"] for patch in self.patches)
        return {
            "zones": len(self.zones),
            "patches": len(self.patches),
            "patches_ha": round(weak, 2),
        }


def advice_for(draft: Draft, stitcher: Stitcher, zoning: Zoning) -> Advice | None:
    """None where they are not wanted, or the field is too large, too narrow or too cloudy."""
    grid, unit = draft.grid, abs(draft.grid.transform.a) / PIXEL
    if not zoning.zones or grid.width * grid.height > LARGEST:
        return None
    inner = draft.outline.simplify(0.05 * unit).buffer(
        -zoning.zone_margin * unit, join_style="mitre"
    )
    if inner.is_empty:
        return None
    slab = Slab(stitcher, grid, draft.outline)
    counts, transform = slab.layer("reflectance", True), slab.fine_grid.transform
    inside = rasterize([inner], counts.shape[1:], transform=transform) > 0
    values = np.where(inside & (slab.layer("origin", True)[0] == Origin.OWN), slab.ndvi[0], np.nan)
    if np.isfinite(values).sum() <= max(SHOWN * inside.sum(), 4):
        return None
    red, nir = from_counts(counts[[0, 3]])
    spreads = np.full((2, 1, 1), USUAL_DEVIATION)
    if "uncertainty" in draft.bands:
        spreads = slab.layer("uncertainty", True)[[0, 3]] * SCALE
    deviation = 2 * np.hypot(nir * spreads[0], red * spreads[1]) / np.square(red + nir).clip(1e-4)
    canopy = Canopy(values, deviation, transform, inner, PIXEL / stitcher.scale)

    in_degrees = partial(transformed, source=str(grid.crs), target=LONLAT)

    def feature(shape: shapely.Geometry, **figures: float) -> Feature:
        outline = shapely.orient_polygons(
            shapely.set_precision(shapely.transform(shape.simplify(0.01 * unit), in_degrees), 1e-8)
        )
        rounded = {name: round(value, 3) for name, value in figures.items()}
        properties = {"field": draft.field.label, "date": f"{draft.time:%Y-%m-%d}", **rounded}
        return {
            "type": "Feature",
            "properties": properties,
            "geometry": shapely.geometry.mapping(outline),
        }

    zones = find_zones(canopy, zoning.zones, zoning.zone_min_ha)
    return Advice(
        [
            feature(z.shape, zone=z.number, zones=len(zones), area_ha=z.area_ha, ndvi=z.ndvi)
            for z in zones
        ],
        [
            feature(p.shape, area_ha=p.area_ha, ndvi=p.ndvi, below=p.below)
            for p in find_patches(canopy)
        ],
    )
