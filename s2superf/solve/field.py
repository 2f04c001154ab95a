"""SuperF made quick: feature grids and a narrow MLP, decoded once for all the dates of a step.

Gradient descent fits that field together with each date's affine, gains and variances. Only the
lattice's phases, which have many false minima, are taken at their expected values now and then.
"""

import math
from functools import partial, reduce
from itertools import pairwise
from operator import or_

import torch
from torch import Tensor

from s2superf.solve import align
from s2superf.solve.calibration import Calibration
from s2superf.solve.descent import (
    AdamW,
    Descent,
    Parameters,
    date_weights,
    gnll,
    linear_layer,
)
from s2superf.solve.filters import local_mean, pooled, resampled, shape_of, smooth, stretched
from s2superf.solve.fit import DARK, PLAUSIBLE_GAINS, Fit, Frames
from s2superf.solve.likelihood import MASKED_SUPPORT, smooth_gains, whitened
from s2superf.solve.start import FitOptions, Start

DATES_PER_STEP, MOST_GROUPS = 4, 12  # a longer series has more dates in each step
FEATURES, WIDTH = 4, 24  # of each grid, and of the MLP
LAYERS = ("layer first", "layer second", "layer last")
COARSEST = 0.5  # a grid's cells per input pixel; each next one has twice as many
FIRST_FEATURES = 0.1  # their standard deviation
RATES = {"grid": 0.1, "layer": 0.02, "affine": 0.025, "gain": 0.01, "variance": 0.05}
MEMORY = 0.99  # Adam's second beta
PHASES_LAST = 30  # steps
CELL = 4  # pixels, of the gains and variances that are learnt
FIRST_GAIN_BLUR = 1.75  # times the finest scale at which dates may differ
LOW_PASSED = 0.1  # the share of a smooth residual that counts; it ties the gains to the levels
SHRINKAGE = 0.3  # what it costs for a date's log-variance to stray from the usual by 1
GAIN_COST = 600  # likewise, for the logarithm of its gain
TURN_COST = 2  # times the pixels, for an affine's linear term as large as is usual
# Per slope, in units of the texture's contrast: of an edge, of a change in the weaker colours
# besides, and of its square where edges are not to be favoured.
EDGE_COST, COLOUR_COST, SQUARE_COST = 4.0, 8.0, 1.0
FLAT_POWER, FLAT_BLUR = 0.35, 2  # slopes cost more where the mean is flat within so many pixels
FINEST_SHARE = 0.04  # of the texture's variance, that is as fine as a residual
ROUNDING = 0.02  # the slope below which an edge's cost grows as its square


class GridField:
    """The canvas: the aligned mean, and what the MLP makes of the features at each point."""

    def __init__(self, start: Start, generator: torch.Generator) -> None:
        self.mean = resampled(start.reference, 1, start.factor)
        self.colours, self.contrast, self.factor = start.colours, start.contrast, start.factor
        texture = local_mean(start.likelihood.texture.square().sum(0), FLAT_BLUR)
        flatness = start.contrast / (texture / FINEST_SHARE + start.likelihood.floor[0]).sqrt()
        self.flatness = stretched(flatness**FLAT_POWER, shape_of(self.mean))
        levels = math.ceil(math.log2(start.factor / COARSEST))
        self.grids, first = [f"grid {level}" for level in range(levels + 1)], Parameters()
        for level, name in enumerate(self.grids):
            cells = min(COARSEST * 2**level, start.factor)
            shape = FEATURES, *(round(cells * side) for side in shape_of(start.values))
            first[name] = FIRST_FEATURES * torch.randn(shape, generator=generator)
        widths = FEATURES * len(self.grids), WIDTH, WIDTH, len(self.mean)
        for name, (inputs, outputs) in zip(LAYERS, pairwise(widths), strict=True):
            first |= linear_layer(name, inputs, outputs, generator)
        self.first = {name: values.to(self.mean.device) for name, values in first.items()}

    def __call__(self, parameters: Parameters) -> Tensor:
        """(band, fine row, fine column)."""
        fine = shape_of(self.mean)
        features = torch.cat([stretched(parameters[name], fine) for name in self.grids]).flatten(1)
        for name in LAYERS:
            weight, bias = parameters[f"{name}.weight"], parameters[f"{name}.bias"]
            features = torch.addmm(bias[:, None], weight, features)
            features = features if name == LAYERS[-1] else features.relu_()
        return self.mean + (self.colours.T * self.contrast @ features).unflatten(1, fine)

    def roughness(self, canvas: Tensor, edges: bool) -> Tensor:
        """Total variation, which the texture's principal colours share."""
        image = torch.tensordot(self.colours * (self.factor / self.contrast), canvas, 1)
        down, right = (image.roll(1, axis) - image for axis in (-2, -1))
        squares = down * down + right * right
        if not edges:
            return SQUARE_COST * squares.sum(0).mean()
        weaker = squares[:-1].sum(0) + ROUNDING**2
        costs = EDGE_COST * (weaker + squares[-1]).sqrt() + COLOUR_COST * weaker.sqrt()
        return (costs * self.flatness).mean()


