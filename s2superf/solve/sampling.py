"""Read a canvas at the shifted pixels of many frames, through its spectrum, and the transpose."""

from typing import NamedTuple

import torch
from torch import Tensor

from s2superf.solve.filters import TAU, Shape, frequencies, plane_wave, summed_products


class Sampler:
    """Exactly, for any spectrum.

    Reading at whole pixels folds the spectrum's factor² blocks onto one, which for all frames
    together is one small matrix product.
    """

    def __init__(self, shifts: Tensor, shape: Shape, factor: int) -> None:
        grid, shifts = frequencies(shape, factor, shifts.device), _from_first_pixel(shifts, factor)
        self.ramps = plane_wave(shifts, grid[:, : shape[0], : shape[1]])
        self.folds = plane_wave(shifts, grid[:, :: shape[0], :: shape[1]]).flatten(1)

    def read(self, spectra: Tensor) -> Tensor:
        """Complex (date, part, band, row, column), from spectra as `to_blocks` arranges them."""
        folded = torch.tensordot(self.folds, spectra, 1).mul_(self.ramps[:, None, None])
        return torch.fft.ifft2(folded, norm="forward")

    def spread(self, samples: Tensor) -> Tensor:
        """The transpose of `read`, divided by the number of pixels."""
        folded = torch.fft.ifft2(samples, norm="forward").mul_(self.ramps[:, None, None])
        return torch.tensordot(self.folds.T / folded.shape[-2:].numel(), folded, 1)


def to_blocks(spectrum: Tensor, factor: int) -> Tensor:
    """(..., factor x rows, factor x columns) as (factor², ..., rows, columns)."""
    split = spectrum.unflatten(-1, (factor, -1)).unflatten(-3, (factor, -1))
    return split.movedim((-4, -2), (0, 1)).flatten(0, 1).contiguous()


def from_blocks(blocks: Tensor, factor: int) -> Tensor:
    split = blocks.unflatten(0, (factor, factor)).movedim((0, 1), (-4, -2))
    return split.flatten(-2).flatten(-3, -2)


class Windows(NamedTuple):
    """For parts that each lie within a square of one cycle per pixel, and so need no folding."""

    rows: Tensor  # (part, row, 1) frequencies, in the order of the frames' own FFT grid
    columns: Tensor  # (part, 1, column)
    places: Tensor  # (part, row, column) in the canvas's flattened spectrum
    factor: int

    @classmethod
    def around(cls, middles: Tensor, shape: Shape, factor: int) -> "Windows":
        """`middles` is (part, 2). A square is moved as far as the canvas's spectrum requires."""
        middles, axes = middles.clamp((1 - factor) / 2, (factor - 1) / 2), []
        for middle, size in zip(middles.T, shape, strict=True):
            own = torch.fft.fftfreq(size, device=middles.device)
            axes.append(own + (middle[:, None] - own - 0.5).ceil())
        row, column = (
            (axis * size).round().long() % (size * factor)
            for axis, size in zip(axes, shape, strict=True)
        )
        places = row[:, :, None] * shape[1] * factor + column[:, None]
        return cls(axes[0][:, :, None], axes[1][:, None], places, factor)

    def cut(self, spectrum: Tensor) -> Tensor:
        """(part, band, row, column), from the canvas's (band, fine row, fine column)."""
        flat = spectrum.flatten(1)
        cuts = [flat.gather(1, places.flatten().expand(len(flat), -1)) for places in self.places]
        return torch.stack(cuts).unflatten(2, self.places.shape[1:])

    def pasted(self, cuts: Tensor, spectrum: Tensor) -> Tensor:
        """The transpose of `cut`, added to a spectrum. By parts, so a GPU repeats it exactly."""
        flat = spectrum.flatten(1).clone()
        for places, cut in zip(self.places, cuts, strict=True):
            flat.scatter_add_(1, places.flatten().expand(len(flat), -1), cut.flatten(1))
        return flat.view_as(spectrum)

    def read(self, cuts: Tensor, shifts: Tensor) -> Tensor:
        """As `Sampler.read`."""
        return torch.fft.ifft2(cuts * self._ramps(shifts), norm="forward")

    def spread(self, samples: Tensor, shifts: Tensor) -> Tensor:
        """As `Sampler.spread`."""
        ramps = self._ramps(shifts, 1 / samples.shape[-2:].numel())
        return summed_products(torch.fft.ifft2(samples, norm="forward"), ramps, 0)

    def _ramps(self, shifts: Tensor, gain: float = 1) -> Tensor:
        """(date, part, 1, row, column)."""
        down, right = 1j * TAU * _from_first_pixel(shifts, self.factor).T[..., None, None, None]
        return (gain * torch.exp(down * self.rows) * torch.exp(right * self.columns))[:, :, None]


def _from_first_pixel(shifts: Tensor, factor: int) -> Tensor:
    """Of the canvas, whose centre is not that of the frames' first."""
    return shifts + (0.5 - 0.5 / factor)
