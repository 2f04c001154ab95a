"""What the decoder is told about one date's 10 m bands, as channels on the input's grid.

Every clue is a contrast in reflectance. What has no unit is multiplied by the local contrast, so
the network sees the same thing, only fainter, when the ground's contrast is lower. The plain
factors bring the clues to about one size.

The weights were trained on these values: a change here needs new ones, and one in the fit may.
"""

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d, pixel_unshuffle

from s2superf.solve.borrowing import lent, local_slopes
from s2superf.solve.calibration import Calibration
from s2superf.solve.dated import Dated, Timeline
from s2superf.solve.filters import (
    cropped,
    fast_shape,
    filtered,
    frequencies,
    likeness,
    local_mean,
    pooled,
    shape_of,
    stretched,
    summed_products,
    wrapped,
)
from s2superf.solve.fit import DARK, PLAUSIBLE_GAINS, Fit
from s2superf.solve.sensor import Sentinel2

CLUES = 80
CONTRAST = 0  # the channel that holds the local contrast itself
FINE_CLUES = 32  # the last ones: images on the canvas's grid, with a pixel's quarters as channels
FACTOR = Sentinel2.factor
NEAR = 1.5  # pixels: the Gaussian window of all that is called local
LEAST_CONTRAST = 2e-4  # reflectance
FLOOR_CELL = 4  # pixels; the darkest ground is looked for in 3 x 3 such cells
RINGS, RING_WIDTH = (0.2, 0.35, 0.5, 0.65, 0.8), 0.07  # cycles per pixel
USUAL_FALL = 0.4  # of the energy's logarithm, from one ring to the next
WIDE_CELL = 4  # pixels; sharpness is judged over a few such cells
VISIBLE_AND_NIR = slice(None, None, 3)  # red stands for the three visible bands
DETAIL_BLUR, SCATTER_BLUR, FLOOR_BLUR = 0.6, 0.7, 0.6  # pixels
UNSEEN_PRECISION = 1e3  # of ground that no date shows
SLOPES = (1, 0.02, 0.1)  # the window, ridge and least variance of `local_slopes`
FEW_VOTES = 0.1  # below which the other dates' word fades
# These only bring each clue to about the size of the contrast, and to a mean of 0.
USUAL_FEWNESS, DOUBT_SIZE, GAIN_SIZE, RESIDUAL_SIZE, KIN_SIZE, UNFITTED_SIZE = 0.7, 24, 16, 5, 8, 20
WIDE_FALL_SIZE, NEAR_FALL_SIZE = 1.5, 0.7


