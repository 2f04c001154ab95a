"""The fast solver: SuperF's unknowns under its likelihood, solved for in turn.

Nothing here branches on a tensor's value, so a GPU never waits for the host inside the loop and
`torch.vmap` can run many tiles at once.
"""

from dataclasses import dataclass
from itertools import groupby

import torch
from torch import Tensor

from s2superf.solve import align
from s2superf.solve.calibration import Calibration
from s2superf.solve.change import Growth
from s2superf.solve.filters import (
    cropped,
    frequencies,
    gaussian,
    resampled,
    shape_of,
    smooth,
    stretched,
    summed_products,
    unit_colours,
)
from s2superf.solve.fit import DARK, Fit, Frames
from s2superf.solve.lattice import lattice_of
from s2superf.solve.likelihood import CHANGE_BLUR, Likelihood, Loss, Precision
from s2superf.solve.orbit import Orbit
from s2superf.solve.prior import Deblur, principal_colours, texture_covariance
from s2superf.solve.sensor import Sensor, Sentinel2
from s2superf.solve.stacking import aligned_mean, padded_like, stacked
from s2superf.solve.warped import Warped

DEBLUR_STEPS = 3  # per pass; the last takes one more, and the start one fewer
PRIOR_STRENGTH = 0.25
ALIGNING_BRIGHTNESS = 0.2  # its weight beside colour, where shadows move
FIRST_STRENGTH = 1e-3  # of the contrast, until there are residuals to judge by
EDGE_PRIOR, SMOOTH_PRIOR = (7e-4, 2e-6), (1e-9, 1e-4)  # the penalty and the ridge of `Deblur`
ANCHOR_BLUR = 1.8  # times the gains' own
LEAST_TRUST = 0.1
CANVAS_SHARE = 0.3  # what the canvas itself counts for, beside one typical date
DOUBT_POWER = 0.85


@dataclass(frozen=True)
class FastOptions:
    sensor: Sensor = Sentinel2()
    passes: int = 3
    momentum: float = 0.3
    change_blur: float = CHANGE_BLUR
    loss: Loss = "gnll"
    refine_alignment: bool = True
    still_scene: bool = False  # nothing grows and no shadows move between the frames
    first_stays: bool = False  # the canvas lies where the first frame does, and not at their mean
    edge_prior: bool = True  # False leaves plain smoothness, which cannot extend an edge's spectrum


def fit_fast(
    frames: Frames,
    calibration: Calibration,
    options: FastOptions = FastOptions(),
    fused: Tensor | None = None,
) -> Fit:
    """Fit the shared canvas.

    `fused` (date,) is 0 for dates to withhold: they are aligned and predicted, but give the canvas
    none of their pixels.
    """
    sensor, factor, device = options.sensor, options.sensor.factor, frames.values.device
    order = sorted(range(len(frames.orbits)), key=frames.orbits.__getitem__)
    values, weights = _picked(frames.values, order), _picked(frames.weights, order)
    placed = frames.offsets is not None
    affine = values.new_zeros(len(values), 2, 3) if placed else align.register(values, weights)

    size = shape_of(values)
    values, weights, aligned = stacked(values, weights, affine[:, :, 0])
    shape, basis = shape_of(values), padded_like(align.affine_basis(size, device), values)
    fusing = weights if fused is None else weights * _picked(fused, order)[:, None, None, None]

    reference = aligned_mean(aligned, fusing)
    likelihood = Likelihood(reference, calibration.noise, options.change_blur, options.loss)
    orbits, confidences = _orbits(frames, order, values, weights, likelihood, calibration, sensor)

    # The frames' gains absorb the lowest frequencies, so those are held to the aligned mean.
    grid = frequencies(shape, factor, device)
    anchor = gaussian(grid, ANCHOR_BLUR * options.change_blur)
    trust = sum(orbit.trust * fusing[dates].sum() for dates, orbit in orbits) / (fusing.sum() + 1)
    trust = (trust + anchor).clamp_min(LEAST_TRUST)
    transfer = sensor.transfer(grid)
    colours, contrast = principal_colours(_texture(calibration, reference, fusing))
    penalty, ridge = EDGE_PRIOR if options.edge_prior else SMOOTH_PRIOR
    deblur = Deblur(transfer, trust, colours, factor, penalty=penalty, ridge=ridge)
    mean = torch.fft.fft2(resampled(reference, 1, factor), norm="forward")
    canvas = previous = deblur(mean, FIRST_STRENGTH * contrast, DEBLUR_STEPS - 1)
    step = sensor.stable_step((fusing.sum() / (fusing.amax(0).sum() + 1)).clamp_min(1))

    changing = (
        None if options.still_scene else Growth(likelihood, weights, affine[:, :, 0], order, fusing)
    )

    for turn in range(options.passes):
        ahead, previous = torch.lerp(previous, canvas, 1 + options.momentum), canvas
        blurred = torch.fft.fft2(ahead, norm="forward") * transfer
        shifts, warps = affine[:, :, 0], _warps(affine, basis)
        last = turn == options.passes - 1
        aliases = 4 if turn or last else 2  # at first the diagonal ones have nothing to fold
        compared = [
            orbit.compare(blurred, shifts[dates], warps[dates], aliases) for dates, orbit in orbits
        ]
        residuals, slopes = (torch.cat(pieces) for pieces in zip(*compared, strict=True))
        precision = likelihood.precision(residuals, weights)

        if options.refine_alignment:
            moved = _realigned(affine, residuals, slopes, precision, reference, basis, options)
            moved = moved - moved[order.index(0)] if options.first_stays else moved
            down, right = align.displacement(moved - affine, basis).split(1, 1)
            residuals = residuals - weights * (slopes.real * down + slopes.imag * right)
            affine = moved

        shares = precision.pixels * fusing
        shares = shares / (shares.sum(0) + CANVAS_SHARE / precision.typical)
        weighted = shares * (changing.removed_from(residuals, shares) if changing else residuals)
        change = sum(orbit.back_project(weighted[dates], shifts[dates]) for dates, orbit in orbits)
        blurred = blurred + (step * change + anchor * (mean - blurred)) / trust

        # The prior is as strong as the fused image is uncertain, place by place. That keeps
        # surf and other changing ground free of ripples.
        doubt = (
            _fused_variance(residuals, shares, likelihood.floor) ** DOUBT_POWER / contrast.sqrt()
        )
        strength = step * PRIOR_STRENGTH * stretched(doubt, shape_of(trust))
        canvas = deblur(blurred, strength, DEBLUR_STEPS + last)

    shifts, warps = affine[:, :, 0], _warps(affine, basis)
    blurred = torch.fft.fft2(canvas, norm="forward") * transfer
    predicted = [orbit.predict(blurred, shifts[dates], warps[dates]) for dates, orbit in orbits]
    back = sorted(range(len(order)), key=order.__getitem__)
    return Fit(
        cropped(canvas, shape_of(frames.values, factor)),
        _picked(cropped(torch.cat(predicted), size), back),
        _picked(affine, back),
        _picked(confidences, back),
        _picked(cropped(1 / precision.pixels, size), back),
    )


