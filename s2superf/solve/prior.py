"""Deblurring under the prior: few edges, each with one direction and one colour.

Slopes are (down or right, band, row, column). Spectra are the halves that `rfft2` gives.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from s2superf.solve.filters import Shape, frequencies, half, local_mean, shape_of, smooth

RELAXATION = 1.5


def texture_covariance(image: Tensor, weights: Tensor) -> Tensor:
    """(band, band), of what is finer than a few pixels."""
    texture = ((image - local_mean(image, 2, weights)) * weights).flatten(1)
    return texture @ texture.T / (weights.square().sum() + 1)


def principal_colours(covariance: Tensor) -> tuple[Tensor, Tensor]:
    """The rotation (band, band) that decorrelates a texture, and that texture's contrast.

    The strongest colour comes last.
    """
    variances, colours = torch.linalg.eigh(covariance)
    return colours.T, variances.sum().clamp_min(1e-10).sqrt()


class EdgeFit:
    """ADMM for a canvas that is near a target's spectrum, and whose slopes a prior shrinks.

    It keeps its state, so that a few steps suffice when the target has changed only a little.
    """

    def __init__(
        self, shape: Shape, factor: int, trust: Tensor, penalty: float, ridge: float = 0
    ) -> None:
        """`trust` weighs each frequency of the target. `shape` counts input pixels."""
        grid = half(frequencies(shape, factor, trust.device))
        # A real image has no slope at the fine grid's Nyquist frequency, so that is left out.
        inside = (grid.abs() < factor / 2 - 1e-4).all(0)
        # Central differences over one fine pixel, per input pixel.
        differences = (2 * factor * torch.sin(torch.pi * grid / factor) * inside)[:, None]
        inverse = inside / (trust + (penalty + ridge) * differences.square().sum(0) + 1e-12)
        self.fine, self.gradient = (shape[0] * factor, shape[1] * factor), 1j * differences
        self.data_share, self.prior_share = trust * inverse, -1j * differences * penalty * inverse
        self.carried: Tensor | None = None

    def slopes(self, spectrum: Tensor) -> Tensor:
        return torch.fft.irfft2(spectrum * self.gradient, s=self.fine, norm="forward")

    def pull(self, slopes: Tensor) -> Tensor:
        """What the prior adds to the spectrum `target * data_share`, to get these slopes."""
        down, right = torch.fft.rfft2(slopes, norm="forward")
        return torch.addcmul(down * self.prior_share[0], right, self.prior_share[1])

    def wanted(self, slopes: Tensor, shrunk: Callable[[Tensor], Tensor]) -> Tensor:
        """One step: from the canvas's slopes, those that the next canvas should have."""
        if self.carried is not None:
            slopes = torch.add(self.carried, slopes, alpha=RELAXATION)
        edges = shrunk(slopes)
        self.carried = torch.add(slopes, edges, alpha=-RELAXATION)
        return torch.lerp(slopes, edges, 2)


class Deblur:
    """Finds the canvas whose blur under `transfer` is near a given one, where that is trusted."""

    def __init__(
        self,
        transfer: Tensor,
        trust: Tensor,
        colours: Tensor,
        factor: int,
        *,
        penalty: float,
        ridge: float,
    ) -> None:
        """`transfer` and `trust` are on the full FFT grid."""
        height, width = shape_of(trust)
        transfer, trust = half(transfer), half(trust * transfer.square().mean(0))
        self.fit = EdgeFit((height // factor, width // factor), factor, trust, penalty, ridge)
        self.unblur = transfer / (transfer.square() + 1e-12)
        self.colours, self.penalty = colours, penalty
        self.pull = torch.zeros((), device=trust.device)

    def __call__(self, blurred: Tensor, strength: Tensor, steps: int) -> Tensor:
        """The canvas (band, fine row, fine column). `strength` may vary over the image."""
        target = torch.view_as_real(half(blurred) * self.unblur)
        data = torch.view_as_complex(torch.tensordot(self.colours, target, 1)) * self.fit.data_share
        threshold = strength / self.penalty
        for _ in range(steps):
            slopes = self.fit.slopes(data + self.pull)
            self.pull = self.fit.pull(self.fit.wanted(slopes, lambda x: _shrunk(x, threshold)))
        canvas = torch.fft.irfft2(data + self.pull, s=self.fit.fine, norm="forward")
        return torch.tensordot(self.colours.T, canvas, 1)


def structure_tensor(slopes: Tensor) -> Tensor:
    """(3, row, column), summed over the bands: energy, and its parts at twice the slope's angle."""
    down, right = (slopes * slopes).sum(1)
    return torch.stack([down + right, down - right, 2 * (slopes[0] * slopes[1]).sum(0)])


def along_edges(slopes: Tensor, threshold: Tensor) -> Tensor:
    """Soft-threshold along the axes of the local structure tensor."""
    energy, cos, sin = smooth(structure_tensor(slopes), 0.5)
    bias = torch.addcmul(cos * cos, sin, sin).clamp_min(1e-30).sqrt()
    eigenvalues = torch.stack([energy + bias, energy - bias]).clamp_min(2e-20)
    across, along = (0.5 - (threshold * 0.5**0.5) * eigenvalues.rsqrt()).clamp_min(0)
    mean, turn = across + along, (across - along) / bias
    cos, sin = cos * turn, sin * turn
    from_down, from_right = torch.stack([mean + cos, sin, sin, mean - cos]).unflatten(0, (2, 2, 1))
    return torch.addcmul(from_down * slopes[0], from_right, slopes[1])


def squared(slopes: Tensor) -> Tensor:
    """(band, row, column)."""
    return torch.addcmul(slopes[0] * slopes[0], slopes[1], slopes[1])


def _shrunk(slopes: Tensor, threshold: Tensor) -> Tensor:
    """Along the edges, and then once more in the weaker colours."""
    slopes = along_edges(slopes, threshold)
    size = smooth(squared(slopes[:, :-1]), 1).clamp_min(1e-20)
    slopes[:, :-1] *= (1 - threshold * size.rsqrt()).clamp_min(0)
    return slopes
