"""The change of an index between two results of one field."""

from typing import Any

import numpy as np
from rasterio.io import MemoryFile

from s2superf.core.counts import day_number
from s2superf.core.errors import UsageError
from s2superf.export.items import StoredItem
from s2superf.farm.rasters import stored_values
from s2superf.store.files import Files

NOTABLE = 0.1  # a change that counts toward the shares that fell and rose
MOST_PIXELS = 400_000_000


def change_between(
    files: Files, first: StoredItem, last: StoredItem, index: str
) -> tuple[bytes, dict[str, Any]]:
    """A COG without the parts that either date had filled, and its figures."""
    earlier, grid = first.fine_grid, last.fine_grid
    if earlier != grid:
        raise UsageError(
            f"{first.id} and {last.id} have different grids; make both with one command"
        )
    if grid.width * grid.height > MOST_PIXELS or not last.path(index).endswith(".tif"):
        raise UsageError(
            f"{last.id} is over the limit of {MOST_PIXELS // 10**6} megapixels for a change"
        )
    change = _own_values(files, last, index)
    change -= _own_values(files, first, index)
    known = change[np.isfinite(change)]
    amounts = {"mean": known, "fell_share": known < -NOTABLE, "rose_share": known > NOTABLE}
    figures = {
        name: round(float(v.mean()), 4) if known.size else None for name, v in amounts.items()
    }
    place = grid.width, grid.height, 1, last.crs, grid.transform
    with MemoryFile() as memory:
        with memory.open(
            "COG", *place, "float32", np.nan, compress="deflate", predictor="yes"
        ) as file:
            file.write(change, 1)
            file.descriptions = [f"{index} on {last.date} less {first.date}"]
        return memory.read(), figures


def _own_values(files: Files, item: StoredItem, index: str) -> np.ndarray:
    values = stored_values(files, item, index)[0]
    if item["filled_share"]:
        values[stored_values(files, item, "quality")[1] != day_number(item.date)] = np.nan
    return np.asarray(values)
