"""The folder through which a job's tasks pass their arrays, and from which it resumes."""

import io
import re
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from s2superf.core.errors import TransientError
from s2superf.store.files import HIDDEN, Files, Store

ABANDONED_DAYS = 14
SECONDS_PER_DAY = 86_400
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Work:
    files: Files
    folder: str
    advance: Callable[[float], None] = lambda share: None  # for a long task to tell its progress

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def has(self, name: str) -> bool:
        return self.files.exists(self.path(name))

    def save(self, name: str, arrays: Arrays) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        self.files.write(self.path(name), buffer.getvalue())

    def load(self, name: str) -> Arrays:
        if (arrays := self.intact(name)) is None:
            raise TransientError(
                f"{self.path(name)} is gone; run the same command to make it again"
            )
        return arrays

    def intact(self, name: str) -> Arrays | None:
        """None if it is missing, or fails its checksums."""
        content = io.BytesIO(self.files.read(self.path(name)) or b"")
        try:
            with np.lib.npyio.NpzFile(content) as archive:
                return dict(archive)
        except (zipfile.BadZipFile, EOFError, ValueError):
            return None

    def remove(self, name: str) -> None:
        self.files.remove(self.path(name))


def is_abandoned(store: Store, folder: str) -> bool:
    written = max((file.written for file in store.files(folder).values()), default=0)
    return written < time.time() - ABANDONED_DAYS * SECONDS_PER_DAY


def remove_abandoned(store: Store) -> None:
    """The work folders, which fingerprints name, in which no run has written for a long time."""
    for name in store.folders(HIDDEN):
        if re.fullmatch("[0-9a-f]+", name) and is_abandoned(store, f"{HIDDEN}/{name}"):
            store.remove(f"{HIDDEN}/{name}")
