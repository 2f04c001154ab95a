"""SuperF as published (Jyhne et al., arXiv 2512.09115): one neural field, fitted by AdamW."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from s2superf.solve.fit import Fit, Frames

FREQUENCIES = 128
WIDTH = 256
SPREAD = 10 / 256  # of the Fourier frequencies, in cycles per output pixel
POINTS_PER_STRIP = {"cpu": 4096, "cuda": 1 << 20}  # bounds memory; the gradient is the same
STEPS, LEARNING_RATE, WEIGHT_DECAY = 2000, 2e-3, 0.05
LEAST_SPREAD = 1e-4  # reflectance


class NeuralField(nn.Module):
    """The shared decoder, and each frame's pose, gain and offset."""

    frequencies: Tensor

    def __init__(self, shape: torch.Size, scale: int, base: int) -> None:
        super().__init__()
        dates, self.bands, self.height, self.width = shape
        self.scale = scale
        # Coordinates are fractions of the longer side, so that a rotation stays a rotation.
        self.side = max(self.height, self.width)
        spread = SPREAD * scale * self.side
        self.register_buffer("frequencies", 2 * math.pi * spread * torch.randn(2, FREQUENCIES))
        self.trunk = nn.Sequential(
            nn.Linear(2 * FREQUENCIES, WIDTH),
            nn.ReLU(inplace=True),
            nn.Linear(WIDTH, WIDTH),
            nn.ReLU(inplace=True),
            nn.Linear(WIDTH, WIDTH),
            nn.ReLU(inplace=True),
        )
        self.colour = nn.Linear(WIDTH, self.bands)
        self.log_variances = nn.ModuleList(nn.Linear(WIDTH, self.bands) for _ in range(dates))

        def per_frame(start: Tensor) -> nn.ParameterList:
            return nn.ParameterList(nn.Parameter(start.clone(), t != base) for t in range(dates))

        self.poses = per_frame(torch.zeros(3))  # row shift, column shift, angle
        self.gains = per_frame(torch.ones(self.bands, 1, 1))
        self.offsets = per_frame(torch.zeros(self.bands, 1, 1))

    def rotation(self, date: int) -> Tensor:
        cos, sin = self.poses[date][2].cos(), self.poses[date][2].sin()
        return torch.stack([cos, -sin, sin, cos]).view(2, 2)

    def affine(self, date: int) -> Tensor:
        linear = self.rotation(date) - torch.eye(2, device=self.frequencies.device)
        return torch.cat([self.poses[date][:2, None] * self.side, linear], 1)

    def strips(self) -> list[slice]:
        points = POINTS_PER_STRIP[self.frequencies.device.type]
        rows = max(1, points // (self.width * self.scale**2))
        return [slice(top, min(top + rows, self.height)) for top in range(0, self.height, rows)]

    def forward(self, date: int, rows: slice) -> tuple[Tensor, Tensor]:
        """Colour and log-variance, each (band, fine row, fine column), under some input rows."""
        device, scale = self.frequencies.device, self.scale
        y = torch.arange(rows.start * scale, rows.stop * scale, device=device)
        x = torch.arange(self.width * scale, device=device)
        centre = torch.tensor([self.height, self.width], device=device) / (2 * self.side)
        points = torch.cartesian_prod(y, x).add(0.5) / (scale * self.side) - centre
        points = points @ self.rotation(date).T + self.poses[date][:2] + centre
        angles = points @ self.frequencies
        features = self.trunk(torch.cat([angles.sin(), angles.cos()], 1))
        colour, log_variance = self.colour(features), self.log_variances[date](features)
        return colour.T.reshape(-1, len(y), len(x)), log_variance.T.reshape(-1, len(y), len(x))

    def render(self, date: int) -> Tensor:
        return torch.cat([self(date, rows)[0] for rows in self.strips()], 1)


def fit_paper(
    frames: Frames,
    scale: int,
    *,
    base: int = 0,
    steps: int = STEPS,
    loss: Literal["gnll", "mse"] = "gnll",
) -> Fit:
    """Fit a canvas `scale` times finer, in the position and colours of the frame `base`."""
    values, weights = frames.values, frames.weights
    total = weights.sum((2, 3), keepdim=True).clamp_min(1)
    means = (values * weights).sum((2, 3), keepdim=True) / total
    spreads = (((values - means).square() * weights).sum((2, 3), keepdim=True) / total).sqrt()
    spreads = spreads.clamp_min(LEAST_SPREAD)
    targets = (values - means) / spreads

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model = NeuralField(values.shape, scale, base).to(values.device)
        order = torch.cat([torch.randperm(len(values)) for _ in range(steps // len(values) + 1)])
    optimiser = torch.optim.AdamW(model.parameters(), lr=LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps, eta_min=1e-6)

    for date in order[:steps].tolist():
        optimiser.zero_grad()
        for rows in model.strips():
            colour, log_variance = (avg_pool2d(part, scale) for part in model(date, rows))
            frame = colour * model.gains[date] + model.offsets[date]
            cost = (frame - targets[date, :, rows]).square()
            if loss == "gnll":
                cost = 0.5 * (log_variance + cost * torch.exp(-log_variance))
            ((cost * weights[date, :, rows]).sum() / values[date].numel()).backward()
        optimiser.step()
        schedule.step()

    with torch.no_grad():
        dates = range(len(values))
        predicted = torch.stack([avg_pool2d(model.render(date), scale) for date in dates])
        logs = [torch.cat([model(date, rows)[1] for rows in model.strips()], 1) for date in dates]
        variance = (avg_pool2d(torch.stack(logs), scale).exp() * spreads.square()).mean(
            1, keepdim=True
        )
        return Fit(
            canvas=model.render(base) * spreads[base] + means[base],
            predicted=predicted * spreads[base] + means[base],
            affine=torch.stack([model.affine(date) for date in dates]),
            lattice=values.new_zeros(len(values)),
            variance=variance / weights,
        )
