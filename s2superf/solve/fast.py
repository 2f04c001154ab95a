"""The fast solver: SuperF's unknowns under its likelihood, solved for in turn.

Nothing here branches on a tensor's value, so a GPU never waits for the host inside the loop and
`torch.vmap` can run many tiles at once.
"""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from s2superf.solve import align
from s2superf.solve.calibration import Calibration
from s2superf.solve.change import Growth
from s2superf.solve.filters import (
    gaussian,
    resampled,
    shape_of,
    smooth,
    stretched,
    summed_products,
    unit_colours,
)
from s2superf.solve.fit import DARK, Fit, Frames
from s2superf.solve.likelihood import Precision
from s2superf.solve.orbit import at_once
from s2superf.solve.prior import Deblur
from s2superf.solve.start import FitOptions, Start

DEBLUR_STEPS, LAST_DEBLUR_STEPS = 2, 4  # per pass
PRIOR_STRENGTH, STILL_PRIOR_STRENGTH = 0.32, 0.25
ALIGNING_BRIGHTNESS = 0.2  # its weight beside colour, where shadows move
EDGE_PRIOR, SMOOTH_PRIOR = (4e-4, 2e-6), (1e-9, 1e-4)  # the penalty and the ridge of `Deblur`
ANCHOR_BLUR = 1.8  # times the gains' own
LEAST_TRUST = 0.1
CANVAS_SHARE = 0.3  # what the canvas itself counts for, beside one typical date
DOUBT_POWER = 0.85
BUSY, BUSY_BLUR, BUSY_POWER = 0.002, 3, 0.3  # reflectance, of the texture within so many pixels


@dataclass(frozen=True)
class FastOptions(FitOptions):
    passes: int = 2
    leaders: int = 16  # dates; the others join in the last pass only
    momentum: float = 0.3
    refine_alignment: bool = True
    still_scene: bool = False  # nothing grows and no shadows move between the frames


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
    total, sensor = len(frames.values), options.sensor
    start = Start(frames, calibration, options, fused, leaders=options.leaders, longest_run=total)
    likelihood, fusing, affine = start.likelihood, start.fusing, start.affine

    # The frames' gains absorb the lowest frequencies, so those are held to the aligned mean.
    anchor = gaussian(start.grid, ANCHOR_BLUR * options.change_blur)
    trust = sum(
        orbit.trust * (fusing[run].sum() / (fusing.sum() + 1)) for run, orbit in start.orbits
    )
    trust = (trust + anchor).clamp_min(LEAST_TRUST)
    penalty, ridge = EDGE_PRIOR if options.edge_prior else SMOOTH_PRIOR
    deblur = Deblur(
        start.transfer, trust, start.colours, sensor.factor, penalty=penalty, ridge=ridge
    )
    mean = torch.fft.fft2(resampled(start.reference, 1, sensor.factor), norm="forward")
    canvas = previous = deblur(mean, torch.zeros_like(start.contrast), 0)
    prior = _prior_strength(start, options.still_scene)

    @cache
    def growth(count: int) -> Growth:
        own = start.weights, start.affine[:, :, 0], start.lineup.order, fusing
        return Growth(likelihood, *(one[:count] for one in own))

    losses = []
    for turn in range(options.passes):
        last = turn == options.passes - 1
        count = total if last else start.lineup.leaders
        orbits = [(run, orbit) for run, orbit in start.orbits if run.stop <= count]
        own, giving = affine[:count], fusing[:count]

        ahead, previous = torch.lerp(previous, canvas, 1 + options.momentum), canvas
        blurred, shifts, warps = start.blurred(ahead), own[:, :, 0], start.warps(own)
        compared = (orbit.compare(blurred, shifts[run], warps[run]) for run, orbit in orbits)
        residuals, slopes = (torch.cat(pieces) for pieces in zip(*compared, strict=True))
        precision = likelihood.precision(residuals, start.weights[:count])
        losses.append(precision.loss)
        if options.refine_alignment:
            moved, residuals = _realigned(own, residuals, slopes, precision, start, options)
            affine = torch.cat([moved, affine[count:]])
        del slopes

        shares = precision.pixels * giving
        shares = shares / (shares.sum(0) + CANVAS_SHARE / precision.typical)
        lasting = (
            residuals if options.still_scene else growth(count).removed_from(residuals, shares)
        )
        change = sum(
            orbit.back_project(shares[run] * lasting[run], shifts[run]) for run, orbit in orbits
        )
        step = sensor.stable_step((giving.sum() / (giving.amax(0).sum() + 1)).clamp_min(1))
        blurred = blurred + (step * change + anchor * (mean - blurred)) / trust

        # The prior is as strong as the fused image is uncertain, place by place. That keeps
        # surf and other changing ground free of ripples.
        doubt = _fused_variance(residuals, shares, likelihood.floor) ** DOUBT_POWER
        strength = step * stretched(prior * doubt, shape_of(trust))
        canvas = deblur(blurred, strength, LAST_DEBLUR_STEPS if last else DEBLUR_STEPS)
    return start.fit(canvas, affine, 1 / precision.pixels, losses)


