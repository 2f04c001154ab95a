"""Bring the shared canvas to one date: detail from all dates, colour and state from that one."""

from typing import NamedTuple

import torch
from torch import Tensor

from s2superf.solve.align import to_canvas_grid
from s2superf.solve.filters import (
    cropped,
    fast_shape,
    inpainted,
    local_mean,
    shape_of,
    shifted,
    smooth,
    wrapped,
)
from s2superf.solve.fit import DARK, Fit, Frames
from s2superf.solve.restore import Restorer
from s2superf.solve.sensor import Sensor

GAIN_BLUR = 1.7  # pixels


class Dated(NamedTuple):
    canvas: Tensor  # (band, fine row, fine column), on the fit's grid
    shares: Tensor  # (date, 1, row, column): what each date gives to each pixel; they sum to 1
    source: Tensor  # (row, column): the first date of the preference that sees each pixel
    age: Tensor  # (1, row, column): days between that date and the one shown
    filled: Tensor  # (1, row, column): 1 where the date shown does not see the ground
    change: Tensor  # (band, row, column): the date's own detail, beyond a smooth gain


def date_shares(weights: Tensor, preference: Tensor) -> Tensor:
    """Each pixel goes to the first date of `preference` that is clear there.

    A date fades out beyond its mask, where its smooth gain still reaches, so that what it does
    see is its own alone.
    """
    ranked = weights[preference]
    opacity = torch.maximum(ranked, (2.5 * local_mean(ranked, 1.2) - 0.1).clamp(0, 1))
    hidden = torch.cat([torch.ones_like(opacity[:1]), 1 - opacity[:-1]]).cumprod(0)
    shares = opacity * hidden
    return (shares / (shares.sum(0) + 1e-12))[preference.argsort()]


class Timeline:
    """How each date differs from the shared canvas: a smooth gain, and a residual.

    `noise` is each band's standard deviation.
    """

    def __init__(self, frames: Frames, fit: Fit, sensor: Sensor, noise: tuple[float, ...]) -> None:
        self.weights, self.size = frames.weights, shape_of(frames.values)
        self.days = frames.values.new_tensor(frames.days or range(len(frames.values)))
        self.shape = fast_shape(self.size)
        self.factor = fit.canvas.shape[-1] // self.size[1]
        canvas = wrapped(fit.canvas, (self.shape[0] * self.factor, self.shape[1] * self.factor))

        observed, predicted = frames.values + DARK, fit.predicted + DARK
        levels = (local_mean(image, GAIN_BLUR, self.weights) for image in (observed, predicted))
        ours, theirs = (level.clamp_min(DARK / 4) for level in levels)
        gains = (ours / theirs).clamp(0.1, 10)
        residuals = (observed - gains * predicted) * self.weights
        squares = (residuals / gains.clamp(0.2, 5)).square().sum(0)
        # Carried a little past the mask, where the date fades out.
        residuals = torch.lerp(local_mean(residuals, 0.8, self.weights), residuals, self.weights)
        self.gains = to_canvas_grid(gains, fit.affine)
        # The shift goes through the spectrum: a spline would blur what is to be sharpened.
        moved = shifted(wrapped(residuals, self.shape), -fit.affine[:, :, 0])
        turned = fit.affine * fit.affine.new_tensor([0, 1, 1])
        self.residuals = to_canvas_grid(cropped(moved, self.size), turned)

        self.noise = frames.values.new_tensor(noise)[:, None, None]
        dates = self.weights.sum((0, 1))
        scatter = (squares / self.noise.square()).sum(0) / dates.clamp_min(1)
        scatter, dates = (wrapped(local_mean(one, 1), self.shape) for one in (scatter, dates))
        self.restorer = Restorer(canvas / self.noise, DARK / self.noise, scatter, dates, sensor)

    def at(self, preference: Tensor) -> Dated:
        """The canvas on the date `preference[0]`, filled from the following ones where cloudy."""
        shares = date_shares(self.weights, preference)
        covered = (shares.sum(0) > 0.5).float()
        gain = inpainted(
            (shares * self.gains).sum(0) + self._levelling(shares, preference), covered
        )
        change = (shares * self.residuals).sum(0)

        gain, residual = wrapped(gain, self.shape), wrapped(change, self.shape)
        # The residual is free of the canvas's aliases: the prediction held them, at the
        # date's own phases.
        image = gain * (self.restorer.plain * self.noise + DARK) - DARK + residual
        canvas = self.noise * self.restorer(image / self.noise)
        ranked = self.weights[preference]
        source = preference[ranked[:, 0].argmax(0)]
        return Dated(
            cropped(canvas, shape_of(change, self.factor)),
            shares,
            source,
            (self.days[source] - self.days[preference[:1]]).abs()[None],
            1 - ranked[0],
            change,
        )

    def _levelling(self, shares: Tensor, preference: Tensor) -> Tensor:
        """Near a cloud's edge, lift the fill to the date's own level so that no step shows."""
        own = preference[:1]
        others = self.weights * (torch.arange(len(shares), device=own.device) != own).view(
            -1, 1, 1, 1
        )
        fill = date_shares(others, preference)
        both = self.weights[own][0] * fill.sum(0)
        step = (self.gains[own][0] - (fill * self.gains).sum(0)).clamp(-0.15, 0.15)
        return (1 - shares[own][0]) * smooth(step * both, 4) / (smooth(both, 4) + 0.05)
