"""A few management zones, as far as a field really differs."""

from bisect import insort
from typing import NamedTuple

import numpy as np
import shapely
from rasterio.features import rasterize, sieve
from scipy import ndimage

from s2superf.core.bands import COARSE, FINE
from s2superf.core.formulas import Index
from s2superf.farm.canopy import Canopy

SMOOTHING = 8  # metres; no machine follows anything finer
NARROWEST = 14  # metres
STEP = 0.05  # NDVI between neighbouring zones, below which they are one
# Typical reflectance in the ten bands, of a thin crop and of a full one, with NDVI 0.3 apart.
THIN = (0.085, 0.088, 0.055, 0.29, 0.14, 0.24, 0.275, 0.3, 0.25, 0.16)
FULL = (0.035, 0.062, 0.032, 0.43, 0.1, 0.32, 0.41, 0.44, 0.19, 0.09)
THIN_TO_FULL = 0.3
LEAST_RELATIVE_STEP = 0.03  # for an index that does not follow the crop


class Zone(NamedTuple):
    zone: int  # from 1, the weakest
    shape: shapely.Geometry
    area_ha: float
    ndvi: float
    value: float  # of the index that it goes by


def least_step(index: Index, canopy: Canopy) -> float:
    """What `STEP` in NDVI is worth in another index."""
    if index.name == "ndvi":
        return STEP
    thin, full = index.of(dict(zip(FINE + COARSE, np.transpose([THIN, FULL]), strict=True)))
    least = LEAST_RELATIVE_STEP * float(np.nanmedian(np.abs(canopy.index)))
    return float(np.nanmax([STEP * abs(full - thin) / THIN_TO_FULL, least, 1e-6]))


def find_zones(canopy: Canopy, most: int, smallest_ha: float, step: float) -> list[Zone]:
    """They cover the whole field. Its margin, and what the date does not show, join the nearest."""
    values = canopy.smoothed(canopy.index, SMOOTHING)
    known = np.isfinite(values)
    ranked = np.sort(values[known]).astype(float)
    least = int(np.clip(smallest_ha / canopy.hectares, 1, values.size - 1))
    for count in range(most, 1, -1):
        centres = _centres(ranked, count, step)
        if np.diff(centres).min() < step:
            continue
        labels = known * (1 + np.searchsorted((centres[1:] + centres[:-1]) / 2, values))
        labels = sieve(_without_strips(labels.astype(np.int32), known, canopy.metres), least)
        parts = _without_slivers(canopy, canopy.polygons(labels, canopy.outline), smallest_ha)
        zones = _described(parts, canopy)
        if np.diff([zone.value for zone in zones]).min(initial=step) >= step:
            return zones
    return _described([(1, canopy.outline)], canopy)


def _centres(ranked: np.ndarray, count: int, step: float) -> np.ndarray:
    """By k-means on a line."""
    totals = np.concatenate([[0], ranked.cumsum()])
    centres = np.linspace(ranked[len(ranked) // 50], ranked[-1 - len(ranked) // 50], count)
    for _ in range(30):
        ends = np.r_[0, np.searchsorted(ranked, (centres[1:] + centres[:-1]) / 2), len(ranked)]
        sizes = np.diff(ends)
        centres, before = np.where(sizes, np.diff(totals[ends]) / sizes.clip(1), centres), centres
        if np.abs(centres - before).max() < step / 200:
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
        means = (
            float(np.nanmean(values[inside] if np.isfinite(values[inside]).any() else values))
            for values in (canopy.ndvi, canopy.index)
        )
        zones.append(Zone(0, shape, canopy.area_ha(shape), *means))
    return [zone._replace(zone=n) for n, zone in enumerate(sorted(zones, key=lambda z: z.value), 1)]
