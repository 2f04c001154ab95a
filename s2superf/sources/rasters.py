"""A band that is stored as a raster file, here or far away."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import numpy as np
import rasterio
from odc.geo.geobox import GeoBox

from s2superf.core.gdal import GDAL_ERRORS, unplaced_quietly
from s2superf.core.grid import Box
from s2superf.sources.download import Address, Downloads, UnreadableError
from s2superf.sources.ranges import ChangedError, RemoteFile
from s2superf.sources.regrid import on_grid
from s2superf.sources.values import without_nodata

T = TypeVar("T")
GDAL_OPTIONS = {"GDAL_NUM_THREADS": "1"}
NO_SIDECARS = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR", "GDAL_PAM_ENABLED": "NO"}
# Each opener is registered with GDAL while its file is open, in a table that has no lock.
_opening = threading.Lock()


UNDECODABLE = (*GDAL_ERRORS, ChangedError)


@dataclass(frozen=True)
class RasterFile:
    address: Address = field(compare=False)
    identity: str  # which stands for the address
    extent: GeoBox  # gives the CRS, and the place of a file that is not georeferenced itself
    position: int = 0  # of the band
    nodata: float | None = None  # else the file's own

    def read(self, grid: GeoBox, resampling: str, downloads: Downloads) -> np.ndarray:
        return opened(self.address, partial(self._read, grid, resampling), downloads, self.identity)

    def _read(self, grid: GeoBox, resampling: str, file: rasterio.DatasetReader) -> np.ndarray:
        if self.position >= file.count:
            raise UnreadableError.of(self.address.label, f"its file has only {file.count} band(s)")

        def read(box: Box, shrink: int) -> np.ndarray:
            window, shape = (box[::2], box[1::2]), tuple(max(1, n // shrink) for n in box.shape)
            numbers = file.read(self.position + 1, window=window, out_shape=shape)
            return without_nodata(numbers, file.nodata if self.nodata is None else self.nodata)

        stored = GeoBox(file.shape, file.transform, self.extent.crs)
        if file.transform.is_identity:
            stored = self.extent.zoom_to(file.shape)
        return on_grid(read, stored, grid, resampling, file.overviews(1))


def stored_grid(file: rasterio.DatasetReader) -> GeoBox:
    code = file.crs and file.crs.to_epsg()
    return GeoBox(file.shape, file.transform, code or (file.crs and file.crs.to_wkt()) or None)


def opened(
    address: Address,
    use: Callable[[rasterio.DatasetReader], T],
    downloads: Downloads | None = None,
    identity: str = "",
) -> T:
    """What `use` makes of the file. A remote one needs `downloads`, and is cached by `identity`."""
    try:
        if downloads and address.remote:
            return _downloaded(address, use, downloads, identity)
        return _decoded(address.href.removeprefix("file://"), None, use)
    except UNDECODABLE as error:
        raise UnreadableError.of(address.label, error.__cause__ or error) from None


def _downloaded(
    address: Address,
    use: Callable[[rasterio.DatasetReader], T],
    downloads: Downloads,
    name: str,
    retry: bool = True,
) -> T:
    cached = downloads.cache.file(name)
    remote = RemoteFile(partial(downloads.fetch, address), cached)
    if not remote.length:  # which also gets the header before anyone waits for `_opening`
        raise UnreadableError.of(address.label, "it is empty")
    try:
        try:
            return _decoded(RemoteFile.NAME, remote, use)
        finally:
            if remote.error:
                raise remote.error
    except UNDECODABLE:
        cached.clear()  # so that a mended file is fetched again
        if not (retry and remote.used_cache):
            raise
    return _downloaded(address, use, downloads, name, retry=False)


def _decoded(path: str, opener: RemoteFile | None, use: Callable[[rasterio.DatasetReader], T]) -> T:
    # Beside a local file there may be a world file, or the names of its bands.
    options = GDAL_OPTIONS | (NO_SIDECARS if opener else {})
    with rasterio.Env(**options), ExitStack() as stack:
        with _opening, unplaced_quietly():
            file = rasterio.open(path, opener=opener)
        stack.callback(_close, file)
        return use(file)


def _close(file: rasterio.DatasetReader) -> None:
    with _opening:
        file.close()
