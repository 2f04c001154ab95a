"""A result's zones and spots, as features in longitude and latitude."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import shapely

from s2superf.core.geometry import LONLAT, Feature, feature, polygons_of, transformed
from s2superf.core.settings import ZoneSettings
from s2superf.export.items import StoredItem
from s2superf.farm.canopy import Canopy, zoning_index
from s2superf.farm.spots import find_spots
from s2superf.farm.zones import find_zones, least_step

TOLERANCE = 0.01  # metres
PRECISION = 1e-8  # degrees


def spots_of(item: StoredItem, canopy: Canopy) -> list[Feature]:
    return [_described(item, canopy, **spot._asdict()) for spot in find_spots(canopy)]


def zones_of(seen: Sequence[tuple[StoredItem, Canopy]], settings: ZoneSettings) -> list[Feature]:
    """From one or more results on one grid, in time order."""
    (item, canopy), name = seen[-1], settings.zone_index
    if len(seen) > 1:
        crop, index = (_mean([getattr(one, key) for _, one in seen]) for key in ("ndvi", "index"))
        canopy = replace(canopy, ndvi=crop, index=index)
    step = least_step(zoning_index(item, name), canopy)
    zones = find_zones(canopy, settings.zones, settings.zone_min_ha, step)
    source = {
        "zones": len(zones),
        "index": name,
        "dates": " ".join(str(one.date) for one, _ in seen),
    }
    return [_described(item, canopy, **zone._asdict(), **source) for zone in zones]


def _mean(dates: list[np.ndarray]) -> np.ndarray:
    """Each date counts by how it differs from its own median, so its gaps leave no step."""
    levels = np.nanmedian(dates, (1, 2))
    known = np.isfinite(dates).sum(0)
    total = np.nansum(np.array(dates) - levels[:, None, None], 0)
    return np.where(known > 0, total / known.clip(1) + levels.mean(), np.nan)


def _described(
    item: StoredItem, canopy: Canopy, shape: shapely.Geometry, **figures: Any
) -> Feature:
    metre = canopy.transform.a / canopy.metres
    in_degrees = partial(transformed, source=item.crs, target=LONLAT)
    # Parts that touch in one point can cross once they are simplified or moved.
    part = polygons_of(shapely.transform(shape.simplify(TOLERANCE * metre), in_degrees))
    rounded = {name: round(v, 3) if isinstance(v, float) else v for name, v in figures.items()}
    properties = {"field": item["field"], "date": str(item.date), **rounded}
    return feature(shapely.set_precision(part, PRECISION), properties)
