"""The shares in which the dates make up a composite: the ground at its typical state.

That state is a soft median of the dates, place by place. It takes whole spectra, so its colours
are ones that the ground has had, and it averages the dates that are alike, so it is less noisy.
"""

import torch
from torch import Tensor

from s2superf.solve.filters import local_mean

STEPS = 4  # of Weiszfeld's iteration; with more, one date's mask can tip a field between two states
ALIKE = 0.08  # the relative difference within which dates count the same
DIM = 0.04  # reflectance that is added before comparing, since dark bands are mostly air and noise
HAZY = 0.012  # the haze at which a date counts half
COMPARED_BLUR = 1.0  # pixels
# A date fades toward the end of its clear part: over these sigmas in pixels, and to these shares.
FADES = ((1.2, 1e-3), (6.0, 1e-2))
BEYOND = 1e-2  # what a date counts for just outside its mask, where its smooth gain still reaches


def typical_shares(images: Tensor, weights: Tensor, haze: Tensor) -> Tensor:
    """(date, 1, row, column), which sum to 1 near any ground that is seen.

    `images` (date, band, row, column) are aligned, and `weights` says where each is clear.
    `haze` is like those, and says how far blue lies evenly above the nearest dates.
    """
    trust = _faded(weights) / (1 + (haze.clamp_min(0) / HAZY) ** 4)
    shares = _normalised(trust)
    for _ in range(STEPS):
        typical = (shares * images).sum(0)
        apart = ((images - typical) / (typical.clamp_min(0) + DIM)).square().mean(1, keepdim=True)
        shares = _normalised(trust * (local_mean(apart, COMPARED_BLUR) + ALIKE**2).rsqrt())
    return shares


def _faded(weights: Tensor) -> Tensor:
    """Otherwise the edge of every cloud and swath would leave a step."""
    trust = torch.maximum(weights, BEYOND * local_mean(weights, FADES[0][0]))
    for sigma, least in FADES:
        depth = (2 * local_mean(weights, sigma) - 1).clamp(0, 1)
        trust = trust * (least + depth * depth)
    return trust


def _normalised(weights: Tensor) -> Tensor:
    return weights / (weights.sum(0) + 1e-12)
