"""NDVI per field and date, for spreadsheets."""

import csv
import io
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from s2superf.export.items import StoredItem
from s2superf.export.statistics import OF_NDVI

STATISTICS = ("mean", "original_mean", *(f"sharp_{name}" for name in OF_NDVI))
OF_INDICES = ("mean", "p10", "median", "p90", "change")
HAZY = 0.01  # in blue; it lowers a full canopy's NDVI by about 0.04
SPIKE = 0.08  # NDVI above both neighbouring dates, or below both
NEIGHBOURLY = 20  # days; further apart, a crop can really rise and fall


def spreadsheet(rows: list[dict[str, Any]]) -> bytes:
    """A CSV of rows with the same columns, of which `field` is the user's text."""
    text = io.StringIO()
    table = csv.DictWriter(text, list(rows[0]))
    table.writeheader()
    table.writerows(row | {"field": _as_text(row["field"])} for row in rows)
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel garbles accents


def table_rows(items: list[StoredItem]) -> list[dict[str, Any]]:
    """All with the same columns. `items` come by field, then date."""
    indices, rows = dict.fromkeys(name for item in items for name in item["indices"]), []
    for item, flags, change in trends(items):
        row = {"field": item["field"], "date": str(item.date)}
        row |= {name: item[name] for name in ("area_ha", "clear_share")}
        row |= {f"ndvi_{name}": (item["ndvi"] or {}).get(name) for name in STATISTICS}
        row |= {"item": item.id, "time": f"{item.time:%H:%M:%S}"}
        row |= {name: item[name] for name in ("filled_share", "ndvi_share", "haze")}
        row |= {"flags": flags, "ndvi_change": change.get("ndvi")}
        row |= {name: item[name] for name in ("zones", "patches", "patches_ha")}
        for index in indices:
            figures = item["indices"].get(index, {}) | {"change": change.get(index)}
            row |= {f"{index}_{name}": figures.get(name) for name in OF_INDICES}
        rows.append(row)
    return rows


def trends(items: list[StoredItem]) -> Iterator[tuple[StoredItem, str, dict[str, float]]]:
    """Each item, why it deserves a second look, and how each index has moved since its last.

    `items` come by field, then date. Dates are compared only while the outline is the same.
    """
    before = None
    for (name, _), run in groupby(items, lambda item: (item["name"], item["outline"])):
        series = list(run)
        last: dict[str, float] = {}
        spikes = _spikes([item for item in series if item["ndvi"]])
        for item in series:
            flags = {
                "haze": (item["haze"] or 0) > HAZY,
                "spike": item.id in spikes,
                "outline": item is series[0] and name == before,
            }
            means = {index: mean for index, mean in item.means.items() if mean is not None}
            change = {index: round(means[index] - last[index], 4) for index in means.keys() & last}
            yield item, " ".join(filter(flags.get, flags)), dict(sorted(change.items()))
            last |= means
        before = name


def _spikes(series: list[StoredItem]) -> set[str]:
    spikes = set()
    for before, item, after in zip(series, series[1:], series[2:], strict=False):
        near = all(abs(item.date - one.date).days <= NEIGHBOURLY for one in (before, after))
        steps = [item["ndvi"]["mean"] - one["ndvi"]["mean"] for one in (before, after)]
        if near and (min(steps) > SPIKE or max(steps) < -SPIKE):
            spikes.add(item.id)
    return spikes


def _as_text(label: str) -> str:
    """A spreadsheet would run anything that starts like a formula."""
    return f"'{label}" if label.startswith(("=", "+", "-", "@")) else label
