"""The linear estimate of the 20 m bands: their own frames, with edges from the 10 m bands."""

from typing import NamedTuple

import torch
from torch import Tensor

from s2superf.solve.align import to_canvas_grid
from s2superf.solve.borrowing import lent, local_slopes
from s2superf.solve.filters import (
    cropped,
    fast_shape,
    frequencies,
    gaussian,
    inpainted,
    pooled,
    resampled,
    shape_of,
    wrapped,
)

CELL = 2  # input pixels along a 20 m pixel's side
PRESENT, LEAST_PRESENT = 0.4, 0.1  # shares of a cell: to count as seen, and to divide by
WIENER = 0.02  # the noise's share of the power, in undoing a band's own blur
SLOPES = (1.5, 1e-3, 1e-7)  # the window, ridge and least variance of `local_slopes`


class Coarse(NamedTuple):
    borrowed: Tensor  # (band, fine row, fine column): detail that the guide lends
    own: Tensor  # the same shape: all that the band shows besides
    slopes: Tensor  # (band, guide band, 20 m row, 20 m column)


def dated_cells(coarse: Tensor, weights: Tensor, affine: Tensor, shares: Tensor) -> Tensor:
    """(band, 20 m row, 20 m column), aligned, and put together from the dates as `shares` says.

    `coarse` is (date, band, row, column): the 20 m bands, repeated 2 x 2, or NaN.
    """
    present = weights * coarse.isfinite().all(1, keepdim=True)
    whole, coarse = (pooled(present, CELL) > PRESENT).float(), coarse.nan_to_num() * present
    cells = pooled(coarse, CELL) / pooled(present, CELL).clamp_min(LEAST_PRESENT)
    aligned = to_canvas_grid(inpainted(cells, whole), affine * affine.new_tensor([1 / CELL, 1, 1]))
    shares = pooled(shares, CELL)
    covered = shares.sum(0)
    return inpainted((aligned * shares).sum(0) / (covered + 1e-9), covered.clamp_max(1))


def sharpen_coarse(cells: Tensor, guide: Tensor, blur: tuple[float, ...]) -> Coarse:
    """Carry `cells` (band, row, column) onto the grid of `guide`, a whole number of times finer.

    `blur` is each band's Gaussian sigma, in its own pixels. How a band's texture follows the
    guide's is found locally at the coarse scale, and assumed to hold at the finer ones.
    """
    size, fine = shape_of(cells), shape_of(guide)
    factor, shape = fine[1] // size[1], fast_shape(size)
    cells, guide = wrapped(cells, shape), wrapped(guide, (shape[0] * factor, shape[1] * factor))
    fine_grid, grid = (frequencies(shape, n, cells.device) for n in (factor, 1))
    bands: dict[int, tuple[Tensor, ...]] = {}
    for sigma in set(blur):
        alike = [band for band, own in enumerate(blur) if own == sigma]
        transfer, contrast = gaussian(fine_grid, sigma), gaussian(grid, sigma)
        unblur = (1 + WIENER) * contrast / (contrast.square() + WIENER)
        seen = observed(guide, transfer, factor)
        slopes = local_slopes(cells[alike], seen, *SLOPES)
        borrowed = lent(slopes, guide - resampled(seen, 1, factor, unblur))
        own = resampled(cells[alike] - observed(borrowed, transfer, factor), 1, factor, unblur)
        parts = cropped(borrowed, fine), cropped(own, fine), cropped(slopes, size)
        bands |= dict(zip(alike, zip(*parts, strict=True), strict=True))
    return Coarse(*map(torch.stack, zip(*(bands[n] for n in sorted(bands)), strict=True)))


def observed(image: Tensor, transfer: Tensor, factor: int) -> Tensor:
    """Blurred, and read at the coarse pixels' centres, aliasing included."""
    # A grid one step finer has odd `factor`, hence a sample on each centre.
    odd = factor + 1 - factor % 2
    return resampled(image, factor, odd, transfer)[..., odd // 2 :: odd, odd // 2 :: odd]
