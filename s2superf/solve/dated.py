"""Bring the shared canvas to one date: detail from all dates, colour and state from that one."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from s2superf.solve.align import to_canvas_grid
from s2superf.solve.filters import (
    below_nyquist,
    cropped,
    fast_shape,
    frequencies,
    inpainted,
    local_mean,
    pooled,
    resampled,
    shape_of,
    shifted,
    smooth,
    wrapped,
)
from s2superf.solve.fit import DARK, Fit, Frames
from s2superf.solve.likelihood import smooth_gains
from s2superf.solve.typical import typical_shares

GAIN_BLUR = 1.7  # pixels
FADE_BLUR, FADE_SLOPE, FADE_START = 1.2, 2.5, 0.1  # of a date's opacity beyond its mask
GAINS = (0.1, 10)  # at least and at most
CARRY = 0.8  # pixels
LARGEST_STEP = 0.15  # in gain, that is evened out at the rim of a filled part
STEP_BLUR, STEP_SUPPORT = 4, 0.05  # pixels over which, and the weight at which it has faded by half


class Dated(NamedTuple):
    """The linear estimate of one date, and its parts."""

    canvas: Tensor  # (band, fine row, fine column): the fit's, under the gain and with the residual
    gain: Tensor  # (band, row, column)
    residual: Tensor  # (band, row, column): the date's own detail, beyond that smooth gain
    shares: Tensor  # (date, 1, row, column): what each date gives to each pixel; they sum to 1
    source: Tensor  # (row, column): the first date of the preference that sees each pixel
    age: Tensor  # (1, row, column): days between that date and the one shown
    filled: Tensor  # (1, row, column): 1 where the date shown does not see the ground


def date_shares(weights: Tensor, preference: Tensor) -> Tensor:
    """Each pixel goes to the first date of `preference` that is clear there.

    A date fades out beyond its mask, where its smooth gain still reaches, so that what it does
    see is its own alone.
    """
    ranked = weights[preference]
    opacity = torch.maximum(
        ranked, (FADE_SLOPE * local_mean(ranked, FADE_BLUR) - FADE_START).clamp(0, 1)
    )
    hidden = torch.cat([torch.ones_like(opacity[:1]), 1 - opacity[:-1]]).cumprod(0)
    shares = opacity * hidden
    return (shares / (shares.sum(0) + 1e-12))[preference.argsort()]


class Timeline:
    """How each date differs from the shared canvas: a smooth gain, and a residual.

    Both are (date, band, row, column), aligned with the canvas. The residuals are free of the
    canvas's aliases, since the prediction held them at each date's own phases.
    """

    def __init__(self, frames: Frames, fit: Fit) -> None:
        self.canvas, self.weights, self.size = fit.canvas, frames.weights, shape_of(frames.values)
        self.days = frames.values.new_tensor(frames.days or range(len(frames.values)))
        self.shape = fast_shape(self.size)
        self.factor = fit.canvas.shape[-1] // self.size[1]
        self.unringing = below_nyquist(frequencies(self.shape, 1, fit.canvas.device), 1)

        gains = smooth_gains(frames.values, fit.predicted, self.weights, GAIN_BLUR).clamp(*GAINS)
        residuals = (frames.values + DARK - gains * (fit.predicted + DARK)) * self.weights
        # Carried a little past the mask, where the date fades out.
        residuals = torch.lerp(local_mean(residuals, CARRY, self.weights), residuals, self.weights)
        self.gains = to_canvas_grid(gains, fit.affine)
        # The shift goes through the spectrum: a spline would blur what is to be sharpened.
        moved = shifted(wrapped(residuals, self.shape), -fit.affine[:, :, 0])
        turned = fit.affine * fit.affine.new_tensor([0, 1, 1])
        self.residuals = to_canvas_grid(cropped(moved, self.size), turned)

    def at(self, preference: Tensor, sharpening: Tensor | float = 1) -> Dated:
        """The canvas on the date `preference[0]`, filled from the following ones where cloudy.

        `sharpening` is a transfer function for what that date adds to the canvas.
        """
        shares = date_shares(self.weights, preference)
        covered = (shares.sum(0) > 0.5).float()
        gain = inpainted(
            (shares * self.gains).sum(0) + self._levelling(shares, preference), covered
        )
        residual = (shares * self.residuals).sum(0)
        ranked = self.weights[preference]
        source = preference[ranked[:, 0].argmax(0)]
        return Dated(
            self._canvas_under(gain, residual, sharpening),
            gain,
            residual,
            shares,
            source,
            (self.days[source] - self.days[preference[:1]]).abs()[None],
            1 - ranked[0],
        )

    def typical(self, haze: Tensor, sharpening: Tensor | float = 1) -> Dated:
        """The canvas in the ground's typical state. Its `source` is the date that gives most."""
        shares = typical_shares(self.images, self.weights, haze)
        gain = inpainted((shares * self.gains).sum(0), (shares.sum(0) > 0.5).float())
        residual, nothing = (shares * self.residuals).sum(0), torch.zeros_like(shares[0])
        canvas = self._canvas_under(gain, residual, sharpening)
        return Dated(canvas, gain, residual, shares, shares[:, 0].argmax(0), nothing, nothing)

    @cached_property
    def images(self) -> Tensor:
        """(date, band, row, column): each date's own estimate, on the input's pixels."""
        return self.gains * (pooled(self.canvas, self.factor) + DARK) - DARK + self.residuals

    def _canvas_under(self, gain: Tensor, residual: Tensor, sharpening: Tensor | float) -> Tensor:
        own = wrapped(torch.stack([gain, residual]), self.shape)
        fine = resampled(own, 1, self.factor, self.unringing * sharpening)
        fine_gain, fine_residual = cropped(fine, shape_of(self.canvas))
        return fine_gain * (self.canvas + DARK) - DARK + fine_residual

    def _levelling(self, shares: Tensor, preference: Tensor) -> Tensor:
        """Near a cloud's edge, lift the fill to the date's own level so that no step shows."""
        own = preference[:1]
        others = self.weights * (torch.arange(len(shares), device=own.device) != own).view(
            -1, 1, 1, 1
        )
        fill = date_shares(others, preference)
        both = self.weights[own][0] * fill.sum(0)
        step = (self.gains[own][0] - (fill * self.gains).sum(0)).clamp(-LARGEST_STEP, LARGEST_STEP)
        return (
            (1 - shares[own][0])
            * smooth(step * both, STEP_BLUR)
            / (smooth(both, STEP_BLUR) + STEP_SUPPORT)
        )
