"""Deblurring under the prior: few edges, each with one direction and one colour.

Gradients are complex numbers here, row slope + i column slope, so that one FFT gives both.
"""

import torch
from torch import Tensor

from s2superf.solve.filters import frequencies, local_mean, power, reflected, shape_of, smooth

RELAXATION = 1.5


def principal_colours(image: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The rotation (band, band) that decorrelates an image's texture, and that texture's contrast.

    The strongest colour comes last.
    """
    texture = ((image - local_mean(image, 2, weights)) * weights).flatten(1)
    covariance = texture @ texture.T / (weights.square().sum() + 1)
    variances, colours = torch.linalg.eigh(covariance)
    return colours.T, variances.sum().clamp_min(1e-10).sqrt()


def gradient_filter(frequency: Tensor, factor: int) -> Tensor:
    """Central differences over one fine pixel, per input pixel.

    A real image has no slope at the fine grid's Nyquist frequency, so that frequency is left out.
    """
    inside = (frequency.abs() < factor / 2 - 1e-4).all(0)
    rows, columns = 2 * factor * torch.sin(torch.pi * frequency / factor) * inside
    return 1j * rows - columns


class Deblur:
    """ADMM for min |blurred - transfer * field|² weighted by `trust`, plus the prior.

    It keeps its state, so that a few steps suffice when the input has changed only a little.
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
        height, width = shape_of(trust)
        grid = frequencies((height // factor, width // factor), factor, trust.device)
        self.gradient = gradient_filter(grid, factor)
        inside = (grid.abs() < factor / 2 - 1e-4).all(0)
        trust = trust * transfer.square().mean(0) * inside
        inverse = 1 / (trust + (penalty + ridge) * power(self.gradient) + 1e-12)
        self.unblur = transfer / (transfer.square() + 1e-12)
        self.data_share = trust * inverse
        self.prior_share = self.gradient.conj() * (penalty * inverse / 2)
        self.colours, self.penalty = colours.to(torch.complex64), penalty
        self.edges: Tensor | None = None
        self.excess = self.pull = torch.zeros((), device=trust.device)

    def __call__(self, blurred: Tensor, strength: Tensor, steps: int) -> Tensor:
        """Spectra (band, fine row, fine column) in and out; `strength` may vary over the image."""
        data = torch.tensordot(self.colours, blurred * self.unblur, 1) * self.data_share
        threshold = strength / self.penalty
        for _ in range(steps):
            slopes = torch.fft.ifft2((data + self.pull) * self.gradient, norm="forward")
            if self.edges is not None:
                slopes = torch.lerp(self.edges, slopes, RELAXATION) + self.excess
            self.edges = _shrunk(slopes, threshold)
            self.excess = slopes - self.edges
            pull = torch.fft.fft2(self.edges - self.excess, norm="forward") * self.prior_share
            self.pull = pull + reflected(pull).conj()
        return torch.tensordot(self.colours.T, data + self.pull, 1)


def structure_tensor(slopes: Tensor) -> Tensor:
    """(3, row, column), summed over the bands: energy, and its parts at twice the slope's angle."""
    squares = (slopes * slopes).sum(0)
    return torch.stack([power(slopes).sum(0), squares.real, squares.imag])


def along_edges(slopes: Tensor, threshold: Tensor) -> Tensor:
    """Soft-threshold along the axes of the local structure tensor."""
    energy, cos, sin = smooth(structure_tensor(slopes), 0.5)
    bias = (cos.square() + sin.square() + 1e-30).sqrt()
    eigenvalues = torch.stack([energy + bias, energy - bias]).clamp_min(1e-20) / 2
    across, along = (1 - threshold * eigenvalues.rsqrt()).clamp_min(0) / 2
    turn = (across - along) / bias
    return slopes * (across + along) + slopes.conj() * torch.complex(cos * turn, sin * turn)


def _shrunk(slopes: Tensor, threshold: Tensor) -> Tensor:
    """Along the edges, and then once more in the weaker colours."""
    slopes = along_edges(slopes, threshold)
    chroma = slopes[:-1]
    kept = (1 - threshold * (smooth(power(chroma), 1) + 1e-20).rsqrt()).clamp_min(0)
    return torch.cat([chroma * kept, slopes[-1:]])
