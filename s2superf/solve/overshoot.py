"""Deblurring overshoots beside edges, in each band by its own amount, which gives false NDVI.

`blurred` is the result under the sensor's blur, on a grid `factor` times finer than the input.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from s2superf.solve.filters import pooled, shape_of, stretched
from s2superf.solve.fit import DARK

RED, NIR = 0, 3
DARKEST = 0.35  # of the darkest input pixel nearby; real ground is seldom darker
NARROWING = 3.0  # a line of 4 m stands out so much more than its blurred self
SLACK = 0.03  # the share by which any bound may be passed
BARE = 1.4  # NIR over red, of bare soil


def bounded(image: Tensor, blurred: Tensor, factor: int, busy: Tensor) -> Tensor:
    """Within the range of the input pixels nearby, except as far as they hint at a line or a spot.

    `image` may be on any grid. `busy` (row, column) is 1 in towns, whose detail leaves no hint.
    """
    level, shape = pooled(blurred, factor), shape_of(image)
    highest, lowest = _highest(level), _lowest(level)
    peaks = _highest(level - _highest(_highest(_lowest(lowest))))
    dips = _highest(_lowest(_lowest(_highest(highest))) - level)
    ceiling = highest + NARROWING * peaks + (SLACK + 3 * busy) * highest.abs()
    room = NARROWING * dips + (SLACK + busy) * lowest.abs()
    floor = lowest - room.minimum((1 - DARKEST) * lowest.abs())
    image = image.clamp(stretched(floor, shape), stretched(ceiling, shape))

    # Between plants, sharpening may uncover bare soil, but nothing darker in NIR than that.
    ratio = _lowest((level[NIR] / level[RED].clamp_min(DARK / 10))[None])[0].clamp(0, BARE)
    least = image[RED] * stretched((1 - SLACK) * ratio * (1 - busy), shape)
    image[NIR] = torch.where(least > DARK, image[NIR].maximum(least), image[NIR])
    return image


def _highest(image: Tensor) -> Tensor:
    """Of each 3 x 3 pixels."""
    image = pad(image, (1, 1, 1, 1), "replicate")
    rows = image[:, :-2].maximum(image[:, 1:-1]).maximum(image[:, 2:])
    return rows[..., :-2].maximum(rows[..., 1:-1]).maximum(rows[..., 2:])


def _lowest(image: Tensor) -> Tensor:
    return -_highest(-image)
