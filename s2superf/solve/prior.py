"""Deblurring under the prior: few edges, each with one direction and one colour.

Slopes are (down or right, band, row, column). Spectra are the halves that `rfft2` gives.
"""

import torch
from torch import Tensor

from s2superf.solve.filters import frequencies, half, local_mean, shape_of, smooth

RELAXATION = 1.7
ROUNDING = 1e-4  # cycles per pixel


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


class Deblur:
    """Finds the canvas whose blur under `transfer` is near a given one, where that is trusted.

    It keeps the state of its ADMM, so that a few steps suffice when that one has changed little.
    """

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
        self.fine = height, width = shape_of(trust)
        transfer, trust = half(transfer), half(trust * transfer.square().mean(0))
        grid = half(frequencies((height // factor, width // factor), factor, trust.device))
        # A real image has no slope at the fine grid's Nyquist frequency, so that is left out.
        inside = (grid.abs() < factor / 2 - ROUNDING).all(0)
        # Central differences over one fine pixel, per input pixel.
        differences = (2 * factor * torch.sin(torch.pi * grid / factor) * inside)[:, None]
        inverse = inside / (trust + (penalty + ridge) * differences.square().sum(0) + 1e-12)
        self.gradient = 1j * differences
        self.data_share, self.prior_share = trust * inverse, -1j * differences * penalty * inverse
        self.unblur = transfer / (transfer.square() + 1e-12)
        self.colours, self.penalty = colours, penalty
        self.pull = torch.zeros((), device=trust.device)  # what the prior adds to the spectrum
        self.carried: Tensor | None = None

    def __call__(self, blurred: Tensor, strength: Tensor, steps: int) -> Tensor:
        """The canvas (band, fine row, fine column). `strength` may vary over the image."""
        target = torch.view_as_real(half(blurred) * self.unblur)
        data = torch.view_as_complex(torch.tensordot(self.colours, target, 1)) * self.data_share
        threshold = strength / self.penalty
        for _ in range(steps):
            slopes = self._image((data + self.pull) * self.gradient)
            if self.carried is not None:
                slopes = torch.add(self.carried, slopes, alpha=RELAXATION)
            edges = _shrunk(slopes, threshold)
            self.carried = torch.add(slopes, edges, alpha=-RELAXATION)
            down, right = torch.fft.rfft2(torch.lerp(slopes, edges, 2), norm="forward")
            self.pull = torch.addcmul(down * self.prior_share[0], right, self.prior_share[1])
        return torch.tensordot(self.colours.T, self._image(data + self.pull), 1)

    def _image(self, spectrum: Tensor) -> Tensor:
        return torch.fft.irfft2(spectrum, s=self.fine, norm="forward")


def _structure_tensor(slopes: Tensor) -> Tensor:
    """(3, row, column), summed over the bands: energy, and its parts at twice the slope's angle."""
    down, right = (slopes * slopes).sum(1)
    return torch.stack([down + right, down - right, 2 * (slopes[0] * slopes[1]).sum(0)])


def _along_edges(slopes: Tensor, threshold: Tensor) -> Tensor:
    """Soft-threshold along the axes of the local structure tensor."""
    energy, cos, sin = smooth(_structure_tensor(slopes), 0.5)
    bias = torch.addcmul(cos * cos, sin, sin).clamp_min(1e-30).sqrt()
    eigenvalues = torch.stack([energy + bias, energy - bias]).clamp_min(2e-20)
    across, along = (0.5 - (threshold * 0.5**0.5) * eigenvalues.rsqrt()).clamp_min(0)
    mean, turn = across + along, (across - along) / bias
    cos, sin = cos * turn, sin * turn
    from_down, from_right = torch.stack([mean + cos, sin, sin, mean - cos]).unflatten(0, (2, 2, 1))
    return torch.addcmul(from_down * slopes[0], from_right, slopes[1])


def _shrunk(slopes: Tensor, threshold: Tensor) -> Tensor:
    """Along the edges, and then once more in the weaker colours."""
    slopes = _along_edges(slopes, threshold)
    down, right = slopes[:, :-1]
    size = smooth(torch.addcmul(down * down, right, right), 1).clamp_min(1e-20)
    slopes[:, :-1] *= (1 - threshold * size.rsqrt()).clamp_min(0)
    return slopes
