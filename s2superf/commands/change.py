"""The change between two dates of an output, for each field."""

import datetime as dt
import logging
from dataclasses import dataclass
from itertools import groupby

from s2superf.core.errors import UsageError
from s2superf.core.products import CHANGE_COLOURS
from s2superf.core.settings import ChangeSettings
from s2superf.export.change import write_change
from s2superf.export.items import StoredItem, current, stored_entries
from s2superf.export.styles import qml
from s2superf.export.table import spreadsheet
from s2superf.export.vectors import LAYERS
from s2superf.store.files import HIDDEN
from s2superf.store.output import locked, open_store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Change:
    field: str
    first: dt.date
    last: dt.date
    mean: float | None
    fell_share: float | None
    rose_share: float | None
    raster: str


def write_changes(settings: ChangeSettings) -> list[Change]:
    store, index, found = open_store(settings.output), settings.index.lower(), []
    if not (stored := stored_entries(store)):
        raise UsageError(f"{store.location} holds no results; name an earlier run's --output")
    entries = [entry for entry in current(stored) if index in entry.products]
    fields = [list(own) for _, own in groupby(entries, lambda entry: entry["name"])]
    pairs = [pair for own in fields if (pair := _pair(own, settings))]
    if not pairs:
        raise UsageError(
            f"no field in {store.location} has {index} on two such dates; run with --date all"
        )
    if len(pairs) < len(fields):
        log.warning(f"{len(fields) - len(pairs)} field(s) do not have two such dates")
    with locked(store), store.scratch(HIDDEN) as folder:
        for first, last in pairs:
            name = f"{LAYERS}/change/{last['name']}_{first.date:%Y%m%d}-{last.date:%Y%m%d}_{index}"
            figures = write_change(store, first, last, index, folder / "change.tif")
            store.put(folder / "change.tif", f"{name}.tif")
            store.write(f"{name}.qml", qml({"stops": CHANGE_COLOURS}))
            found.append(
                Change(
                    last["field"],
                    first.date,
                    last.date,
                    **figures,
                    raster=f"{store.location}/{name}.tif",
                )
            )
        rows = [{key: v for key, v in vars(one).items() if key != "raster"} for one in found]
        store.write(f"{LAYERS}/change/{index}.csv", spreadsheet(rows))
    return found


def _pair(own: list[StoredItem], settings: ChangeSettings) -> tuple[StoredItem, StoredItem] | None:
    """The results nearest to the days asked for; by default the last two."""

    def nearest(entries: list[StoredItem], day: dt.date | None) -> StoredItem:
        return min(entries, key=lambda entry: abs(entry.date - day)) if day else entries[-1]

    last = nearest(own, settings.end)
    earlier = [entry for entry in own if entry.date < last.date]
    return (nearest(earlier, settings.start), last) if earlier else None