class Clues:
    """Of any date of one fit."""

    def __init__(self, timeline: Timeline, fit: Fit, calibration: Calibration) -> None:
        self.timeline, residuals = timeline, timeline.residuals
        self.noise = residuals.new_tensor(calibration.noise)[:, None, None]
        self.energies = self._likeness(residuals, residuals) + 1
        lasting = fit.canvas / self.noise
        self.lasting = pooled(local_mean(lasting, FACTOR * 0.5), FACTOR)
        self.lasting_detail = lasting - local_mean(lasting, FACTOR * DETAIL_BLUR)

        # The dates, weighted as in the fit: what they still ask of the canvas, and how they differ.
        precision = 1 / fit.variance
        self.shares = precision / (precision.sum(0) + 1)
        relative = residuals / timeline.gains.clamp(*PLAUSIBLE_GAINS)
        self.unfitted = summed_products(relative, self.shares, 0)
        self.scatter = local_mean((self.shares * relative.square()).sum(0), SCATTER_BLUR).sqrt()
        self.doubt = (precision.sum(0) + UNSEEN_PRECISION).rsqrt()
        few = local_mean((precision > 0).sum(0).float(), 1).clamp_min(1).rsqrt()
        lattice = torch.tensordot(fit.lattice, self.shares, 1)
        resampled = torch.full_like(few, calibration.resampled)
        self.circumstances = torch.cat(
            [2 * few - USUAL_FEWNESS, lattice - 0.5, resampled, *_sharpness(fit.canvas)]
        )

    def of(self, dated: Dated, belief: Tensor | float = 1) -> Tensor:
        """(clue, row, column). `belief` is the share of the date's residual that they show."""
        image = pooled(dated.canvas, FACTOR)
        level, detail, contrasts = local_contrast(dated.canvas)
        contrast = contrasts.square().mean(0, keepdim=True).sqrt()
        kin, kinship = self._kin(dated)
        gain = dated.gain.clamp(*PLAUSIBLE_GAINS)
        own_share = (dated.shares * self.shares).sum(0).sqrt()
        brightness = (level.clamp_min(0) + DARK).log() / 2 + 1
        room = 2 * torch.tanh((level - _floor(image)).clamp_min(0) / (4 * contrast))
        unitless = [brightness, self.circumstances, own_share, kinship, dated.filled, room]
        # An edge that lasts has another height on this date, and may show in other bands.
        slopes = local_slopes(dated.residual, self.lasting, *SLOPES, cell=2)
        fine = torch.cat([detail, 4 * lent(slopes, self.lasting_detail)])
        return torch.cat(
            [
                contrast,
                contrasts[VISIBLE_AND_NIR] - contrast,
                contrast * torch.cat(unitless),
                (2 * self.noise[VISIBLE_AND_NIR]).minimum(4 * contrast),
                (DOUBT_SIZE * self.doubt).minimum(4 * contrast),
                4 * self.scatter * gain,
                GAIN_SIZE * (dated.gain - local_mean(dated.gain, 1)) * (level + DARK) / gain,
                RESIDUAL_SIZE * belief * dated.residual,
                KIN_SIZE * belief * kin,
                UNFITTED_SIZE * self.unfitted * gain,
                pixel_unshuffle(fine, FACTOR),
            ]
        )

    def _kin(self, dated: Dated) -> tuple[Tensor, Tensor]:
        """The date's residual as the other dates tell it, and from 0 to 1 how much they tell.

        A border between two crops or a shadow shows on many dates, with another strength on each.
        Those dates give its shape without this one's noise and aliasing.
        """
        residuals = self.timeline.residuals
        shared = self._likeness(residuals, dated.residual)
        own = self._likeness(dated.residual, dated.residual) + 1
        slopes = shared / self.energies
        votes = slopes * shared / own * (1 - dated.shares) * self.timeline.weights
        total = votes.sum(0)
        return summed_products(residuals, votes * slopes, 0) / (total + FEW_VOTES), total / (
            total + 2
        )

    def _likeness(self, one: Tensor, other: Tensor) -> Tensor:
        """Local inner products (..., 1, row, column), in units of the noise."""
        return likeness(one, other / self.noise.square(), NEAR)


def local_contrast(canvas: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each band's local level, its detail about that on the canvas's grid, and that one's size."""
    level = local_mean(pooled(canvas, FACTOR), NEAR)
    detail = canvas - stretched(level, shape_of(canvas))
    energy = local_mean(pooled(detail.square(), FACTOR), NEAR)
    return level, detail, (energy + LEAST_CONTRAST**2).sqrt()


def _sharpness(canvas: Tensor) -> tuple[Tensor, Tensor]:
    """How the canvas's contrast falls from each band of frequencies to the next: around, and here.

    Over a wide window, that tells the optics' blur from the ground's own softness. Close by, fine
    contrast without any coarser is the fit's ripple, and no detail.
    """
    shape = fast_shape(shape_of(pooled(canvas, FACTOR)))
    grid = frequencies(shape, FACTOR, canvas.device)
    radius, middles = grid.square().sum(0).sqrt(), grid.new_tensor(RINGS)[:, None, None, None]
    # Scaled so that ground whose amplitude falls as 1 / frequency fills them about evenly.
    rings = torch.exp(-0.5 * ((radius - middles) / RING_WIDTH) ** 2) * middles.sqrt()
    visible_and_nir = torch.stack([canvas[:3].mean(0), canvas[3] / 2])
    passed = cropped(filtered(wrapped(visible_and_nir, shape_of(grid)), rings), shape_of(canvas))
    energies = pooled(passed.square().sum(1), FACTOR) + (LEAST_CONTRAST / 4) ** 2
    near = local_mean(energies, 2)
    # Bold ground counts for more than faint, but one bright roof does not decide alone.
    wide = local_mean(pooled(energies / near.mean(0).sqrt(), WIDE_CELL), 2)
    wide = cropped(stretched(wide, shape_of(wide, WIDE_CELL)), shape_of(near))
    return WIDE_FALL_SIZE * (wide.log().diff(dim=0) + USUAL_FALL), NEAR_FALL_SIZE * near.log().diff(
        dim=0
    )


def _floor(image: Tensor) -> Tensor:
    """The darkest ground around. Under haze nothing is much darker, whatever its neighbours."""
    cells = max_pool2d(-local_mean(image, FLOOR_BLUR), FLOOR_CELL, ceil_mode=True)
    darkest = -max_pool2d(cells, 3, 1, 1)
    return cropped(stretched(darkest, shape_of(darkest, FLOOR_CELL)), shape_of(image))
