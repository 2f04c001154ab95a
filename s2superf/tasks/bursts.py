"""Screened bursts in the work folder."""

import datetime as dt
from collections.abc import Iterable

import numpy as np

from s2superf.core.counts import from_counts, to_counts
from s2superf.core.grid import Box
from s2superf.masking.stack import Burst
from s2superf.store.work import Work


def stamps(times: Iterable[dt.datetime]) -> np.ndarray:
    return np.array([time.isoformat() for time in times])


def save_burst(work: Work, name: str, burst: Burst) -> None:
    """Without the dates that were not read, which are most where it is often cloudy."""
    read = np.isfinite(burst.frames).any((1, 2, 3))
    arrays = {
        "read": read,
        "counts": to_counts(burst.frames[read]),
        "haze": burst.haze[read],
        "sky": burst.sky,
        "times": stamps(burst.dates),
        "orbits": np.array(burst.orbits),
        "grid": np.array(burst.grid),
        "unreadable": np.array(burst.unreadable, str),
    }
    work.save(name, arrays)


def load_burst(work: Work, name: str) -> Burst:
    arrays = work.load(name)
    read, counts = arrays["read"], arrays["counts"]
    frames = np.full((len(read), *counts.shape[1:]), np.nan, np.float32)
    haze = np.zeros(arrays["sky"].shape, np.float16)
    frames[read], haze[read] = from_counts(counts), arrays["haze"]
    return Burst(
        frames,
        arrays["sky"],
        haze,
        tuple(map(dt.datetime.fromisoformat, arrays["times"].tolist())),
        tuple(arrays["orbits"].tolist()),
        Box(*arrays["grid"].tolist()),
        tuple(arrays["unreadable"].tolist()),
    )


def remove_damaged(names: list[str], work: Work) -> list[str]:
    """A task for the start of a resumed run. Returns the names that it removed."""
    damaged = [name for name in names if work.intact(name) is None]
    for name in damaged:
        work.remove(name)
    return damaged
