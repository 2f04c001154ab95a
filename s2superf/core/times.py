"""Days, spans of days and single overpasses, as users write them. All are in UTC."""

import datetime as dt
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

# A product's name holds the start of its datatake, some minutes before the area was passed.
SAME_OVERPASS = dt.timedelta(minutes=30)
MOST_LISTED = 8  # days
_DAY = r"(\d{4})[-/.]?(\d\d?)[-/.]?(\d\d?)"
_DAY_IN_NAME = r"(?<!\d)(20\d\d)([-_.]?)([01]\d)\2([0-3]\d)"
_CLOCK_IN_NAME = r"([0-2]\d)([-_:.]?)([0-5]\d)(?:\6([0-5]\d)|(?<=T\d{4})|(?<=T\d\d:\d\d))"

Period = tuple[dt.date, dt.date]  # both included


def times_in(name: str, before_clock: str = "[T_ -]?") -> list[dt.datetime]:
    """The dates in a name, year first. Without a time of day, it is midnight."""
    times = []
    for match in re.finditer(rf"{_DAY_IN_NAME}(?:{before_clock}{_CLOCK_IN_NAME})?(?!\d)", name):
        with suppress(ValueError):
            day = dt.date(*(int(match[n]) for n in (1, 3, 4)))
            hour, minute, second = (int(match[n] or 0) for n in (5, 7, 8))
            times.append(dt.datetime.combine(day, dt.time(hour, minute, second), dt.UTC))
    return times


def as_texts(times: Iterable[dt.datetime]) -> list[str]:
    return [time.isoformat() for time in times]


def listed(days: Collection[dt.date] | Collection[str]) -> str:
    """For a message."""
    ordered = sorted(map(str, days))
    few = len(days) <= MOST_LISTED
    return ", ".join(ordered) if few else f"{ordered[0]} to {ordered[-1]}"


def parse_day(value: Any) -> dt.date:
    """Only year first: 01/02/2025 is a different day in different countries."""
    if isinstance(value, dt.date):
        return value.date() if isinstance(value, dt.datetime) else value
    parts = re.fullmatch(_DAY, str(value).strip())
    if not parts or len(str(value).strip()) < 8:
        raise ValueError(f"write {value!r} as year-month-day, such as 2025-08-31")
    return dt.date(*map(int, parts.groups()))


class Moment(NamedTuple):
    first: dt.date
    last: dt.date
    time: dt.datetime | None = None  # picks one of a day's overpasses

    @classmethod
    def parse(cls, value: Any) -> Self:
        """From 2025-08-31, 2025-08-31T14:38 or 2025-08-01..2025-08-31."""
        text = str(value).strip()
        if ".." in text:
            first, last = map(parse_day, text.split("..", 1))
            if first > last:
                raise ValueError(f"{text} ends before it starts")
            return cls(first, last)
        written, *clock = re.split(r"[Tt ](?=\d)", text, maxsplit=1)
        day = parse_day(written)
        # Tables and GIS layers write a plain day as its midnight.
        if (
            not clock
            or (of_day := dt.time.fromisoformat(clock[0])).replace(tzinfo=None) == dt.time()
        ):
            return cls(day, day)
        time = dt.datetime.combine(day, of_day, of_day.tzinfo or dt.UTC).astimezone(dt.UTC)
        return cls(time.date(), time.date(), time)

    def __str__(self) -> str:
        if self.time:
            return f"{self.time:%Y-%m-%dT%H:%M:%S}"
        return str(self.first) if self.first == self.last else f"{self.first}..{self.last}"

    def among(self, times: Sequence[dt.datetime]) -> list[int]:
        """The positions of the overpasses that it means."""
        if self.time is None:
            return [n for n, time in enumerate(times) if self.first <= time.date() <= self.last]
        gaps = [abs(time - self.time) for time in times]
        return [gaps.index(min(gaps))] if gaps and min(gaps) < SAME_OVERPASS else []
