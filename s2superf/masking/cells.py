"""Neighbourhood statistics on 20 m cells, which hide the dates' small misalignments."""

import cv2
import numpy as np
from scipy import ndimage

WIDE = 21  # cells: the surroundings in which a date counts as cloudy or clean
SQUARE = 8  # cells
LEVEL_SQUARES = 5  # a side, over which a level is even
NEXT_TO_NONE = 1e-3  # a share of known cells


def pooled(image: np.ndarray) -> np.ndarray:
    """Sums of 2 x 2 pixels, over the last two axes."""
    rows = image[..., ::2, :].astype(np.float32) + image[..., 1::2, :]
    return rows[..., ::2] + rows[..., 1::2]


def doubled(cells: np.ndarray) -> np.ndarray:
    return cells.repeat(2, -2).repeat(2, -1)


def box(image: np.ndarray, side: int) -> np.ndarray:
    """Square means, by OpenCV: SciPy's were the cloud test's largest cost."""
    planes = np.ascontiguousarray(image, np.float32).reshape(-1, *image.shape[-2:])
    means = [cv2.blur(plane, (side, side), borderType=cv2.BORDER_REFLECT) for plane in planes]
    return np.reshape(means, image.shape)


def mean_around(image: np.ndarray, known: np.ndarray, side: int = WIDE) -> np.ndarray:
    """The mean of the known values nearby, and 0 where there are none."""
    return box(image * known, side) / box(known, side).clip(NEXT_TO_NONE)


def grown(mask: np.ndarray, steps: int) -> np.ndarray:
    """By that many cells in every direction."""
    planes = np.ascontiguousarray(mask, bool).view(np.uint8).reshape(-1, *mask.shape[-2:])
    square = np.ones((2 * steps + 1,) * 2, np.uint8)
    return np.reshape([cv2.dilate(plane, square) for plane in planes], mask.shape).view(bool)


def cores(mask: np.ndarray) -> np.ndarray:
    """The cells whose eight neighbours are set as well."""
    return ~grown(~mask, 1)


def opened(mask: np.ndarray) -> np.ndarray:
    """Without what is under 60 m wide."""
    return grown(cores(mask), 1)


def even_level(image: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The median of the known values over 800 m, which single fields do not move."""
    if not known.any():
        return np.zeros_like(image)
    rows, columns = image.shape
    parts = np.pad([image * known, known], ((0, 0), (0, -rows % SQUARE), (0, -columns % SQUARE)))
    total, count = pooled(pooled(pooled(parts)))
    empty = count < min(SQUARE, count.max())
    nearest = ndimage.distance_transform_edt(empty, return_distances=False, return_indices=True)
    medians = ndimage.median_filter((total / count.clip(1))[*nearest], LEVEL_SQUARES)
    return cv2.resize(medians, None, fx=SQUARE, fy=SQUARE)[:rows, :columns]
