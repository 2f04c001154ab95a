"""What counts as a frame's residual, and the GNLL variances that weigh it."""

from typing import NamedTuple

import torch
from torch import Tensor

from s2superf.solve.filters import local_mean, smooth, smoothing, summed_products
from s2superf.solve.fit import DARK, PLAUSIBLE_GAINS, Loss

CHANGE_BLUR = 0.85  # pixels; dates may differ freely at coarser scales
NOISE_LEFT = 0.15  # the share of the noise, as a deviation, below which no residual is believed
# Shadows and view angles change this share of the texture even between two clear dates. Few
# dates can be fitted exactly, so their residuals alone would not show it.
UNSTEADY_TEXTURE = 0.03
SHRINKAGE = 0.3
# Dates differ more at low frequencies than at high ones, so this share of a blur is taken off.
WHITENING, WHITENING_BLUR = 0.5, 0.59
MASKED_SUPPORT = 1e-3  # so that a gain is defined under a mask too
VARIANCE_BLUR = 1.5  # pixels


class Precision(NamedTuple):
    pixels: Tensor  # (date, 1, row, column) inverse variances, 0 where masked
    bands: Tensor  # (1, band, 1, 1) variances relative to their mean
    typical: Tensor  # (1, row, column) the variance usual at each place
    loss: Tensor  # the mean GNLL under these variances


class Likelihood:
    """Each date has a smooth gain per band, and noise whose variance is fitted per pixel."""

    def __init__(
        self,
        reference: Tensor,
        noise: tuple[float, ...],
        change_blur: float = CHANGE_BLUR,
        loss: Loss = "gnll",
    ) -> None:
        """`change_blur` is the finest scale, in pixels, at which a date's gain may vary."""
        self.change_blur, self.loss = change_blur, loss
        self.texture = whitened(reference - local_mean(reference, change_blur))
        energy = self.texture.square().mean(0, keepdim=True)
        least = NOISE_LEFT**2 * sum(band**2 for band in noise) / len(noise)
        self.floor = least + UNSTEADY_TEXTURE**2 * smooth(energy, 2)

    def residuals(self, values: Tensor, predicted: Tensor, weights: Tensor) -> Tensor:
        """Frames minus their prediction, without each date's gain, and whitened."""
        values, predicted = ((image + DARK).clamp_min(DARK / 4) for image in (values, predicted))
        support = weights + MASKED_SUPPORT
        theirs, ours = (smooth(one * support, self.change_blur) for one in (values, predicted))
        return whitened((values * (ours / theirs).clamp(*PLAUSIBLE_GAINS) - predicted) * weights)

    def precision(self, residuals: Tensor, weights: Tensor) -> Precision:
        """The variances that minimise the GNLL are the local mean squares.

        They are shrunk toward the variance typical of the place, or the fit would cling to
        whichever frames it already matches.
        """
        squares = residuals * residuals
        bands = (squares * weights).sum((0, 2, 3), keepdim=True) / (weights.sum() + 1) + 1e-10
        bands = bands / bands.mean()
        squares = summed_products(squares, 1 / (bands * bands.numel()), 1)[:, None]
        variance = local_mean(squares, VARIANCE_BLUR, weights)
        typical = local_mean(
            (variance * weights).sum(0) / (weights.sum(0) + 1e-6), 2, weights.amax(0)
        )
        typical = typical + self.floor
        shrunk = (variance + self.floor + SHRINKAGE * typical) / (1 + SHRINKAGE)
        chosen = typical if self.loss == "mse" else shrunk
        loss = (weights * (chosen.log() + squares / chosen)).sum() / (2 * weights.sum() + 1)
        return Precision(weights / chosen, bands, typical, loss)


def smooth_gains(values: Tensor, predicted: Tensor, weights: Tensor, sigma: float) -> Tensor:
    """The frames' local levels over their prediction's, both with `DARK` added."""
    theirs, ours = (
        local_mean(image + DARK, sigma, weights).clamp_min(DARK / 4)
        for image in (values, predicted)
    )
    return theirs / ours


def passband(frequency: Tensor, change_blur: float = CHANGE_BLUR) -> Tensor:
    """What a residual keeps of a small error at these frequencies, once they are aliased."""
    whitening = 1 - WHITENING * smoothing(frequency, WHITENING_BLUR)
    return whitening * (1 - smoothing(frequency, change_blur))


def whitened(image: Tensor) -> Tensor:
    return torch.add(image, smooth(image, WHITENING_BLUR), alpha=-WHITENING)
