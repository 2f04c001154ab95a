"""A band of an EOPF product, ESA's Zarr format: one array, with its x and y in the same group."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import zarr
from affine import Affine
from odc.geo.geobox import GeoBox
from zarr.storage import MemoryStore

from s2superf.core.errors import S2SuperFError
from s2superf.core.fingerprint import fingerprint
from s2superf.core.grid import Box
from s2superf.sources.download import Address, Downloads, UnreadableError
from s2superf.sources.ranges import RemoteFile
from s2superf.sources.regrid import on_grid
from s2superf.sources.values import without_nodata


@dataclass(frozen=True)
class ZarrArray:
    address: Address = field(compare=False)
    identity: str  # which stands for the address
    extent: GeoBox  # which bands of every pixel size share

    def read(self, grid: GeoBox, resampling: str, downloads: Downloads) -> np.ndarray:
        with _opened(self.address, self.identity, downloads) as array:

            def read(box: Box, shrink: int) -> np.ndarray:
                return without_nodata(np.asarray(array[box.within(Box(0, 0, 0, 0))]), None)

            return on_grid(read, self.extent.zoom_to(array.shape), grid, resampling)


def grid_of(address: Address, identity: str, downloads: Downloads) -> GeoBox:
    """Without a CRS, which only the product states."""
    centres = []
    for axis in "xy":
        with _opened(_moved(address, f"../{axis}"), identity + axis, downloads) as array:
            centres.append(np.asarray(array[:], float))
    x, y = centres
    right, down = x[1] - x[0], y[1] - y[0]
    return GeoBox(
        (len(y), len(x)), Affine(right, 0, x[0] - right / 2, 0, down, y[0] - down / 2), None
    )


def attributes_of(path: Path) -> dict[str, Any]:
    """Of a group or an array on this machine."""
    with _failures(path.name):
        return dict(zarr.open(path, mode="r").attrs)


def _moved(address: Address, key: str) -> Address:
    """A query, which may be a token, stays at the end."""
    query = urlsplit(address.href).query if address.remote else ""
    folder = address.href.removesuffix(f"?{query}" if query else "").rstrip("/")
    if key.startswith("../"):
        folder, key = folder.rpartition("/")[0], key.removeprefix("../")
    return replace(address, href=f"{folder}/{key}" + f"?{query}" * bool(query))


@contextmanager
def _opened(address: Address, identity: str, downloads: Downloads) -> Iterator[Any]:
    with _failures(address.label):
        local = address.href.removeprefix("file://")
        store = _RemoteStore(address, identity, downloads) if address.remote else Path(local)
        yield zarr.open_array(store, mode="r")


@contextmanager
def _failures(label: str) -> Iterator[None]:
    """Each codec has exception types of its own."""
    try:
        yield
    except S2SuperFError:
        raise
    except Exception as error:
        raise UnreadableError.of(label, f"it is no sound Zarr: {type(error).__name__}") from None


class _RemoteStore(MemoryStore):
    """So that chunks are paced, retried and cached as any file is. One that is absent is empty."""

    def __init__(self, address: Address, identity: str, downloads: Downloads) -> None:
        super().__init__(read_only=True)
        self._address, self._identity, self._downloads = address, identity, downloads

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        content = await asyncio.to_thread(self._content, key, byte_range)
        return None if content is None else prototype.buffer.from_bytes(content)

    def _content(self, key: str, wanted: Any) -> bytes | None:
        fetch = partial(self._downloads.fetch, _moved(self._address, key), may_be_absent=True)
        file = RemoteFile(fetch, self._downloads.cache.file(fingerprint(self._identity, key)))
        try:
            length = file.length
        except FileNotFoundError:
            return None
        start = getattr(wanted, "start", getattr(wanted, "offset", 0))
        start = max(start, length - getattr(wanted, "suffix", length))
        content = file.between(start, getattr(wanted, "end", length))
        if file.error:
            raise file.error
        return content
