"""The 20 m bands on the fine grid: their own frames, with edges from the 10 m bands."""

import torch
from torch import Tensor

from s2superf.solve.filters import (
    cropped,
    fast_shape,
    frequencies,
    gaussian,
    local_mean,
    pooled,
    resampled,
    shape_of,
    stretched,
    wrapped,
)

WINDOW = 1.5  # coarse pixels
PULL = 0.5  # weight of the wider window
RIDGE = 1e-3


def sharpen_coarse(coarse: Tensor, guide: Tensor, blur: tuple[float, ...]) -> Tensor:
    """Carry `coarse` (band, row, column) onto the grid of `guide`, a whole number of times finer.

    `blur` is each coarse band's Gaussian sigma, in its own pixels. How a band's texture follows
    the guide's is learnt locally at the coarse scale, and assumed to hold at the finer ones.
    """
    size = shape_of(coarse)
    factor, shape = guide.shape[-1] // size[1], fast_shape(size)
    coarse, guide = wrapped(coarse, shape), wrapped(guide, (shape[0] * factor, shape[1] * factor))
    fine_grid, grid = (frequencies(shape, n, coarse.device) for n in (factor, 1))
    bands = []
    for band, sigma in zip(coarse, blur, strict=True):
        transfer = gaussian(fine_grid, sigma)
        contrast = gaussian(grid, sigma)
        unblur = 1.02 * contrast / (contrast.square() + 0.02)
        seen = observed(guide, transfer, factor)
        detail = guide - resampled(seen, 1, factor, unblur)
        slopes = stretched(_local_slopes(band, seen), shape_of(guide))
        borrowed = (slopes * detail).sum(0)
        own = band - observed(borrowed, transfer, factor)
        bands.append(borrowed + resampled(own, 1, factor, unblur))
    return cropped(torch.stack(bands), (size[0] * factor, size[1] * factor))


def observed(image: Tensor, transfer: Tensor, factor: int) -> Tensor:
    """Blurred, and read at the coarse pixels' centres, aliasing included."""
    # A grid one step finer has odd `factor`, hence a sample on each centre.
    odd = factor + 1 - factor % 2
    return resampled(image, factor, odd, transfer)[..., odd // 2 :: odd, odd // 2 :: odd]


def _local_slopes(band: Tensor, guide: Tensor) -> Tensor:
    """(guide band, row, column) ridge regression, drawn toward that of a wider window."""
    both = torch.cat([guide, band[None]])
    texture = both - local_mean(both, 0.7)
    products = texture[:-1, None] * texture[None]
    wide = stretched(local_mean(pooled(products, 4), 1.5), shape_of(band))
    moments = (local_mean(products, WINDOW) + PULL * wide).permute(2, 3, 0, 1)
    normal, target = moments[..., :-1], moments[..., -1]
    ridge = RIDGE * normal.diagonal(dim1=-2, dim2=-1).sum(-1) + 1e-7
    normal = normal + ridge[..., None, None] * torch.eye(len(guide), device=band.device)
    return torch.linalg.solve_ex(normal, target[..., None]).result[..., 0].permute(2, 0, 1)
