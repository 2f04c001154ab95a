"""The decoder's networks: convolutions and rectifiers on the input's grid, with no biases.

Without biases, an answer is exactly proportional to its clues. So ground without contrast gets no
pattern, and faint ground is treated as bold ground is.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad, pixel_shuffle, pixel_unshuffle, softplus

from s2superf.solve.decoder.clues import CLUES, CONTRAST, FINE_CLUES
from s2superf.solve.decoder.coarse_clues import COARSE_CLUES, COARSE_FINE_CLUES
from s2superf.solve.decoder.spline import DEVIATION_KNOTS, KNOTS, Spline

FINE_WIDTH, WIDER_WIDTH, COARSE_WIDTH = 64, 96, 32  # channels
BRANCH_GAIN, EXIT_GAIN = 0.3, 0.02  # of the first weights, so that training starts near no change


class Convolution(nn.Module):
    """Its kernel is kept as a matrix, which is the form that the optimiser works on."""

    def __init__(self, inputs: int, outputs: int, side: int = 3, gain: float = 1) -> None:
        super().__init__()
        self.side, fan = side, inputs * side**2
        self.weight = nn.Parameter(torch.randn(outputs, fan) * gain / fan**0.5)

    def forward(self, features: Tensor) -> Tensor:
        kernel = self.weight.unflatten(1, (self.side, self.side, -1)).permute(0, 3, 1, 2)
        return conv2d(features, kernel.to(features.dtype), padding=self.side // 2)


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (
            Convolution(width, width),
            Convolution(width, width, gain=BRANCH_GAIN),
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.second(self.first(features).relu_()).add_(features)


class Wider(nn.Module):
    """Blocks at half the resolution, which see far enough to tell that an edge is straight."""

    def __init__(self, outer: int, width: int, depth: int) -> None:
        super().__init__()
        self.down = Convolution(4 * outer, width, 1)
        self.blocks = nn.Sequential(*(Residual(width) for _ in range(depth)))
        self.up = Convolution(width, 4 * outer, 1, gain=BRANCH_GAIN)

    def forward(self, features: Tensor) -> Tensor:
        rows, columns = features.shape[-2:]
        even = pad(features, (0, columns % 2, 0, rows % 2)) if (rows | columns) % 2 else features
        wide = self.up(self.blocks(self.down(pixel_unshuffle(even, 2))))
        return features + pixel_shuffle(wide, 2)[..., :rows, :columns]


class Network(nn.Module):
    def __init__(
        self, clues: int, fine_clues: int, bands: int, width: int, body: list[nn.Module]
    ) -> None:
        """The last `fine_clues` of the `clues` are images on the canvas's grid."""
        super().__init__()
        self.fine_clues = fine_clues
        self.parts = [bands * knots**2 for knots in (KNOTS, DEVIATION_KNOTS, 1)]
        self.entry = Convolution(clues, width)
        self.body = nn.Sequential(*body)
        self.exit = Convolution(width, sum(self.parts), gain=EXIT_GAIN)

    def forward(self, clues: Tensor) -> Spline:
        """The correction to the linear estimate. `clues` is (image, clue, row, column)."""
        features = self.entry(clues.contiguous(memory_format=torch.channels_last))
        output = self.exit(self.body(features)).to(
            torch.float32, memory_format=torch.contiguous_format
        )
        correction, spread, coarsening = output.split(self.parts, 1)
        unit = clues[:, CONTRAST, None].float()
        return Spline(
            pixel_shuffle(correction, KNOTS),
            pixel_shuffle(unit * softplus(spread / unit - 1), DEVIATION_KNOTS),
            -torch.sigmoid(coarsening / unit),
        )


def fine_network() -> Network:
    """For the four 10 m bands together."""
    body: list[nn.Module] = [Residual(FINE_WIDTH) for _ in range(2)]
    body += [Wider(FINE_WIDTH, WIDER_WIDTH, 3), *(Residual(FINE_WIDTH) for _ in range(3))]
    return Network(CLUES, FINE_CLUES, 4, FINE_WIDTH, body)


def coarse_network() -> Network:
    """For any one 20 m band."""
    body: list[nn.Module] = [Residual(COARSE_WIDTH) for _ in range(2)]
    return Network(COARSE_CLUES, COARSE_FINE_CLUES, 1, COARSE_WIDTH, body)
