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


def table_rows(entries: list[StoredItem]) -> list[dict[str, Any]]:
    """All with the same columns. `entries` come by field, then date."""
    indices, rows = dict.fromkeys(name for entry in entries for name in entry["indices"]), []
    for entry, flags, change in trends(entries):
        row = {"field": entry["field"], "date": str(entry.date)}
        row |= {name: entry[name] for name in ("area_ha", "clear_share")}
        row |= {f"ndvi_{name}": (entry["ndvi"] or {}).get(name) for name in STATISTICS}
        row |= {"item": entry.id, "time": f"{entry.time:%H:%M:%S}"}
        row |= {name: entry[name] for name in ("filled_share", "ndvi_share", "haze")}
        row |= {"flags": flags, "ndvi_change": change.get("ndvi")}
        row |= {name: entry[name] for name in ("zones", "patches", "patches_ha")}
        for index in indices:
            figures = entry["indices"].get(index, {}) | {"change": change.get(index)}
            row |= {f"{index}_{name}": figures.get(name) for name in OF_INDICES}
        rows.append(row)
    return rows


def trends(entries: list[StoredItem]) -> Iterator[tuple[StoredItem, str, dict[str, float]]]:
    """Each entry, why it deserves a second look, and how each index has moved since its last.

    `entries` come by field, then date. Dates are compared only while the outline is the same.
    """
    before = None
    for (name, _), run in groupby(entries, lambda entry: (entry["name"], entry["outline"])):
        series = list(run)
        last: dict[str, float] = {}
        spikes = _spikes([entry for entry in series if entry["ndvi"]])
        for entry in series:
            flags = {
                "haze": (entry["haze"] or 0) > HAZY,
                "spike": entry.id in spikes,
                "outline": entry is series[0] and name == before,
            }
            means = {index: mean for index, mean in entry.means.items() if mean is not None}
            change = {index: round(means[index] - last[index], 4) for index in means.keys() & last}
            yield entry, " ".join(filter(flags.get, flags)), dict(sorted(change.items()))
            last |= means
        before = name


def _spikes(series: list[StoredItem]) -> set[str]:
    spikes = set()
    for before, entry, after in zip(series, series[1:], series[2:], strict=False):
        near = all(abs(entry.date - e.date).days <= NEIGHBOURLY for e in (before, after))
        steps = [entry["ndvi"]["mean"] - e["ndvi"]["mean"] for e in (before, after)]
        if near and (min(steps) > SPIKE or max(steps) < -SPIKE):
            spikes.add(entry.id)
    return spikes


def _as_text(label: str) -> str:
    """A spreadsheet would run anything that starts like a formula."""
    return f"'{label}" if label.startswith(("=", "+", "-", "@")) else label
