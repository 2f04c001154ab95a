"""The detector lattice: finding its frequency vectors, and following its local phases.

Detectors sample the ground on a lattice that is turned against the map. Detail at frequency f
therefore reappears in a frame at f + k, for each lattice vector k, with that frame's own phase.
"""

import math
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d

from s2superf.solve.calibration import Calibration
from s2superf.solve.filters import (
    TAU,
    Shape,
    filtered,
    frequencies,
    gaussian,
    power,
    reflected,
    shape_of,
)

# Detectors sample a little over 10 m apart, and the track turns against the map as the orbit
# nears the poles: some 12° at the equator and 40° at 75° north.
DENSITIES = (0.92, 1.005)  # cycles per pixel
TURNS = (math.radians(3), math.radians(50))
SKEW = math.radians(4)  # how far the two vectors may be from perpendicular
# Peak heights from doubtful to certain, in standard deviations of the background. Once one vector
# is known, the other has fewer places to be, so a lower peak will do.
FIRST_PEAK, SECOND_PEAK = (6.0, 10.0), (3.8, 4.8)
CELL = 4  # phases are estimated on cells of this many pixels
# Gaussian windows (along track, across track) in pixels. The satellite's roll makes the
# across-track phase sway quickly from one scan line to the next.
WINDOWS = ((12, 12), (4, 16))
Vectors = tuple[tuple[float, ...], ...]
QUINTIC_POWER, QUINTIC_SUM, QUINTIC_TERMS = 6, 30, (16, 13)  # of that spline's transfer function
USUAL_TURN, USUAL_DENSITY = 0.25, 0.96
ALIASED_FROM, ALIASED_RAMP = 0.25, 0.15  # cycles per pixel
TURN_STEPS, DENSITY_STEPS = 189, 29
QUIET_BEAT, COMPRESSION = 0.25, -0.3  # a share of the typical strength, and a power
BACKGROUND_LAG, PEAK_WIDTH = 0.04, 0.6  # sigmas of the filters on a beat's spectrum
DEVIATION_PER_MEAN, LEAST_DEVIATION = 1.25, 1e-3  # for a normal background's absolute values
MARGIN = 12  # cells


class Lattice(NamedTuple):
    vectors: Tensor  # (along or across track, 2) in cycles per pixel
    confidence: Tensor  # (2,) from 0 to 1; at 0 that vector is a guess, not a finding
    numbers: Vectors  # the vectors on the host, where they can name what is cached

    def interpolator(self, frequency: Tensor) -> Tensor:
        """Transfer function of the quintic spline that carries the samples onto the map."""
        inverse = torch.linalg.inv_ex(self.vectors).inverse
        u = torch.einsum("ij,ihw->jhw", inverse, frequency)
        cos = torch.cos(TAU * u)
        samples = QUINTIC_TERMS[0] + QUINTIC_TERMS[1] * cos + cos * cos
        return (QUINTIC_SUM * torch.sinc(u) ** QUINTIC_POWER / samples).prod(0)


def lattice_vectors(turn: Tensor, density: Tensor) -> Tensor:
    """(along or across track, ..., 2) frequency vectors; `turn` is in radians."""
    cos, sin = density * turn.cos(), density * turn.sin()
    return torch.stack([torch.stack([-cos, sin], -1), torch.stack([sin, cos], -1)])


def unknown_lattice(device: torch.device) -> Lattice:
    vectors = lattice_vectors(torch.tensor(USUAL_TURN), torch.tensor(USUAL_DENSITY))
    return _lattice([*vectors.tolist(), [0.0, 0.0]], device)


def lattice_of(calibration: Calibration, orbit: int, device: torch.device) -> Lattice:
    known = calibration.lattices.get(orbit)
    return _lattice(known, device) if known else unknown_lattice(device)


def _lattice(rows: list[list[float]], device: torch.device) -> Lattice:
    numbers = torch.tensor(rows).to(device, non_blocking=True)
    return Lattice(numbers[:2], numbers[2], tuple(map(tuple, rows[:2])))


