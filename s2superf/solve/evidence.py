"""Tests of a fit that need no sharp reference: withheld dates, and agreement between halves."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from s2superf.solve.filters import (
    frequencies,
    local_mean,
    power,
    shape_of,
    shifted,
    wrapped,
)
from s2superf.solve.fit import Frames
from s2superf.solve.likelihood import Likelihood
from s2superf.solve.recipe import Recipe
from s2superf.solve.stacking import aligned_mean, stacked

RING = 0.025  # cycles per pixel
RINGS = 40
BORDER = 8  # pixels along a tile's edge, which see only part of their surroundings


def withheld_errors(frames: Frames, withheld: Tensor, own: int, recipe: Recipe) -> Tensor:
    """Mean absolute errors on the dates where `withheld` (date,) is True.

    They are those of the date `own`, of an aligned mean, and of the fit. All three get each
    date's alignment and smooth gain for free, and the fit its phases.
    """
    fused = (~withheld).float()
    fit = recipe.fit(frames, own, fused)
    size, shifts = shape_of(frames.values), fit.affine[:, :, 0]
    values, weights, aligned = stacked(frames.values, frames.weights, shifts)
    shape, mean = shape_of(values), aligned_mean(aligned, weights * fused[:, None, None, None])
    likelihood = Likelihood(mean, recipe.calibration.noise)
    judged = (weights * withheld[:, None, None, None])[
        ..., BORDER : size[0] - BORDER, BORDER : size[1] - BORDER
    ]
    errors = []
    plain = (shifted(image[None], shifts) for image in (aligned[own], mean))
    for predicted in (*plain, wrapped(fit.predicted, shape)):
        residuals = likelihood.residuals(values, predicted, weights).abs().mean(1, keepdim=True)
        inner = residuals[..., BORDER : size[0] - BORDER, BORDER : size[1] - BORDER]
        errors.append((inner * judged).sum() / judged.sum().clamp_min(1))
    return torch.stack(errors)


def ring_sums(
    frames: Frames, halves: Sequence[list[int]], shifts: Tensor, recipe: Recipe
) -> Tensor:
    """(3, ring): cross power and the two own powers of fits from two disjoint sets of dates.

    `shifts` (date, 2) from a joint fit lay the two on each other. The edge prior is off: it would
    sharpen the same edges in both, and so agree without evidence.
    """
    recipe = replace(recipe, options=replace(recipe.options, edge_prior=False))
    factor = recipe.sensor.factor
    spectra = []
    for half in halves:
        fit = recipe.fit(frames.on(half))
        weights = frames.weights[half].sum((1, 2, 3))[:, None]
        apart = ((fit.affine[:, :, 0] - shifts[half]) * weights).sum(0) / weights.sum()
        canvas = shifted(fit.canvas[None], factor * apart[None])[0]
        rows, columns = (torch.hann_window(n, device=canvas.device) for n in shape_of(canvas))
        spectra.append(torch.fft.fft2((canvas - local_mean(canvas, 4)) * rows[:, None] * columns))
    one, other = spectra
    radius = frequencies(shape_of(frames.values), factor, one.device).norm(dim=0)
    ring = (radius / RING).long().clamp_max(RINGS).flatten()
    terms = torch.stack([(one * other.conj()).real, power(one), power(other)]).sum(1).flatten(1)
    return terms.new_zeros(3, RINGS + 1).index_add(1, ring, terms)[:, :RINGS]


def mirrored(frames: Frames) -> Frames:
    """The same ground with a lattice that no orbit has, so that its aliasing cannot be undone."""
    return frames._replace(values=frames.values.flip(-1), weights=frames.weights.flip(-1))
