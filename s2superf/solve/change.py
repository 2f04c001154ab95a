"""Keep the ground's change out of the aliases.

Whatever differs between dates is unfolded as if it were an alias, and a dozen phases do not
average it away: a track whose verges grow turns into beads, and a drying field into ripples.
Unlike an alias, such change looks like the lasting texture, or like the change of the dates
before and after.
"""

import torch
from torch import Tensor

from s2superf.solve.filters import likeness, shifted, summed_products
from s2superf.solve.likelihood import Likelihood

WINDOW = 1.1  # pixels within which the change is one multiple of what it looks like


class Growth:
    def __init__(
        self,
        likelihood: Likelihood,
        weights: Tensor,
        shifts: Tensor,
        order: Tensor,
        fusing: Tensor,
    ) -> None:
        """`order` has each frame's place in time. `fusing` is `weights`, less withheld dates."""
        self.weights, self.floor = weights, likelihood.floor
        self.texture = shifted(likelihood.texture[None], shifts) * weights
        self.texture_energy = likeness(self.texture, self.texture, WINDOW) + self.floor
        places = order.argsort().argsort()
        self.adjacent = ((places[:, None] - places).abs() == 1) * fusing.amax((1, 2, 3))

    def removed_from(self, residuals: Tensor, shares: Tensor) -> Tensor:
        """Residuals (date, band, row, column) with the same mean under `shares` as before."""
        contrast = likeness(residuals, self.texture, WINDOW) / self.texture_energy
        rest = torch.addcmul(residuals, self.texture, contrast, value=-1)
        own = torch.addcmul(rest, self.weights, summed_products(rest, shares, 0), value=-1)
        beside = torch.tensordot(self.adjacent, own, 1).mul_(self.weights)
        # Among very few dates, the others are just this one's opposite. That is no likeness.
        alike = likeness(own, beside, WINDOW).clamp_min(0) / (
            likeness(beside, beside, WINDOW) + self.floor
        )
        rest = rest.sub_(beside.mul_(alike))
        lost = summed_products(residuals, shares, 0) - summed_products(rest, shares, 0)
        return torch.addcmul(rest, self.weights, lost)