class Dates:
    """Their own parameters, by group: corrections to what follows from the aligned mean."""

    def __init__(self, start: Start, mean: Tensor, options: FitOptions) -> None:
        self.start, self.options, self.shape = start, options, shape_of(start.values)
        blurred = torch.fft.fft2(mean, norm="forward")
        shifts, warps = start.affine[:, :, 0], start.warps(start.affine)
        residuals, predicted = [], []
        for run, orbit in start.orbits:
            residuals.append(orbit.compare(blurred, shifts[run], warps[run])[0])
            predicted.append(orbit.predict(blurred, shifts[run], warps[run]))
        precision = start.likelihood.precision(torch.cat(residuals), start.weights)
        blur = FIRST_GAIN_BLUR * options.change_blur
        gains = smooth_gains(
            start.values, torch.cat(predicted), start.weights + MASKED_SUPPORT, blur
        )
        self.gains, self.usual = gains.clamp(*PLAUSIBLE_GAINS), precision.typical
        self.variances = self.usual * precision.bands
        # A step moves a pixel at the tile's edge about as far by any of an affine's terms.
        self.reach = torch.where(torch.arange(3, device=mean.device) == 0, 1, 1 / max(self.shape))
        free = (start.lineup.order != 0) | (not options.first_stays)
        self.reach = self.reach * free[:, None, None]

        cells = torch.zeros_like(pooled(start.values, CELL))
        self.shared = {"variance usual": cells[0, :1], "variance bands": cells[0, :, :1, :1]}
        self.own = [
            {
                f"affine {group}": torch.zeros_like(start.affine[run]),
                f"gain {group}": cells[run],
                f"variance {group}": cells[run, :1],
            }
            for group, (run, _) in enumerate(start.orbits)
        ]

    def affine(self, parameters: Parameters, group: int) -> Tensor:
        run, _ = self.start.orbits[group]
        return self.start.affine[run] + parameters[f"affine {group}"] * self.reach[run]

    def variance(self, parameters: Parameters, group: int) -> Tensor:
        """(date, band, row, column)."""
        if self.options.loss == "mse":
            return self.usual.mean().expand_as(self.gains[self.start.orbits[group][0]])
        learnt = stretched(
            parameters["variance usual"] + parameters[f"variance {group}"], self.shape
        )
        fitted = learnt.exp() * (self.variances * parameters["variance bands"].exp())
        return fitted + self.start.likelihood.floor

    def update_phases(self, parameters: Parameters, group: int, canvas: Tensor) -> None:
        start, affine = self.start, self.affine(parameters, group)
        start.orbits[group][1].compare(start.blurred(canvas), affine[:, :, 0], start.warps(affine))

    def misfits(self, parameters: Parameters, group: int, canvas: Tensor) -> Tensor:
        """(date,) the GNLL per pixel."""
        start, affine = self.start, self.affine(parameters, group)
        (run, orbit), shifts = start.orbits[group], affine.detach()[:, :, 0]
        # The shift's gradient comes through the slopes too, which is quicker than through its ramp.
        beyond = torch.cat([affine[:, :, :1] - shifts[..., None], affine[:, :, 1:]], 2)
        warps = align.warps(beyond, start.basis)
        gains = self.gains[run] * stretched(parameters[f"gain {group}"].exp(), self.shape)
        predicted = (orbit.predict(start.blurred(canvas), shifts, warps) + DARK) * gains - DARK
        residuals = (start.values[run] - predicted) * start.weights[run]
        residuals = residuals - (1 - LOW_PASSED) * smooth(residuals, self.options.change_blur)
        costs = gnll(whitened(residuals), self.variance(parameters, group).log())
        misfits = (costs * start.weights[run]).mean((2, 3)).sum(1)
        return misfits + self._straying(parameters, group, affine)

    def _straying(self, parameters: Parameters, group: int, affine: Tensor) -> Tensor:
        """(date,) what the priors on a date's own parameters cost per pixel."""
        variances, gains = (
            parameters[f"{name} {group}"].square().mean((1, 2, 3)) for name in ("variance", "gain")
        )
        turns = (affine[:, :, 1:] / align.LINEAR_SPREAD).square().sum((1, 2))
        return SHRINKAGE * variances + GAIN_COST * gains + TURN_COST * turns / math.prod(self.shape)


def fit_field(
    frames: Frames,
    calibration: Calibration,
    descent: Descent,
    options: FitOptions,
    fused: Tensor | None = None,
) -> Fit:
    total, generator = len(frames.values), descent.generator()
    per_step = max(DATES_PER_STEP, math.ceil(total / MOST_GROUPS))
    start = Start(frames, calibration, options, fused, leaders=total, longest_run=per_step)
    field, groups = GridField(start, generator), range(len(start.orbits))
    dates, heard = Dates(start, field.mean, options), date_weights(frames.values, fused)
    parameters = reduce(or_, dates.own, field.first | dates.shared)
    optimiser = AdamW(parameters, descent, lambda name: RATES[name.split()[0]], memory=MEMORY)

    def cost(group: int, moving: Parameters) -> Tensor:
        """As if all groups were like this one."""
        canvas, own = field(moving), start.lineup.order[start.orbits[group][0]]
        misfit = (dates.misfits(moving, group, canvas) * heard[own]).sum()
        return len(groups) * misfit + field.roughness(canvas, options.edge_prior)

    updated = dict.fromkeys(groups, 0)
    for step, group in enumerate(descent.turns(len(groups), generator)):
        if step - updated[group] >= PHASES_LAST:
            dates.update_phases(parameters, group, field(parameters))
            updated[group] = step
        optimiser.step([*field.first, *dates.shared, *dates.own[group]], [partial(cost, group)])
    affine = torch.cat([dates.affine(parameters, group) for group in groups])
    variance = torch.cat(
        [dates.variance(parameters, group).mean(1, keepdim=True) for group in groups]
    )
    return start.fit(field(parameters), affine, variance / start.weights, optimiser.losses)
