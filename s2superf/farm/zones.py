"""A few management zones, as far as a field really differs."""

from bisect import insort
from typing import NamedTuple

import numpy as np
import shapely
from rasterio.features import rasterize, sieve
from scipy import ndimage

from s2superf.farm.canopy import Canopy

SMOOTHING = 8  # metres; no machine follows anything finer
NARROWEST = 14  # metres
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
    ranked = np.sort(values[known]).astype(float)
    least = int(np.clip(smallest_ha / canopy.hectares, 1, values.size - 1))
    for count in range(most, 1, -1):
        centres = _centres(ranked, count)
        if np.diff(centres).min() < STEP:
            continue
        labels = known * (1 + np.searchsorted((centres[1:] + centres[:-1]) / 2, values))
        labels = sieve(_without_strips(labels.astype(np.int32), known, canopy.metres), least)
        parts = _without_slivers(canopy, canopy.polygons(labels), smallest_ha)
        zones = _described(parts, canopy)
        if np.diff([zone.ndvi for zone in zones]).min(initial=1) >= STEP:
            return zones
    return [Zone(1, canopy.inner, canopy.area_ha(canopy.inner), float(np.nanmean(canopy.ndvi)))]


def _centres(ranked: np.ndarray, count: int) -> np.ndarray:
    """By k-means on a line."""
    totals = np.concatenate([[0], ranked.cumsum()])
    centres = np.linspace(ranked[len(ranked) // 50], ranked[-1 - len(ranked) // 50], count)
    for _ in range(30):
        ends = np.r_[0, np.searchsorted(ranked, (centres[1:] + centres[:-1]) / 2), len(ranked)]
        sizes = np.diff(ends)
        centres, before = np.where(sizes, np.diff(totals[ends]) / sizes.clip(1), centres), centres
        if np.abs(centres - before).max() < STEP / 200:
            break
    return np.asarray(centres)


def _without_strips(labels: np.ndarray, known: np.ndarray, metres: float) -> np.ndarray:
    """Such as the one that smoothing lays between a weak and a strong zone. Fills the unknown."""
    side = 2 * round(NARROWEST / 2 / metres) + 1
    lowest = ndimage.minimum_filter(np.where(known, labels, labels.max()), side)
    cores = known & (lowest == ndimage.maximum_filter(labels, side))
    sources = cores if cores.any() else known
    nearest = ndimage.distance_transform_edt(~sources, return_distances=False, return_indices=True)
    return np.asarray(labels[*nearest])


def _without_slivers(
    canopy: Canopy, parts: list[tuple[int, shapely.Geometry]], smallest_ha: float
) -> list[tuple[int, shapely.Geometry]]:
    """The outline cuts some off. Each joins the neighbour that it borders most, if any."""
    waiting, kept = sorted(parts, key=lambda part: part[1].area), []
    reach = abs(canopy.transform.a) / 100
    while waiting:
        label, shape = waiting.pop(0)
        small = canopy.area_ha(shape) < smallest_ha
        borders = [(shape.buffer(reach) & other).area for _, other in waiting if small]
        if any(borders):
            label, other = waiting.pop(int(np.argmax(borders)))
            insort(waiting, (label, other | shape), key=lambda part: part[1].area)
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
