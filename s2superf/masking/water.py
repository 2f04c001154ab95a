"""Lakes, rivers and the sea, as opposed to water that stands in a field."""

import numpy as np

from s2superf.masking.cells import grown
from s2superf.masking.patches import Patches
from s2superf.masking.spectra import GREEN, NIR

LASTING = 0.7  # the share of a place's clear dates on which it is water
SMALLEST = 100  # pixels, or one hectare
SHORE = 2  # pixels, which mix the water with the land


def lakes(frames: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """(row, column), with their shores. `ground` (date, row, column) is where frames are clear."""
    wet = ground & (frames[:, GREEN] > frames[:, NIR])
    lasting = wet.sum(0) > LASTING * ground.sum(0)
    if lasting.sum() < SMALLEST:
        return np.zeros_like(lasting)
    return grown(lasting & (Patches(lasting).total(lasting) >= SMALLEST), SHORE)
