"""Neighbourhood statistics on 20 m cells, which hide the dates' small misalignments."""

from functools import cache

import cv2
import numpy as np
from scipy import ndimage

WIDE = 21  # cells: the surroundings in which a date counts as cloudy or clean
SQUARE = 8  # cells
LEVEL_SQUARES = 5  # a side, over which a level is even
NEXT_TO_NONE = 1e-3  # a share of known cells


def pooled(image: np.ndarray) -> np.ndarray:
    """Sums of 2 x 2 pixels, over the last two axes."""
    rows = np.add(image[..., ::2, :], image[..., 1::2, :], dtype=np.float32)
    return rows[..., ::2] + rows[..., 1::2]


def doubled(cells: np.ndarray) -> np.ndarray:
    return cells.repeat(2, -1).repeat(2, -2)


def box(image: np.ndarray, side: int) -> np.ndarray:
    """Square means, by OpenCV: SciPy's were the cloud test's largest cost."""
    image = np.ascontiguousarray(image, np.float32)
    if image.ndim > 2:
        return np.array([box(plane, side) for plane in image])
    return cv2.blur(image, (side, side), borderType=cv2.BORDER_REFLECT)


def mean_around(image: np.ndarray, known: np.ndarray, side: int = WIDE) -> np.ndarray:
    """The mean of the known values nearby, and 0 where there are none."""
    return box(image * known, side) / np.maximum(box(known, side), NEXT_TO_NONE)


def grown(mask: np.ndarray, steps: int) -> np.ndarray:
    """By that many cells in every direction."""
    if mask.ndim > 2:
        return np.array([grown(plane, steps) for plane in mask])
    return cv2.dilate(np.ascontiguousarray(mask, bool).view(np.uint8), square(steps)).view(bool)


@cache
def square(reach: int) -> np.ndarray:
    return np.ones((2 * reach + 1,) * 2, np.uint8)


def cores(mask: np.ndarray) -> np.ndarray:
    """The cells whose eight neighbours are set as well."""
    return ~grown(~mask, 1)


def inside(mask: np.ndarray) -> np.ndarray:
    """Its cores, where the image's own edge counts as a rim."""
    inner = cores(mask)
    inner[[0, -1]] = inner[:, [0, -1]] = False
    return inner


def opened(mask: np.ndarray) -> np.ndarray:
    """Without what is under 60 m wide."""
    return grown(cores(mask), 1)


def even_level(image: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The median of the known values over 800 m, which single fields do not move."""
    if not known.any():
        return np.zeros_like(image)
    rows, columns = image.shape
    parts = np.zeros((2, rows + -rows % SQUARE, columns + -columns % SQUARE), np.float32)
    parts[:, :rows, :columns] = image * known, known
    total, count = pooled(pooled(pooled(parts)))
    means, empty = total / np.maximum(count, 1), count < min(SQUARE, count.max())
    if empty.any():
        nearest = ndimage.distance_transform_edt(empty, return_distances=False, return_indices=True)
        means = means[*nearest]
    medians = ndimage.median_filter(means, LEVEL_SQUARES)
    return cv2.resize(medians, None, fx=SQUARE, fy=SQUARE)[:rows, :columns]
