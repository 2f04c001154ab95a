"""What the decoder is told about each 20 m band. The rules of `clues` hold here too."""

import torch
from torch import Tensor
from torch.nn.functional import pixel_unshuffle

from s2superf.solve.borrowing import lent
from s2superf.solve.coarse import sharpen_coarse
from s2superf.solve.decoder.clues import FACTOR, NEAR, local_contrast
from s2superf.solve.decoder.spline import DEVIATION_KNOTS, Spline, knots_of, rasterised
from s2superf.solve.filters import local_mean, pooled

COARSE_CLUES, COARSE_FINE_CLUES = 16, 12


def coarse_clues(cells: Tensor, blur: tuple[float, ...], guide: Spline) -> tuple[Tensor, Tensor]:
    """The clues (band, clue, row, column), and the knots of the linear estimate.

    `cells` and `blur` are as for `sharpen_coarse`, and `guide` is the decoded 10 m bands.
    """
    canvas = rasterised(guide.knots, FACTOR)
    borrowed, own, slopes = sharpen_coarse(cells, canvas, blur)
    _, detail, contrast = local_contrast(borrowed + own)
    unexplained = own - local_mean(own, NEAR * FACTOR)
    misfit = local_mean(pooled(unexplained.square(), FACTOR), NEAR).sqrt()
    # The guide's own errors come along: added up if its bands err alike, and less if they do not.
    doubt = pooled(guide.spread, DEVIATION_KNOTS)
    alike, apart = lent(slopes, doubt).abs(), lent(slopes.square(), doubt.square()).sqrt()
    brightness = canvas.mean(0) - local_mean(canvas.mean(0), FACTOR)
    fine = torch.stack([detail, 2 * unexplained, brightness.expand_as(own)], 1)
    clues = [torch.stack([contrast, 2 * misfit, alike, apart], 1), pixel_unshuffle(fine, FACTOR)]
    finest = lent(slopes, guide.knots - knots_of(canvas, FACTOR))
    return torch.cat(clues, 1), knots_of(borrowed + own, FACTOR) + finest
