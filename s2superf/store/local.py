"""An output in a local folder."""

import errno
import os
import shutil
import tempfile
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISREG

from s2superf.core.errors import DiskFullError, TransientError
from s2superf.core.fingerprint import digest
from s2superf.store.files import HIDDEN, Listed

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


def state_of(path: Path) -> tuple[int, int] | None:
    """The size of a file, or of all in a folder, and when the last was written."""
    with suppress(OSError):
        found = [one.stat() for one in (path.rglob("*") if path.is_dir() else [path])]
        return sum(one.st_size for one in found), max(one.st_mtime_ns for one in found)
    return None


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

    def digest(self, name: str) -> str | None:
        if not self.exists(name):
            return None
        with write_failures(self.root / name), (self.root / name).open("rb") as file:
            return digest(file)

    def copy(self, name: str, to: str) -> None:
        with write_failures(self.root / to):
            (self.root / to).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self.root / name, self.root / to)

    def get(self, name: str, path: Path) -> None:
        with write_failures(path):
            shutil.copy2(self.root / name, path)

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

    def files(self, folder: str) -> dict[str, Listed]:
        found = {}
        for path in (self.root / folder).rglob("*"):
            with suppress(FileNotFoundError):  # the worker of a killed run may still be at it
                if S_ISREG((own := path.stat()).st_mode):
                    name = path.relative_to(self.root / folder).as_posix()
                    found[name] = Listed(own.st_size, own.st_mtime)
        return found

    def install(
        self, staged: str, names: Sequence[str], folder: str, outdated: Collection[str]
    ) -> None:
        """Whole folders are swapped, so that a failure leaves the old result as it was."""
        source, target = self.root / staged, self.root / folder
        for stray in self.files(staged).keys() - set(names):
            self.remove(f"{staged}/{stray}")
        gone = {target / name for name in (*names, *outdated)}

        def left_behind(parent: str, found: list[str]) -> list[str]:
            paths = (Path(parent, name) for name in found)
            return [path.name for path in paths if path in gone and not path.is_dir()]

        with write_failures(target):
            if not target.exists():
                source.rename(target)
                return
            shutil.copytree(target, source, symlinks=True, ignore=left_behind, dirs_exist_ok=True)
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
