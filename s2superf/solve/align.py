"""Each frame's affine alignment.

An affine is (2, 3): pixel p of the frame shows the canvas at p + affine @ (1, row, column), with
row and column counted from the middle of the image.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from s2superf.solve.filters import (
    Shape,
    local_mean,
    pooled,
    positions,
    shape_of,
    smooth,
    summed_products,
)
from s2superf.solve.fit import DARK

# Prior standard deviations of the shift (pixels) and of the linear terms. They only decide
# where the ground has too little texture to.
SHIFT_SPREAD, LINEAR_SPREAD = 0.5, 1e-3
LOCATED = 0.05  # pixels: the deviation at which a frame counts half toward the mean position
STAGES = ((1.0, 2), (0.6, 2))  # of registration: the blur in cells, and the steps
BACKGROUND = 1.5  # cells, beyond which brightness is no texture
RIM_FADING = 8  # the power that takes the weight from a mask's rim
SMOOTHED_AREA = 12  # cells per squared sigma, which give one independent residual
GAINS = (0.3, 3)  # of a frame's texture, at least and at most


def affine_basis(shape: Shape, device: torch.device) -> Tensor:
    """(3, row, column): 1, row and column."""
    grid = positions(shape, device)
    return torch.cat([torch.ones_like(grid[:1]), grid])


def displacement(affine: Tensor, basis: Tensor) -> Tensor:
    """(date, 2, row, column), in pixels."""
    return torch.einsum("tij,jhw->tihw", affine, basis)


def warps(affine: Tensor, basis: Tensor) -> Tensor:
    """The same as (date, 1, row, column) complex numbers: row + i column."""
    return torch.complex(*displacement(affine, basis).split(1, 1))


def to_canvas_grid(frames: Tensor, affine: Tensor) -> Tensor:
    """Undo the alignment by bicubic interpolation: for guesses and masks, never for the fit."""
    shape = shape_of(frames)
    basis = affine_basis(shape, frames.device)
    row, column = (basis[1:] - displacement(affine, basis)).unbind(1)
    grid = torch.stack([column * 2 / shape[1], row * 2 / shape[0]], -1)
    return grid_sample(frames, grid, "bicubic", "border", align_corners=False)


def gauss_newton(
    affine: Tensor, slopes: Sequence[Tensor], residuals: Tensor, precision: Tensor, basis: Tensor
) -> tuple[Tensor, Tensor]:
    """One step for every frame: the new affines, and the variances (date,) of their shifts.

    `residuals` and `precision` are (date, band, row, column). `slopes` is the canvas's gradient
    there, along the rows and along the columns.
    """
    down, right = slopes[0] * precision, slopes[1] * precision
    pairs = (down, slopes[0]), (down, slopes[1]), (right, slopes[1])
    moments = torch.stack([summed_products(*pair, -3) for pair in pairs], 1).flatten(2)
    moments = moments @ (basis[:, None] * basis).flatten(0, 1).flatten(1).T
    yy, yx, xx = moments.unflatten(2, (3, 3)).unbind(1)
    hessian = torch.cat([torch.cat([yy, yx], 2), torch.cat([yx, xx], 2)], 1)
    pulls = torch.stack([summed_products(slope, residuals, 1) for slope in (down, right)], 1)
    gradient = (pulls.flatten(2) @ basis.flatten(1).T).flatten(1)

    is_shift = torch.arange(2 * 3, device=affine.device) % 3 == 0
    prior = torch.where(is_shift, SHIFT_SPREAD, LINEAR_SPREAD) ** -2
    covariance = torch.linalg.inv_ex((hessian + prior.diag()).double()).inverse.float()
    step = covariance @ (gradient - prior * affine.flatten(1))[..., None]
    return affine + step.view(-1, 2, 3), covariance[:, 0, 0] + covariance[:, 3, 3]


def mostly_colour(change: Tensor, colours: Tensor, kept: float) -> Tensor:
    """With only `kept` of its mere brightness. `colours` (band, row, column) has unit length.

    Shadows move with the season, and would pull a date a tenth of a pixel off. They leave the
    ratios of the bands alone.
    """
    brightness = summed_products(change, colours, -3).unsqueeze(-3)
    return torch.addcmul(change, colours, brightness, value=kept - 1)


def centred(affine: Tensor, variances: Tensor, former: Tensor | None = None) -> Tensor:
    """The mean over the frames that could be located becomes 0, or that of `former` affines."""
    located = ((variances < SHIFT_SPREAD**2) / (1 + (variances / LOCATED**2) ** 2))[:, None, None]
    apart = affine if former is None else affine - former
    return affine - (apart * located).sum(0) / (located.sum() + 1e-12)


def register(values: Tensor, weights: Tensor) -> Tensor:
    """First affines (date, 2, 3), from frequencies too low to be aliased. Good to 2 pixels."""
    brightness = (values.clamp_min(0) + DARK).log().mean(1, keepdim=True)
    affine = values.new_zeros(len(values), 2, 3)
    # On cells of 2 x 2 pixels, which hold those frequencies at a quarter of the cost.
    brightness, weights = pooled(brightness * weights, 2), pooled(weights, 2)
    brightness, basis = (
        brightness / (weights + 1e-6),
        affine_basis(shape_of(weights), values.device),
    )
    for sigma, steps in STAGES:
        texture = local_mean(brightness, sigma, weights) - local_mean(
            brightness, BACKGROUND, weights
        )
        inside = smooth(weights, sigma) ** RIM_FADING
        # Neighbouring residuals are alike after smoothing, so only some count as evidence.
        independent = 1 / (SMOOTHED_AREA * sigma**2)
        for _ in range(steps):
            aligned = to_canvas_grid(texture, affine)
            mean = (aligned * inside).sum(0) / (inside.sum(0) + 1e-6)
            gain = _total(aligned * mean * inside) / (_total(mean * mean * inside) + 1e-9)
            residuals = aligned / gain.clamp(*GAINS) - mean
            squares = residuals.square()
            typical = _total(squares * inside) / (_total(inside) + 1e-6) + 1e-8
            precision = independent * inside / (0.5 * typical + 0.5 * smooth(squares, 1))
            slopes = torch.gradient(mean, dim=(-2, -1))
            affine = centred(*gauss_newton(affine, slopes, residuals, precision, basis))
    return torch.cat([2 * affine[:, :, :1], affine[:, :, 1:]], 2)


def _total(image: Tensor) -> Tensor:
    return image.sum((-2, -1), keepdim=True)
