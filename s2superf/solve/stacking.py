"""A tile's frames, roughly aligned and made periodic: where every fit starts."""

from typing import NamedTuple

from torch import Tensor
from torch.nn.functional import pad

from s2superf.solve.filters import fast_shape, inpainted, shape_of, shifted, smooth, wrapped

FADE = 1.5  # pixels
LAST_RESORT = 1e-4  # the weight of a date under its own mask


class Stack(NamedTuple):
    """On a grid that is larger than the frames', toward the bottom and the right."""

    values: Tensor  # (date, band, row, column), with masked parts and the margin filled in
    weights: Tensor  # (date, 1, row, column)
    aligned: Tensor  # the values, with each date's shift undone


def stacked(values: Tensor, weights: Tensor, shifts: Tensor) -> Stack:
    values = wrapped(inpainted(values, weights), fast_shape(shape_of(values)))
    return Stack(values, padded_like(weights, values), shifted(values, -shifts))


def padded_like(image: Tensor, larger: Tensor) -> Tensor:
    return pad(
        image, (0, larger.shape[-1] - image.shape[-1], 0, larger.shape[-2] - image.shape[-2])
    )


def aligned_mean(aligned: Tensor, weights: Tensor) -> Tensor:
    """Dates fade out toward their masks, where they would otherwise leave steps in the mean."""
    soft = weights * smooth(weights, FADE).square().square()
    soft = soft + LAST_RESORT * weights.mean((2, 3), keepdim=True)
    return (aligned * soft).sum(0) / (soft.sum(0) + 1e-20)
