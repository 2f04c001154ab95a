"""Random numbers and random patterns."""

import cv2
import numpy as np
from numpy.random import Generator
from scipy import fft


def between(rng: Generator, low: float, high: float) -> float:
    """Evenly on a logarithmic scale."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sometimes(rng: Generator, value: float, chance: float) -> float:
    """The value, or else 0."""
    return value * (rng.random() < chance)


def fractal(rng: Generator, side: int, slope: float, largest: float) -> np.ndarray:
    """Noise of deviation 1, whose amplitude falls as frequency ** -slope below `largest` pixels."""
    down, across = np.ix_(fft.fftfreq(side).astype("f4"), fft.rfftfreq(side).astype("f4"))
    amplitude = (down**2 + across**2 + float(largest) ** -2) ** (-float(slope) / 2)
    white = rng.standard_normal((*amplitude.shape, 2), np.float32).view(np.complex64)[..., 0]
    noise = fft.irfft2(white * amplitude, (side, side))
    return np.asarray((noise - noise.mean()) / noise.std())


def billows(rng: Generator, side: int, size: float) -> np.ndarray:
    """Smooth noise of deviation about 1, with a bump every `size` pixels."""
    count = int(side / size) + 2
    coarse = rng.standard_normal((count, count), np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)
