"""SuperF as published (Jyhne et al., arXiv 2512.09115): one neural field, fitted by AdamW."""

import math
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, linear

from s2superf.solve.batching import POINTS_PER_STRIP
from s2superf.solve.descent import (
    AdamW,
    Descent,
    Parameters,
    date_weights,
    gnll,
    linear_layer,
)
from s2superf.solve.filters import REACH, smooth
from s2superf.solve.fit import Fit, Frames, Loss
from s2superf.solve.sensor import PooledPixels

FREQUENCIES = 128
WIDTH = 256
TRUNK = ("first", "second", "third")
SPREAD = 10 / 256  # of the Fourier frequencies, in cycles per output pixel
STRIP_PER_MARGIN = 8  # at least, or a blur's margins would be most of the work
LEARNING_RATE, WEIGHT_DECAY = 2e-3, 0.05
LEAST_SPREAD = 1e-4  # reflectance


class FourierField:
    """The shared decoder, and each frame's pose, gain, offset and variances."""

    def __init__(
        self, values: Tensor, sensor: PooledPixels, free: Tensor, generator: torch.Generator
    ) -> None:
        """`free` (date,) is 0 for the base frame, whose pose and colours stay."""
        dates, bands, self.height, self.width = values.shape
        self.scale, self.free, self.device = sensor.factor, free, values.device
        self.blur = [self.scale * sigma for sigma in sensor.optics]
        self.margin = math.ceil(REACH * max(self.blur, default=0))
        # Coordinates are fractions of the longer side, so that a rotation stays a rotation.
        self.side = max(self.height, self.width)
        self.centre = torch.tensor([self.height, self.width]).to(self.device) / (2 * self.side)
        spread = 2 * math.pi * SPREAD * self.scale * self.side
        self.frequencies = spread * torch.randn(2, FREQUENCIES, generator=generator).to(self.device)
        start: Parameters = {}
        for name, inputs in zip(TRUNK, (2 * FREQUENCIES, WIDTH, WIDTH), strict=True):
            start |= linear_layer(name, inputs, WIDTH, generator)
        start |= linear_layer("colour", WIDTH, bands, generator)
        self.names = [list(start) for _ in range(dates)]  # of what each date's step moves
        for date, names in enumerate(self.names):
            own = linear_layer(f"variance {date}", WIDTH, bands, generator) | {
                f"pose {date}": torch.zeros(3),  # row shift, column shift, angle
                f"gain {date}": torch.ones(bands, 1, 1),
                f"offset {date}": torch.zeros(bands, 1, 1),
            }
            names += own
            start |= own
        self.first = {name: one.to(self.device) for name, one in start.items()}

    def pose(self, parameters: Parameters, date: int) -> tuple[Tensor, Tensor]:
        """The shift and the rotation."""
        pose = parameters[f"pose {date}"] * self.free[date]
        cos, sin = pose[2].cos(), pose[2].sin()
        return pose[:2], torch.stack([cos, -sin, sin, cos]).view(2, 2)

    def affine(self, parameters: Parameters, date: int) -> Tensor:
        shift, rotation = self.pose(parameters, date)
        linear = rotation - torch.eye(2, device=self.device)
        return torch.cat([shift[:, None] * self.side, linear], 1)

    def strips(self) -> list[slice]:
        rows = POINTS_PER_STRIP.get(self.device.type, 0) // (self.width * self.scale**2)
        rows = max(1, rows, STRIP_PER_MARGIN * self.margin // self.scale)
        return [slice(top, min(top + rows, self.height)) for top in range(0, self.height, rows)]

    def decoded(
        self, parameters: Parameters, date: int, rows: slice, margin: int = 0
    ) -> tuple[Tensor, Tensor]:
        """Colour and log-variance, each (band, fine row, fine column), under some input rows."""
        scale, (shift, rotation) = self.scale, self.pose(parameters, date)
        y, x = (
            torch.arange(first * scale - margin, last * scale + margin, device=self.device)
            for first, last in ((rows.start, rows.stop), (0, self.width))
        )
        points = torch.cartesian_prod(y, x).add(0.5) / (scale * self.side) - self.centre
        angles = (points @ rotation.T + shift + self.centre) @ self.frequencies
        features = torch.cat([angles.sin(), angles.cos()], 1)
        for name in TRUNK:
            features = _through(parameters, name, features).relu_()
        colour, log_variance = (
            _through(parameters, name, features).T.reshape(-1, len(y), len(x))
            for name in ("colour", f"variance {date}")
        )
        return colour, log_variance

    def sensed(self, parameters: Parameters, date: int, rows: slice) -> tuple[Tensor, Tensor]:
        """The same on the frame's own pixels."""
        colour, log_variance = self.decoded(parameters, date, rows, self.margin)
        if self.blur:
            colour = torch.stack(list(map(smooth, colour, self.blur)))
        inner = slice(self.margin, -self.margin or None)
        colour, log_variance = (
            avg_pool2d(part[:, inner, inner], self.scale) for part in (colour, log_variance)
        )
        return colour, log_variance

    def coloured(self, parameters: Parameters, date: int, colour: Tensor) -> Tensor:
        own = colour * parameters[f"gain {date}"] + parameters[f"offset {date}"]
        return torch.lerp(colour, own, self.free[date])


def fit_paper(
    frames: Frames,
    sensor: PooledPixels,
    descent: Descent,
    loss: Loss = "gnll",
    base: int = 0,
    fused: Tensor | None = None,
) -> Fit:
    """Fit a canvas in the position and colours of the frame `base`, or else of the clearest."""
    values, weights = frames.values, frames.weights
    total = weights.sum((2, 3), keepdim=True).clamp_min(1)
    means = (values * weights).sum((2, 3), keepdim=True) / total
    spreads = (((values - means).square() * weights).sum((2, 3), keepdim=True) / total).sqrt()
    spreads = spreads.clamp_min(LEAST_SPREAD)
    targets = (values - means) / spreads
    heard = weights * date_weights(values, fused)[:, None, None, None]

    clear, dates = heard.sum((1, 2, 3)), range(len(values))
    fixed = torch.where(clear[base] < clear.max() / 2, clear.argmax(), base)[None]
    generator = descent.generator()
    free = (torch.arange(len(values), device=values.device) != fixed).float()
    model = FourierField(values, sensor, free, generator)
    optimiser = AdamW(model.first, descent, lambda name: LEARNING_RATE, WEIGHT_DECAY)

    def cost(date: int, rows: slice, parameters: Parameters) -> Tensor:
        colour, log_variance = model.sensed(parameters, date, rows)
        residuals = model.coloured(parameters, date, colour) - targets[date, :, rows]
        costs = residuals.square() if loss == "mse" else gnll(residuals, log_variance)
        return (costs * heard[date, :, rows]).sum() / values[date].numel()

    for date in descent.turns(len(values), generator):
        optimiser.step(model.names[date], (partial(cost, date, rows) for rows in model.strips()))

    fitted, strips = optimiser.parameters, model.strips()
    sensed = [
        torch.cat([torch.stack(model.sensed(fitted, date, rows)) for rows in strips], 2)
        for date in dates
    ]
    predicted, log_variances = torch.stack(sensed, 1)
    if loss == "mse":  # its variances were never fitted
        shown = torch.stack([model.coloured(fitted, date, predicted[date]) for date in dates])
        squares = ((shown - targets).square() * weights).sum((2, 3), keepdim=True) / total
        log_variances = squares.clamp_min(1e-12).log()
    unmoved = fitted | {"pose 0": 0 * fitted["pose 0"]}
    canvas = torch.cat([model.decoded(unmoved, 0, rows)[0] for rows in strips], 1)
    return Fit(
        canvas=canvas * spreads[fixed][0] + means[fixed][0],
        predicted=predicted * spreads[fixed] + means[fixed],
        affine=torch.stack([model.affine(fitted, date) for date in dates]),
        lattice=values.new_zeros(len(values)),
        variance=(log_variances.exp() * spreads.square()).mean(1, keepdim=True) / weights,
        losses=torch.stack(optimiser.losses),
    )


def _through(parameters: Parameters, layer: str, features: Tensor) -> Tensor:
    return linear(features, parameters[f"{layer}.weight"], parameters[f"{layer}.bias"])
