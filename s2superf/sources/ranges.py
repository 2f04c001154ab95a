"""A remote file as GDAL sees it: each byte from memory, else the cache, else the network.

GDAL never learns the address, so no token can reach its messages, and a file that arrived whole
but cannot be decoded is known to be corrupt.
"""

import io
from collections.abc import Callable, Sequence
from typing import Any

from rasterio.abc import MultiByteRangeResourceContainer

from s2superf.sources.download import Received
from s2superf.store.cache import CachedFile

LEAST = 1 << 14  # bytes per request; a COG's header fits
MOST_AHEAD = 1 << 20  # for formats that are read in many small steps, such as JPEG 2000
NEAR = 1 << 17  # bytes between two reads, which arrive sooner than another request would


class ChangedError(Exception):
    """The file is no longer the one of which parts are cached."""


class RemoteFile(MultiByteRangeResourceContainer):
    """An `opener` for rasterio, which holds the one file `NAME`."""

    NAME = "asset"

    def __init__(self, fetch: Callable[[int, int], Received], cached: CachedFile) -> None:
        self.fetch, self.cached = fetch, cached
        self.used_cache = False
        self.error: BaseException | None = None  # none can pass through GDAL, so it waits here
        self._parts: list[Received] = []
        self._position = 0  # where the last read ended

    @property
    def length(self) -> int:
        return (self._parts[0] if self._parts else self._part(0, LEAST)).size

    def between(self, start: int, stop: int) -> bytes:
        pieces, stop = [], min(stop, self.length)
        try:
            while start < stop and not self.error:
                part = self._part(start, stop)
                pieces.append(part.content[start - part.start : stop - part.start])
                start = self._position = start + len(pieces[-1])
        except BaseException as error:
            self.error = error
        return b"".join(pieces)

    def _part(self, start: int, stop: int) -> Received:
        for part in reversed(self._parts):
            if 0 <= start - part.start < len(part.content):
                return part
        if not (found := self._cached(start)):
            with self.cached.locked():
                found = self._cached(start) or self._fetched(start, stop)
        if self._parts and found.size != self.length:
            raise ChangedError("it changed while it was read")
        self._parts.append(found)
        return found

    def _cached(self, position: int) -> Received | None:
        for span in self.cached.spans():
            if span.start <= position < span.stop and (content := self.cached.read(span)):
                self.used_cache = True
                return Received(span.start, content, span.size)
        return None

    def _fetched(self, start: int, stop: int) -> Received:
        # Without a tile index, JPEG 2000 is read by hopping from each tile's start to the next.
        ahead = LEAST
        if self._parts and 0 <= start - self._position < NEAR and stop - start < LEAST:
            ahead = min(max(LEAST, 2 * len(self._parts[-1].content)), MOST_AHEAD)
        held = [part.start for part in self._parts] + [span.start for span in self.cached.spans()]
        part = self.fetch(start, min([max(stop, start + ahead), *(n for n in held if n > start)]))
        self.cached.write(part.start, part.content, part.size)
        return part

    def open(self, path: str, mode: str = "r", **options: Any) -> "_Cursor":
        if path != self.NAME:
            raise FileNotFoundError(path)
        return _Cursor(self)

    def isfile(self, path: str) -> bool:
        return path == self.NAME

    def isdir(self, path: str) -> bool:
        return False

    def ls(self, path: str) -> list[str]:
        return []

    def mtime(self, path: str) -> int:
        return 0

    def size(self, path: str) -> int:
        return self.length

    def rm(self, path: str) -> None:
        raise PermissionError("scenes are only read")


class _Cursor(io.RawIOBase):
    def __init__(self, file: RemoteFile) -> None:
        self.file, self.position = file, 0

    def tell(self) -> int:
        return self.position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.file.length)[whence]
        return self.position

    def read(self, size: int = -1) -> bytes:
        stop = self.position + size if size >= 0 else self.file.length
        content = self.file.between(self.position, stop)
        self.position += len(content)
        return content

    def get_byte_ranges(self, offsets: Sequence[int], sizes: Sequence[int]) -> list[bytes]:
        """GDAL takes each to be whole, so one that failed is padded; `error` then discards all."""
        return [
            self.file.between(offset, offset + size).ljust(size, b"\0")
            for offset, size in zip(offsets, sizes, strict=True)
        ]
