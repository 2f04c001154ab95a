"""Dates whose pixels contradict their offset.

Cloud, haze and shadow change each band by its own amount, and the contrast too. A wrong offset
moves every level of every band by the same 0.1.
"""

import numpy as np

from s2superf.core.bands import OFFSET
from s2superf.masking.spectra import BLUE, LAND, NIR, RED

QUANTILES = (0.1, 0.3, 0.5)
NEGATIVE = -0.03  # atmospheric correction overshoots, but not this far on so much land
TOLERANCES = np.array([0.02, 0.02, 0.02, 0.04])[:, None]  # by band
EVEN = np.array([0.005, 0.005, 0.005, 0.02])  # by band: how far an offset's steps may differ
GROUP = 3  # dates that are alike; haze is never the same so often
LEAST_KNOWN = 0.2  # the share of a tile from which a date has levels
SURE_LAND = 1.5 * LAND  # glint lifts all bands of water alike


def levels_of(frames: np.ndarray) -> np.ndarray:
    """(date, band, quantile), or NaN for a date with little data."""
    levels = np.full((len(frames), NIR + 1, len(QUANTILES)), np.nan, np.float32)
    for date, frame in enumerate(frames[:, : NIR + 1, ::4, ::4]):
        if (known := np.isfinite(frame).all(0)).mean() > LEAST_KNOWN:
            levels[date] = np.quantile(frame[:, known], QUANTILES, 1).T
    return levels


def true_offsets(levels: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """(date,), for dates that were read with `offsets`. Only 0 and ESA's own are in question."""
    offsets, land = offsets.copy(), levels[:, NIR, -1] > LAND / 2
    negative = (offsets == OFFSET) & land & (levels[:, [RED, BLUE], 1].min(1) < NEGATIVE)
    levels = levels - OFFSET * negative[:, None, None]
    offsets[negative] = 0
    land = levels[:, NIR, -1] > SURE_LAND
    steps = levels[:, None] - levels
    alike, above = ((np.abs(steps + n) < TOLERANCES).all((2, 3)) & land for n in (0, OFFSET))
    too_dark = (offsets == OFFSET) & (above.sum(0) > alike.sum(0))
    partners = above & ~too_dark
    # Thin haze can add 0.1 too, but more to dark ground than to bright.
    even = (np.ptp(steps, 3) < EVEN).all(2)
    in_group = (alike & partners.any(1)).sum(1) >= GROUP
    proven = (partners & even).any(1) | (partners.any(1) & in_group)
    too_bright = (offsets == 0) & proven & (levels[:, [RED, BLUE], 0].min(1) > -OFFSET)
    return np.select([too_dark, too_bright], [0.0, OFFSET], offsets)
