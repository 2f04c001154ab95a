"""The frames of one orbit, predicted from the blurred canvas and projected back onto it.

A frame is a sum of parts, each a filtered copy of the canvas read at the frame's shifted pixels:
the plain image; its slope, which carries the affine's linear terms to first order; and four
aliases, each times its local phase.
"""

from collections.abc import Iterator
from functools import lru_cache, reduce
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
from s2superf.solve.sampling import Sampler, Windows, from_blocks, to_blocks

CPU_DATES_AT_ONCE = 2  # their parts stay in the processor's cache
# Times its vector. The blur leaves an alias under 0.1% of its energy outside that window.
WINDOW_MIDDLE = -0.55


class Filters(NamedTuple):
    whole: Tensor  # of the plain image and its slope, as `to_blocks` arranges them
    aliases: Tensor  # (alias, 1, row, column), within their windows


class Model(NamedTuple):
    windows: Windows
    fitting: Filters
    predicting: Filters
    projecting: Filters  # without the slope
    trust: Tensor  # how strongly a frame constrains each frequency of the blurred canvas


@lru_cache(8)
def _model(
    vectors: Vectors | None, shape: Shape, factor: int, change_blur: float, device: torch.device
) -> Model:
    """Most tiles of a site share one."""
    grid = frequencies(shape, factor, device)
    known = torch.tensor(vectors or ((0.0, 0.0),) * 2).to(device, non_blocking=True)
    along, across = known
    carriers = torch.stack([along, across, along + across, along - across])
    windows = Windows.around(WINDOW_MIDDLE * carriers, shape, factor)
    moved = [
        torch.stack(torch.broadcast_tensors(rows + k[0], columns + k[1]))
        for k, rows, columns in zip(carriers, windows.rows, windows.columns, strict=True)
    ]
    plain, aliases = torch.ones_like(grid[0]), grid.new_zeros(len(moved), 1, *shape)
    if vectors:
        lattice = Lattice(known, grid.new_ones(2), vectors)
        plain = lattice.interpolator(grid)
        aliases = torch.stack(list(map(lattice.interpolator, moved)))[:, None]
    passed = plain * passband(grid, change_blur)
    whitened = aliases * torch.stack([passband(f, change_blur) for f in moved])[:, None] + 0j
    slope = TAU * (1j * grid[0] - grid[1])

    def blocks(*parts: Tensor) -> Tensor:
        return to_blocks(torch.stack([part + 0j for part in parts])[:, None], factor)

    folded = windows.pasted(whitened.square(), torch.zeros_like(slope[None])).real[0]
    return Model(
        windows,
        Filters(blocks(plain, passed * slope), whitened),
        Filters(blocks(plain, plain * slope), aliases + 0j),
        Filters(blocks(passed), whitened),
        passed.square() + folded + reflected(folded),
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
        # Twice each alias's phase, since it stands for its mirror image too.
        self.multipliers: dict[int, Tensor] = {}  # by each group's first date
        vectors = lattice.numbers if lattice else None
        self.model = _model(vectors, self.shape, factor, likelihood.change_blur, values.device)
        self.trust = self.model.trust

    def compare(self, blurred: Tensor, shifts: Tensor, warps: Tensor) -> tuple[Tensor, Tensor]:
        """Update the phases; return whitened residuals and slopes, (date, band, row, column).

        `blurred` is the spectrum of the blurred canvas, and `warps` (date, 1, row, column) the
        displacement beyond `shifts`, as row + i column.
        """
        residuals, slopes = [], []
        for dates, plain, slope, aliases in self._parts(blurred, self.model.fitting, shifts):
            weights = self.weights[dates]
            rest = self.likelihood.residuals(self.values[dates], plain, weights)
            rest = torch.addcmul(rest, weights, _dot(slope, warps[dates]), value=-1)
            if self.tracker and aliases is not None:
                self._track(self.tracker, dates, rest, aliases)
                rest = torch.addcmul(rest, weights, self._aliasing(dates, aliases), value=-1)
            residuals.append(rest)
            slopes.append(slope)
        return torch.cat(residuals), torch.cat(slopes)

    def back_project(self, residuals: Tensor, shifts: Tensor) -> Tensor:
        """The spectrum of the change to the blurred canvas that these residuals ask for."""
        samples, filters = residuals[:, None].to(torch.complex64), self.model.projecting
        plain = Sampler(shifts, self.shape, self.factor).spread(samples) * filters.whole
        spectrum = from_blocks(plain[:, 0], self.factor)
        if self.tracker:
            windows = self.model.windows
            spread = (
                windows.spread(samples[dates] * self.multipliers[dates.start], shifts[dates])
                for dates in self._groups()
            )
            cuts = reduce(Tensor.add_, spread).mul_(filters.aliases)
            spectrum = windows.pasted(cuts, spectrum)
        return (spectrum.conj() + reflected(spectrum)) / 2

    def predict(self, blurred: Tensor, shifts: Tensor, warps: Tensor) -> Tensor:
        """Whole frames (date, band, row, column), before each date's gain."""
        frames = []
        for dates, plain, slope, aliases in self._parts(blurred, self.model.predicting, shifts):
            frame = plain + _dot(slope, warps[dates])
            frames.append(frame if aliases is None else frame + self._aliasing(dates, aliases))
        return torch.cat(frames)

    def _groups(self) -> list[slice]:
        return at_once(self.values) if self.tracker else [slice(0, None)]

    def _parts(
        self, blurred: Tensor, filters: Filters, shifts: Tensor
    ) -> Iterator[tuple[slice, Tensor, Tensor, Tensor | None]]:
        """Each group's plain images, their slopes and their aliases, if there is a lattice."""
        spectra = to_blocks(blurred[None], self.factor) * filters.whole
        windows = self.model.windows
        cuts = windows.cut(blurred).mul_(filters.aliases) if self.tracker else None
        for dates in self._groups():
            plain, slope = Sampler(shifts[dates], self.shape, self.factor).read(spectra).unbind(1)
            aliases = None if cuts is None else windows.read(cuts, shifts[dates])
            yield dates, plain.real, slope, aliases

    def _track(self, tracker: PhaseTracker, dates: slice, rest: Tensor, aliases: Tensor) -> None:
        """Judge each of the two main aliases against what all the other parts leave."""
        weights, unexplained = self.weights[dates], rest[:, None]
        if (known := self.multipliers.get(dates.start)) is not None:
            each = (aliases * known).real * weights[:, None]
            rest = reduce(torch.sub, each.unbind(1), rest)
            unexplained = rest[:, None] + each[:, :2]
        precision = 2 * weights / (local_mean(rest * rest, 2, weights) + self.likelihood.floor)
        along, across = tracker(aliases[:, :2], unexplained * precision[:, None]).unbind(1)
        along = 2 * along
        self.multipliers[dates.start] = torch.stack(
            [along, 2 * across, along * across, along * across.conj()], 1
        )

    def _aliasing(self, dates: slice, aliases: Tensor) -> Tensor:
        return summed_products(aliases, self.multipliers[dates.start], 1).real


def at_once(per_date: Tensor) -> list[slice]:
    """The groups in which to work through them."""
    size = CPU_DATES_AT_ONCE if per_date.is_cpu else len(per_date)
    return [slice(first, first + size) for first in range(0, len(per_date), size)]


def _dot(slopes: Tensor, warps: Tensor) -> Tensor:
    return (slopes * warps.conj()).real
