"""NDVI, where it means something."""

import numpy as np

from s2superf.core.counts import from_counts

# Atmospheric correction leaves about this error in dark pixels, whatever their true value.
BAND_ERROR = 0.005  # reflectance
TOLERATED = 0.1  # NDVI


def ndvi(counts: np.ndarray) -> np.ndarray:
    """(1, row, column), NaN without data and where it is too dark to tell.

    That is below 0.1 in NIR where red is near zero, as in terrain shadow and on clear water.
    """
    red, nir = from_counts(counts[[0, 3]]).clip(0)
    total = red + nir
    # NDVI's error is 2 BAND_ERROR hypot(red, nir) / total².
    sure = (2 * BAND_ERROR / TOLERATED) ** 2 * (red * red + nir * nir) < np.square(total * total)
    return np.divide(nir - red, total, out=np.full_like(total, np.nan), where=sure)[None]


def ndvi_deviation(
    red: np.ndarray, nir: np.ndarray, of_red: np.ndarray | float, of_nir: np.ndarray | float
) -> np.ndarray:
    """What independent errors of these sizes in the two bands come to."""
    return np.asarray(2 * np.hypot(nir * of_red, red * of_nir) / np.square(red + nir).clip(1e-4))
