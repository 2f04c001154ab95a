"""A drawn site as a run would meet it: through an uncertain sensor, with weather and mistakes."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from numpy.random import Generator

from s2superf.simulate.instrument import BLUR, SCALE, Instrument
from s2superf.solve.calibrate import calibrate
from s2superf.solve.calibration import USUAL_NOISE, Calibration
from s2superf.solve.fit import Frames
from s2superf.train.chance import between, billows, sometimes
from s2superf.train.land import draw_land, draw_plain_land
from s2superf.train.season import Season
from s2superf.train.sketch import heading

FITTED_BANDS = 4
# Numbers of clear dates, and how often each is drawn.
DATES = {1: 8, 2: 5, 3: 6, 4: 9, 5: 11, 6: 8, 8: 10, 10: 9, 12: 10, 16: 13, 22: 6, 32: 3, 60: 1}
SIDES = (64, 64, 80, 96, 96, 128)  # pixels
PLAIN_SIDE, PLAIN_DATES = 96, (1, 1, 1, 1, 1, 2, 3, 5, 8)
MOST_PIXELS = 300_000  # of all a site's frames, since long series teach no more than short ones


@dataclass(frozen=True)
class Site:
    truth: list[np.ndarray]  # per date, (band, row, column) at 2 m, with any cloud that no mask has
    seen: Frames
    lasting: Frames  # the same, less what the cloud test took for new ground
    calibration: Calibration
    instrument: Instrument
    affines: np.ndarray  # (date, 2, 3)


def draw_site(rng: Generator, bands: int = FITTED_BANDS) -> Site:
    count = int(rng.choice(list(DATES), p=np.array([*DATES.values()]) / sum(DATES.values())))
    side = int(rng.choice([n for n in SIDES if n**2 * count <= MOST_PIXELS]))
    return _observed(rng, Season(rng, draw_land(rng, 10 * side), bands), _instruments(rng), count)


def draw_plain_site(rng: Generator) -> Site:
    """Smooth fields on few and noisy dates, where most of what looks like texture is not."""
    season = Season(rng, draw_plain_land(rng, 10 * PLAIN_SIDE), FITTED_BANDS)
    season.fleeting *= 0
    noise = tuple(np.array(USUAL_NOISE) * between(rng, 0.7, 1.4))
    instruments = [replace(one, noise=noise, shot_share=0) for one in _instruments(rng)]
    return _observed(rng, season, instruments, int(rng.choice(PLAIN_DATES)))


def _observed(rng: Generator, season: Season, instruments: list[Instrument], count: int) -> Site:
    side = season.side // SCALE
    orbits = rng.integers(len(instruments), size=count)
    tilt = rng.uniform(0, 0.18) * (len(instruments) > 1) * (rng.random() < 0.6)
    leans = np.outer([tilt, -tilt], heading(rng.normal(0, 0.3)))
    affines = rng.normal(0, [between(rng, 0.1, 0.4), 1e-4, 1e-4], (count, 2, 3))
    affines -= affines.mean(0)
    cloudiness = rng.choice([0, 0.2, 0.6], p=[0.5, 0.3, 0.2])
    resampling = _Resampling(rng, side) if rng.random() < 0.06 else None

    truth, frames, seen, lasting = [], [], [], []
    for time, orbit, affine in zip(np.sort(rng.random(count)), orbits, affines, strict=True):
        ground, clear = season.at(float(time), leans[orbit]), np.ones((side, side), bool)
        if rng.random() < cloudiness:
            clear = _weather(rng, ground)
        usual = instruments[orbit]
        instrument = replace(usual, blur=tuple(np.array(usual.blur) * np.exp(rng.normal(0, 0.025))))
        frame = instrument.observe(ground[:FITTED_BANDS], rng, affine)
        truth.append(ground)
        frames.append((resampling(frame) if resampling else frame).round(4) * clear)
        seen.append(clear)
        new = billows(rng, side, 8) > 1.5 if count > 2 and rng.random() < 0.15 else ~clear
        lasting.append(clear & ~new)

    mixed_up = rng.random() < 0.12
    labels = tuple((orbits * (not mixed_up)).tolist())
    values = torch.tensor(np.array(frames))
    all_seen, fitted = (
        Frames(values, torch.tensor(np.array(mask))[:, None].float(), labels)
        for mask in (seen, lasting)
    )
    calibration = _calibration(rng, fitted, instruments)
    if resampling:
        calibration = calibration.of_resampled_scenes()
    return Site(truth, all_seen, fitted, calibration, instruments[0], affines)


def _instruments(rng: Generator) -> list[Instrument]:
    """One for each orbit that sees the site."""
    noise = np.array(USUAL_NOISE) * between(rng, 0.3, 1.5) * np.exp(rng.normal(0, 0.1, 4))
    noise[3] *= rng.choice([1, 0.5])
    # Mostly near the published figures, which were not measured on every satellite or product.
    softness = rng.uniform(0.74, 1.2) if rng.random() < 0.6 else rng.normal(0.99, 0.05)
    blur = np.array(BLUR) * softness * np.exp(rng.normal(0, 0.02, 4))
    first = Instrument(
        turn=rng.uniform(9, 24) if rng.random() < 0.85 else rng.uniform(5, 45),
        density=(rng.uniform(0.94, 0.97), rng.uniform(0.94, 1)),
        sway=rng.uniform(0, 1.2) if rng.random() < 0.85 else rng.uniform(1, 4),
        relief=sometimes(rng, rng.uniform(0, 1), 0.3),
        join=rng.random() < 0.05,
        noise=tuple(noise * (2.5 if rng.random() < 0.04 else 1)),
        shot_share=rng.uniform(0, 0.7),
        blur=tuple(blur),
        falloff=min(2, rng.uniform(1.5, 2.7)),
        smear=float(np.exp(rng.normal(0, 0.03))),
        spline=int(rng.choice([3, 5])),
        band_shift=rng.uniform(0, 0.07) if rng.random() < 0.7 else 0,
    )
    density = (first.density[0], rng.uniform(0.94, 1))
    second = replace(first, turn=first.turn + rng.uniform(-4, 4), density=density)
    return [first, second][: rng.integers(1, 3)]


def _weather(rng: Generator, ground: np.ndarray) -> np.ndarray:
    """Lays thin cloud and its shadow on `ground`, and returns the 10 m pixels that count as clear.

    Often the mask misses their fringes, and sometimes all of them.
    """
    fine, side = ground.shape[-1], ground.shape[-1] // SCALE
    height = billows(rng, side, between(rng, 8, 40)) + 0.2 * billows(rng, side, 3)
    opacity = (height - np.quantile(height, rng.uniform(0.3, 0.95))).clip(0, 1)
    shadow = np.roll(opacity, rng.integers(-15, 15, 2), (0, 1))
    missed = rng.choice([0, 0.1, 0.4])
    if missed:
        veil, shade = (
            cv2.GaussianBlur(cv2.resize(one.clip(0, 1.5 * missed), (fine, fine)), (0, 0), SCALE)
            for one in (opacity, shadow)
        )
        ground *= (1 - 0.6 * shade) * (1 - veil)
        ground += 0.5 * veil
    clear = np.maximum(opacity, shadow) <= missed
    return np.asarray(clear | (missed > 0 and rng.random() < 0.3) | (clear.mean() < 0.2))


class _Resampling:
    """To another grid and back, as scenes from a browser or a data cube have been."""

    def __init__(self, rng: Generator, side: int) -> None:
        middle, zoom = (side / 2, side / 2), rng.uniform(0.85, 1.5)
        self.warp: np.ndarray = cv2.getRotationMatrix2D(middle, rng.uniform(-4, 4), zoom)
        self.warp[:, 2] = self.warp[:, 2] + (side / 2 + rng.random(2))
        self.kernel = int(rng.choice([cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC]))

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        side, back = frame.shape[-1], cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        image = np.ascontiguousarray(frame.transpose(1, 2, 0))
        for flags, size in ((self.kernel, 2 * side), (back, side)):
            image = cv2.warpAffine(image, self.warp, (size, size), None, flags, cv2.BORDER_REFLECT)
        return image.transpose(2, 0, 1)


def _calibration(rng: Generator, frames: Frames, instruments: list[Instrument]) -> Calibration:
    """The site's own, or with lattices as a larger site would find them, or with wrong ones."""
    own, kind = calibrate([frames]), rng.random()
    if kind < 0.4:
        return own
    lattices = {}
    for orbit in own.lattices:
        vectors, confidence = instruments[orbit].lattice, np.ones(2)
        if kind > 0.94:  # missed, in one direction or both
            confidence = rng.permutation([0, rng.choice([0, rng.random(), 1])])
        elif kind > 0.82:  # a false peak, in one direction or both
            errors = rng.normal(0, 0.05, (2, 2))
            vectors = vectors + errors * rng.permutation(np.array([[1], [rng.integers(2)]]))
            confidence = rng.uniform(0.3, 1.5, 2).clip(0, 1)
        lattices[orbit] = [*(vectors + rng.normal(0, 0.0015, (2, 2))).tolist(), confidence.tolist()]
    return replace(own, lattices=lattices)
