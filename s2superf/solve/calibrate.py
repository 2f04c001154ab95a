"""Measure a site's noise and texture, and find each orbit's detector lattice."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import torch
from torch import Tensor

from s2superf.solve import align
from s2superf.solve.calibration import USUAL_NOISE, Calibration
from s2superf.solve.filters import frequencies, local_mean, pooled, shape_of
from s2superf.solve.fit import Frames
from s2superf.solve.lattice import best_lattice, peak_heights, unknown_lattice
from s2superf.solve.likelihood import CHANGE_BLUR, Likelihood, passband
from s2superf.solve.prior import texture_covariance
from s2superf.solve.stacking import aligned_mean, stacked

# Multiples of the usual noise. On textured ground the measure reads high, and from few dates low.
LEAST_NOISE, MOST_NOISE = 0.6, 4.0
CELL = 6  # pixels over which noise is measured
FLATTEST = 0.1  # the share of cells on which it is
FLAT = 1.0  # and the most lasting texture that they may have, in units of the usual noise
FEWEST_CELLS = 20
LAND = 0.1  # NIR reflectance; noise grows with the light, so water would understate it
CHANCE_PEAK, PEAK_WEIGHTS = 3, (0.1, 10)  # deviations that chance gives, and a tile's weight beyond
TEXTURE_BLUR, ALL_CLEAR = 0.6, 0.99  # cells, and the share of one
NOISE_QUANTILE, DIGITS = 0.35, 5


class Evidence(NamedTuple):
    """Of one tile."""

    heights: dict[int, Tensor]  # by orbit, as `peak_heights` gives them
    cells: Tensor  # as `_noise_cells` gives them
    texture: Tensor  # (band, band)
    pixels: float


def calibrate(tiles: Iterable[Frames], threads: int = 1) -> Calibration:
    """From separate tiles. In much under 160 pixels a side, lattices are often missed."""
    with ThreadPoolExecutor(threads) as pool:
        found = list(pool.map(_evidence, (frames for frames in tiles if len(frames.values) > 1)))
    if not found:
        return Calibration()
    lattices = {}
    for orbit in sorted({orbit for tile in found for orbit in tile.heights}):
        tables = [tile.heights[orbit] for tile in found if orbit in tile.heights]
        lattices[orbit] = best_lattice(_pooled_heights(torch.stack(tables))).tolist()
    pixels = sum(tile.pixels for tile in found) + 1
    texture = torch.stack([tile.texture * (tile.pixels / pixels) for tile in found]).sum(0)
    return Calibration(
        _noise(torch.cat([tile.cells for tile in found])), lattices, texture.tolist()
    )


def _evidence(frames: Frames) -> Evidence:
    shifts = align.register(frames.values, frames.weights)[:, :, 0]
    values, weights, aligned = stacked(frames.values, frames.weights, shifts)
    reference, seen = aligned_mean(aligned, weights), weights.amax(0)
    likelihood = Likelihood(reference, USUAL_NOISE)
    residuals = likelihood.residuals(aligned, reference, weights)
    precision = likelihood.precision(residuals, weights)
    residuals = residuals * precision.pixels * precision.typical.sqrt()
    heights = {
        orbit: peak_heights(residuals[[label == orbit for label in frames.orbits]], reference)
        for orbit in set(frames.orbits)
    }
    cells = _noise_cells(values, weights, likelihood)
    return Evidence(heights, cells, texture_covariance(reference, seen), float(seen.sum()))


def _pooled_heights(tables: Tensor) -> Tensor:
    """Still in deviations of the background. A tile counts by its peak, so the sea dilutes none."""
    weights = (tables.flatten(1).amax(1) - CHANCE_PEAK).clamp(*PEAK_WEIGHTS)
    return torch.tensordot(weights / weights.norm(), tables, 1)


def _noise_cells(values: Tensor, weights: Tensor, likelihood: Likelihood) -> Tensor:
    """(cell, 1 + band), for each date's clear cells on land: texture, and each band's variance."""
    # Flat ground needs no alignment, and a shifted frame would ring there from distant edges.
    reference = aligned_mean(values, weights)
    residuals = likelihood.residuals(values, reference, weights)
    grid = frequencies(shape_of(reference), 1, reference.device)
    passed = passband(grid) * unknown_lattice(grid.device).interpolator(grid)
    dates = weights.sum(0)
    variances = pooled(residuals.square() * dates / (dates - 1).clamp_min(1), CELL)
    texture = pooled((reference - local_mean(reference, CHANGE_BLUR)).square().sum(0), CELL)
    texture = local_mean(texture, TEXTURE_BLUR).expand_as(variances[:, :1])
    usable = (pooled(weights * (dates > 1), CELL)[:, 0] > ALL_CLEAR) & (
        pooled(reference[-1], CELL) > LAND
    )
    return torch.cat([texture, variances / passed.square().mean()], 1).movedim(1, -1)[usable]


def _noise(cells: Tensor) -> tuple[float, ...]:
    """What differs between dates where the ground is flattest, and so has no aliases."""
    flattest = cells[cells[:, 0].argsort(stable=True)[: round(FLATTEST * len(cells))]]
    # In a town even the flattest cells differ by their aliases and shadows, not by noise.
    flattest = flattest[flattest[:, 0] < FLAT * sum(band**2 for band in USUAL_NOISE), 1:]
    if len(flattest) < FEWEST_CELLS:
        return USUAL_NOISE
    usual = cells.new_tensor(USUAL_NOISE)
    noise = (
        flattest.quantile(NOISE_QUANTILE, 0).sqrt().clamp(LEAST_NOISE * usual, MOST_NOISE * usual)
    )
    return tuple(round(band, DIGITS) for band in noise.tolist())