def _prior_strength(start: Start, still_scene: bool) -> Tensor:
    """On busy ground, much of what looks like ripple is detail, and the decoder can tell."""
    if still_scene:  # which no decoder follows
        return STILL_PRIOR_STRENGTH / start.contrast.sqrt()
    texture = smooth(start.likelihood.texture.square().mean(0, keepdim=True), BUSY_BLUR)
    return PRIOR_STRENGTH * (1 + texture / BUSY**2) ** -BUSY_POWER / start.contrast.sqrt()


def _realigned(
    affine: Tensor,
    residuals: Tensor,
    slopes: Tensor,
    precision: Precision,
    start: Start,
    options: FastOptions,
) -> tuple[Tensor, Tensor]:
    """The first dates' affines after one Gauss-Newton step, and their residuals then."""
    units = precision.bands.rsqrt()
    colours = unit_colours((start.reference + DARK / 2) * units[0])
    kept = 1 if options.still_scene else ALIGNING_BRIGHTNESS

    def stepped(dates: slice) -> tuple[Tensor, Tensor]:
        parts = slopes[dates].real, slopes[dates].imag, residuals[dates]
        down, right, misfit = (align.mostly_colour(part * units, colours, kept) for part in parts)
        # Neighbouring residuals are correlated: about one in four is independent evidence.
        independent = precision.pixels[dates] / 4
        return align.gauss_newton(affine[dates], (down, right), misfit, independent, start.basis)

    moved, variances = map(torch.cat, zip(*map(stepped, at_once(residuals)), strict=True))
    # The mean position of all dates is the canvas's. That of some stays where it was.
    moved = align.centred(moved, variances, None if len(affine) == len(start.affine) else affine)
    moved = moved - moved[start.back[:1]] if options.first_stays else moved
    back = start.weights[: len(affine)] * align.displacement(affine - moved, start.basis)
    residuals = torch.addcmul(residuals, slopes.real, back[:, :1])
    return moved, torch.addcmul(residuals, slopes.imag, back[:, 1:])


def _fused_variance(residuals: Tensor, shares: Tensor, floor: Tensor) -> Tensor:
    """(1, row, column) variance of the weighted mean, summed over the bands."""
    scatter = residuals - summed_products(residuals, shares, 0)
    scatter = summed_products(scatter, scatter, 1)[:, None] + residuals.shape[1] * floor
    variance = summed_products(scatter, shares.square(), 0)
    dates = shares.sum(0).square() / (shares.square().sum(0) + 1e-12)
    # Few dates are partly fitted by their own aliases, which hides their scatter.
    return smooth(variance * (1 + 4 / (dates - 1).clamp_min(0.5)), 2) + 1e-16
