"""The standard deviation of a result: how far the true ground may lie from each pixel."""

import torch
from torch import Tensor

from s2superf.solve.dated import Dated, Timeline
from s2superf.solve.filters import cropped, local_mean, pooled, shape_of, stretched
from s2superf.solve.fit import DARK

# Fitted once on simulated series; docs/method.md gives the procedure.
UNRESOLVED = 0.012  # detail too fine to recover, where the finest that was recovered is 0.01
GROWTH = 0.86  # the power by which the one grows with the other
FEW_DATES = (1.5, 3.3)  # variance grows by this over the clear dates: on flat and busy ground
FEWEST = 1.5  # dates, below which it grows no further
UNSEEN_TEXTURE = 0.097  # of the reflectance of busy ground, even where the result is smooth
GRAIN, FAINTEST_GRAIN = 0.0052, 0.12  # reflectance, where lasting texture has over that energy
NOISE = 0.0005  # reflectance
# Of filled pixels; benchmarks/filling.py checks them on real series.
SLOWEST = 0.012  # the relative change within a day that even the steadiest ground may have
OVERNIGHT = 3  # days' worth of change that light and air add between any two overpasses


def deviation(canvas: Tensor, dated: Dated, timeline: Timeline) -> Tensor:
    """(band, fine row, fine column) for `canvas`, which may have more bands than were fitted."""
    factor, fine = timeline.factor, shape_of(canvas)
    dates = timeline.weights.sum(0)
    busy, grain = (
        cropped(one, timeline.size)[None]
        for one in (timeline.restorer.busy, timeline.restorer.grain)
    )

    few = FEW_DATES[0] + (FEW_DATES[1] - FEW_DATES[0]) * busy
    level = local_mean(canvas, 0.5 * factor)
    finest = (canvas - local_mean(canvas, 0.4 * factor)).square()
    unresolved = UNRESOLVED**2 * (local_mean(finest, 0.8 * factor) / 0.01**2) ** GROWTH
    unresolved = unresolved + stretched(UNSEEN_TEXTURE**2 * busy, fine) * level.square()
    unresolved = unresolved + stretched(GRAIN**2 * grain**2 / (grain**2 + FAINTEST_GRAIN**2), fine)
    drift = _for_all_bands(dated.filled * _drift(dated.age, timeline), len(canvas))
    drift = stretched(drift, fine) * (level + DARK).square()
    # Busy ground's own change is only cautiously sharpened.
    changing = stretched(
        _for_all_bands(busy * local_mean(dated.change.square(), 1), len(canvas)), fine
    )
    variance = unresolved * stretched(1 + few / dates.clamp_min(FEWEST), fine)
    return (variance + changing + drift + NOISE**2).sqrt()


def _drift(age: Tensor, timeline: Timeline) -> Tensor:
    """(band, row, column) relative variance of the change within `age` days: a random walk.

    Its pace is that between this pixel's own clear dates, and that of the land around it, since
    a field that has stood still may be the next to be harvested.
    """
    gains, weights = timeline.gains.clamp_min(0.1).log(), timeline.weights
    last, last_day = torch.zeros_like(gains[0]), torch.zeros_like(weights[0])
    squares, span, begun = torch.zeros_like(last), torch.zeros_like(last_day), last_day
    for gain, seen, day in zip(gains, weights, timeline.days, strict=True):
        squares = squares + seen * begun * (gain - last).square()
        span = span + seen * begun * (day - last_day + OVERNIGHT)
        last, last_day = torch.lerp(last, gain, seen), torch.lerp(last_day, day, seen)
        begun = torch.maximum(begun, seen)
    around = local_mean(pooled(squares, 4), 4) / local_mean(pooled(span, 4), 4).clamp_min(1)
    pace = (squares / span.clamp_min(1) + stretched(around, shape_of(span))) / 2
    return (pace + SLOWEST**2) * (age + OVERNIGHT)


def _for_all_bands(fitted: Tensor, count: int) -> Tensor:
    """The 20 m bands take the worst of the 10 m bands that guide them."""
    return torch.cat([fitted, fitted.amax(0, keepdim=True).expand(count - len(fitted), -1, -1)])
