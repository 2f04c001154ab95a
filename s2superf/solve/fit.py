"""What a solver is given, and what it returns."""

from typing import Literal, NamedTuple

from torch import Tensor

Loss = Literal["gnll", "mse"]
DARK = 0.01  # added to reflectance before any ratio, to keep it finite on black ground
PLAUSIBLE_GAINS = (0.2, 5)  # of one date against the canvas


class Frames(NamedTuple):
    """The frames of one tile."""

    values: Tensor  # (date, band, row, column) reflectance, finite everywhere
    weights: Tensor  # (date, 1, row, column): 1 where the ground is seen, 0 where not
    orbits: tuple[int, ...]  # dates with one label share a detector lattice
    days: tuple[float, ...] = ()  # from any origin; without them, the dates count as a day apart
    offsets: Tensor | None = None  # (date, 2, row, column) of a camera's pixels; see `solve.warped`

    def on(self, dates: list[int]) -> "Frames":
        orbits, days = [self.orbits[n] for n in dates], [self.days[n] for n in dates if self.days]
        return Frames(self.values[dates], self.weights[dates], tuple(orbits), tuple(days))


class Fit(NamedTuple):
    """The canvas that all frames share."""

    canvas: Tensor  # (band, fine row, fine column), a whole number of times finer than the frames
    predicted: Tensor  # (date, band, row, column): the canvas as each frame samples it
    affine: Tensor  # (date, 2, 3), as defined in `solve.align`
    lattice: Tensor  # (date,) how far the date's detector lattice was trusted, 0 to 1
    variance: Tensor  # (date, 1, row, column) of the GNLL, over all bands; inf where masked
    losses: Tensor  # (step,) what was minimised, before each step or pass
