"""Spots that lie below their field's norm on one date. `patches` tells which are worth a visit."""

from typing import NamedTuple

import numpy as np
import shapely
from scipy import ndimage

from s2superf.farm.canopy import Canopy

SMOOTHING = 4  # metres
SMALLEST_HA = 0.04  # four of the sensor's pixels
# How far a plain spot lies below the field's median, and a faint one: in NDVI, and in the field's
# own robust standard deviations.
PLAIN, FAINT = (0.08, 3), (0.03, 1.5)
SURE = 1.645  # standard deviations of the uncertainty, for a one-sided 95%
DEVIATIONS_PER_MAD = 1.4826
WET = 0.3  # the share of a spot under water, from which that is what it is


class Spot(NamedTuple):
    shape: shapely.Geometry
    area_ha: float
    ndvi: float
    below: float  # the field's median
    plain: bool  # enough to count on this date alone
    water: bool


def find_spots(canopy: Canopy) -> list[Spot]:
    """The largest first."""
    values = canopy.smoothed(canopy.ndvi, SMOOTHING)
    dry = values[np.isfinite(values) & ~canopy.water]
    norm = float(np.median(dry)) if dry.size else 0
    spread = DEVIATIONS_PER_MAD * float(np.median(np.abs(dry - norm))) if dry.size else 0
    plain, faint = (max(least, spreads * spread) for least, spreads in (PLAIN, FAINT))
    deficit = np.nan_to_num(norm - values)
    deficit[canopy.water] = deficit[canopy.water].clip(2 * plain)

    # A shallow spot ends at half its depth, so that its size hangs on no threshold.
    hollows, count = ndimage.label(deficit > faint)
    depths = np.zeros(count + 1)
    np.maximum.at(depths, hollows[hollows > 0], deficit[hollows > 0])
    labels, count = ndimage.label(deficit > (depths / 2).clip(faint, plain)[hollows])
    inside = labels > 0

    def sums(values: np.ndarray) -> np.ndarray:
        return np.bincount(labels[inside], values[inside], count + 1)

    pixels, cores = sums(inside).clip(1), sums(deficit > plain) * canopy.hectares
    means, doubts, wet = (
        sums(one) / pixels for one in (canopy.ndvi, canopy.deviation, canopy.water)
    )
    areas, flooded = pixels * canopy.hectares, wet > WET
    # Errors are alike within one of the sensor's pixels, so only a few average out.
    sure = flooded | (norm - means > SURE * doubts / np.sqrt(np.clip(areas / SMALLEST_HA, 1, 4)))
    real = sure & (areas >= SMALLEST_HA)
    if not real[1:].any():
        return []
    spots = [
        Spot(
            shape,
            canopy.area_ha(shape),
            float(means[n]),
            max(0, norm - float(means[n])),
            bool(cores[n] >= SMALLEST_HA),
            bool(flooded[n]),
        )
        for n, shape in canopy.polygons(labels * real[labels], canopy.inner)
    ]
    return sorted((s for s in spots if s.area_ha >= SMALLEST_HA / 2), key=lambda s: -s.area_ha)
