"""What a field's results say together: doubtful dates, change, a smooth season, and its crop's."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from s2superf.export.items import StoredItem

HAZY = 0.01  # in blue; it lowers a full canopy's NDVI by about 0.04
SPIKE = 0.08  # NDVI above both neighbouring dates, or below both
NEIGHBOURLY = 20  # days; further apart, a crop can really rise and fall
WEIGHTS = {"haze": 0.03, "spike": 0.3}  # in the smooth curve, of a date with this flag
SMOOTHED = 3.0  # days over which that curve averages; more would blur a harvest
TENSION = 1e-4  # which only settles the curve where too few dates do


@dataclass
class Trend:
    item: StoredItem
    flags: list[str]  # why it deserves a second look
    since: dt.date | None = None  # the date that it is compared with
    change: dict[str, float] = field(default_factory=dict)  # these go by index
    smooth: dict[str, float] = field(default_factory=dict)
    over_crop: float | None = None  # NDVI above the median of that day's other fields of its crop


def trends(items: list[StoredItem]) -> list[Trend]:
    """`items` come by field, then date. Dates are compared only while the outline is the same."""
    found, before = list[Trend](), None
    for (name, _), run in groupby(items, lambda item: (item["name"], item["outline"])):
        series = list(_flagged(list(run)))
        series[0].flags += ["outline"] * (name == before)
        _compare(series)
        for index in {index for trend in series for index in trend.item.means}:
            _smooth([trend for trend in series if trend.item.means.get(index) is not None], index)
        found += series
        before = name
    _compare_with_crop(found)
    return found


def _flagged(series: list[StoredItem]) -> Iterator[Trend]:
    hazy = {item.id for item in series if (item["haze"] or 0) > HAZY}
    clear, spikes = [item for item in series if item["ndvi"] and item.id not in hazy], set()
    for before, item, after in zip(clear, clear[1:], clear[2:], strict=False):
        near = all(abs(item.date - one.date).days <= NEIGHBOURLY for one in (before, after))
        steps = [item["ndvi"]["mean"] - one["ndvi"]["mean"] for one in (before, after)]
        if near and (min(steps) > SPIKE or max(steps) < -SPIKE):
            spikes.add(item.id)
    for item in series:
        yield Trend(item, ["haze"] * (item.id in hazy) + ["spike"] * (item.id in spikes))


def _compare(series: list[Trend]) -> None:
    """With the last date that was free of haze, whose lifting would read as growth."""
    last: Trend | None = None
    for trend in series:
        if last:
            then, now = last.item.means, trend.item.means
            both = sorted(n for n in now if now[n] is not None and then.get(n) is not None)
            trend.since = last.item.date
            trend.change = {n: round((now[n] or 0) - (then[n] or 0), 4) for n in both}
        if trend.item["ndvi"] and (not last or "haze" not in trend.flags or "haze" in last.flags):
            last = trend


def _smooth(series: list[Trend], index: str) -> None:
    """Whittaker's smoother, on uneven dates: near the values, and with little curvature."""
    days = np.array([trend.item.date.toordinal() for trend in series], float)
    weights = np.array([min((WEIGHTS.get(flag, 1) for flag in t.flags), default=1) for t in series])
    slopes = np.diff(np.eye(len(days)), axis=0) / np.diff(days)[:, None]
    bends = np.diff(slopes, axis=0) / np.sqrt((days[2:] - days[:-2]) / 2)[:, None]
    penalty = SMOOTHED**3 * bends.T @ bends + TENSION * slopes.T @ slopes
    values = np.array([trend.item.means[index] for trend in series], float)
    smooth = np.linalg.solve(np.diag(weights) + penalty, weights * values)
    # A stiff curve would swing out beyond a harvest, to values that no date nearby has.
    nearby = sliding_window_view(np.pad(values, 1, mode="edge"), 3)
    smooth = smooth.clip(nearby.min(1), nearby.max(1))
    for trend, value in zip(series, smooth.tolist(), strict=True):
        trend.smooth[index] = round(value, 4)


def _compare_with_crop(found: list[Trend]) -> None:
    alike = defaultdict(list)
    for trend in found:
        if trend.item["crop"] and trend.item["ndvi"]:
            alike[trend.item["crop"].casefold(), trend.item.date].append(trend)
    for peers in (own for own in alike.values() if len(own) > 1):
        means = np.array([trend.item["ndvi"]["mean"] for trend in peers])
        for trend, over in zip(peers, (means - _medians_of_others(means)).tolist(), strict=True):
            trend.over_crop = round(over, 4)


def _medians_of_others(values: np.ndarray) -> np.ndarray:
    """For each of two or more. Taking one out moves those above it down by one place."""
    ordered, others = np.sort(values), len(values) - 1
    lower, upper = (
        np.where(values > ordered[place], ordered[place], ordered[place + 1])
        for place in ((others - 1) // 2, others // 2)
    )
    return np.asarray((lower + upper) / 2)
