"""What can be done with an output, wherever it lies. Names are paths within it, with slashes."""

import json
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

HIDDEN = ".s2superf"  # the folder of an output that is not for its users
AT_ONCE = 8  # requests for small files


class Listed(NamedTuple):
    size: int  # bytes
    written: float  # seconds since 1970


class Files(Protocol):
    """As much as a task needs."""

    def read(self, name: str) -> bytes | None: ...

    def exists(self, name: str) -> bool: ...

    def digest(self, name: str) -> str | None: ...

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

    def copy(self, name: str, to: str) -> None: ...

    def get(self, name: str, path: Path) -> None:
        """Copy a file out, to this machine."""

    def folders(self, within: str = "") -> list[str]: ...

    def files(self, folder: str) -> dict[str, Listed]:
        """All that lie in it at any depth, by their names from there."""

    def install(
        self, staged: str, names: Sequence[str], folder: str, outdated: Collection[str]
    ) -> None:
        """Move files to another folder, whole or not at all. The last links to the others.

        Files already there stay, unless they are replaced or `outdated`.
        """

    def recover(self) -> None:
        """Undo or finish an `install` that broke off."""


def json_bytes(document: Any) -> bytes:
    return json.dumps(document, indent=1, default=str).encode()


def read_json(files: Files, name: str) -> dict[str, Any]:
    """Empty if it is missing or damaged."""
    try:
        return dict(json.loads(files.read(name) or b""))
    except (ValueError, TypeError):
        return {}
