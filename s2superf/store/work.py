"""The folder through which a job's tasks pass their arrays, and from which it resumes."""

import io
import time
import zipfile
from dataclasses import dataclass

import numpy as np

from s2superf.core.errors import TransientError
from s2superf.store.files import HIDDEN, Files, Store

ABANDONED_DAYS = 14
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Work:
    files: Files
    folder: str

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


def remove_abandoned(store: Store, but: str) -> None:
    """The hidden folders, other than `but`, in which no run has written for a long time."""
    limit = time.time() - ABANDONED_DAYS * 86400
    for folder in (f"{HIDDEN}/{name}" for name in store.folders(HIDDEN)):
        if folder != but and max(store.files(folder).values(), default=0) < limit:
            store.remove(folder)
