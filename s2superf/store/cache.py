"""Byte ranges of remote files, kept on this machine so that none is downloaded twice.

Every range is a file that never changes, so processes share the cache without a database, also
over NFS. It is only a help: whatever fails in it counts as not cached.
"""

import os
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from platformdirs import user_cache_path

from s2superf.core.settings import AccessSettings
from s2superf.store.local import write_whole

LAYOUT = "s2superf-ranges-1"  # the only folder that is ever trimmed; it carries the version
LOCK_SECONDS = 60  # whoever holds a lock for longer may be frozen


class Span(NamedTuple):
    start: int
    stop: int
    size: int  # of the whole file
    checksum: int | None = None  # release 0.2.0 stored none

    @property
    def name(self) -> str:
        return "-".join(str(number) for number in self if number is not None)


class CachedFile:
    """The cached parts of one file. Without a folder it holds nothing."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder

    def spans(self) -> list[Span]:
        with suppress(OSError):
            names = [path.name for path in self.folder.iterdir()] if self.folder else []
            found = (name for name in names if re.fullmatch(r"\d+(-\d+){2,3}", name))
            return [Span(*map(int, name.split("-"))) for name in found]
        return []

    def read(self, span: Span) -> bytes | None:
        """None if it is gone or damaged."""
        assert self.folder
        with suppress(OSError):
            path = self.folder / span.name
            content = path.read_bytes()
            found = span._replace(stop=span.start + len(content), checksum=zlib.crc32(content))
            if span in (found, found._replace(checksum=None)):
                os.utime(self.folder)
                with suppress(OSError):
                    path.replace(self.folder / found.name)  # which gives it a checksum from now on
                return content
            path.unlink()
        return None

    def write(self, start: int, content: bytes, size: int) -> None:
        if self.folder:
            span = Span(start, start + len(content), size, zlib.crc32(content))
            with suppress(OSError):
                write_whole(self.folder / span.name, content)

    def clear(self) -> None:
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Others who want the same bytes wait, and then find them here."""
        with ExitStack() as stack:
            if self.folder:
                with suppress(OSError, NotImplementedError):
                    self.folder.mkdir(parents=True, exist_ok=True)
                    stack.enter_context(FileLock(self.folder / "lock", LOCK_SECONDS))
            yield


@dataclass(frozen=True)
class Cache:
    folder: str | None = None  # by default the user's own, on each machine
    gigabytes: float = 0

    @classmethod
    def of(cls, settings: AccessSettings) -> "Cache":
        return cls(settings.cache, settings.cache_gb)

    @property
    def _root(self) -> Path:
        return Path(self.folder or user_cache_path("s2superf")).expanduser() / LAYOUT

    def file(self, name: str) -> CachedFile:
        return CachedFile(self._root / name if self.gigabytes else None)

    def trim(self) -> None:
        """To its size, by removing the files that were used longest ago."""
        entries = []
        for folder in self._root.glob("*") if self.gigabytes else ():
            with suppress(OSError):
                entries.append((folder.stat().st_mtime, folder))
        room = self.gigabytes * 1e9
        for _, folder in sorted(entries, reverse=True):
            room -= sum(span.stop - span.start for span in CachedFile(folder).spans())
            if room < 0:
                CachedFile(folder).clear()
