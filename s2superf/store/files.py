"""What can be done with an output, wherever it lies. Names are paths within it, with slashes."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

HIDDEN = ".s2superf"  # the folder of an output that is not for its users


class Files(Protocol):
    """As much as a task needs."""

    def read(self, name: str) -> bytes | None: ...

    def exists(self, name: str) -> bool: ...

    def write(self, name: str, content: bytes) -> None:
        """Whole or not at all."""

    def put(self, path: Path, name: str) -> None:
        """Move a file in from a `scratch` folder."""

    def remove(self, name: str) -> None:
        """A file or a folder, if it is there."""

    def scratch(self, near: str) -> AbstractContextManager[Path]:
        """A temporary local folder, for files that will be put into the folder `near`."""


class Store(Files, Protocol):
    location: str
    lock_path: Path

    def create(self, name: str, content: bytes) -> bool:
        """False if it is there already. Of several who try at once, one succeeds."""

    def folders(self, within: str = "") -> list[str]: ...

    def files(self, folder: str) -> dict[str, float]:
        """The names of those directly in it, and when each was written, in seconds since 1970."""

    def install(
        self, staged: str, names: Sequence[str], folder: str, outdated: Callable[[str], object]
    ) -> None:
        """Move files from one folder to another. The last of `names` never appears before the rest.

        Files already there stay, unless they are replaced or `outdated`.
        """

    def recover(self) -> None:
        """Undo an `install` that was killed halfway."""
