"""`s2superf change`: the change between two dates of an output, for each field."""

import datetime as dt
import logging
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from s2superf.core.errors import UsageError
from s2superf.core.products import CHANGE_COLOURS
from s2superf.core.settings import ChangeSettings
from s2superf.export.changes import CHANGES, StoredChange
from s2superf.export.items import StoredItem
from s2superf.export.styles import qml
from s2superf.export.table import spreadsheet
from s2superf.farm.change import change_between
from s2superf.output.holding import Output

log = logging.getLogger(__name__)

WRITTEN_AT_ONCE = 1 << 26  # bytes


@dataclass(frozen=True)
class Change:
    field: str
    first: dt.date
    last: dt.date
    mean: float | None
    fell_share: float | None
    rose_share: float | None
    raster: str


def change(**options: Any) -> list[Change]:
    """Write how each field of an `output` changed from the day `start` to the day `end`."""
    settings, found = ChangeSettings.of(**options), []
    index = settings.index.lower()
    with Output(settings.output) as output:
        output.hold_existing()
        items = [item for item in output.results.live if index in item.products and not item.span]
        fields = [list(own) for _, own in groupby(items, lambda item: item["name"])]
        pairs = [pair for own in fields if (pair := _pair(own, settings))]
        if not pairs:
            raise UsageError(
                f"no field in {output.location} has {index} on two such dates; run with --date all"
            )
        if len(pairs) < len(fields):
            log.warning(
                f"{len(fields) - len(pairs)} field(s) have no two such dates with one outline"
            )
        files: dict[str, bytes] = {}
        for first, last in pairs:
            name = StoredChange(first, last, index).stem
            files[f"{name}.tif"], figures = change_between(output.store, first, last, index)
            files[f"{name}.qml"], raster = (
                qml({"stops": CHANGE_COLOURS}),
                f"{output.location}/{name}.tif",
            )
            found.append(Change(last["field"], first.date, last.date, **figures, raster=raster))
            if sum(map(len, files.values())) > WRITTEN_AT_ONCE:
                output.write(files)
                files.clear()
        rows = [{key: v for key, v in vars(one).items() if key != "raster"} for one in found]
        output.write(files | {f"{CHANGES}/{index}.csv": spreadsheet(rows)})
        output.write_overview()
    return found


def _pair(own: list[StoredItem], settings: ChangeSettings) -> tuple[StoredItem, StoredItem] | None:
    """The results nearest to the days asked for; by default the last two."""

    def nearest(items: list[StoredItem], day: dt.date | None) -> StoredItem:
        return min(items, key=lambda item: abs(item.date - day)) if day else items[-1]

    last = nearest(own, settings.end)
    earlier = [item for item in own if item.date < last.date and item["outline"] == last["outline"]]
    return (nearest(earlier, settings.start), last) if earlier else None
