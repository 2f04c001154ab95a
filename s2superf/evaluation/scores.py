"""How near two images are. Needs only numpy and scipy."""

import numpy as np
from scipy import ndimage

WINDOW, STEADYING = 1.5, (0.01**2, 0.03**2)  # of SSIM as published, for values from 0 to 1


def psnr(mean_square: float) -> float:
    """In dB, for a peak of 1."""
    return float(-10 * np.log10(max(mean_square, 1e-12)))


def ssim_map(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The structural similarity around each pixel of (band, row, column) images."""

    def local(image: np.ndarray) -> np.ndarray:
        return np.asarray(ndimage.gaussian_filter(image, WINDOW, axes=(1, 2), output=float))

    a, b = local(one), local(other)
    covariance, variances = local(one * other) - a * b, local(one**2 + other**2) - a**2 - b**2
    levels = (2 * a * b + STEADYING[0]) / (a**2 + b**2 + STEADYING[0])
    return np.asarray(levels * (2 * covariance + STEADYING[1]) / (variances + STEADYING[1]))
