"""Which dates are usable over a field, and which one its result shows."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from s2superf.core.settings import Wanted
from s2superf.core.sky import Sky, shows_ground

FEW_DATES = 2  # so few hold no detail beyond deblurring
USABLE = 0.1  # shares of a field that must be clear
MOSTLY_CLEAR = 0.9
CLEAR = 0.97

Shown = int | None  # the position of the overpass that a result shows, or None for the composite


@dataclass(frozen=True)
class Coverage:
    """Pixels of one field, counted per overpass."""

    ever_covered: int
    classes: np.ndarray  # (date, `Sky` class)

    @classmethod
    def count(cls, sky: np.ndarray) -> "Coverage":
        """`sky` is (date, pixel)."""
        classes = np.array([np.bincount(own, minlength=len(Sky)) for own in sky])
        return cls(int(sky.any(0).sum()), classes)

    def __add__(self, other: "Coverage") -> "Coverage":
        return Coverage(self.ever_covered + other.ever_covered, self.classes + other.classes)

    def placed(self, positions: list[int], count: int) -> "Coverage":
        """Within a longer series of `count` overpasses, of which these are at `positions`."""
        classes = np.zeros((count, len(Sky)), int)
        classes[positions] = self.classes
        return Coverage(self.ever_covered, classes)

    def obstacle(self, date: int) -> Sky:
        """What mostly hides the ground on that date."""
        causes = [sky for sky in Sky if sky >= Sky.CLOUD and sky != Sky.NEAR_WEATHER]
        most = max(causes, key=lambda sky: self.classes[date, sky])
        return most if self.classes[date, most] else Sky.NO_DATA

    @cached_property
    def covered(self) -> np.ndarray:
        return np.asarray(self.classes[:, Sky.GROUND :].sum(1))

    @cached_property
    def clear_share(self) -> np.ndarray:
        clear = self.classes[:, shows_ground(np.array(Sky))].sum(1)
        return np.asarray(clear / max(1, self.ever_covered))


def usable_days(times: Sequence[dt.datetime], coverage: Coverage) -> dict[dt.date, int]:
    """Those that see the ground, each with its clearest overpass."""
    share = coverage.clear_share
    return {times[n].date(): int(n) for n in np.argsort(share, stable=True) if share[n] >= USABLE}


def span_of(times: Sequence[dt.datetime], coverage: Coverage) -> tuple[dt.datetime, dt.datetime]:
    """The first and the last overpass that sees any of the ground, as a composite takes all."""
    seeing = np.flatnonzero(coverage.clear_share)
    return times[seeing[0]], times[seeing[-1]]


def choose_shown(times: Sequence[dt.datetime], coverage: Coverage, wanted: Wanted) -> list[int]:
    """The overpasses to show, in time order and at most one a day. None, if none is usable.

    A composite is of them all. What needs a single date then takes the latest, as by default.
    """
    share, usable = coverage.clear_share, usable_days(times, coverage)

    def nearest(asked: dt.date) -> int:
        return usable[min(usable, key=lambda day: (abs(day - asked), -share[usable[day]]))]

    if usable and isinstance(wanted, dt.date | tuple):
        return sorted(set(map(nearest, wanted if isinstance(wanted, tuple) else [wanted])))
    candidates = sorted(usable.values())
    # Where no date is clear, the clearest ones must do.
    bar = share.max() * (MOSTLY_CLEAR if wanted == "all" else CLEAR)
    clear = [index for index in candidates if share[index] >= bar]
    return clear if wanted == "all" else clear[-1:]


def days_of(times: Sequence[dt.datetime]) -> list[float]:
    """Counted from the first."""
    return [(time - times[0]) / dt.timedelta(days=1) for time in times]


def by_nearness(times: Sequence[dt.datetime], shown: int) -> list[int]:
    """The order in which overpasses fill a cloudy part of `shown`; ties go to the earlier."""
    hours = [round(abs(time - times[shown]) / dt.timedelta(hours=1)) for time in times]
    return sorted(range(len(times)), key=lambda index: (index != shown, hours[index]))
