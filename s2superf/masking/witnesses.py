"""What the ground should look like on each date, by the testimony of the other dates.

Only pixels that look like the season's usual ground may testify. That test is strict, and it
masks nothing: a date that fails it is merely no witness.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from s2superf.masking.cells import WIDE, box, doubled, grown, mean_around, opened, pooled
from s2superf.masking.spectra import BLUE, LAND, NIR, brightness, darkening, whitening

UNUSUAL_WHITE = 0.02  # reflectance
UNUSUAL_DARK = 0.25  # share of NIR
MEMORY = 7  # days over which a witness loses two thirds of its weight
NOT_SHADOW = 0.15  # the weight of NIR against blue, in finding the clearest date
ENOUGH_TO_SKIP = 6  # dates, from which the darkest is passed over
OVERCAST = 1.05  # a cloudiness just beyond any, so that some weight always remains
THICK = 5  # times `UNUSUAL_WHITE`, which disqualifies even a single cell
DISTRUST = 8  # the power by which unusual surroundings take a witness's weight
UNLIKE = 9  # a reflectance that resembles nothing
LASTING = 0.35  # of the difference from the usual, within which a neighbouring date is the same
FAINT = 0.002  # of both sides' weight


class Expected(NamedTuple):
    """One date's ground."""

    image: np.ndarray  # (band, row, column) at 10 m, mostly from the nearest witnesses
    sides: np.ndarray  # (2, band, row, column) on cells: from the earlier and the later ones
    days: np.ndarray  # (row, column) on cells: about how far the nearest witness is


def usual_ground(cells: np.ndarray, seen: np.ndarray, flagged: np.ndarray) -> np.ndarray:
    """(band, row, column): the median over dates, in favour of those with clean surroundings."""
    # The clearest date is dark in blue but, unlike a shadow, not in NIR. The very first may have
    # been corrected too dark, so take the second where there are enough.
    ranked = np.argsort(np.where(seen, cells[:, BLUE] - NOT_SHADOW * cells[:, NIR], np.inf), axis=0)
    dark_date = np.take_along_axis(ranked, (seen.sum(0) >= ENOUGH_TO_SKIP)[None].astype(int), 0)
    dark = np.take_along_axis(cells, dark_date[:, None], 0)[0]
    veil = (whitening(cells, dark) / UNUSUAL_WHITE - 1).clip(0, 2) / 2
    cloudiness = np.maximum(veil, flagged)
    weights = seen * (OVERCAST - mean_around(cloudiness, seen)) ** 4 * (OVERCAST - cloudiness)
    order = np.argsort(cells, axis=0)
    running = np.take_along_axis(weights[:, None], order, 0).cumsum(0)
    middle = (running < running[-1] / 2).sum(0, keepdims=True)
    return np.take_along_axis(cells, np.take_along_axis(order, middle, 0), 0)[0]


def credibility(cells: np.ndarray, seen: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """(date, row, column) from 0 to 1: how far each cell is fit to testify."""
    veil = seen * whitening(cells, usual) / (UNUSUAL_WHITE * brightness(usual))
    white = veil > 1
    dark = seen & (darkening(cells, usual) > UNUSUAL_DARK) & (usual[NIR] > LAND)
    # Two days of overcast, haze or shade can look alike too, but only by covering everything.
    local = seen & (mean_around(white | dark, seen, 2 * WIDE - 1) < 0.5)
    passing = ~_lasts(cells, local, usual)
    unusual = grown(opened((white | dark) & passing), 1)
    unfit = unusual | grown((veil > THICK) & passing, 1)
    return (seen & ~unfit) * (1 - mean_around(unusual, seen)).clip(0) ** DISTRUST


def _lasts(cells: np.ndarray, candidates: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Where the candidate before or after looks the same, as small clouds and shadows never do."""
    nearest = np.full(candidates.shape, UNLIKE, np.float32)
    for order in (range(len(cells)), reversed(range(len(cells)))):
        neighbour = np.full_like(usual, UNLIKE)
        for date in order:
            nearest[date] = np.minimum(nearest[date], np.abs(cells[date] - neighbour).sum(0))
            neighbour = np.where(candidates[date], cells[date], neighbour)
    return candidates & (box(nearest, 3) < LASTING * box(np.abs(cells - usual).sum(1), 3))


def expectations(
    frames: np.ndarray, weights: np.ndarray, days: np.ndarray, usual: np.ndarray
) -> Iterator[Expected]:
    """For each date in turn. `frames` and `weights` are at 10 m, and `usual` on cells."""
    later = list(_carried(frames[::-1], weights[::-1], -days[::-1]))
    fallback = doubled(usual)
    for before, weight_before in _carried(frames, weights, days):
        after, weight_after = later.pop()
        weight = weight_before + weight_after
        image = (before + after + 1e-12 * fallback) / (weight + 1e-12)
        # A side with next to no witness takes the other's word.
        faint = FAINT * pooled(weight) + 1e-12
        either = faint * pooled(image) / 4
        sides = [
            (pooled(total) + either) / (pooled(own) + faint)
            for total, own in ((before, weight_before), (after, weight_after))
        ]
        yield Expected(image, np.array(sides), -MEMORY * np.log(weight[::2, ::2].clip(1e-6, 1)))


def _carried(
    frames: np.ndarray, weights: np.ndarray, days: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each date, the fading weighted sum of those before it, and the sum of the weights."""
    total, weight = np.zeros_like(frames[0]), np.zeros_like(weights[0])
    for frame, own, step in zip(frames, weights, np.diff(days, append=days[-1]), strict=True):
        yield total, weight
        fading = np.float32(np.exp(-step / MEMORY))
        total, weight = (total + own * frame) * fading, (weight + own) * fading
