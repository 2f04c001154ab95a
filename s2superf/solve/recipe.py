"""The three methods behind one call, for one tile or for a batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from s2superf.core.methods import Method
from s2superf.solve.calibration import Calibration
from s2superf.solve.descent import Descent
from s2superf.solve.fast import FastOptions, fit_fast
from s2superf.solve.field import fit_field
from s2superf.solve.fit import Fit, Frames
from s2superf.solve.paper import fit_paper
from s2superf.solve.sensor import PooledPixels, Sensor

Advance = Callable[[float], None]


@dataclass(frozen=True)
class Recipe:
    scale: int
    method: Method = "fast"
    steps: int = 0  # of `field` and `paper`
    seed: int = 0  # likewise
    coarse_blur: tuple[float, ...] = ()  # per 20 m band, the Gaussian sigma in its own pixels
    uncertainty: bool = True
    options: FastOptions = FastOptions()  # of which the other methods take what applies
    calibration: Calibration = field(default_factory=Calibration)
    advance: Advance = lambda share: None  # hears of each share of a tile's descent that is done

    @property
    def sensor(self) -> Sensor:
        """`paper` has its own, unless the options give it one of that kind."""
        given = self.options.sensor
        own = self.method == "paper" and not isinstance(given, PooledPixels)
        return PooledPixels(self.scale) if own else given

    def fit(self, frames: Frames, base: int = 0, fused: Tensor | None = None) -> Fit:
        """`paper` keeps the date `base` fixed. `fused` (date,) is 0 for dates to withhold."""
        if self.method == "fast":
            return fit_fast(frames, self.calibration, self.options, fused)
        descent = Descent(self.steps, self.seed, self.advance)
        if self.method == "field":
            return fit_field(frames, self.calibration, descent, self.options, fused)
        assert isinstance(self.sensor, PooledPixels)
        return fit_paper(frames, self.sensor, descent, self.options.loss, base, fused)


def fit_tiles(tiles: Sequence[Frames], recipe: Recipe, base: int = 0) -> list[Fit]:
    """Fit tiles that share their shape and orbits together.

    A batch that does not fit the device's memory is halved.
    """
    if len(tiles) == 1:
        return [recipe.fit(tiles[0], base)]
    for_all = replace(recipe, advance=lambda share: recipe.advance(share * len(tiles)))

    def fit_one(values: Tensor, weights: Tensor) -> Fit:
        return for_all.fit(Frames(values, weights, tiles[0].orbits), base)

    try:
        fits = torch.vmap(fit_one, randomness="same")(
            torch.stack([tile.values for tile in tiles]),
            torch.stack([tile.weights for tile in tiles]),
        )
        return [Fit(*parts) for parts in zip(*fits, strict=True)]
    except torch.OutOfMemoryError:
        pass  # Retry outside the handler, whose traceback still holds the tensors.
    half = len(tiles) // 2
    return fit_tiles(tiles[:half], recipe, base) + fit_tiles(tiles[half:], recipe, base)
