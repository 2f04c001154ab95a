"""A season of overpasses, with the truth behind each."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from s2superf.simulate.ground import mottle
from s2superf.simulate.instrument import Instrument, clouded

FIRST = dt.datetime(2025, 6, 1, 10, 30, tzinfo=dt.UTC)
VEGETATION, CLOUD = 4, 9  # SCL classes


@dataclass(frozen=True)
class Series:
    times: list[dt.datetime]  # five days apart
    truth: list[np.ndarray]  # (4, row, column) at 2 m
    frames: np.ndarray  # (date, 4, row, column) at 10 m
    affines: np.ndarray  # (date, 2, 3)
    opacity: np.ndarray  # (date, row, column) of the clouds

    def scl(self, date: int) -> np.ndarray:
        """Like the real one, it misses thin cloud and shadow."""
        return np.where(self.opacity[date, ::2, ::2] > 0.7, CLOUD, VEGETATION).astype(np.uint8)


def simulate_series(
    grounds: list[np.ndarray],
    seed: int,
    instrument: Instrument | None = None,
    clouds: Mapping[int, float] | None = None,
    rotation: float = 0.0,
    mottling: float = 0.02,
) -> Series:
    """One overpass for each ground. `clouds` gives the cover by date.

    Frames are misplaced by a quarter of a pixel and by `rotation` radians (standard deviations),
    around a mean of none. `mottling` is the share by which each day's ground differs.
    """
    rng, instrument = np.random.default_rng(seed), instrument or Instrument()
    affines = np.zeros((len(grounds), 2, 3))
    affines[:, :, 0] = rng.normal(0, 0.25, (len(grounds), 2))
    affines[:, :, 1:] = rng.normal(0, rotation, (len(grounds), 1, 1)) * np.array([[0, -1], [1, 0]])
    affines -= affines.mean(0)
    truth, frames, opacities = [], [], []
    for date, ground in enumerate(grounds):
        # Sun and wind make every day's ground a little different.
        truth.append(
            ground * rng.uniform(0.97, 1.03) * (1 + mottling * mottle(rng, ground.shape[1:], 2))
        )
        frame = instrument.observe(truth[-1], rng, affines[date])
        cover = (clouds or {}).get(date, 0)
        frame, opacity = clouded(frame, cover, rng) if cover else (frame, 0 * frame[0])
        frames.append(frame)
        opacities.append(opacity)
    times = [FIRST + dt.timedelta(days=5 * date) for date in range(len(grounds))]
    return Series(times, truth, np.array(frames, np.float32), affines, np.array(opacities))
