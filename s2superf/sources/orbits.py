"""Tell from their times which overpasses share an orbit, and so a detector lattice."""

import datetime as dt
from collections.abc import Sequence
from statistics import median

DAY, REVISIT = dt.timedelta(days=1), dt.timedelta(days=5)
# Catalogs give the start of a pass or the moment over the tile, which can be 7 minutes later.
IN_STEP = dt.timedelta(minutes=8)
SAME_TIME_OF_DAY = 60  # seconds; neighbouring orbits pass ten minutes apart in the day


def orbit_labels(times: Sequence[dt.datetime], named: Sequence[int | None]) -> list[int]:
    """The `named` orbit of each time, or that of its group, or else a negative label."""
    groups: list[list[int]] = []
    for position, time in enumerate(times):
        group = next((own for own in groups if _in_step(times[own[0]], time)), None)
        if group is None:
            groups.append([position])
        else:
            group.append(position)
    if len({time.time() for time in times}) > 1:
        groups = _joined_by_time_of_day(groups, times)

    labels: dict[int, int] = {}
    for group in groups:
        label = next(filter(None, (named[position] for position in group)), -1 - group[0])
        labels |= {position: named[position] or label for position in group}
    return [labels[position] for position in range(len(times))]


def _in_step(one: dt.datetime, other: dt.datetime) -> bool:
    if dt.time() in (one.time(), other.time()):  # a date without its time
        return not (other.date() - one.date()) % REVISIT
    return abs(_wrapped(other - one, REVISIT)) < IN_STEP


def _joined_by_time_of_day(
    groups: list[list[int]], times: Sequence[dt.datetime]
) -> list[list[int]]:
    """A third satellite flies the same orbits on other days."""
    joined: dict[float, list[int]] = {}
    untimed = []
    for group in groups:
        timed = [times[position] for position in group if times[position].time() != dt.time()]
        if not timed:
            untimed.append(group)
            continue
        own = median(_wrapped(time - times[0], DAY).total_seconds() for time in timed)
        known = next((other for other in joined if abs(own - other) < SAME_TIME_OF_DAY), own)
        joined.setdefault(known, []).extend(group)
    return [*joined.values(), *untimed]


def _wrapped(span: dt.timedelta, period: dt.timedelta) -> dt.timedelta:
    return (span + period / 2) % period - period / 2