def peak_heights(residuals: Tensor, reference: Tensor) -> Tensor:
    """(along or across track, turn, density): the evidence for each candidate vector.

    From one orbit's aligned residuals (date, band, row, column) against their mean.
    What the mean holds near -k/2 reappears in each residual near +k/2, so the product of those
    two bands beats at k.
    """
    device = residuals.device
    grid = frequencies(shape_of(residuals), 1, device)
    middle = lattice_vectors(grid.new_full((), sum(TURNS) / 2), grid.new_ones(()))
    outward = torch.einsum("ai,ihw->ahw", middle, grid)
    bands = ((outward - ALIASED_FROM) / ALIASED_RAMP).clamp(0, 1) * outward**2
    spectra, known = torch.fft.fft2(residuals), torch.fft.fft2(reference)

    scores = []
    for band, vectors in zip(bands, _candidates(device), strict=True):
        beat = _without_tones(spectra * band) * _without_tones(known * reflected(band)).conj()
        scores.append(_looked_up(_beat_spectrum(beat, grid), vectors))
    return torch.stack(scores)


def _candidates(device: torch.device) -> Tensor:
    turns = torch.linspace(*TURNS, TURN_STEPS, device=device)
    return lattice_vectors(turns[:, None], torch.linspace(*DENSITIES, DENSITY_STEPS, device=device))


def best_lattice(scores: Tensor) -> Tensor:
    """The nearly perpendicular pair with the highest `peak_heights`, as `Calibration` holds it."""
    device = scores.device
    candidates = _candidates(device)
    heights, densities = scores.max(2)
    reach = round(SKEW / (TURNS[1] - TURNS[0]) * heights.shape[1])
    partners, partner_turns = max_pool1d(heights[1:], 2 * reach + 1, 1, reach, return_indices=True)
    turn = (heights[0] + partners[0]).argmax(0, keepdim=True)
    chosen = torch.stack([turn, partner_turns[0].gather(0, turn)])
    index = chosen * candidates.shape[2] + densities.gather(1, chosen)
    found = candidates.flatten(1, 2).gather(1, index[..., None].expand(2, 1, 2))[:, 0]
    own = heights.gather(1, chosen)
    confidence = _rising(own.max(), FIRST_PEAK) * _rising(own, SECOND_PEAK)
    # An alias along a wrong vector would add ripples, so one that was not found stays unused. Its
    # vector, which the interpolator still needs, is then perpendicular to the other, or typical.
    turned = torch.stack([-found[1].flip(0), found[0].flip(0)]) * (
        1 - 2 * torch.arange(2, device=device)
    )
    guess = torch.where(confidence.flip(0) > 0, turned, unknown_lattice(device).vectors)
    return torch.cat([torch.where(confidence > 0, found, guess), confidence.T])


def _rising(height: Tensor, span: tuple[float, float]) -> Tensor:
    return ((height - span[0]) / (span[1] - span[0])).clamp(0, 1)


def _without_tones(spectrum: Tensor) -> Tensor:
    """The image, with its spectral peaks capped: orchards and housing rows would beat too."""
    strength = power(spectrum)
    cap = 3 * strength.mean((-2, -1), keepdim=True) + 1e-36
    return torch.fft.ifft2(spectrum * (1 + strength / cap).rsqrt())


def _beat_spectrum(beat: Tensor, grid: Tensor) -> Tensor:
    """The beat's spectrum, summed over dates and bands, in deviations of its own background."""
    strength = power(beat)
    typical = strength.mean((0, 2, 3), keepdim=True) + 1e-36
    # Compressed, or a few bright roofs would drown everything else.
    beat = beat * (typical.rsqrt() * (strength / typical + QUIET_BEAT) ** COMPRESSION)
    spectrum = power(torch.fft.fft2(beat)).sum((0, 1)) + 1e-12
    height, width = shape_of(spectrum)
    lags = torch.stack([grid[0] * height, grid[1] * width])
    excess = spectrum / filtered(spectrum, gaussian(lags, BACKGROUND_LAG)).clamp_min(1e-12) - 1
    excess = filtered(excess, gaussian(grid, PEAK_WIDTH))
    return excess / (DEVIATION_PER_MEAN * excess.abs().mean() + LEAST_DEVIATION)


