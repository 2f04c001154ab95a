"""The evaluation of one tile, on a worker."""

from typing import NamedTuple

import numpy as np
import torch

from s2superf.burst.dates import by_nearness
from s2superf.solve.calibrate import calibrate
from s2superf.solve.evidence import BORDER, mirrored, ring_sums, withheld_errors
from s2superf.solve.render import Recipe, Renderer, fit_tiles
from s2superf.store.work import Work
from s2superf.tasks.bursts import load_burst
from s2superf.tasks.layers import as_frames, lasting_frames
from s2superf.tasks.orders import TrialOrder

FOLDS = 3


class Trial(NamedTuple):
    """Sums, so that the trials of several tiles add up."""

    error: np.ndarray  # (2,) the absolute error back at 10 m, and the pixels that it covers
    withheld: np.ndarray  # (2,) errors on withheld dates: of an aligned mean, and of the fit
    rings: np.ndarray  # (real or mirrored, 3, ring), as `ring_sums` gives them


def run_trial(order: TrialOrder, work: Work) -> Trial | None:
    """None if the tile has too few clear dates to divide."""
    torch.set_num_threads(1)
    burst, device = load_burst(work, order.burst), order.device
    frames, dates = lasting_frames(burst, device)
    amounts = frames.weights.mean((1, 2, 3)).tolist()
    clear = [position for position, amount in enumerate(amounts) if amount > max(amounts) / 2]
    if len(clear) < 3:
        return None

    def chosen(positions: list[int]) -> torch.Tensor:
        return torch.tensor(
            [position in positions for position in range(len(dates))], device=device
        )

    nearest = min(range(len(dates)), key=lambda n: abs(burst.dates[dates[n]] - order.shown))
    preference = torch.tensor(
        by_nearness([burst.dates[date] for date in dates], nearest), device=device
    )
    recipe = Recipe(2, uncertainty=False, calibration=order.calibration)
    (fit,) = fit_tiles([frames], recipe, base=nearest)
    image = Renderer(as_frames(burst, burst.ground, dates, device), fit, recipe).image(preference)
    errors = image.error[BORDER:-BORDER, BORDER:-BORDER][
        image.source[BORDER:-BORDER, BORDER:-BORDER] == nearest
    ]

    # At most a quarter of the clear dates is withheld at a time.
    folds = [chosen(clear[first::4]) for first in range(min(FOLDS, len(clear)))]
    withheld = torch.stack(
        [withheld_errors(frames, fold, recipe.calibration) for fold in folds]
    ).mean(0)

    # Alternate within each orbit, so that both halves see the same season and the same views.
    ranked = sorted(range(len(dates)), key=lambda p: (p not in clear, frames.orbits[p], p))
    half = chosen(ranked[::2])
    # Each is calibrated on this tile alone, so that the control gets the same chance.
    rings = torch.stack(
        [ring_sums(one, half, calibrate([one])) for one in (frames, mirrored(frames))]
    )
    error = np.array([errors.sum().item(), errors.numel()])
    return Trial(error, withheld.cpu().numpy(), rings.cpu().numpy())
