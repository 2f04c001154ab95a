"""Where real scenes deserve less belief than drawn ones, the decoder is held back.

These constants are set by hand, and none of them sharpens the image.
"""

import torch
from torch import Tensor

from s2superf.solve.dated import Dated
from s2superf.solve.decoder.clues import FACTOR, NEAR, Clues, local_contrast
from s2superf.solve.decoder.spline import KNOTS
from s2superf.solve.filters import local_mean, pooled, shape_of, stretched
from s2superf.solve.fit import DARK

# In a real town, other dates confirm the canvas's detail, and not what one date adds to it. There
# the network is shown only this share of a residual. The image keeps all of it, less sharpened.
BUSY_BELIEF = 0.3
BUSY = 5.0  # lasting detail, in variances of the noise, that busy ground has all around
FLATTEST = BUSY / 10  # so that no one flat spot decides
AROUND = 4  # pixels
# Drawn edges are crisper than real ones, so the network takes some of the ground's own softness
# for blur. This share of the finest contrast is held back, since too much makes halos.
HELD_BACK = 0.15
HELD_BACK_BELOW = 0.6  # pixels: the sigma of the blur that would take that contrast away
BELOW_BLACK = 0.005  # reflectance; atmospheric correction can leave so much

FOAM_BLUR = 0.3  # pixels
PASSING = 0.25  # of the local contrast: where the residual is that large, it does not last
SHORE = 0.1  # the range of (green - NIR) / (green + NIR) within which land turns to water
GREEN, NIR = 1, 3


def belief(clues: Clues) -> Tensor:
    """(1, row, column), for `Clues.of`."""
    detail = local_mean(pooled(clues.lasting_detail.square().mean(0, keepdim=True), FACTOR), 1)
    # A harmonic mean, which any flat ground nearby pulls down.
    flatness = local_mean(BUSY / (detail + FLATTEST), AROUND)
    return 1 - (1 - BUSY_BELIEF) / (1 + flatness**4)


def softened(knots: Tensor, dated: Dated) -> Tensor:
    """Besides `HELD_BACK`: foam would get the outline of a roof, which no date has seen."""
    foam = stretched(_foam(dated), shape_of(knots))
    knots = torch.lerp(knots, local_mean(knots, FOAM_BLUR * KNOTS), foam)
    return torch.lerp(knots, local_mean(knots, HELD_BACK_BELOW * KNOTS), HELD_BACK)


def not_below_black(knots: Tensor) -> Tensor:
    """Beside a glint, a small share of its contrast is more than the shade next to it has."""
    level = local_mean(pooled(knots, KNOTS), 1)
    return knots.maximum(stretched(level.clamp_max(0) - BELOW_BLACK, shape_of(knots)))


def _foam(dated: Dated) -> Tensor:
    """(row, column) from 0 to 1: water whose contrast is the date's own, unlike a pier's."""
    contrast = local_contrast(dated.canvas)[2].square().mean(0)
    change = local_mean(dated.residual.square().mean(0), NEAR)
    green, nir = local_mean(pooled(dated.canvas[[GREEN, NIR]], FACTOR), 1).clamp_min(0)
    water = (0.5 + (green - nir) / (green + nir + 2 * DARK) / SHORE).clamp(0, 1)
    return water * (change / (PASSING**2 * contrast)).clamp_max(1)
