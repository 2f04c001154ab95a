"""The evaluation of one tile, on a worker."""

import datetime as dt
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from s2superf.core.grid import Box
from s2superf.core.products import RASTERS
from s2superf.core.settings import RasterSettings
from s2superf.core.times import as_texts
from s2superf.evaluation.rivals import (
    BICUBIC,
    Sums,
    as_reflectance,
    bicubic,
    comparison,
    reference_sums,
)
from s2superf.evaluation.sample import FITS
from s2superf.export.losses import LOSSES, Curve, loss_table
from s2superf.export.rasters import small_cog
from s2superf.masking.dates import by_nearness
from s2superf.masking.stack import Burst
from s2superf.pipeline.layers import as_frames, fitted_maps, lasting_frames, recipe_for
from s2superf.solve.calibrate import calibrate
from s2superf.solve.calibration import Calibration
from s2superf.solve.evidence import BORDER, mirrored, ring_sums, withheld_errors
from s2superf.solve.filters import inpainted
from s2superf.solve.fit import Frames
from s2superf.solve.recipe import Recipe
from s2superf.solve.render import Renderer
from s2superf.store.work import Work

PICTURES = "s2superf-evaluation"  # the folder, within the output
FEWEST_DATES = 3  # clear ones, to withhold any


class Viewpoint(NamedTuple):
    """One field's part of a tile, with the user's images there."""

    box: Box
    reference: np.ndarray | None
    rival: np.ndarray | None


class TrialOrder(NamedTuple):
    burst: str
    epsg: int
    window: Box
    shown: dt.datetime
    viewpoints: dict[int, Viewpoint]  # by field
    settings: RasterSettings
    calibration: Calibration
    device: str


class View(NamedTuple):
    picture: bytes
    panels: int  # of the picture, before the reference's
    sums: Sums | None  # against the reference


class Trial(NamedTuple):
    """Sums, so that the trials of several tiles add up."""

    error: np.ndarray  # (2,) the absolute error back at 10 m, and the pixels that it covers
    withheld: np.ndarray  # (3,) as `withheld_errors` gives them
    rings: np.ndarray  # (real or mirrored, 3, ring), as `ring_sums` gives them
    views: dict[int, View]  # by field
    fit: dict[str, bytes]  # its files by name, if they are asked for


def run_trial(order: TrialOrder, work: Work) -> Trial | None:
    """None if the tile has too few clear dates to divide."""
    torch.set_num_threads(1)
    burst, device = Burst.of(work.load(order.burst)).over(order.window), order.device
    frames, dates = lasting_frames(burst, device)
    amounts = frames.weights.mean((1, 2, 3)).tolist()
    clear = [position for position, amount in enumerate(amounts) if amount > max(amounts) / 2]
    if len(clear) < FEWEST_DATES:
        return None
    # A field's date can be cloudy over most of its tile, and is then no rival to the whole fit.
    own, rival = (
        min(among, key=lambda n: abs(burst.dates[dates[n]] - order.shown))
        for among in (range(len(dates)), clear)
    )
    preference = torch.tensor(by_nearness([burst.dates[n] for n in dates], own), device=device)
    recipe = recipe_for(order.settings, order.calibration, lambda part: work.advance(part / FITS))
    recipe = replace(recipe, coarse_blur=(), uncertainty=False)
    fit, seen = recipe.fit(frames, own), as_frames(burst, burst.ground, dates, device)
    renderer = Renderer(seen, fit, recipe)
    image = renderer.image(preference)
    inner = np.s_[BORDER:-BORDER, BORDER:-BORDER]
    errors = image.error[inner][image.source[inner] == own]

    # A quarter of the other clear dates, spread through the period.
    others = [position for position in clear if position != rival]
    fold = torch.tensor([n in others[1::4] for n in range(len(dates))], device=device)
    withheld = withheld_errors(frames, fold, rival, recipe)

    # Alternate within each orbit, so that both halves see the same season and the same views.
    ranked = sorted(range(len(dates)), key=lambda p: (p not in clear, frames.orbits[p], p))
    halves, shifts = (ranked[::2], ranked[1::2]), fit.affine[:, :, 0]
    versions = (frames, shifts), (mirrored(frames), shifts * shifts.new_tensor([1, -1]))
    # Each is calibrated on this tile alone, so that the control gets the same chance.
    rings = [
        ring_sums(one, halves, moved, replace(recipe, calibration=calibrate([one])))
        for one, moved in versions
    ]
    return Trial(
        np.array([errors.sum().item(), errors.numel()]),
        withheld.cpu().numpy(),
        torch.stack(rings).cpu().numpy(),
        _views(order, burst.grid, seen.on([own]), image.reflectance.cpu().numpy(), recipe),
        _files_of_fit(order, burst, renderer, dates) if order.settings.write_fit else {},
    )


def _files_of_fit(
    order: TrialOrder, burst: Burst, renderer: Renderer, dates: list[int]
) -> dict[str, bytes]:
    west, _, _, north = order.window.outline.bounds
    stem = f"{PICTURES}/{order.epsg}-{west:.0f}-{north:.0f}-{order.shown:%Y%m%d}"
    curve = Curve(order.epsg, order.window, renderer.fit.losses.cpu().numpy())
    files, grid = {f"{stem}_{LOSSES}": loss_table([curve])}, order.window.geobox(order.epsg)
    for product, counts in fitted_maps(renderer, dates, burst).items():
        raster = RASTERS[product].named(as_texts(burst.dates), ())
        files[f"{stem}_{product}.tif"] = small_cog(raster.convert(counts), raster, grid)
    return files


def _views(
    order: TrialOrder, grid: Box, alone: Frames, result: np.ndarray, recipe: Recipe
) -> dict[int, View]:
    """`alone` is the date shown. Where that is cloudy, all three are left empty."""
    scale, fit = recipe.scale, recipe.fit(alone)
    first = torch.zeros(1, dtype=torch.long, device=order.device)
    deblurred = Renderer(alone, fit, recipe).image(first).reflectance.cpu().numpy()
    frame = inpainted(alone.values, alone.weights)[0].cpu().numpy()
    shown = alone.weights[0, 0].cpu().numpy().repeat(scale, 0).repeat(scale, 1) > 0
    images = [np.where(shown, one, np.nan) for one in (bicubic(frame, scale), deblurred, result)]
    views = {}
    for field, (box, reference, theirs) in order.viewpoints.items():
        rivals = [image[:, *box.within(grid, scale)] for image in images]
        rival = None if theirs is None else as_reflectance(theirs, rivals[BICUBIC], scale)
        rivals += [] if rival is None else [rival]
        sums = None if reference is None else reference_sums(rivals, reference, scale)
        views[field] = View(comparison(rivals, reference if sums else None), len(rivals), sums)
    return views
