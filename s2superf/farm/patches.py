"""Patches that lie well below their field's norm, and are worth a visit."""

from typing import NamedTuple

import numpy as np
import shapely
from scipy import ndimage

from s2superf.farm.canopy import Canopy

SMOOTHING = 4  # metres
SMALLEST_HA = 0.04  # four of the sensor's pixels
LEAST = 0.08  # NDVI below the field's median
SPREADS = 3  # and so many of its own robust standard deviations
SURE = 1.645  # standard deviations of the uncertainty, for a one-sided 95%


class Patch(NamedTuple):
    shape: shapely.Geometry
    area_ha: float
    ndvi: float
    below: float  # the field's median


def find_patches(canopy: Canopy) -> list[Patch]:
    """The largest first."""
    values = canopy.smoothed(SMOOTHING)
    norm = float(np.nanmedian(values))
    depth = max(LEAST, SPREADS * 1.4826 * float(np.nanmedian(np.abs(values - norm))))
    labels, count = ndimage.label(norm - values > depth)
    numbers = np.arange(1, count + 1)
    areas = np.bincount(labels.ravel(), minlength=count + 1)[1:] * canopy.hectares
    means, doubts = (ndimage.mean(one, labels, numbers) for one in (canopy.ndvi, canopy.deviation))
    # Errors are alike within one of the sensor's pixels, so only a few average out.
    doubts = doubts / np.sqrt(np.clip(areas / SMALLEST_HA, 1, 4))
    real = numbers[(areas >= SMALLEST_HA) & (norm - means > SURE * doubts)]
    if not real.size:
        return []
    patches = [
        Patch(shape, canopy.area_ha(shape), float(means[label - 1]), norm - float(means[label - 1]))
        for label, shape in canopy.polygons(labels * np.isin(labels, real))
    ]
    return sorted((p for p in patches if p.area_ha >= SMALLEST_HA / 2), key=lambda p: -p.area_ha)
