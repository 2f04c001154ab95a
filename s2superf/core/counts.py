"""Reflectance to and from the uint16 counts in which a run keeps it."""

import datetime as dt
from enum import IntEnum

import numpy as np

from s2superf.core.bands import OFFSET, SCALE

ERROR_GAIN = 10  # errors are small, so they are counted ten times finer


class Origin(IntEnum):
    """Where a pixel of a result comes from. 0 is no data."""

    OWN = 1  # the overpass that the result is named for
    OTHER_OVERPASS = 2
    SURROUNDINGS = 3  # a spot that was bad on every date


def to_counts(values: np.ndarray, offset: float = OFFSET) -> np.ndarray:
    """NaN becomes 0, and nothing else does."""
    counts = np.asarray(values - offset)  # and from here in place, since these are large
    counts /= SCALE
    np.rint(counts, out=counts).clip(1, 65535, out=counts)
    return np.fmax(counts, 0, out=counts).astype(np.uint16)


def from_counts(counts: np.ndarray) -> np.ndarray:
    values = np.asarray(counts * np.float32(SCALE))
    values += np.float32(OFFSET)
    values[counts == 0] = np.nan
    return values


def day_number(day: dt.date) -> int:
    """How the quality layer stores a date: days since 1970."""
    return (day - dt.date(1970, 1, 1)).days


def minute_number(time: dt.datetime) -> int:
    """With `day_number`, it tells overpasses apart."""
    return 60 * time.hour + time.minute


def time_of(day: int, minute: int) -> dt.datetime:
    return dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + dt.timedelta(days=day, minutes=minute)


def to_signed(values: np.ndarray) -> np.ndarray:
    """Whole numbers of either sign as uint16, in which 0 is no data."""
    return (np.rint(values).clip(-32767, 32767) + 32768).astype(np.uint16)


def from_signed(counts: np.ndarray) -> np.ndarray:
    """int16, in which no data is -32768."""
    return (counts.astype(np.int32) - 32768).astype(np.int16)
