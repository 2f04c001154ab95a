"""Say what each pixel of a burst shows: defects first, then weather, and last the user's word."""

import datetime as dt
from collections.abc import Mapping, Sequence

import numpy as np

from s2superf.core.bands import FINE
from s2superf.core.sky import Hint, Sky, shows_ground
from s2superf.masking.cells import cores, grown
from s2superf.masking.clouds import MARGIN, find_weather
from s2superf.masking.dates import days_of
from s2superf.masking.defects import IMPOSSIBLE, bad_pixels

RAGGED = 2  # pixels along a swath's edge, which resampling has mixed with no data


def screen(
    frames: np.ndarray,
    hints: np.ndarray,
    times: Sequence[dt.datetime],
    find_clouds: bool,
    marks: Mapping[int, np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """The `Sky` classes and the even haze, both (date, row, column).

    `frames` is (date, band, row, column) reflectance in time order and with even sides. Its bad
    pixels are set to NaN, in place. `marks` has the user's classes by date, and 0 elsewhere.
    """
    fine = frames[:, : len(FINE)]
    present = np.isfinite(fine).all(1)
    read = np.flatnonzero(present.any((1, 2))).tolist()
    # Pixels that the single-date mask calls cloud throughout are not even read.
    sky = np.where(hints >= Hint.THIN, np.uint8(Sky.FLAGGED), np.uint8(Sky.NO_DATA))
    sky[present], bad = Sky.GROUND, hints == Hint.DEFECTIVE
    for date in read:
        bad[date] |= bad_pixels(fine[date]) & present[date]
        if date in marks:
            bad[date] &= (marks[date] != Sky.MARKED_GROUND) | (fine[date] > IMPOSSIBLE).any(0)
        frames[date, :, bad[date]] = np.nan
        frames[date, frames[date] > IMPOSSIBLE] = np.nan  # in the 20 m bands
    sound = present & ~bad

    haze = np.zeros(sky.shape, np.float16)
    if find_clouds and read:
        days = np.array(days_of(times))[read]
        # What the user knows to be cloud must not testify for or against other dates.
        judged = fine[read]
        for position, date in enumerate(read):
            if date in marks:
                judged[position, :, marks[date] == Sky.MARKED_CLOUD] = np.nan
        found, haze[read] = find_weather(judged, hints[read], days)
        sky[read] = np.where(sound[read], found, sky[read])
    sky[bad] = Sky.BAD_PIXEL

    for date in read:
        # Single dead pixels have no edge effects, and nor has the end of a cropped series.
        gaps = cores(~present[date] & present.any(0))
        if gaps.any():
            spare = shows_ground(sky[date]) & (shows_ground(sky).sum(0) > 1)
            sky[date, grown(gaps, RAGGED + 1) & spare] = Sky.BAD_PIXEL
    for date, classes in marks.items():
        marked = (classes > 0) & sound[date]
        sky[date, marked] = classes[marked]
    _spare_last_sights(sky)
    return sky, haze


def _spare_last_sights(sky: np.ndarray) -> None:
    """A margin is a precaution, which must leave no hole where some date does see the ground."""
    seen = shows_ground(sky)
    unseen = ~seen.any(0)
    if unseen.any():
        sky[(sky == Sky.NEAR_WEATHER) & unseen & grown(seen, 4 * MARGIN)] = Sky.GROUND
