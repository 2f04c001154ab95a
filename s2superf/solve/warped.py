"""Frames that may be turned or tilted against the canvas, as a hand-held camera's are.

Resampling a frame would destroy its aliasing. So each pixel keeps its own value, in the nearest
place of the canvas's grid, and the canvas is read where that pixel really lay.
"""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from s2superf.solve.filters import TAU, frequencies, positions, shape_of
from s2superf.solve.likelihood import Likelihood, passband


class Warped:
    """It stands in for an `Orbit`. `offsets` (date, 2, row, column) are in pixels."""

    def __init__(
        self, values: Tensor, weights: Tensor, offsets: Tensor, likelihood: Likelihood, factor: int
    ) -> None:
        self.values, self.weights, self.likelihood = values, weights, likelihood
        self.shape, self.fine = shape_of(values), shape_of(values, factor)
        self.places = self.grid = positions(self.shape, values.device) + offsets
        grid = frequencies(self.shape, factor, values.device)
        self.passband = passband(grid, likelihood.change_blur)
        self.trust, self.slope = (
            self.passband.square(),
            self.passband * TAU * (1j * grid[0] - grid[1]),
        )

    def compare(self, blurred: Tensor, shifts: Tensor, warps: Tensor) -> tuple[Tensor, Tensor]:
        predicted = self.predict(blurred, shifts, warps)
        slopes = torch.fft.ifft2(blurred * self.slope, norm="forward")
        down, right = self._read(torch.cat([slopes.real, slopes.imag]), "bilinear").chunk(2, 1)
        return self.likelihood.residuals(self.values, predicted, self.weights), torch.complex(
            down, right
        )

    def predict(self, blurred: Tensor, shifts: Tensor, warps: Tensor) -> Tensor:
        rows, columns = (
            self.places + shifts[..., None, None] + torch.cat([warps.real, warps.imag], 1)
        ).unbind(1)
        self.grid = torch.stack([columns * 2 / self.shape[1], rows * 2 / self.shape[0]], -1)
        return self._read(torch.fft.ifft2(blurred, norm="forward").real.contiguous(), "bicubic")

    def back_project(self, residuals: Tensor, shifts: Tensor) -> Tensor:
        """Through the places of the last prediction. Bilinear will do for a mere direction."""
        blank = residuals.new_zeros(residuals.shape[1], *self.fine)
        _, transposed = torch.func.vjp(lambda image: self._read(image, "bilinear"), blank)[:2]
        return (
            torch.fft.fft2(transposed(residuals)[0])
            * self.passband
            / (self.shape[0] * self.shape[1])
        )

    def _read(self, image: Tensor, mode: str) -> Tensor:
        """(date, band, row, column)."""
        read = grid_sample(image[None], self.grid.flatten(0, 1)[None], mode, "border", False)
        return read[0].unflatten(1, (len(self.values), -1)).transpose(0, 1)
