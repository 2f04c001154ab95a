"""A finished result's rasters, as values."""

import numpy as np
from rasterio.io import MemoryFile

from s2superf.core.errors import UsageError
from s2superf.export.items import StoredItem
from s2superf.store.files import Files


def stored_values(files: Files, item: StoredItem, product: str) -> np.ndarray:
    """float32 (band, row, column), with NaN for no data."""
    if product not in item.products or not (content := files.read(item.path(product))):
        raise UsageError(f"{item.id} has no {product} raster; make it again with one")
    with MemoryFile(content) as copy, copy.open() as file:
        values = file.read(masked=True, out_dtype="float32").filled(np.nan)
        values *= np.float32(file.scales[0])
        values += np.float32(file.offsets[0])
    return np.asarray(values)
