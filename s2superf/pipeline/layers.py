"""Solve bursts into the layers of their tiles. Only workers need to import this, and torch."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from s2superf.core.bands import BANDS, FINE, SCALE
from s2superf.core.counts import ERROR_GAIN, Origin, day_number, minute_number, to_counts, to_signed
from s2superf.core.grid import PIXEL, Box
from s2superf.core.products import DEVIATION_STEP, GAIN_STEP, SHIFT_STEP
from s2superf.core.settings import RasterSettings
from s2superf.core.sky import Sky
from s2superf.masking.cells import grown
from s2superf.masking.dates import Shown, by_nearness, days_of
from s2superf.masking.spectra import NIR, RED
from s2superf.masking.stack import Burst
from s2superf.masking.water import lakes
from s2superf.solve.align import affine_basis, displacement
from s2superf.solve.calibration import Calibration
from s2superf.solve.fast import FastOptions
from s2superf.solve.fit import Fit, Frames
from s2superf.solve.recipe import Advance, Recipe, fit_tiles
from s2superf.solve.render import Image, Renderer
from s2superf.solve.sensor import PooledPixels, Sensor, Sentinel2

WORTH_FITTING = 0.04  # the share of a tile's ground that a date must show
BRIDGED = 4  # pixels from seen ground, within which a spot that is bad on every date is filled


class Own(NamedTuple):
    """What a result shows, as the sensor gave it. All are on the burst's grid."""

    frame: np.ndarray  # (band, row, column)
    clear: np.ndarray
    haze: np.ndarray
    shift: np.ndarray  # as `_shifts` gives one date's


def lasting_ground(burst: Burst) -> np.ndarray:
    """(date, row, column): the pixels that help to fit lasting detail.

    That is stricter than showing the ground: what is new, and glimpses between clouds, count only
    where there is nothing else.
    """
    ground = burst.ground
    worthwhile = ground.sum((1, 2)) > WORTH_FITTING * burst.sky.any(0).sum()
    lasting = ground & (burst.sky != Sky.NEW_GROUND) & worthwhile[:, None, None]
    return np.asarray(lasting | (ground & ~lasting.any(0)))


def as_frames(burst: Burst, pixels: np.ndarray, dates: Sequence[int], device: str) -> Frames:
    """The solver's input. A missing value is zeroed as well as its weight, since NaN x 0 is NaN."""
    weights = pixels[list(dates), None]
    values = np.nan_to_num(burst.frames[list(dates), : len(FINE)]) * weights
    return Frames(
        torch.from_numpy(values).to(device),
        torch.from_numpy(weights).to(device, torch.float32),
        tuple(burst.orbits[date] for date in dates),
        tuple(np.array(days_of(burst.dates))[list(dates)].tolist()),
    )


def lasting_frames(burst: Burst, device: str) -> tuple[Frames, list[int]]:
    """The dates that help to fit lasting detail, and their positions in the burst."""
    lasting = lasting_ground(burst)
    dates = np.flatnonzero(lasting.any((1, 2))).tolist()
    return as_frames(burst, lasting, dates, device), dates


def recipe_for(settings: RasterSettings, calibration: Calibration, advance: Advance) -> Recipe:
    sensor: Sensor = Sentinel2(settings.blur or Sentinel2.blur)
    if settings.method == "paper":
        sensor = PooledPixels(settings.scale, settings.blur)
    return Recipe(
        settings.scale,
        settings.method,
        settings.step_count,
        settings.seed,
        tuple(BANDS[band].blur for band in settings.bands[len(FINE) :]),
        "uncertainty" in settings.products,
        FastOptions(sensor, loss=settings.loss),
        calibration,
        advance,
    )


def solve_layers(
    bursts: Sequence[Burst],
    kept: Sequence[Box],
    shown: Sequence[Sequence[Shown]],
    settings: RasterSettings,
    calibration: Calibration,
    device: str,
    advance: Advance = lambda share: None,
) -> Iterator[tuple[int, Shown, dict[str, np.ndarray]]]:
    """(position in the batch, date, layers over `kept`) for each tile's `shown` dates."""
    lasting = [lasting_ground(burst) for burst in bursts]
    fitted = np.any([pixels.any((1, 2)) for pixels in lasting], axis=0)
    named = [date for tile in shown for date in tile if date is not None]
    # A tile that no date shows still needs one to go through the solver.
    dates = sorted({*np.flatnonzero(fitted).tolist(), *named}) or [0]
    times = [bursts[0].dates[date] for date in dates]
    tiles = [as_frames(*tile, dates, device) for tile in zip(bursts, lasting, strict=True)]
    recipe = recipe_for(settings, calibration, advance)
    base = shown[0][-1]
    clearest = int(lasting[0][dates].sum((1, 2)).argmax())
    fits = fit_tiles(tiles, recipe, clearest if base is None else dates.index(base))

    for position, (burst, fit) in enumerate(zip(bursts, fits, strict=True)):
        coarse = None
        if recipe.coarse_blur:
            coarse = torch.from_numpy(burst.frames[dates, len(FINE) :]).to(device)
        renderer = Renderer(as_frames(burst, burst.ground, dates, device), fit, recipe, coarse)
        shifts, small = _shifts(fit, burst.grid), kept[position].within(burst.grid)
        shared = {"lakes": lakes(burst.frames, burst.ground)[None, *small].astype(np.uint16)}
        if settings.write_masks:
            shared["masks"] = burst.sky[:, *small]
        if settings.write_fit:
            maps = fitted_maps(renderer, dates, burst)
            shared |= {name: one[:, *small] for name, one in maps.items()}
            shared["losses"] = fit.losses.cpu().numpy()
        unaligned = [not lasting[position][date].any() for date in dates]
        for date in shown[position]:
            if date is None:
                image, own = _composite(renderer, burst, dates)
            else:
                first, *others = by_nearness(times, dates.index(date))
                preference = [first, *sorted(others, key=unaligned.__getitem__)]
                image = renderer.image(torch.tensor(preference, device=device))
                own = Own(burst.frames[date], burst.ground[date], burst.haze[date], shifts[first])
            layers = _layers(burst, image, dates, own, kept[position], settings)
            yield position, date, layers | shared


