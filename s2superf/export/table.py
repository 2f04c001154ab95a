"""NDVI per field and date, for spreadsheets."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

from s2superf.export.statistics import OF_NDVI
from s2superf.export.trends import Trend

STATISTICS = ("mean", "original_mean", *(f"sharp_{name}" for name in OF_NDVI))
OF_INDICES = ("mean", "p10", "median", "p90", "change")
# The layers have these columns too, and GDAL keeps some for itself.
RESERVED = "until latest zone zones ndvi index value dates below water number since dates_seen"
RESERVED += " lat lon from days share fid geom geometry"


def spreadsheet(rows: list[dict[str, Any]]) -> bytes:
    """A CSV of rows with the same columns."""
    text = io.StringIO()
    lines = [list(rows[0]), *(row.values() for row in rows)]
    csv.writer(text).writerows(map(_as_text, line) for line in lines)
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel garbles accents


def table_rows(found: list[Trend]) -> list[dict[str, Any]]:
    """All with the same columns, of which the boundary file's come last."""
    indices = dict.fromkeys(name for trend in found for name in trend.item["indices"])
    rows = [_figures(trend, indices) for trend in found]
    columns = attribute_columns(found)
    return [
        row | {column: trend.item["attributes"].get(name) for name, column in columns.items()}
        for row, trend in zip(rows, found, strict=True)
    ]


def attribute_columns(found: list[Trend]) -> dict[str, str]:
    """By attribute. One that has the name of another column gets a prefix."""
    indices = dict.fromkeys(name for trend in found for name in trend.item["indices"])
    taken, columns = {*RESERVED.split(), *(_figures(found[0], indices) if found else ())}, {}
    for name in dict.fromkeys(name for trend in found for name in trend.item["attributes"]):
        column = name
        while column.casefold() in taken:
            column = f"aoi_{column}"
        columns[name] = column
        taken.add(column.casefold())
    return columns


def _figures(trend: Trend, indices: Iterable[str]) -> dict[str, Any]:
    item = trend.item
    row = {"field": item["field"], "date": str(item.date)}
    row |= {name: item[name] for name in ("area_ha", "clear_share")}
    row |= {f"ndvi_{name}": (item["ndvi"] or {}).get(name) for name in STATISTICS}
    row |= {"item": item.id, "time": f"{item.time:%H:%M:%S}"}
    row |= {name: item[name] for name in ("filled_share", "ndvi_share", "haze")}
    row |= {"flags": " ".join(trend.flags), "ndvi_change": trend.change.get("ndvi")}
    row |= {name: item[name] for name in ("zones", "patches", "patches_ha")}
    for index in indices:
        figures = item["indices"].get(index, {}) | {"change": trend.change.get(index)}
        row |= {f"{index}_{name}": figures.get(name) for name in OF_INDICES}
    row |= {"change_since": trend.since and str(trend.since)}
    return row | {"ndvi_smooth": trend.smooth.get("ndvi"), "ndvi_over_crop": trend.over_crop}


def _as_text(value: Any) -> Any:
    """A spreadsheet would run any text that starts like a formula, and is not just a number."""
    risky = isinstance(value, str) and re.match(r"[=+@]|-(?![\d.]+$)", value)
    return f"'{value}" if risky else value
