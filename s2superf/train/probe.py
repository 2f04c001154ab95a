"""The clues of one fixed series. They are kept with the weights, which may suit no other clues.

`python -m s2superf.train.probe` records today's, once the weights have been measured to suit them.
"""

import numpy as np
import torch
from torch import Tensor

from s2superf.core.bands import BANDS, COARSE
from s2superf.simulate.ground import draw_ground
from s2superf.simulate.instrument import Instrument, observe_coarse
from s2superf.simulate.series import simulate_series
from s2superf.solve.calibrate import calibrate
from s2superf.solve.coarse import CELL, dated_cells
from s2superf.solve.dated import Timeline
from s2superf.solve.decoder.clues import FACTOR, Clues
from s2superf.solve.decoder.coarse_clues import coarse_clues
from s2superf.solve.decoder.spline import DEVIATION_KNOTS, Spline, knots_of
from s2superf.solve.decoder.weights import WEIGHTS
from s2superf.solve.fast import fit_fast
from s2superf.solve.filters import shape_of
from s2superf.solve.fit import Frames

STRIDE = 9  # pixels between those that are kept
TOLERANCE = 0.01  # of a clue's size; other processors round otherwise, by far less


def probe() -> np.ndarray:
    """(clue, pixel), for a partly cloudy date after a harvest, and with the linear estimates."""
    ground = draw_ground(400, 400, seed=0)
    grounds = [ground.reflectance] * 4 + [ground.harvested([4, 9, 14, 19])] * 3
    series = simulate_series(grounds, 0, Instrument(band_shift=0.03), clouds={5: 0.2})
    clear = torch.tensor(series.opacity[:, None] < 0.1).float()
    frames = Frames(torch.tensor(series.frames), clear, (0,) * len(grounds))
    calibration = calibrate([frames])
    fit = fit_fast(frames, calibration)
    timeline = Timeline(frames, fit)
    dated = timeline.at(torch.tensor([5, 6, 4, 3, 2, 1, 0]))

    knots = knots_of(dated.canvas, FACTOR)
    spread = torch.full((len(knots), *shape_of(clear, DEVIATION_KNOTS)), 0.01)
    bands = np.array([observe_coarse(truth) for truth in series.truth])
    repeated = torch.tensor(bands.repeat(CELL, 2).repeat(CELL, 3))
    cells = dated_cells(repeated, clear, fit.affine, dated.shares)
    blur = tuple(BANDS[name].blur for name in COARSE)
    coarse, linear = coarse_clues(cells, blur, Spline(knots, spread, 0 * dated.gain))
    parts = Clues(timeline, fit, calibration).of(dated), knots, coarse[-1], linear
    return torch.cat([_sampled(part, clear.shape[-1]) for part in parts]).numpy()


def alike(one: np.ndarray, other: np.ndarray) -> bool:
    return one.shape == other.shape and bool(
        (np.linalg.norm(one - other, axis=1) <= TOLERANCE * np.linalg.norm(one, axis=1)).all()
    )


def _sampled(images: Tensor, side: int) -> Tensor:
    step = STRIDE * images.shape[-1] // side
    return images[:, ::step, ::step].flatten(1)


if __name__ == "__main__":
    with np.load(WEIGHTS) as stored:
        arrays = dict(stored) | {"probe": probe()}
    np.savez(WEIGHTS, allow_pickle=False, **arrays)
