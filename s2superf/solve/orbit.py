"""The frames of one orbit, predicted from the blurred canvas and projected back onto it.

A frame is a sum of parts, each a filtered copy of the canvas read at the frame's shifted pixels:
the plain image; its slope, which carries the affine's linear terms to first order; and four
aliases, each times its local phase.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from s2superf.solve.filters import (
    TAU,
    Shape,
    frequencies,
    local_mean,
    reflected,
    shape_of,
    summed_products,
)
from s2superf.solve.lattice import Lattice, PhaseTracker, Vectors
from s2superf.solve.likelihood import Likelihood, passband
from s2superf.solve.sensor import Sampler, from_blocks, to_blocks

CPU_DATES_AT_ONCE = 2  # their parts stay in the processor's cache


class Filters(NamedTuple):
    """As `to_blocks` arranges them, except `trust`."""

    fitting: Tensor
    predicting: Tensor
    projecting: Tensor
    trust: Tensor  # how strongly a frame constrains each frequency of the blurred canvas


@lru_cache(4)
def _filters(
    vectors: Vectors | None, shape: Shape, factor: int, change_blur: float, device: torch.device
) -> Filters:
    """Most tiles of a site share them."""
    grid = frequencies(shape, factor, device)
    moved, parts = [grid], torch.ones_like(grid[:1])
    if vectors:
        lattice = Lattice(
            torch.tensor(vectors).to(device, non_blocking=True), grid.new_ones(2), vectors
        )
        along, across = lattice.vectors[..., None, None]
        moved += [grid + k for k in (along, across, along + across, along - across)]
        parts = torch.stack(list(map(lattice.interpolator, moved)))
    whitened = parts * torch.stack([passband(f, change_blur) for f in moved])
    slope = TAU * (1j * grid[0] - grid[1])

    def with_slope(plain: Tensor, rest: Tensor) -> Tensor:
        filters = torch.cat([plain[:1] + 0j, rest[:1] * slope, rest[1:] + 0j])
        return to_blocks(filters[:, None], factor)

    aliases = whitened[1:].square().sum(0)
    return Filters(
        with_slope(parts, whitened),
        with_slope(parts, parts),
        to_blocks(whitened[:, None] + 0j, factor),
        whitened[0].square() + aliases + reflected(aliases),
    )


class Orbit:
    def __init__(
        self,
        values: Tensor,
        weights: Tensor,
        lattice: Lattice | None,
        likelihood: Likelihood,
        factor: int,
    ) -> None:
        self.values, self.weights, self.likelihood = values, weights, likelihood
        self.shape, self.factor = shape_of(values), factor
        self.tracker = PhaseTracker(lattice, self.shape) if lattice else None
        # Per date, 1 and then twice the four phases: each alias stands for its mirror image too.
        self.multipliers: dict[int, Tensor] = {}  # by each group's first date
        self.fitting, self.predicting, self.projecting, self.trust = _filters(
            lattice.numbers if lattice else None,
            self.shape,
            factor,
            likelihood.change_blur,
            values.device,
        )

    def compare(
        self, blurred: Tensor, shifts: Tensor, warps: Tensor, aliases: int
    ) -> tuple[Tensor, Tensor]:
        """Update the phases; return whitened residuals and slopes, (date, band, row, column).

        `blurred` is the spectrum of the blurred canvas, and `warps` (date, 1, row, column) the
        displacement beyond `shifts`, as row + i column. Only so many `aliases` are modelled.
        """
        residuals, slopes = [], []
        for dates, parts in self._parts(blurred, self.fitting[:, : 2 + aliases], shifts):
            weights = self.weights[dates]
            rest = self.likelihood.residuals(self.values[dates], parts[:, 0].real, weights)
            rest = rest - weights * _dot(parts[:, 1], warps[dates])
            if self.tracker:
                self._track(self.tracker, dates, rest, parts[:, 2:])
                rest = rest - weights * self._aliasing(dates, parts[:, 2:])
            residuals.append(rest)
            slopes.append(parts[:, 1].clone())
        return torch.cat(residuals), torch.cat(slopes)

    def back_project(self, residuals: Tensor, shifts: Tensor) -> Tensor:
        """The spectrum of the change to the blurred canvas that these residuals ask for."""
        total = None
        for dates in self._groups():
            samples = residuals[dates, None].to(torch.complex64)
            if self.tracker:
                samples = samples * self.multipliers[dates.start]
            total = Sampler(shifts[dates], self.shape, self.factor).spread(samples, total)
        assert total is not None
        filters = self.projecting[:, : total.shape[1]]  # the first pass has fewer parts
        spectrum = from_blocks(summed_products(total, filters, 1), self.factor)
        return (spectrum.conj() + reflected(spectrum)) / 2

    def predict(self, blurred: Tensor, shifts: Tensor, warps: Tensor) -> Tensor:
        """Whole frames (date, band, row, column), before each date's gain."""
        frames = []
        for dates, parts in self._parts(blurred, self.predicting, shifts):
            frame = parts[:, 0].real + _dot(parts[:, 1], warps[dates])
            if self.tracker:
                frame = frame + self._aliasing(dates, parts[:, 2:])
            frames.append(frame)
        return torch.cat(frames)

    def _groups(self) -> list[slice]:
        count = len(self.values)
        size = CPU_DATES_AT_ONCE if self.values.is_cpu and self.tracker else count
        return [slice(first, first + size) for first in range(0, count, size)]

    def _parts(
        self, blurred: Tensor, filters: Tensor, shifts: Tensor
    ) -> Iterator[tuple[slice, Tensor]]:
        spectra = to_blocks(blurred[None], self.factor) * filters
        for dates in self._groups():
            yield dates, Sampler(shifts[dates], self.shape, self.factor).read(spectra)

    def _track(self, tracker: PhaseTracker, dates: slice, rest: Tensor, aliases: Tensor) -> None:
        """Judge each of the two main aliases against what all the other parts leave."""
        weights, unexplained = self.weights[dates], rest[:, None]
        if dates.start in self.multipliers:
            known = self.multipliers[dates.start][:, 1 : 1 + aliases.shape[1]]
            each = (aliases[:, : known.shape[1]] * known).real * weights[:, None]
            rest = rest - each.sum(1)
            unexplained = rest[:, None] + each[:, :2]
        precision = 2 * weights / (local_mean(rest * rest, 2, weights) + self.likelihood.floor)
        along, across = tracker(aliases[:, :2], unexplained * precision[:, None]).unbind(1)
        along, one = 2 * along, along.new_ones(()).expand_as(along)
        multipliers = [one, along, 2 * across]
        if aliases.shape[1] > 2:
            multipliers += [along * across, along * across.conj()]
        self.multipliers[dates.start] = torch.stack(multipliers, 1)

    def _aliasing(self, dates: slice, aliases: Tensor) -> Tensor:
        return summed_products(
            aliases, self.multipliers[dates.start][:, 1 : 1 + aliases.shape[1]], 1
        ).real


def _dot(slopes: Tensor, warps: Tensor) -> Tensor:
    return (slopes * warps.conj()).real