def _looked_up(spectrum: Tensor, vectors: Tensor) -> Tensor:
    """Bilinear values of a periodic spectrum at frequencies (..., 2)."""
    height, width = shape_of(spectrum)
    y, x = vectors[..., 0] * height, vectors[..., 1] * width
    top, left = y.floor().long(), x.floor().long()
    upper, lower = (
        torch.lerp(spectrum[row, left % width], spectrum[row, (left + 1) % width], x - left)
        for row in (top % height, (top + 1) % height)
    )
    return torch.lerp(upper, lower, y - top)


class PhaseTracker:
    """Turns pixelwise evidence on the two aliases into their expected local phases."""

    def __init__(self, lattice: Lattice, shape: Shape) -> None:
        device = lattice.vectors.device
        self.shape, self.confidence = shape, lattice.confidence[:, None, None, None]
        # The carriers are products of a row's wave and a column's, so each axis is taken in turn.
        self.rows, self.columns = (
            torch.exp(1j * TAU * k[..., None] * (torch.arange(n + CELL, device=device) - CELL // 2))
            for k, n in zip(lattice.vectors[:, None].unbind(-1), shape, strict=True)
        )
        # The margin keeps the windows from reaching round to the opposite edge.
        self.padded = (shape[0] // CELL + MARGIN, shape[1] // CELL + MARGIN)
        rows, columns = frequencies(self.padded, 1, device) / CELL
        cos, sin = lattice.vectors[0] / lattice.vectors[0].norm()
        along, across = rows * cos + columns * sin, rows * sin - columns * cos
        windows = [
            TAU * a * c * gaussian(torch.stack([a * along, c * across]), 1) for a, c in WINDOWS
        ]
        self.windows = torch.stack(windows)[:, None] / CELL**2

    def __call__(self, aliases: Tensor, residuals: Tensor) -> Tensor:
        """exp(i (2π k·p + φ)) in expectation, complex (date, alias, band, row, column).

        `residuals`, which are weighted by their precision, times the conjugate of `aliases` give
        the log-likelihood's coefficient of that number at each pixel. Summed over a window, that
        makes a von Mises posterior, whose mean fades to zero where evidence is weak.
        """
        inner = slice(CELL // 2, -CELL // 2)
        cells = (aliases * residuals).mul_(self.rows[..., inner, None])
        cells = cells.unflatten(-2, (-1, CELL)).sum(-2) * self.columns[..., None, inner]
        cells = reduce(torch.add, cells.unflatten(-1, (-1, CELL)).unbind(-1)).conj()
        total = torch.fft.ifft2(torch.fft.fft2(cells, s=self.padded) * self.windows)
        total = total[..., : cells.shape[-2], : cells.shape[-1]]
        mean = total * (self.confidence * (power(total) + 4).rsqrt())
        return _modulated(_modulated(mean.mT, self.columns).mT.contiguous(), self.rows)


def _modulated(cells: Tensor, wave: Tensor) -> Tensor:
    """Rows of cells, interpolated to rows of pixels, times a wave that starts half a cell early."""
    way = (torch.arange(CELL, device=cells.device) + 0.5) / CELL
    wave = wave.unflatten(-1, (-1, CELL))
    cells = torch.cat([cells[..., :1, :], cells, cells[..., -1:, :]], -2)[..., None, :]
    pixels = torch.addcmul(
        cells[..., :-1, :, :] * (wave * (1 - way))[..., None],
        cells[..., 1:, :, :],
        (wave * way)[..., None],
    )
    return pixels.flatten(-3, -2)[..., CELL // 2 : -CELL // 2, :]
