"""NDVI per field and date, for spreadsheets."""

import csv
import io
from itertools import groupby

from s2superf.export.items import Entry

STATISTICS = (
    "mean",
    "original_mean",
    "sharp_mean",
    "sharp_std",
    "sharp_p10",
    "sharp_median",
    "sharp_p90",
)
HAZY = 0.01  # in blue; it lowers a full canopy's NDVI by about 0.04
SPIKE = 0.08  # NDVI above both neighbouring dates, or below both
NEIGHBOURLY = 20  # days; further apart, a crop can really rise and fall


def ndvi_table(entries: list[Entry]) -> bytes:
    """`entries` come by field, then date."""
    text = io.StringIO()
    table = csv.writer(text)
    first = ["field", "date", "area_ha", "clear_share", *(f"ndvi_{s}" for s in STATISTICS), "item"]
    table.writerow([*first, "time", "filled_share", "ndvi_share", "haze", "flags"])
    for entry, flags in zip(entries, row_flags(entries), strict=True):
        table.writerow(
            [
                _as_text(entry["field"]),
                entry.date,
                entry["area_ha"],
                entry["clear_share"],
                *((entry["ndvi"] or {}).get(name) for name in STATISTICS),
                entry.id,
                f"{entry.time:%H:%M:%S}",
                entry["filled_share"],
                entry["ndvi_share"],
                entry["haze"],
                flags,
            ]
        )
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel garbles accents


def row_flags(entries: list[Entry]) -> list[str]:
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
