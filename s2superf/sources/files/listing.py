"""The files under a folder, also those inside its zips, without unpacking any."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from s2superf.core.errors import UsageError
from s2superf.sources.download import UnreadableError
from s2superf.store.archives import is_visible, members
from s2superf.store.files import HIDDEN

MAX_FILES = 100_000
MAX_MEMBER_BYTES = 8_000_000_000  # unpacked
MAX_TEXT_BYTES = 20_000_000
CUBES = (".nc", ".nc4", ".netcdf", ".zarr")


class File(NamedTuple):
    name: PurePosixPath  # from the folder that was given, and through its zip
    path: Path  # on disk: itself, or its zip
    member: str | None
    size: int

    @property
    def suffix(self) -> str:
        return self.name.suffix.lower()

    @property
    def href(self) -> str:
        """For GDAL."""
        return f"/vsizip/{{{self.path}}}/{self.member}" if self.member else str(self.path)

    def read(self) -> bytes:
        if self.size > MAX_TEXT_BYTES:
            raise UnreadableError.of(str(self.name), f"it is over {MAX_TEXT_BYTES // 10**6} MB")
        try:
            if self.member is None:
                return self.path.read_bytes()
            with zipfile.ZipFile(self.path) as archive:
                return archive.read(self.member)
        except (OSError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise UnreadableError.of(str(self.name), error) from None


def is_zarr(path: Path) -> bool:
    return any((path / mark).is_file() for mark in (".zgroup", "zarr.json"))


def files_under(root: Path) -> list[File]:
    """A Zarr store counts as one file, and zips are not opened yet."""
    found: list[File] = []

    def add(path: Path) -> None:
        if len(found) >= MAX_FILES:
            raise UsageError(f"{root.name} holds over {MAX_FILES:,} files; give the scenes' folder")
        name = PurePosixPath(path.relative_to(root.parent).as_posix())
        found.append(File(name, path, None, path.stat().st_size if path.exists() else 0))

    if root.is_file() or is_zarr(root):
        add(root)
    visited = set()
    for folder, folders, names in os.walk(root, followlinks=True) if not found else ():
        here = Path(folder)
        # Results are not scenes, and an output may well lie beside its input.
        if here.resolve() in visited or (here != root and HIDDEN in folders):
            folders.clear()
            continue
        visited.add(here.resolve())
        visible = sorted(name for name in folders + names if is_visible(Path(name)))
        folders[:] = [name for name in visible if name in folders and not is_zarr(here / name)]
        for name in (name for name in visible if name not in folders):
            add(here / name)
    return found


def members_of(archive: File) -> Iterator[File]:
    try:
        with zipfile.ZipFile(archive.path) as packed:
            found = members(packed, MAX_FILES)
    except (OSError, zipfile.BadZipFile) as error:
        raise UnreadableError.of(
            str(archive.name), f"{error}; was its download cut short?"
        ) from None
    for inner, member in found.items():
        if member.file_size > MAX_MEMBER_BYTES:
            limit = f"the limit of {MAX_MEMBER_BYTES // 10**9} GB"
            raise UsageError(f"{archive.name / inner} is over {limit}; unpack what you need")
        yield File(archive.name / inner, archive.path, member.filename, member.file_size)
