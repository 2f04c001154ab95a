"""The stretches that suit a site, which all its fields and dates then share."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from s2superf.core.formulas import Index
from s2superf.core.settings import BandSettings
from s2superf.core.tone import USUAL_WHITE, Tone
from s2superf.export.items import StoredItem

WHITES = (0.12, USUAL_WHITE, 0.55, 1.0)  # dark forest, usual ground, desert, snow
DARK = 0.07  # reflectance that nearly all of a dark site stays under
CLEAR_AIR = np.array([0.02, 0.035, 0.068])  # what it adds to red, green and blue under a high sun
AIR_MASSES = (0.7, 1.4)  # the least and the most of that, in the mountains and under a low sun
DARKEST = 0.007  # reflectance, of the darkest ground


class Stretch(NamedTuple):
    tone: Tone
    ranges: dict[str, tuple[float, float]]  # by index


def stretch_for(
    samples: np.ndarray, settings: BandSettings, through_air: bool, earlier: Iterable[StoredItem]
) -> Stretch:
    """From (band, pixel) reflectance of clear ground, unless `earlier` results have settled it."""
    air = _air(samples[:3]) if through_air else np.zeros(3)
    ground = (samples[:3] - air[:, None]).max(0)
    bright = float(np.quantile(ground, 0.9)) if samples.size else USUAL_WHITE
    white = WHITES[0] if bright < DARK else next((w for w in WHITES[1:] if bright <= w), WHITES[-1])
    tone = Tone(white, tuple(air.round(4).tolist()))
    indices, bands = map(Index.parse, settings.indices), settings.bands
    ranges = {
        index.name: _range(index.of(dict(zip(bands, samples, strict=True)))) for index in indices
    }
    for item in earlier:
        tone = item.tone if any(item["air"]) == through_air else tone._replace(white=item["white"])
        ranges |= {
            name: tuple(one["range"]) for name, one in item["indices"].items() if name in ranges
        }
    return Stretch(tone, ranges)


def _air(rgb: np.ndarray) -> np.ndarray:
    """Only its amount is measured. Its colour is known, and a site may have nothing dark."""
    darkest = np.quantile(rgb, 0.01, 1) if rgb.size else CLEAR_AIR
    return np.asarray(CLEAR_AIR * ((darkest - DARKEST) / CLEAR_AIR).min().clip(*AIR_MASSES))


def _range(values: np.ndarray) -> tuple[float, float]:
    """In round numbers, with room for the dates to come."""
    values = values[np.isfinite(values)]
    low, high = np.quantile(values, [0.02, 0.98]) if values.size else (-1, 1)
    width = max(high - low, 0.3 * max(abs(low), abs(high)), 1e-3)
    step = 10 ** np.floor(np.log10(width / 2))
    ends = np.floor((low - width / 4) / step) * step, np.ceil((high + width / 4) / step) * step
    return round(float(ends[0]), 6), round(float(ends[1]), 6)
