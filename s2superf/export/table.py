"""NDVI per field and date, for spreadsheets."""

import csv
import io
from itertools import groupby
from typing import Any

from s2superf.export.items import StoredItem

STATISTICS = (
    "mean",
    "original_mean",
    "sharp_mean",
    "sharp_std",
    "sharp_p10",
    "sharp_median",
    "sharp_p90",
)
OF_INDICES = ("mean", "p10", "median", "p90", "change")
HAZY = 0.01  # in blue; it lowers a full canopy's NDVI by about 0.04
SPIKE = 0.08  # NDVI above both neighbouring dates, or below both
NEIGHBOURLY = 20  # days; further apart, a crop can really rise and fall


def ndvi_table(entries: list[StoredItem]) -> bytes:
    """`entries` come by field, then date."""
    return spreadsheet(table_rows(entries))


def spreadsheet(rows: list[dict[str, Any]]) -> bytes:
    """A CSV of rows with the same columns, of which `field` is the user's text."""
    text = io.StringIO()
    table = csv.DictWriter(text, list(rows[0]))
    table.writeheader()
    table.writerows(row | {"field": _as_text(row["field"])} for row in rows)
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel garbles accents


def table_rows(entries: list[StoredItem]) -> list[dict[str, Any]]:
    """All with the same columns."""
    indices, rows = dict.fromkeys(name for entry in entries for name in entry["indices"]), []
    for entry, flags, change in zip(entries, row_flags(entries), changes(entries), strict=True):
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


def changes(entries: list[StoredItem]) -> list[dict[str, float]]:
    """For each entry, how its indices' means have moved since its field's last date with one."""
    last: dict[tuple[str, str], float] = {}
    found: list[dict[str, float]] = []
    for entry in entries:
        found.append({})
        for index, mean in entry.means.items():
            if mean is not None:
                if (entry["name"], index) in last:
                    found[-1][index] = round(mean - last[entry["name"], index], 4)
                last[entry["name"], index] = mean
    return found


def row_flags(entries: list[StoredItem]) -> list[str]:
    """Why each entry's NDVI deserves a second look. `entries` come by field, then date."""
    spikes = set()
    for _, own in groupby(entries, lambda entry: entry["name"]):
        series = [entry for entry in own if entry["ndvi"]]
        for before, entry, after in zip(series, series[1:], series[2:], strict=False):
            near = all(abs(entry.date - e.date).days <= NEIGHBOURLY for e in (before, after))
            steps = [entry["ndvi"]["mean"] - e["ndvi"]["mean"] for e in (before, after)]
            if near and (min(steps) > SPIKE or max(steps) < -SPIKE):
                spikes.add(entry.id)
    return [
        " ".join(["haze"] * ((entry["haze"] or 0) > HAZY) + ["spike"] * (entry.id in spikes))
        for entry in entries
    ]


def _as_text(label: str) -> str:
    """A spreadsheet would run anything that starts like a formula."""
    return f"'{label}" if label.startswith(("=", "+", "-", "@")) else label
