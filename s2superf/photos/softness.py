"""How much a lens has blurred a photo, judged by its strongest edges."""

import cv2
import numpy as np

CRISP = 0.48  # pixels: the width that edges have behind a perfect lens, by pixels and scene alone
CAUTION, MOST = 0.9, 0.45  # undoing too much rings, which is worse than undoing too little


def lens_blur(light: np.ndarray) -> float:
    """A Gaussian's sigma in pixels, from linear light (row, column, band).

    One more pixel of blur flattens an edge of width w by hypot(w, 1) / w.
    """
    grey = light.mean(-1, dtype=np.float32)
    own, blurred = _steepness(grey), _steepness(cv2.GaussianBlur(grey, (0, 0), 1))
    ridges = blurred >= 0.9 * cv2.dilate(blurred, np.ones((3, 3), np.uint8))
    edges = ridges & (blurred > np.quantile(blurred, 0.97))
    if not edges.any():
        return 0.0
    squared_width = 1 / max(float(np.median(own[edges] / blurred[edges])) ** 2 - 1, 1e-3)
    return min(MOST, CAUTION * float(np.sqrt(max(0, squared_width - CRISP**2))))


def _steepness(image: np.ndarray) -> np.ndarray:
    down, right = np.diff(image, axis=0), np.diff(image, axis=1)
    return np.asarray(np.hypot(down[:, 1:] + down[:, :-1], right[1:] + right[:-1]))
