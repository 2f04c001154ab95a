"""Byte ranges of remote files, kept on this machine so that none is downloaded twice.

Every range is a file that never changes, so processes share the cache without a database, also
over NFS. It is only a help: whatever fails in it counts as not cached.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from platformdirs import user_cache_path

from s2superf.store.local import write_whole

LAYOUT = "s2superf-ranges-1"  # the only folder that is ever trimmed; it carries the version
LOCK_SECONDS = 60  # whoever holds a lock for longer may be frozen


class Span(NamedTuple):
    start: int
    stop: int
    size: int  # of the whole file

    @property
    def name(self) -> str:
        return "-".join(map(str, self))


class CachedFile:
    """The cached parts of one file. Without a folder it holds nothing."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder

    def spans(self) -> list[Span]:
        with suppress(OSError):
            names = [path.name for path in self.folder.iterdir()] if self.folder else []
            found = filter(None, (re.fullmatch(r"(\d+)-(\d+)-(\d+)", name) for name in names))
            return [Span(*map(int, match.groups())) for match in found]
        return []

    def read(self, span: Span) -> bytes | None:
        assert self.folder
        with suppress(OSError):
            content = (self.folder / span.name).read_bytes()
            os.utime(self.folder)
            return content if len(content) == span.stop - span.start else None
        return None

    def write(self, span: Span, content: bytes) -> None:
        if self.folder:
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
    cache: str | None = None  # its folder; by default the user's own, on each machine
    cache_gb: float = 0

    @property
    def _root(self) -> Path:
        return (
            Path(self.cache).expanduser() if self.cache else user_cache_path("s2superf")
        ) / LAYOUT

    def entry(self, name: str) -> CachedFile:
        return CachedFile(self._root / name if self.cache_gb else None)

    def trim(self) -> None:
        """To its size, by removing the files that were used longest ago."""
        entries = []
        for folder in self._root.glob("*") if self.cache_gb else ():
            with suppress(OSError):
                entries.append((folder.stat().st_mtime, folder))
        room = self.cache_gb * 1e9
        for _, folder in sorted(entries, reverse=True):
            room -= sum(span.stop - span.start for span in CachedFile(folder).spans())
            if room < 0:
                CachedFile(folder).clear()
