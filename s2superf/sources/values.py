"""The one door from stored numbers to reflectance, scene classes or no data, for every source."""

from collections.abc import Sequence

import numpy as np

from s2superf.core.bands import OFFSET, SCALE
from s2superf.core.counts import to_counts

# Beyond these, a value is a fill that no tag names. Atmospheric correction overshoots less, and
# snow or glint may be brighter, but not by the very same amount in four bands.
DARKEST, BRIGHTEST = -0.2, 1.5  # reflectance
LARGEST_NUMBER, USUAL_FILLS = 1e30, (-9999, -32767, -32768)
SAMPLED = 4000  # numbers, to tell reflectance from counts
LEAST_COUNTS = 3  # the lower quartile of counts is above this, and that of reflectance below
CLASSES, UNCLASSIFIED = 11, 7  # of Sen2Cor
# Scripts that scale a whole image do the same to its SCL: (scale, offset).
CLASS_ENCODINGS = ((1, 0), (SCALE, 0), (1, -1000), (SCALE, OFFSET))


def without_nodata(numbers: np.ndarray, nodata: float | None) -> np.ndarray:
    """float32, with NaN. It comes before resampling, which would mix a fill into its neighbours.

    0 is no data too, except in a signed type that names another value.
    """
    missing = numbers == (0 if nodata is None else np.array(nodata).astype(numbers.dtype))
    if numbers.dtype.kind == "u":
        missing |= numbers == 0
    else:
        missing |= ~(np.abs(numbers) < LARGEST_NUMBER) | np.isin(numbers, USUAL_FILLS)
    return np.where(missing, np.float32("nan"), numbers).astype(np.float32, copy=False)


def is_reflectance(numbers: np.ndarray) -> bool:
    """Rather than counts, which are whole and mostly far larger."""
    if not (numbers < LEAST_COUNTS).any():
        return False
    sample = numbers.ravel()[:: numbers.size // SAMPLED + 1]
    if not (sample % 1 > 0).any():  # fills are whole, and may be most of a window
        sample = numbers
    fractions = sample[sample % 1 > 0]
    return bool(fractions.size and np.quantile(fractions, 0.25) < LEAST_COUNTS)


def reflectance_of(numbers: np.ndarray, scale: float | None, offset: float) -> np.ndarray:
    """NaN for no data. Without a `scale`, the numbers are reflectance already, or usual counts."""
    if scale is not None or not is_reflectance(numbers):
        numbers = numbers * np.float32(scale or SCALE) + np.float32(offset)
    return np.where(numbers < DARKEST, np.float32("nan"), numbers)


def is_fill(fine: Sequence[np.ndarray]) -> np.ndarray:
    """From the counts of the four 10 m bands: where all hold one value that no ground has."""
    first, (black, brightest) = fine[0], to_counts(np.array([0, BRIGHTEST]))
    fill = (first <= black) | (first > brightest)
    for band in fine[1:]:
        fill &= band == first
    return np.asarray(fill)


def classes_of(numbers: np.ndarray) -> np.ndarray:
    """uint8, with 0 for no data. What is no class, such as the mean of two, tells nothing."""
    classes = np.isfinite(numbers) * np.uint8(UNCLASSIFIED)
    for scale, offset in CLASS_ENCODINGS:
        decoded = (numbers - offset) / scale
        whole = np.rint(decoded)
        fits = (np.abs(decoded - whole) < 0.01) & (whole >= 0) & (whole <= CLASSES)
        classes[fits] = whole[fits]
        if (fits | np.isnan(numbers)).all() and classes.any():
            break
    return classes
