"""Detail that one image lends to another, where their coarser textures go together."""

import torch
from torch import Tensor

from s2superf.solve.filters import cropped, local_mean, pooled, shape_of, stretched

TEXTURE = 0.7  # pixels; what a blur of this takes away is compared
PULL = 0.5  # weight of the wider window
WIDE_CELL, WIDE_WINDOW = 4, 1.5  # of those wider surroundings, in cells and then in their own


def local_slopes(
    bands: Tensor, guide: Tensor, window: float, ridge: float, least: float, cell: int = 1
) -> Tensor:
    """(band, guide band, row, column): a ridge regression, drawn toward that of a wider window.

    It is solved once per square of `cell` pixels, and `window` counts those. The ridge is a share
    of the guide's variance, and the variance `least` besides.
    """
    count, both = len(guide), torch.cat([guide, bands])
    texture = both - local_mean(both, TEXTURE)
    products = pooled(texture[:count, None] * texture, cell)
    wide = stretched(local_mean(pooled(products, WIDE_CELL), WIDE_WINDOW), shape_of(products))
    moments = (local_mean(products, window) + PULL * wide).permute(2, 3, 0, 1)
    normal, target = moments[..., :count], moments[..., count:]
    damping = ridge * normal.diagonal(dim1=-2, dim2=-1).sum(-1) + least
    normal = normal + damping[..., None, None] * torch.eye(count, device=guide.device)
    slopes = torch.linalg.solve_ex(normal, target).result.permute(3, 2, 0, 1)
    return cropped(stretched(slopes, shape_of(slopes, cell)), shape_of(guide))


def lent(slopes: Tensor, detail: Tensor) -> Tensor:
    """What the guide's `detail` (guide band, fine row, fine column) is in each of the bands."""
    return torch.stack([(stretched(own, shape_of(detail)) * detail).sum(0) for own in slopes])
