"""The evaluation of one tile, on a worker."""

import datetime as dt
from typing import NamedTuple

import numpy as np
import torch

from s2superf.core.grid import Box
from s2superf.evaluation.rivals import bicubic, comparison, reference_errors
from s2superf.masking.dates import by_nearness
from s2superf.masking.stack import Burst
from s2superf.pipeline.layers import as_frames, lasting_frames
from s2superf.solve.calibrate import calibrate
from s2superf.solve.calibration import Calibration
from s2superf.solve.evidence import BORDER, mirrored, ring_sums, withheld_errors
from s2superf.solve.filters import inpainted
from s2superf.solve.fit import Frames
from s2superf.solve.render import Recipe, Renderer, fit_tiles
from s2superf.store.work import Work

FEWEST_DATES = 3  # clear ones, to withhold any


class TrialOrder(NamedTuple):
    burst: str
    shown: dt.datetime
    views: dict[int, tuple[Box, np.ndarray | None]]  # by field, with the reference there
    scale: int
    calibration: Calibration
    device: str


class View(NamedTuple):
    """One field's part of a tile."""

    picture: bytes
    errors: np.ndarray | None  # (rival,) against the reference


class Trial(NamedTuple):
    """Sums, so that the trials of several tiles add up."""

    error: np.ndarray  # (2,) the absolute error back at 10 m, and the pixels that it covers
    withheld: np.ndarray  # (3,) as `withheld_errors` gives them
    rings: np.ndarray  # (real or mirrored, 3, ring), as `ring_sums` gives them
    views: dict[int, View]  # by field


def run_trial(order: TrialOrder, work: Work) -> Trial | None:
    """None if the tile has too few clear dates to divide."""
    torch.set_num_threads(1)
    burst, device = Burst.of(work.load(order.burst)), order.device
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
    recipe = Recipe(order.scale, uncertainty=False, calibration=order.calibration)
    (fit,) = fit_tiles([frames], recipe)
    seen = as_frames(burst, burst.ground, dates, device)
    image = Renderer(seen, fit, recipe).image(preference)
    inner = np.s_[BORDER:-BORDER, BORDER:-BORDER]
    errors = image.error[inner][image.source[inner] == own]

    # A quarter of the other clear dates, spread through the period.
    others = [position for position in clear if position != rival]
    fold = torch.tensor([n in others[1::4] for n in range(len(dates))], device=device)
    withheld = withheld_errors(frames, fold, rival, order.calibration)

    # Alternate within each orbit, so that both halves see the same season and the same views.
    ranked = sorted(range(len(dates)), key=lambda p: (p not in clear, frames.orbits[p], p))
    halves, shifts = (ranked[::2], ranked[1::2]), fit.affine[:, :, 0]
    versions = (frames, shifts), (mirrored(frames), shifts * shifts.new_tensor([1, -1]))
    # Each is calibrated on this tile alone, so that the control gets the same chance.
    rings = [ring_sums(one, halves, moved, calibrate([one])) for one, moved in versions]
    return Trial(
        np.array([errors.sum().item(), errors.numel()]),
        withheld.cpu().numpy(),
        torch.stack(rings).cpu().numpy(),
        _views(order, burst.grid, seen.on([own]), image.reflectance.cpu().numpy(), recipe),
    )


def _views(
    order: TrialOrder, grid: Box, alone: Frames, result: np.ndarray, recipe: Recipe
) -> dict[int, View]:
    """`alone` is the date shown. Where that is cloudy, all three are left empty."""
    (fit,) = fit_tiles([alone], recipe)
    first = torch.zeros(1, dtype=torch.long, device=order.device)
    deblurred = Renderer(alone, fit, recipe).image(first).reflectance.cpu().numpy()
    frame = inpainted(alone.values, alone.weights)[0].cpu().numpy()
    shown = alone.weights[0, 0].cpu().numpy().repeat(order.scale, 0).repeat(order.scale, 1) > 0
    images = [
        np.where(shown, one, np.nan) for one in (bicubic(frame, order.scale), deblurred, result)
    ]
    views = {}
    for field, (box, reference) in order.views.items():
        rivals = [image[:, *box.within(grid, order.scale)] for image in images]
        errors = None if reference is None else reference_errors(rivals, reference, order.scale)
        views[field] = View(comparison(rivals, None if errors is None else reference), errors)
    return views
