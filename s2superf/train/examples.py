"""What a network learns from: clues, and the correction that would have been right."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from s2superf.core.bands import BANDS, COARSE
from s2superf.simulate.instrument import BLUR, SCALE
from s2superf.solve.coarse import CELL, dated_cells
from s2superf.solve.dated import Dated, Timeline
from s2superf.solve.decoder.clues import FACTOR, Clues
from s2superf.solve.decoder.coarse_clues import coarse_clues
from s2superf.solve.decoder.decode import Decoder
from s2superf.solve.decoder.spline import knots_of, rasterised
from s2superf.solve.fast import fit_fast
from s2superf.solve.filters import pooled, shape_of, stretched
from s2superf.solve.fit import DARK
from s2superf.train import colours
from s2superf.train.chance import between, sometimes
from s2superf.train.sites import Site, draw_site

SHOWN = 3  # dates of each site
COARSE_BANDS = 3  # of each site


class Example(NamedTuple):
    clues: Tensor  # (clue, row, column)
    wanted: Tensor  # (band, row, column) at 2 m: the truth less the linear estimate
    seen: Tensor  # (1, row, column): 0 where no date sees the ground


def fine_examples(draw: Callable[[Generator], Site], rng: Generator) -> list[Example]:
    site = draw(rng)
    fit = fit_fast(site.lasting, site.calibration)
    timeline = Timeline(site.seen, fit)
    clues, examples = Clues(timeline, fit, site.calibration), []
    for dated in _shown(rng, timeline):
        levelling = dated.gain / (dated.shares * timeline.gains).sum(0).clamp_min(0.1)
        truth = _filled(dated, site.truth)
        truth = (truth + DARK) * stretched(levelling, shape_of(truth)) - DARK
        linear = rasterised(knots_of(dated.canvas, FACTOR), SCALE)
        examples.append(Example(clues.of(dated), truth - linear, site.seen.weights.amax(0)))
    return examples


@torch.no_grad()
def coarse_examples(decoder: Decoder, rng: Generator) -> list[Example]:
    """One for each band and date. The decoder's 10 m part must be trained, since it guides them."""
    site = draw_site(rng, colours.BANDS)
    fit = fit_fast(site.lasting, site.calibration)
    timeline = Timeline(site.seen, fit)
    blur = tuple(BANDS[name].blur for name in rng.choice(COARSE, COARSE_BANDS))
    mixtures = np.array([_mixture(rng) for _ in blur], np.float32)
    grounds = [np.tensordot(mixtures, ground, 1) for ground in site.truth]
    frames = _at_20_m(rng, site, grounds, blur)
    fine_clues, examples = Clues(timeline, fit, site.calibration), []
    for dated in _shown(rng, timeline):
        cells = dated_cells(frames, site.seen.weights, fit.affine, dated.shares)
        clues, linear = coarse_clues(cells, blur, decoder.fine_bands(fine_clues, dated))
        wanted = _filled(dated, grounds) - rasterised(linear, SCALE)
        seen = site.seen.weights.amax(0)
        examples += [Example(*band, seen) for band in zip(clues, wanted[:, None], strict=True)]
    return examples


def _shown(rng: Generator, timeline: Timeline) -> Iterator[Dated]:
    dates = torch.arange(len(timeline.days))
    for date in rng.permutation(len(dates))[:SHOWN].tolist():
        yield timeline.at((dates - date).abs().argsort(stable=True))


def _filled(dated: Dated, grounds: Sequence[np.ndarray]) -> Tensor:
    """The truth of a date. Where it is filled, that is the filling dates' ground."""
    truth = torch.zeros(grounds[0].shape)
    for share, ground in zip(dated.shares, grounds, strict=True):
        if share.any():
            truth += stretched(share, shape_of(truth)) * torch.from_numpy(ground)
    return truth


def _mixture(rng: Generator) -> np.ndarray:
    """Of the drawn bands: one on the red edge, or one in SWIR, which the 10 m bands hardly show."""
    nir, swir = rng.uniform(0.1, 1), sometimes(rng, rng.uniform(0, 0.25), 0.7)
    if rng.random() < 0.4:
        swir = rng.uniform(0.4, 1)
    return np.array([*(1 - swir) * np.array([0.5 * (1 - nir), 0.5 * (1 - nir), 0, nir]), swir])


def _at_20_m(
    rng: Generator, site: Site, grounds: list[np.ndarray], blur: tuple[float, ...]
) -> Tensor:
    """(date, band, row, column), repeated 2 x 2: the site's instrument at twice its pitch."""
    softness = np.mean(site.instrument.blur) / np.mean(BLUR) * rng.uniform(0.9, 1.1)
    noise = (between(rng, 0.0004, 0.003),) * len(blur)
    instrument = replace(site.instrument, blur=tuple(softness * np.array(blur)), noise=noise)
    frames = [
        instrument.observe(
            pooled(torch.from_numpy(ground), CELL).numpy(), rng, affine / [CELL, 1, 1]
        )
        for ground, affine in zip(grounds, site.affines, strict=True)
    ]
    return torch.tensor(np.array(frames).repeat(CELL, 2).repeat(CELL, 3))
