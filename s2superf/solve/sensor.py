"""Sensor models: how a frame blurs and samples the canvas."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from s2superf.solve.filters import Shape, frequencies, gaussian, plane_wave
from s2superf.solve.lattice import Lattice, unknown_lattice

POOLED_STEP = 1.3  # of many dates
BLURRED_STEP = 1.5  # times that, since a blur leaves weaker aliases


class Sensor(Protocol):
    @property
    def factor(self) -> int:
        """How many times finer than the frames the canvas must be; even."""

    def transfer(self, frequency: Tensor) -> Tensor:
        """(band, row, column) contrast left by the optics and the pixel's area."""

    def lattice(self, found: Lattice) -> Lattice | None:
        """The lattice to use for an orbit, or None if the frames' pixels are the detectors."""

    def stable_step(self, dates: Tensor) -> Tensor:
        """How much of the back-projected residual a pass may add without overshooting."""


@dataclass(frozen=True)
class Sentinel2:
    """A Gaussian blur, detectors on a turned lattice, and interpolation onto the map."""

    # Standard deviations in pixels for red, green, blue and NIR, from the measured contrast at the
    # Nyquist frequency. They leave under 1% at twice that frequency, so a factor of 2 holds all.
    blur: tuple[float, ...] = (0.54, 0.51, 0.49, 0.55)
    factor: int = 2
    use_lattice: bool = True  # False gives the plain model, which takes aliasing for noise

    def transfer(self, frequency: Tensor) -> Tensor:
        return torch.stack([gaussian(frequency, sigma) for sigma in self.blur])

    def lattice(self, found: Lattice) -> Lattice:
        return found if self.use_lattice else unknown_lattice(found.vectors.device)

    def stable_step(self, dates: Tensor) -> Tensor:
        return POOLED_STEP / (1 + 3 / dates)  # the aliases of few dates do not average out


@dataclass(frozen=True)
class PooledPixels:
    """The paper's sensor: each pixel is the mean of `factor` x `factor` fine ones."""

    factor: int

    def transfer(self, frequency: Tensor) -> Tensor:
        return (torch.sinc(frequency) / torch.sinc(frequency / self.factor)).prod(0)[None]

    def lattice(self, found: Lattice) -> None:
        return None

    def stable_step(self, dates: Tensor) -> Tensor:
        # The largest eigenvalue when `dates` random shifts each mix factor² frequencies.
        return (1 + self.factor / dates.sqrt()) ** -2


@dataclass(frozen=True)
class Camera:
    """Square pixels behind a lens whose Gaussian blur is `blur` pixels."""

    blur: float
    factor: int = 2  # a square pixel passes nothing at twice its Nyquist frequency

    def transfer(self, frequency: Tensor) -> Tensor:
        return (torch.sinc(frequency).prod(0) * gaussian(frequency, self.blur))[None]

    def lattice(self, found: Lattice) -> None:
        return None

    def stable_step(self, dates: Tensor) -> Tensor:
        return BLURRED_STEP * PooledPixels(self.factor).stable_step(dates)


class Sampler:
    """Reads a canvas at the shifted pixels of many frames, exactly, through its spectrum.

    Reading at whole pixels folds the spectrum's factor² blocks onto one, which for all frames
    together is one small matrix product.
    """

    def __init__(self, shifts: Tensor, shape: Shape, factor: int) -> None:
        grid = frequencies(shape, factor, shifts.device)
        from_first_fine_pixel = shifts + (0.5 - 0.5 / factor)
        self.factor = factor
        self.ramps = plane_wave(from_first_fine_pixel, grid[:, : shape[0], : shape[1]])
        self.folds = plane_wave(from_first_fine_pixel, grid[:, :: shape[0], :: shape[1]]).flatten(1)

    def read(self, spectra: Tensor) -> Tensor:
        """Complex (date, part, band, row, column), from spectra as `to_blocks` arranges them."""
        folded = torch.tensordot(self.folds, spectra, 1).mul_(self.ramps[:, None, None])
        return torch.fft.ifft2(folded, norm="forward")

    def spread(self, samples: Tensor, total: Tensor | None = None) -> Tensor:
        """The transpose of `read`, divided by the number of pixels, and added into `total`."""
        folded = torch.fft.ifft2(samples, norm="forward").mul_(self.ramps[:, None, None])
        folds = self.folds.T / folded.shape[-2:].numel()
        if total is None:
            return torch.tensordot(folds, folded, 1)
        return total.flatten(1).addmm_(folds, folded.flatten(1)).view_as(total)


def to_blocks(spectrum: Tensor, factor: int) -> Tensor:
    """(..., factor x rows, factor x columns) as (factor², ..., rows, columns)."""
    split = spectrum.unflatten(-1, (factor, -1)).unflatten(-3, (factor, -1))
    return split.movedim((-4, -2), (0, 1)).flatten(0, 1).contiguous()


def from_blocks(blocks: Tensor, factor: int) -> Tensor:
    split = blocks.unflatten(0, (factor, factor)).movedim((0, 1), (-4, -2))
    return split.flatten(-2).flatten(-3, -2)
