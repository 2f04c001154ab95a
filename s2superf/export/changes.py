"""The rasters of change that an output holds. Their names say what they show."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from s2superf.export.items import StoredItem
from s2superf.export.vectors import LAYERS

CHANGES = f"{LAYERS}/change"


class StoredChange(NamedTuple):
    first: StoredItem
    last: StoredItem
    of: str  # the index

    @property
    def stem(self) -> str:
        """Its raster's and its style's path within the output, without the ending."""
        days = f"{self.first.date:%Y%m%d}-{self.last.date:%Y%m%d}"
        return f"{CHANGES}/{self.last['name']}_{days}_{self.of}"


def changes_among(files: Iterable[str], items: list[StoredItem]) -> list[StoredChange]:
    """Those `files` of the folder that lie between two of these results."""
    dated = {(item["name"], f"{item.date:%Y%m%d}"): item for item in items if not item.span}
    found = []
    for file in sorted(files):
        if named := re.fullmatch(r"(.+)_(\d{8})-(\d{8})_(\w+)\.tif", file):
            first, last = (dated.get((named[1], day)) for day in named.group(2, 3))
            if first and last and first.fine_grid == last.fine_grid:
                found.append(StoredChange(first, last, named[4]))
    return found
