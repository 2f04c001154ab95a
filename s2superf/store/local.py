"""An output in a local folder."""

import errno
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from s2superf.core.errors import DiskFullError, TransientError
from s2superf.store.files import HIDDEN

FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def write_failures(path: Path) -> Iterator[None]:
    """Names the cause, since each has its own remedy."""
    try:
        yield
    except OSError as error:
        kind, remedy = TransientError, "mend that"
        if error.errno in FULL:
            kind, remedy = DiskFullError, "free some disk space"
        elif isinstance(error, PermissionError):
            remedy = "close it in Excel, QGIS or wherever it is open, or allow writing"
        raise kind(
            f"cannot write {path} ({error.strerror or error}); {remedy}, then run the same command"
        ) from None


def write_whole(path: Path, content: bytes) -> None:
    """The file appears complete or not at all, however many write it at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Windows cannot remove a file that is still open, which is no reason to fail."""
    with tempfile.TemporaryDirectory(prefix="s2superf-", ignore_cleanup_errors=True) as name:
        yield Path(name)


class LocalStore:
    def __init__(self, output: str) -> None:
        self.root = Path(output).expanduser().resolve()
        self.location, self.lock_path = str(self.root), self.root / HIDDEN / "lock"
        self._replaced = self.root / HIDDEN / "replaced"

    def read(self, name: str) -> bytes | None:
        path = self.root / name
        return path.read_bytes() if path.is_file() else None

    def exists(self, name: str) -> bool:
        return (self.root / name).is_file()

    def write(self, name: str, content: bytes) -> None:
        with write_failures(self.root / name):
            write_whole(self.root / name, content)

    def create(self, name: str, content: bytes) -> bool:
        with (
            write_failures(self.root / name),
            suppress(FileExistsError),
            (self.root / name).open("xb") as file,
        ):
            return bool(file.write(content))
        return False

    def put(self, path: Path, name: str) -> None:
        with write_failures(self.root / name):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            path.replace(self.root / name)

    def remove(self, name: str) -> None:
        shutil.rmtree(self.root / name, ignore_errors=True)
        with suppress(OSError):
            (self.root / name).unlink()

    @contextmanager
    def scratch(self, near: str) -> Iterator[Path]:
        """On the output's own disk, so that `put` copies nothing."""
        with write_failures(self.root / near):
            (self.root / near).mkdir(parents=True, exist_ok=True)
            folder = tempfile.TemporaryDirectory(dir=self.root / near, ignore_cleanup_errors=True)
        with folder as name:
            yield Path(name)

    def folders(self, within: str = "") -> list[str]:
        return sorted(path.name for path in (self.root / within).glob("*") if path.is_dir())

    def files(self, folder: str) -> dict[str, float]:
        found = {}
        for path in (self.root / folder).glob("*"):
            with suppress(FileNotFoundError):  # the worker of a killed run may still be at it
                if path.is_file():
                    found[path.name] = path.stat().st_mtime
        return found

    def install(
        self, staged: str, names: Sequence[str], folder: str, outdated: Callable[[str], object]
    ) -> None:
        """Whole folders are swapped, so that a failure leaves the old result as it was."""
        source, target = self.root / staged, self.root / folder
        with write_failures(target):
            for stray in {path.name for path in source.iterdir()} - {
                name.partition("/")[0] for name in names
            }:
                self.remove(f"{staged}/{stray}")
            if not target.exists():
                source.rename(target)
                return

            def ours(parent: str, found: list[str]) -> list[str]:
                top = Path(parent) == target
                return [name for name in found if top and (name in names or outdated(name))]

            shutil.copytree(target, source, symlinks=True, ignore=ours, dirs_exist_ok=True)
            self._replaced.mkdir(exist_ok=True)
            try:
                target.rename(self._replaced / folder)
                source.rename(target)
            finally:
                self.recover()

    def recover(self) -> None:
        with write_failures(self.root):
            for old in self._replaced.glob("*"):
                if not (self.root / old.name).exists():
                    old.rename(self.root / old.name)
        shutil.rmtree(self._replaced, ignore_errors=True)
