"""A band that is stored as a raster file, here or far away."""

import threading
import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np
import rasterio
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.warp import Resampling, reproject

from s2superf.grid import Box
from s2superf.sources.download import Address, Downloads, UnreadableError
from s2superf.sources.ranges import ChangedError, RemoteFile
from s2superf.store.names import fingerprint

GDAL_OPTIONS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_PAM_ENABLED": "NO",
    "GDAL_NUM_THREADS": 1,
}
# Each opener is registered with GDAL while its file is open, in a table that has no lock.
_opening = threading.Lock()


@dataclass(frozen=True)
class RasterFile:
    address: Address
    version: str  # changes when the file does, as far as its catalog tells
    extent: GeoBox  # for a file that is not georeferenced itself

    @property
    def identity(self) -> str:
        """Without the query, which may be a token that changes."""
        return fingerprint(self.address.label, self.address.href.partition("?")[0], self.version)

    def read(self, grid: GeoBox, average: bool, downloads: Downloads) -> np.ndarray:
        try:
            if self.address.remote:
                return self._downloaded(grid, average, downloads)
            return self._decoded(self.address.href.removeprefix("file://"), None, grid, average)
        except (RasterioError, CPLE_BaseError, ChangedError) as error:
            raise UnreadableError.of(self.address.label, error.__cause__ or error) from None

    def _downloaded(
        self, grid: GeoBox, average: bool, downloads: Downloads, retry: bool = True
    ) -> np.ndarray:
        entry = downloads.cache.entry(self.identity)
        remote = RemoteFile(partial(downloads.fetch, self.address), entry)
        if not remote.length:  # which also gets the header before anyone waits for `_opening`
            raise UnreadableError.of(self.address.label, "it is empty")
        try:
            try:
                return self._decoded(RemoteFile.NAME, remote, grid, average)
            finally:
                if remote.error:
                    raise remote.error
        except (RasterioError, CPLE_BaseError, ChangedError):
            entry.clear()  # so that a mended file is fetched again
            if not (retry and remote.used_cache):
                raise
        return self._downloaded(grid, average, downloads, retry=False)

    def _decoded(
        self, path: str, opener: RemoteFile | None, grid: GeoBox, average: bool
    ) -> np.ndarray:
        with rasterio.Env(**GDAL_OPTIONS), ExitStack() as stack:
            with (
                _opening,
                warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            ):
                file = rasterio.open(path, opener=opener)
            stack.callback(_close, file)
            transform = file.transform
            if transform.is_identity:
                transform = self.extent.zoom_to(file.shape).transform
            return _on_grid(file, transform, grid, average)


def _close(file: rasterio.DatasetReader) -> None:
    with _opening:
        file.close()


def _on_grid(
    file: rasterio.DatasetReader, transform: Affine, grid: GeoBox, average: bool
) -> np.ndarray:
    """`grid` has the file's CRS. Beyond the file there is no data."""
    to_file = ~transform @ grid.transform
    (left, top), (right, bottom) = to_file @ (0, 0), to_file @ grid.shape.xy
    wanted = Box(round(top), round(left), round(bottom), round(right))
    same_pixels = to_file.almost_equals(Affine.translation(wanted.left, wanted.top))
    shrink = max((n for n in file.overviews(1) if n <= to_file.a), default=1)
    box = (wanted if same_pixels else wanted.padded(1).snapped(shrink)) & Box(0, 0, *file.shape)
    result = np.zeros(grid.shape.yx, file.dtypes[0])
    if box.empty:
        return result
    shape = tuple(max(1, n // shrink) for n in box.shape)
    pixels = file.read(1, window=((box.top, box.bottom), (box.left, box.right)), out_shape=shape)
    if same_pixels:
        result[box.within(wanted)] = pixels
        return result
    zoom = Affine.scale(box.shape[1] / shape[1], box.shape[0] / shape[0])
    reproject(
        pixels,
        result,
        src_transform=transform @ Affine.translation(box.left, box.top) @ zoom,
        src_crs=str(grid.crs),
        src_nodata=0,
        dst_transform=grid.transform,
        dst_crs=str(grid.crs),
        resampling=Resampling.average if average else Resampling.nearest,
    )
    return result
