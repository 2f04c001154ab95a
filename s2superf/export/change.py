"""The change of an index between two results of one field."""

from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.io import MemoryFile

from s2superf.core.counts import day_number
from s2superf.core.errors import UsageError
from s2superf.export.items import StoredItem
from s2superf.store.files import Store

NOTABLE = 0.1  # a change that counts toward the shares that fell and rose
MOST_PIXELS = 400_000_000


def write_change(
    store: Store, first: StoredItem, last: StoredItem, index: str, path: Path
) -> dict[str, Any]:
    """As a COG at `path`, without the parts that either date had filled. Returns its figures."""
    assets = [entry.document["assets"][index] for entry in (first, last)]
    if len({str((one["proj:transform"], one["proj:shape"])) for one in assets}) > 1:
        raise UsageError(
            f"{first.id} and {last.id} have different grids; make both with one command"
        )
    if np.prod(assets[0]["proj:shape"]) > MOST_PIXELS or not assets[0]["href"].endswith(".tif"):
        raise UsageError(
            f"{last.id} is over the limit of {MOST_PIXELS // 10**6} megapixels for a change"
        )
    (before, _), (after, profile) = (_own_values(store, entry, index) for entry in (first, last))
    after -= before
    with rasterio.open(
        path,
        "w",
        "COG",
        **profile,
        count=1,
        dtype="float32",
        nodata=np.nan,
        compress="deflate",
        predictor="yes",
    ) as file:
        file.write(after, 1)
        file.descriptions = [f"{index} on {last.date} less {first.date}"]
    known = after[np.isfinite(after)]
    figures = {"mean": known, "fell_share": known < -NOTABLE, "rose_share": known > NOTABLE}
    return {name: round(float(v.mean()), 4) if known.size else None for name, v in figures.items()}


def _own_values(store: Store, entry: StoredItem, index: str) -> tuple[np.ndarray, dict[str, Any]]:
    with MemoryFile(_content(store, entry, index)) as copy, copy.open() as file:
        values = file.read(1, masked=True, out_dtype="float32").filled(np.nan)
        values *= file.scales[0]
        profile = {key: file.profile[key] for key in ("width", "height", "crs", "transform")}
    if entry["filled_share"]:
        with MemoryFile(_content(store, entry, "quality")) as copy, copy.open() as file:
            values[file.read(2) != day_number(entry.date)] = np.nan
    return values, profile


def _content(store: Store, entry: StoredItem, product: str) -> bytes:
    if product not in entry.products or not (content := store.read(entry.path(product))):
        raise UsageError(
            f"{entry.id} has no {product} raster, which a change needs; make it with one"
        )
    return content
