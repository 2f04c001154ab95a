"""Sensor models: how a frame blurs and samples the canvas."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from s2superf.solve.filters import gaussian
from s2superf.solve.lattice import Lattice, unknown_lattice

LATTICE_STEP = 1.2  # of many dates
BLURRED_STEP = 1.5  # times that of pooled pixels, since a blur leaves weaker aliases
PIXEL_VARIANCE, LEAST_VARIANCE = 1 / 12, 1e-6  # squared pixels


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
        return LATTICE_STEP / (1 + 3 / dates)  # the aliases of few dates do not average out


@dataclass(frozen=True)
class PooledPixels:
    """The paper's sensor: each pixel is the mean of `factor` x `factor` fine ones."""

    factor: int
    blur: tuple[float, ...] = ()  # as for `Sentinel2`, with the pixel's area; the paper has none

    @property
    def optics(self) -> list[float]:
        """Each band's Gaussian before the pooling."""
        return [max(sigma**2 - PIXEL_VARIANCE, LEAST_VARIANCE) ** 0.5 for sigma in self.blur]

    def transfer(self, frequency: Tensor) -> Tensor:
        pooling = (torch.sinc(frequency) / torch.sinc(frequency / self.factor)).prod(0)
        return torch.stack([pooling * gaussian(frequency, sigma) for sigma in self.optics or [0]])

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
