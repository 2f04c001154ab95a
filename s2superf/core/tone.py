"""From reflectance to the colours of a picture."""

from functools import cache
from typing import NamedTuple

import numpy as np

from s2superf.core.bands import OFFSET, SCALE

USUAL_WHITE = 0.3  # reflectance
DIMMING = 2.5  # the share of the ground's light that clear air takes, per reflectance that it adds


class Tone(NamedTuple):
    white: float = USUAL_WHITE  # the reflectance from which a picture is nearly white
    air: tuple[float, ...] = (0, 0, 0)  # what the air adds to red, green and blue in L1C scenes

    def colours(self, counts: np.ndarray) -> np.ndarray:
        """uint8 (3, ...) red, green and blue, from counts (band, ...)."""
        curves = (_curve(self.white, air) for air in self.air)
        return np.array([curve[band] for curve, band in zip(curves, counts, strict=False)])

    @property
    def limits(self) -> list[tuple[float, float]]:
        """The reflectance of black and of white in red, green and blue."""
        return [(air, round(air + self.white * (1 - DIMMING * air), 4)) for air in self.air]


@cache
def _curve(white: float, air: float) -> np.ndarray:
    ground = (np.arange(65536) * SCALE + OFFSET - air).clip(0) / (1 - DIMMING * air)
    # The shoulder keeps bright roofs and sand from burning out.
    curve = (1 + 254 * np.tanh(ground * USUAL_WHITE / white / 0.28) ** 0.7).round().astype(np.uint8)
    curve[0] = 0
    return curve