def _composite(renderer: Renderer, burst: Burst, dates: list[int]) -> tuple[Image, Own]:
    """Its original is the same mixture of the dates' own 10 m pixels."""
    haze = torch.from_numpy(burst.haze[dates, None]).to(renderer.frames.values)
    image, shares = renderer.composite(haze)
    frames, seen = burst.frames[dates], burst.ground[dates]
    weights = shares.cpu().numpy() * (seen[:, None] & np.isfinite(frames))
    with np.errstate(invalid="ignore"):  # NaN is right where nothing has weight
        mixed = (weights * np.nan_to_num(frames)).sum(0) / weights.sum(0)
    nothing = np.zeros((2, *burst.grid.shape))
    return image, Own(mixed, seen.max(0), nothing[0], to_signed(nothing))


def _shifts(fit: Fit, grid: Box) -> np.ndarray:
    """Counts (date, south or east, row, column)."""
    shifts = displacement(fit.affine, affine_basis(grid.shape, fit.affine.device))
    return to_signed((shifts * (PIXEL / SHIFT_STEP)).cpu().numpy())


def fitted_maps(renderer: Renderer, dates: list[int], burst: Burst) -> dict[str, np.ndarray]:
    """Counts (date x band, row, column) for all the burst's dates: 0 but on the fitted `dates`."""
    seen = renderer.frames.weights.cpu().numpy() > 0
    gains = (renderer.timeline.gains / GAIN_STEP).clamp(1, 65535).round().cpu().numpy()
    deviations = (renderer.fit.variance.sqrt() / DEVIATION_STEP).round().cpu().numpy()
    deviations = np.where(np.isfinite(deviations), deviations.clip(1, 65535), 0)
    maps = {}
    for name, values in (
        ("alignment", _shifts(renderer.fit, burst.grid)),
        ("gains", gains * seen),
        ("deviations", deviations),
    ):
        every = np.zeros((len(burst.dates), *values.shape[1:]), np.uint16)
        every[dates] = values
        maps[name] = np.concatenate(every)
    return maps


def _layers(
    burst: Burst, image: Image, dates: list[int], own: Own, kept: Box, settings: RasterSettings
) -> dict[str, np.ndarray]:
    """Whole numbers (band, row, column), with 0 for no data. `dates` are the ones solved."""
    small, large = (kept.within(burst.grid, scale) for scale in (1, settings.scale))
    ground = burst.ground[dates]
    seen = ground.max(0)
    bridged = (burst.sky == Sky.BAD_PIXEL).any(0) & grown(seen, BRIDGED)
    fill = settings.cloudy_parts == "fill"
    origin = np.select(
        [own.clear, seen & fill, bridged & fill],
        [Origin.OWN, Origin.OTHER_OVERPASS, Origin.SURROUNDINGS],
    )[small]
    observed = (origin == Origin.OWN) | (origin == Origin.OTHER_OVERPASS)
    stamps = [(day_number(time.date()), minute_number(time)) for time in burst.dates]
    day, minute = np.array(stamps)[dates].T[:, image.source[small].cpu().numpy()] * observed
    haze = np.rint(own.haze[small].astype(np.float32).clip(0) / SCALE)
    valid = np.where(origin > 0, 1, np.nan).astype(np.float32)
    valid_large = valid.repeat(settings.scale, 0).repeat(settings.scale, 1)
    layers = {
        "reflectance": to_counts(image.reflectance[:, *large].cpu().numpy() * valid_large),
        "original": to_counts(own.frame[:, *small]),
        "observed": to_counts(image.observed[:, *small].cpu().numpy() * valid),
        "quality": np.array([ground.sum(0)[small] * observed, day], np.uint16),
        "origin": np.array([origin, day, minute, haze], np.uint16),
        "error": to_counts(image.error[None, *small].cpu().numpy() * valid * ERROR_GAIN, offset=0),
        "shift": own.shift[:, *small],
    }
    if image.deviation is not None:
        spread = image.deviation[:, *large].cpu().numpy() * valid_large
        layers["uncertainty"] = to_counts(spread, offset=0)
        middles = slice(settings.scale // 2, None, settings.scale)
        # For the map and the statistics, which thus need not load the large layer.
        layers["red_nir_uncertainty"] = layers["uncertainty"][[RED, NIR], middles, middles]
    return layers
