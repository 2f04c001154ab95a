"""Solve for one date's ground: true to its own image, with few edges, guided by what lasts.

The prior asks not for small slopes, but for slopes that follow the canvas's where that
canvas is sure. So a road keeps the detail of all dates, and a harvest gets an edge of its own.
Images here are periodic, and counted in each band's noise.
"""

from functools import partial

import torch
from torch import Tensor

from s2superf.solve.filters import (
    frequencies,
    half,
    local_mean,
    resampled,
    roll_off,
    shape_of,
    smooth,
    stretched,
    unit_colours,
)
from s2superf.solve.prior import EdgeFit, along_edges, squared, structure_tensor
from s2superf.solve.sensor import Sensor

STRENGTH = 1.7  # of the prior, on flat ground
EDGE = 3.0  # the slope per pixel at which the prior has let go by half
HUE = 0.5  # and how much stronger it is on changes of hue
FAINT = 60.0  # a lasting slope counts from so many standard errors of the dates' mean
WINDOW = 2.5  # pixels within which the date follows the canvas by one factor
ALIASED = 0.04  # cycles per pixel below the Nyquist frequency, in which new aliases take over
STEPS, PENALTY = 6, 0.011  # of ADMM
# Ground is busy where, all around, lasting slopes cross this strongly or dates scatter this much.
CROSSING, SCATTER = 12.0, 40.0
CHANGE_BLUR, DAMPING = 0.9, 0.9  # of the cautious estimate


class Restorer:
    def __init__(
        self,
        canvas: Tensor,
        dark: Tensor,
        scatter: Tensor,
        dates: Tensor,
        sensor: Sensor,
    ) -> None:
        """`canvas` (band, fine row, fine column) is what lasts, and `dark` keeps its ratios finite.

        `dates` (row, column) counts the clear dates, and `scatter` is their mean square about it.
        """
        shape, fine, device = shape_of(dates), shape_of(canvas), canvas.device
        self.canvas, self.dark, self.factor = canvas, dark, fine[0] // shape[0]
        grid = frequencies(shape, self.factor, device)
        transfer = sensor.transfer(grid) * sensor.resampling(grid)
        trust = half(((0.5 - grid.abs().amax(0)) / ALIASED).clamp(0, 1))
        self.fit = EdgeFit(shape, self.factor, trust * half(transfer).square(), PENALTY)
        self.data_share = self.fit.data_share / half(transfer).clamp_min(1e-6)
        grid = frequencies(shape, 1, device)
        contrast, passed = sensor.transfer(grid), roll_off(grid, 0.4, 0.55)
        self.unblur = passed * contrast / (passed * contrast**2 + DAMPING * grid.square().sum(0))

        self.plain = resampled(canvas, self.factor, 1, transfer)  # as a frame without aliases
        self.texture = self.plain - local_mean(self.plain, 1)
        self.slopes = self.fit.slopes(_spectrum(canvas))
        signal = local_mean(self.texture.square().sum(0), 1)
        enough = ((dates - 1) / 2).clamp(0, 1)  # one date would only be its own guide
        steady = enough * signal / (signal + scatter + 1e-6)
        self.steady = stretched(steady, fine)
        # The energy of lasting texture that is everywhere around, such as the prior flattens.
        self.grain = 1 / local_mean(1 / (signal * steady.square() + 1e-3), 3)
        self.doubt = stretched(FAINT**2 * local_mean(scatter, 2) / dates.clamp_min(1), fine)
        self.busy = _busy(self.texture, scatter)
        self.caution = stretched(enough * self.busy, fine)

    def __call__(self, image: Tensor) -> Tensor:
        """`image` (band, row, column) is the date without the canvas's aliases."""
        ours, theirs = (
            local_mean(one + self.dark, CHANGE_BLUR).maximum(self.dark / 4)
            for one in (image, self.plain)
        )
        gain = (ours / theirs).clamp(0.1, 10)
        rest = image + self.dark - gain * (self.plain + self.dark)
        cautious = (self.canvas + self.dark) * resampled(gain, 1, self.factor) - self.dark
        cautious = cautious + resampled(rest, 1, self.factor, self.unblur)
        return torch.lerp(self._with_few_edges(image, gain, cautious), cautious, self.caution)

    def _with_few_edges(self, image: Tensor, gain: Tensor, start: Tensor) -> Tensor:
        """ADMM under reweighted total variation of the slopes that the guide does not explain."""
        own = image - local_mean(image, 1)
        shared, total = local_mean(self.texture * torch.stack([own, self.texture]), WINDOW)
        guide = self.slopes * stretched((shared + gain) / (total + 1), shape_of(start))
        lasting = squared(guide).sum(0)
        energy = smooth(lasting, 1)
        guide = guide * (self.steady * energy / (energy + self.doubt + 1e-6))

        data = _spectrum(resampled(image, 1, self.factor)) * self.data_share
        spectrum = _spectrum(start)
        colour = unit_colours(smooth(start, 1).clamp_min(0) + self.dark)
        self.fit.carried = None
        for step in range(STEPS):
            slopes = self.fit.slopes(spectrum) - guide
            if step % 2 == 0:  # an edge comes cheap where there is one already, or one that lasts
                height = smooth(squared(slopes).sum(0) + lasting / 2, 0.35).sqrt()
                threshold = STRENGTH / PENALTY / (1 + height / EDGE)
            wanted = self.fit.wanted(slopes, partial(_shrunk, threshold=threshold, colour=colour))
            spectrum = data + self.fit.pull(wanted + guide)
        return torch.fft.irfft2(spectrum, s=shape_of(start), norm="forward")


def _spectrum(image: Tensor) -> Tensor:
    return torch.fft.rfft2(image, norm="forward")


def _shrunk(slopes: Tensor, threshold: Tensor, colour: Tensor) -> Tensor:
    """Texture within a field is mostly one of brightness, and the bands' noise is not."""
    edges = along_edges(slopes, threshold)
    hue = torch.addcmul(edges, colour, (colour * edges).sum(1, keepdim=True), value=-1)
    size = (smooth(squared(hue).sum(0), 0.5) + 1e-9).sqrt()
    return torch.addcmul(edges, hue, (HUE * threshold / size).clamp_max(1), value=-1)


def _busy(texture: Tensor, scatter: Tensor) -> Tensor:
    """(row, column) from 0 to 1. Towns and surf are not flat between edges, as fields are.

    An edge prior would sharpen their aliases and waves, so they keep the cautious estimate.
    """
    slopes = torch.stack(torch.gradient(texture, dim=(-2, -1)))
    energy, cos, sin = local_mean(structure_tensor(slopes), 1.5)
    crossing = (energy - torch.hypot(cos, sin)).clamp_min(0)
    # A harmonic mean, which any flat ground nearby pulls down.
    signs = torch.stack([crossing / CROSSING, scatter / SCATTER]) + 0.02
    return 1 / (1 + local_mean(1 / signs, 4).amin(0) ** 4)
