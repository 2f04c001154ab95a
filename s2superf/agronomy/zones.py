"""A few management zones, as far as a field really differs."""

from typing import NamedTuple

import numpy as np
import shapely
from rasterio.features import rasterize, sieve
from scipy import ndimage

from s2superf.agronomy.canopy import Canopy

SMOOTHING = 8  # metres; no machine follows anything finer
STEP = 0.05  # NDVI between neighbouring zones, below which they are one


class Zone(NamedTuple):
    number: int  # from 1, the weakest
    shape: shapely.Geometry
    area_ha: float
    ndvi: float


def find_zones(canopy: Canopy, most: int, smallest_ha: float) -> list[Zone]:
    """They cover the field within its margin. What the date does not show joins the nearest."""
    values = canopy.smoothed(SMOOTHING)
    known = np.isfinite(values)
    for count in range(most, 0, -1):
        labels = np.where(
            known, 1 + np.searchsorted(_breaks(values[known], count), values), 0
        ).astype(np.int32)
        least = int(np.clip(smallest_ha / canopy.hectares, 1, labels.size - 1))
        labels = sieve(labels, least, mask=known)
        nearest = ndimage.distance_transform_edt(
            ~known, return_distances=False, return_indices=True
        )
        zones = _described(
            _without_slivers(canopy, canopy.polygons(labels[*nearest]), smallest_ha), canopy
        )
        if np.diff([zone.ndvi for zone in zones]).min(initial=1) >= STEP:
            break
    return zones


def _breaks(values: np.ndarray, count: int) -> np.ndarray:
    """By k-means on a line."""
    values = np.sort(values[:: len(values) // 20_000 + 1])
    low, high = np.quantile(values, [0.02, 0.98])
    centres = np.linspace(low, high, count)
    for _ in range(30):
        groups = np.split(values, np.searchsorted(values, (centres[1:] + centres[:-1]) / 2))
        centres = np.array(
            [g.mean() if len(g) else c for g, c in zip(groups, centres, strict=True)]
        )
    return np.asarray((centres[1:] + centres[:-1]) / 2)


def _without_slivers(
    canopy: Canopy, parts: list[tuple[int, shapely.Geometry]], smallest_ha: float
) -> list[tuple[int, shapely.Geometry]]:
    """The outline cuts some off. Each joins its largest neighbour, if it has one."""
    waiting, kept = sorted(parts, key=lambda part: part[1].area), []
    reach = abs(canopy.transform.a) / 100
    while waiting:
        label, shape = waiting.pop(0)
        small = canopy.area_ha(shape) < smallest_ha
        touching = [
            n for n, (_, other) in enumerate(waiting) if small and shape.dwithin(other, reach)
        ]
        if touching:
            waiting[touching[-1]] = waiting[touching[-1]][0], waiting[touching[-1]][1] | shape
        else:
            kept.append((label, shape))
    return kept


def _described(parts: list[tuple[int, shapely.Geometry]], canopy: Canopy) -> list[Zone]:
    zones = []
    for label in {label for label, _ in parts}:
        shape = shapely.union_all([shape for own, shape in parts if own == label])
        inside = rasterize([shape], canopy.ndvi.shape, transform=canopy.transform) > 0
        values = canopy.ndvi[inside & np.isfinite(canopy.ndvi)]
        ndvi = float(values.mean() if values.size else np.nanmean(canopy.ndvi))
        zones.append(Zone(0, shape, canopy.area_ha(shape), ndvi))
    return [
        zone._replace(number=n) for n, zone in enumerate(sorted(zones, key=lambda z: z.ndvi), 1)
    ]
