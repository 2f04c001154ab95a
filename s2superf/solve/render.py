"""From a fit to the finished image of any of its dates, or to their composite."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from s2superf.solve.align import to_canvas_grid
from s2superf.solve.coarse import dated_cells, observed, sharpen_coarse
from s2superf.solve.dated import Dated, Timeline
from s2superf.solve.decoder.clues import FACTOR, Clues
from s2superf.solve.decoder.decode import shipped_decoder
from s2superf.solve.decoder.restraint import not_below_black
from s2superf.solve.decoder.spline import Spline, rasterised
from s2superf.solve.drift import doubt, drift, pace_of_change
from s2superf.solve.filters import (
    cropped,
    enlarged,
    frequencies,
    inpainted,
    local_mean,
    shape_of,
    stretched,
    wrapped,
)
from s2superf.solve.fit import DARK, Fit, Frames
from s2superf.solve.recipe import Recipe

WIENER = 0.2  # the share of the noise and aliases in the power of what one date adds


class Image(NamedTuple):
    reflectance: Tensor  # (band, output row, output column)
    deviation: Tensor | None  # the same shape
    source: Tensor  # (row, column) the date that each input pixel shows
    observed: Tensor  # (fitted band, row, column) the result taken back to the input's pixels
    error: Tensor  # (row, column) its mean absolute difference from the date's own frame


class Rendered(NamedTuple):
    canvas: Tensor  # the fitted bands, on the fit's grid
    reflectance: Tensor  # all bands, on the output's
    deviation: Tensor | None


class Renderer:
    """Any date's image from one fit."""

    def __init__(
        self, frames: Frames, fit: Fit, recipe: Recipe, coarse: Tensor | None = None
    ) -> None:
        """`coarse` is (date, band, row, column): the 20 m bands, repeated 2 x 2, or NaN."""
        self.frames, self.fit, self.recipe, self.coarse = frames, fit, recipe, coarse
        self.timeline = timeline = Timeline(frames, fit)
        self.clues = Clues(timeline, fit, recipe.calibration) if recipe.method == "fast" else None
        grid = frequencies(timeline.shape, timeline.factor, fit.canvas.device)
        self.transfer = recipe.sensor.transfer(grid)
        if self.clues:  # a decoded canvas has the blur of its own pixels already
            self.transfer = self.transfer / torch.sinc(grid / FACTOR).prod(0)
        self.sharpening: Tensor | float = 1
        if recipe.method == "field":  # the decoder does this better, and the paper not at all
            blur = recipe.sensor.transfer(frequencies(timeline.shape, 1, fit.canvas.device))
            self.sharpening = (1 + WIENER) * blur / (blur.square() + WIENER)

    @cached_property
    def pace(self) -> Tensor:
        return pace_of_change(self.timeline)

    def image(self, preference: Tensor) -> Image:
        """The date `preference[0]`, filled from the following ones where it is cloudy."""
        dated, own = self.timeline.at(preference, self.sharpening), preference[:1]
        canvas, reflectance, deviation = self._rendered(dated, lambda: drift(dated, self.pace))
        values, weights = self.frames.values[own], self.frames.weights[own]
        seen = to_canvas_grid(self._as_observed(canvas)[None], -self.fit.affine[own])[0]
        error = _error(seen, values[0], weights[0])
        return Image(reflectance, deviation, dated.source, seen, error)

    def composite(self, haze: Tensor) -> tuple[Image, Tensor]:
        """The ground in its typical state, and each date's share in it.

        That and `haze` are (date, 1, row, column).
        """
        dated = self.timeline.typical(haze, self.sharpening)
        canvas, reflectance, deviation = self._rendered(dated, lambda: doubt(dated, self.timeline))
        aligned = to_canvas_grid(
            inpainted(self.frames.values, self.frames.weights), self.fit.affine
        )
        seen, original = self._as_observed(canvas), (dated.shares * aligned).sum(0)
        error = _error(seen, original, self.frames.weights.amax(0))
        return Image(reflectance, deviation, dated.source, seen, error), dated.shares

    def _rendered(self, dated: Dated, variance: Callable[[], Tensor]) -> Rendered:
        """`variance` gives the relative doubt about the ground's state, in the fitted bands."""
        cells = None
        if self.coarse is not None:
            cells = dated_cells(self.coarse, self.frames.weights, self.fit.affine, dated.shares)
        canvas, reflectance, deviation = (
            self._decoded(self.clues, dated, cells) if self.clues else self._linear(dated, cells)
        )
        if deviation is not None:
            fitted = variance()
            # The 20 m bands take the worst of those.
            worst = fitted.amax(0, keepdim=True).expand(len(reflectance) - len(fitted), -1, -1)
            change = stretched(torch.cat([fitted, worst]).sqrt(), shape_of(deviation))
            deviation = deviation.hypot(change * (reflectance + DARK))
        return Rendered(canvas, reflectance, deviation)

    def _decoded(self, clues: Clues, dated: Dated, cells: Tensor | None) -> Rendered:
        decoder, scale = shipped_decoder(dated.canvas.device), self.recipe.scale
        bands = decoder.fine_bands(clues, dated)
        canvas = rasterised(bands.knots, FACTOR)
        if cells is not None:
            coarse = decoder.coarse_bands(cells, self.recipe.coarse_blur, bands)
            bands = Spline(*map(torch.cat, zip(bands, coarse, strict=True)))
        deviation = bands.deviation(scale) if self.recipe.uncertainty else None
        return Rendered(canvas, rasterised(not_below_black(bands.knots), scale), deviation)

    def _linear(self, dated: Dated, cells: Tensor | None) -> Rendered:
        """For the neural fields, which take no trained weights."""
        image, deviation = enlarged(dated.canvas, self.timeline.factor, self.recipe.scale), None
        if cells is not None:
            coarse = sharpen_coarse(cells, image, self.recipe.coarse_blur)
            image = torch.cat([image, coarse.borrowed + coarse.own])
        if self.recipe.uncertainty:
            # The frames' own GNLL variance, and all that no single frame vouches for.
            misfit = (dated.shares * self.fit.variance.nan_to_num(0, 0)).sum(0)
            finer = (image - local_mean(image, self.recipe.scale / 2)).square()
            unseen = local_mean(finer, self.recipe.scale)
            deviation = (stretched(misfit, shape_of(image)) + unseen).sqrt()
        return Rendered(dated.canvas, image, deviation)

    def _as_observed(self, canvas: Tensor) -> Tensor:
        """As the sensor would see it from the canvas's own position."""
        periodic = wrapped(canvas, shape_of(self.transfer))
        return cropped(observed(periodic, self.transfer, self.timeline.factor), self.timeline.size)


def _error(seen: Tensor, original: Tensor, weights: Tensor) -> Tensor:
    """Smoothed by a pixel, since the result should not copy the aliasing."""
    return local_mean(seen - original, 1, weights).abs().mean(0)