def _orbits(
    frames: Frames,
    order: list[int],
    values: Tensor,
    weights: Tensor,
    likelihood: Likelihood,
    calibration: Calibration,
    sensor: Sensor,
) -> tuple[list[tuple[slice, Orbit | Warped]], Tensor]:
    """Each orbit's dates in that `order`, its model, and (date,) how far its lattice is known."""
    orbits: list[tuple[slice, Orbit | Warped]] = []
    confidences = []
    for dates in _runs(sorted(frames.orbits)):
        label, own = frames.orbits[order[dates.start]], (values[dates], weights[dates])
        lattice = sensor.lattice(lattice_of(calibration, label, values.device))
        if frames.offsets is None:
            orbits.append((dates, Orbit(*own, lattice, likelihood, sensor.factor)))
        else:
            offsets = padded_like(_picked(frames.offsets, order[dates]), values)
            orbits.append((dates, Warped(*own, offsets, likelihood, sensor.factor)))
        confidence = lattice.confidence.mean() if lattice else values.new_zeros(())
        confidences.append(confidence.expand(dates.stop - dates.start))
    return orbits, torch.cat(confidences)


def _texture(calibration: Calibration, reference: Tensor, weights: Tensor) -> Tensor:
    """(band, band) covariance: the site's, or else the tile's own."""
    if calibration.texture:
        return torch.tensor(calibration.texture).to(reference.device, non_blocking=True)
    return texture_covariance(reference, weights.amax(0))


def _realigned(
    affine: Tensor,
    residuals: Tensor,
    slopes: Tensor,
    precision: Precision,
    reference: Tensor,
    basis: Tensor,
    options: FastOptions,
) -> Tensor:
    """The affines after one Gauss-Newton step."""
    units = precision.bands.rsqrt()
    colours = unit_colours((reference + DARK / 2) * units[0])
    kept = 1 if options.still_scene else ALIGNING_BRIGHTNESS
    pull, misfit = (align.mostly_colour(x * units, colours, kept) for x in (slopes, residuals))
    # Neighbouring residuals are correlated: about one in four is independent evidence.
    independent = precision.pixels / 4
    return align.centred(*align.gauss_newton(affine, pull, misfit, independent, basis))


def _fused_variance(residuals: Tensor, shares: Tensor, floor: Tensor) -> Tensor:
    """(1, row, column) variance of the weighted mean, summed over the bands."""
    scatter = residuals - summed_products(residuals, shares, 0)
    scatter = summed_products(scatter, scatter, 1)[:, None] + residuals.shape[1] * floor
    variance = summed_products(scatter, shares.square(), 0)
    dates = shares.sum(0).square() / (shares.square().sum(0) + 1e-12)
    # Few dates are partly fitted by their own aliases, which hides their scatter.
    return smooth(variance * (1 + 4 / (dates - 1).clamp_min(0.5)), 2) + 1e-16


def _warps(affine: Tensor, basis: Tensor) -> Tensor:
    return torch.complex(*align.displacement(affine[:, :, 1:], basis[1:]).split(1, 1))


def _picked(per_date: Tensor, dates: list[int]) -> Tensor:
    return torch.stack([per_date[date] for date in dates])


def _runs(labels: list[int]) -> list[slice]:
    runs = [list(run) for _, run in groupby(range(len(labels)), labels.__getitem__)]
    return [slice(run[0], run[-1] + 1) for run in runs]
