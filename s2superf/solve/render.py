"""From frames to finished images: the solver's front door."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from s2superf.solve.align import to_canvas_grid
from s2superf.solve.calibration import Calibration
from s2superf.solve.coarse import observed, sharpen_coarse
from s2superf.solve.dated import Timeline
from s2superf.solve.fast import FastOptions, fit_fast
from s2superf.solve.filters import (
    cropped,
    enlarged,
    fast_shape,
    frequencies,
    inpainted,
    local_mean,
    pooled,
    shape_of,
    stretched,
    wrapped,
)
from s2superf.solve.fit import Fit, Frames
from s2superf.solve.overshoot import bounded
from s2superf.solve.paper import fit_paper
from s2superf.solve.sensor import PooledPixels, Sensor
from s2superf.solve.uncertainty import deviation


@dataclass(frozen=True)
class Recipe:
    scale: int
    method: Literal["fast", "paper"] = "fast"
    steps: int = 2000  # of the `paper` method
    coarse_blur: tuple[float, ...] = ()  # per 20 m band, the Gaussian sigma in its own pixels
    uncertainty: bool = True
    fast: FastOptions = FastOptions()
    calibration: Calibration = field(default_factory=Calibration)

    @property
    def sensor(self) -> Sensor:
        return self.fast.sensor if self.method == "fast" else PooledPixels(self.scale)


class Image(NamedTuple):
    reflectance: Tensor  # (band, output row, output column)
    deviation: Tensor | None  # the same shape
    source: Tensor  # (row, column) the date that each input pixel shows
    observed: Tensor  # (fitted band, row, column) the result taken back to the input's pixels
    error: Tensor  # (row, column) its mean absolute difference from the date's own frame


def fit_tiles(tiles: Sequence[Frames], recipe: Recipe, base: int = 0) -> list[Fit]:
    """Fit tiles that share their shape and orbits, together where the method allows.

    A batch that does not fit the device's memory is halved. `base` is the date that the
    `paper` method keeps fixed, where it is mostly clear.
    """
    if recipe.method == "paper":
        return [_fit_paper(frames, recipe, base) for frames in tiles]
    if len(tiles) == 1:
        return [fit_fast(tiles[0], recipe.calibration, recipe.fast)]

    def fit_one(values: Tensor, weights: Tensor) -> Fit:
        return fit_fast(Frames(values, weights, tiles[0].orbits), recipe.calibration, recipe.fast)

    try:
        fits = torch.vmap(fit_one)(
            torch.stack([tile.values for tile in tiles]),
            torch.stack([tile.weights for tile in tiles]),
        )
        return [Fit(*parts) for parts in zip(*fits, strict=True)]
    except torch.OutOfMemoryError:
        pass  # Retry outside the handler, whose traceback still holds the tensors.
    half = len(tiles) // 2
    return fit_tiles(tiles[:half], recipe) + fit_tiles(tiles[half:], recipe)


def _fit_paper(frames: Frames, recipe: Recipe, base: int) -> Fit:
    clear = frames.weights.mean((1, 2, 3))
    if clear[base] < clear.max() / 2:
        base = int(clear.argmax())
    return fit_paper(frames, recipe.scale, base=base, steps=recipe.steps)


class Renderer:
    """Any date's image from one fit."""

    def __init__(
        self, frames: Frames, fit: Fit, recipe: Recipe, coarse: Tensor | None = None
    ) -> None:
        """`coarse` is (date, band, row, column): the 20 m bands, repeated 2 x 2, or NaN."""
        self.frames, self.fit, self.recipe, self.coarse = frames, fit, recipe, coarse
        self.timeline = Timeline(frames, fit, recipe.sensor, recipe.calibration.noise)
        self.shape = fast_shape(shape_of(frames.values))
        self.grid = frequencies(self.shape, self.timeline.factor, fit.canvas.device)

    def image(self, preference: Tensor) -> Image:
        """The date `preference[0]`, filled from the following ones where it is cloudy."""
        dated = self.timeline.at(preference)
        canvas = dated.canvas
        if self.coarse is not None:
            canvas = torch.cat([canvas, self._coarse_bands(self.coarse, canvas, dated.shares)])
        reflectance = self._on_output_grid(canvas)
        spread = None
        if self.recipe.uncertainty:
            spread = stretched(deviation(canvas, dated, self.timeline), shape_of(reflectance))
        seen, error = self._as_observed(dated.canvas, preference[:1])
        return Image(reflectance, spread, dated.source, seen, error)

    def _coarse_bands(self, coarse: Tensor, guide: Tensor, shares: Tensor) -> Tensor:
        present = self.frames.weights * coarse.isfinite().all(1, keepdim=True)
        whole, coarse = (pooled(present, 2) > 0.4).float(), coarse.nan_to_num() * present
        cells = pooled(coarse, 2) / pooled(present, 2).clamp_min(0.1)
        in_cells = self.fit.affine * self.fit.affine.new_tensor([0.5, 1, 1])
        aligned = to_canvas_grid(inpainted(cells, whole), in_cells)
        shares = pooled(shares, 2)
        covered = shares.sum(0)
        composite = inpainted((aligned * shares).sum(0) / (covered + 1e-9), covered.clamp_max(1))
        return sharpen_coarse(composite, guide, self.recipe.coarse_blur)

    def _on_output_grid(self, canvas: Tensor) -> Tensor:
        factor, scale = self.timeline.factor, self.recipe.scale
        size, blurred = shape_of(self.frames.values), local_mean(canvas, 0.55 * factor)
        canvas = enlarged(canvas, factor, scale)
        return bounded(canvas, blurred, factor, cropped(self.timeline.restorer.busy, size))

    def _as_observed(self, canvas: Tensor, own: Tensor) -> tuple[Tensor, Tensor]:
        """The canvas as that date's sensor would see it, and how far that is from what it saw."""
        values, weights = self.frames.values[own], self.frames.weights[own]
        transfer = self.recipe.sensor.transfer(self.grid)
        seen = observed(wrapped(canvas, shape_of(self.grid)), transfer, self.timeline.factor)
        seen = to_canvas_grid(cropped(seen, shape_of(values))[None], -self.fit.affine[own])
        # Smoothed by a pixel, since the result should not copy the aliasing.
        return seen[0], local_mean(seen - values, 1, weights).abs().mean((0, 1))
