"""From clues to the date's field, with the weights that the package ships."""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from s2superf.solve.dated import Dated
from s2superf.solve.decoder.clues import FACTOR, Clues
from s2superf.solve.decoder.coarse_clues import coarse_clues
from s2superf.solve.decoder.network import coarse_network, fine_network
from s2superf.solve.decoder.restraint import belief, softened
from s2superf.solve.decoder.spline import Spline, knots_of
from s2superf.solve.decoder.weights import WEIGHTS
from s2superf.solve.precision import has_bfloat16


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine, self.coarse = fine_network(), coarse_network()

    def fine_bands(self, clues: Clues, dated: Dated) -> Spline:
        """Red, green, blue and NIR."""
        correction = Spline(
            *(part[0] for part in self.fine(_rounded(clues.of(dated, belief(clues))[None])))
        )
        knots = correction.knots + knots_of(dated.canvas, FACTOR)
        return correction._replace(knots=softened(knots, dated))

    def coarse_bands(self, cells: Tensor, blur: tuple[float, ...], guide: Spline) -> Spline:
        """The 20 m bands, as `coarse_clues` takes them."""
        clues, linear = coarse_clues(cells, blur, guide)
        correction = Spline(*(part[:, 0] for part in self.coarse(_rounded(clues))))
        return correction._replace(knots=correction.knots + linear)


def _rounded(clues: Tensor) -> Tensor:
    """To bfloat16, as in the training, on a processor that computes in it at twice the speed."""
    return clues.bfloat16() if clues.is_cpu and has_bfloat16() else clues


@cache
def shipped_decoder(device: torch.device) -> Decoder:
    decoder = Decoder().requires_grad_(False)
    with np.load(WEIGHTS) as arrays:
        decoder.load_state_dict({name: torch.tensor(arrays[name]) for name in decoder.state_dict()})
    return decoder.to(device)
