"""Pixels whose values are not reflectance. Sharpening would turn each into a coloured ring."""

import cv2
import numpy as np

from s2superf.masking.cells import grown

IMPOSSIBLE = 3.0  # reflectance; saturated counts, and negative ones that wrapped round, give 6.4
SPIKE = 0.25  # how far one band may exceed all eight neighbours while the other bands do not
GLINT = 1.0  # a speck brighter than a perfect white has saturated, or mirrors the sun
_RING = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
_SPECK = np.ones((5, 5))  # a glint is narrower than this


def bad_pixels(frame: np.ndarray) -> np.ndarray:
    """(row, column), for one date's red, green, blue and NIR with NaN for no data."""
    impossible = (frame > IMPOSSIBLE).any(0)
    values = np.where(frame <= IMPOSSIBLE, frame, np.float32(0))
    rise = values - [cv2.dilate(band, _RING) for band in values]
    hot = rise.max(0) > SPIKE
    if hot.any():  # a small bright roof stands out in several bands
        ranked = np.sort(rise[:, hot], 0)
        hot[hot] = ranked[-2] < ranked[-1] / 4
    brightest = values.max(0)
    glint = brightest > GLINT
    if glint.any():  # sunlit snow and cloud are as bright, but wider
        glint &= brightest > 2 * cv2.morphologyEx(brightest, cv2.MORPH_OPEN, _SPECK)
    # Resampling onto the map has left an undershoot around each.
    return impossible | grown(hot | grown(glint, 1), 1)
