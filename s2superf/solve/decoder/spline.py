"""A continuous image: a cubic B-spline, with a few knots to each input pixel."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from s2superf.solve.filters import enlarged

KNOTS = 4  # per input pixel, along each axis
REACH = 2  # knots beyond a pixel that still bear on it
DEVIATION_KNOTS = 2
FINE_SCALE, COARSE_SCALE = 5, 2  # the scales for which deviations are learnt
LEAST_DEVIATION = 1e-4  # reflectance


class Spline(NamedTuple):
    """Reflectance, and how far the ground may lie from it. All are (..., band, row, column)."""

    knots: Tensor  # `KNOTS` to a pixel
    spread: Tensor  # the standard deviation at `FINE_SCALE`, with `DEVIATION_KNOTS` to a pixel
    coarsening: Tensor  # the logarithm of its share that is left at `COARSE_SCALE`; one to a pixel

    def deviation(self, scale: int) -> Tensor:
        """Errors partly cancel within a larger pixel, by about the square of its side."""
        way = (scale**-2 - FINE_SCALE**-2) / (COARSE_SCALE**-2 - FINE_SCALE**-2)
        left = (way * self.coarsening).exp()
        left = left.repeat_interleave(DEVIATION_KNOTS, -2).repeat_interleave(DEVIATION_KNOTS, -1)
        return rasterised(self.spread * left, scale, DEVIATION_KNOTS) + LEAST_DEVIATION


def knots_of(canvas: Tensor, factor: int) -> Tensor:
    """The spline of a canvas that is `factor` times finer than the input."""
    return enlarged(canvas, factor, KNOTS, spline=True)


def rasterised(knots: Tensor, scale: int, per_pixel: int = KNOTS) -> Tensor:
    """The spline's mean over each pixel of a grid `scale` times finer than the input."""
    shares = _shares(per_pixel, scale, knots.device)
    for _ in range(2):
        first, last = (
            knots[..., edge, :].expand(*knots.shape[:-2], REACH, -1)
            for edge in (slice(1), slice(-1, None))
        )
        windows = torch.cat([first, knots, last], -2).unfold(-2, len(shares), per_pixel)
        knots = (shares.T @ windows.mT).flatten(-3, -2).mT
    return knots.contiguous()


@cache
def _shares(per_pixel: int, scale: int, device: torch.device) -> Tensor:
    """(knot, output pixel): what the knots around one input pixel give to each part of it."""
    borders = np.linspace(0, per_pixel, scale + 1)
    centres = np.arange(-REACH, per_pixel + REACH) + 0.5
    # The integral of a cubic B-spline is the fourth difference of a one-sided fourth power.
    reached = borders - centres[:, None] + np.arange(-REACH, REACH + 1)[:, None, None]
    areas = np.diff(reached.clip(0) ** 4 / math.factorial(4), 4, axis=0)[0]
    shares = np.diff(areas) * scale / per_pixel
    return torch.tensor(shares, dtype=torch.float32, device=device)
