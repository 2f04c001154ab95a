"""Reflectance of kinds of ground, in red, green, blue, NIR and SWIR, each varied at random."""

import numpy as np
from numpy.random import Generator

from s2superf.train.chance import between

BANDS = 5
SOIL = np.array([0.16, 0.12, 0.085, 0.23, 0.3])
LEAF = np.array([0.028, 0.062, 0.028, 0.43, 0.18])
WOOD = np.array([0.028, 0.048, 0.026, 0.28, 0.13])
WATER = np.array([0.02, 0.035, 0.032, 0.012, 0.005])
TILES = np.array([0.2, 0.12, 0.09, 0.26, 0.3])
SNOW = np.array([0.75, 0.76, 0.77, 0.68, 0.07])
SHADE = np.array(
    [0.9, 0.85, 0.75, 1.0, 1.05]
)  # how much of each band a shadow takes: skylight is blue
HAZE = np.array([0.4, 0.65, 1.0, 0.2, 0.05])
GREENING = np.array([-1.0, -0.35, -0.7, 0.7, -0.4])  # relative change as plants cover soil


def varied(
    rng: Generator, colour: np.ndarray, light: float = 0.25, hue: float = 0.08
) -> np.ndarray:
    """Colours (..., band), each brighter or darker by about `light`, and each band by `hue`."""
    brightness = rng.normal(0, light, (*colour.shape[:-1], 1))
    return np.asarray(colour * np.exp(brightness + rng.normal(0, hue, colour.shape)))


def grass(rng: Generator) -> np.ndarray:
    return varied(rng, SOIL + (LEAF - SOIL) * rng.uniform(0.35, 1)) * rng.uniform(0.65, 1)


def grey(rng: Generator, darkest: float, brightest: float) -> np.ndarray:
    tint = np.array([1, 0.95, 0.87, rng.uniform(0.95, 1.45), rng.uniform(0.8, 1.7)])
    return varied(rng, between(rng, darkest, brightest) * tint, 0, 0.04)


def roof(rng: Generator) -> np.ndarray:
    kind = rng.random()
    if kind < 0.2:
        return varied(rng, TILES, hue=0.12)
    if kind < 0.26:  # painted
        return varied(rng, grey(rng, 0.08, 0.3), hue=0.35)
    return grey(rng, 0.3, 0.75) if kind < 0.36 else grey(rng, 0.04, 0.35)


def anything(rng: Generator) -> np.ndarray:
    kind = rng.random()
    if kind < 0.4:
        return grass(rng)
    return varied(rng, SOIL) if kind < 0.65 else roof(rng) if kind < 0.85 else varied(rng, WOOD)
