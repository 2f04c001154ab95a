"""How far the ground's state may be off, where other dates stand in for the one shown."""

import torch
from torch import Tensor

from s2superf.solve.dated import GAINS, Dated, Timeline
from s2superf.solve.filters import local_mean, pooled, shape_of, stretched
from s2superf.solve.fit import DARK

# benchmarks/filling.py checks these on real series.
SLOWEST = 0.012  # the relative change within a day that even the steadiest ground may have
OVERNIGHT = 3  # days' worth of change that light and air add between any two overpasses
CELL, AROUND = 4, 4  # pixels, and so many such cells: the land around


def pace_of_change(timeline: Timeline) -> Tensor:
    """(band, row, column) relative variance that a random walk adds in a day.

    It is that between this pixel's own clear dates, and that of the land around it, since a field
    that has stood still may be the next to be harvested.
    """
    gains, weights = timeline.gains.clamp_min(GAINS[0]).log(), timeline.weights
    last, last_day = torch.zeros_like(gains[0]), torch.zeros_like(weights[0])
    squares, span, begun = torch.zeros_like(last), torch.zeros_like(last_day), last_day
    for gain, seen, day in zip(gains, weights, timeline.days, strict=True):
        squares = squares + seen * begun * (gain - last).square()
        span = span + seen * begun * (day - last_day + OVERNIGHT)
        last, last_day = torch.lerp(last, gain, seen), torch.lerp(last_day, day, seen)
        begun = torch.maximum(begun, seen)
    around = local_mean(pooled(squares, CELL), AROUND) / local_mean(
        pooled(span, CELL), AROUND
    ).clamp_min(1)
    own = squares / span.clamp_min(1)
    return (own + stretched(around, shape_of(span))) / 2 + SLOWEST**2


def drift(dated: Dated, pace: Tensor) -> Tensor:
    """(band, row, column) relative variance, and 0 where nothing is filled."""
    return pace * (dated.age + OVERNIGHT) * dated.filled


def doubt(typical: Dated, timeline: Timeline) -> Tensor:
    """Likewise for a composite: its dates' scatter, over their effective number."""
    mean = (typical.shares * timeline.images).sum(0)
    scatter = (typical.shares * (timeline.images - mean).square()).sum(0)
    return scatter * typical.shares.square().sum(0) / (mean.clamp_min(0) + DARK).square()
