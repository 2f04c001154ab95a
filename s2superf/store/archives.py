"""What a zip or a folder holds that its user would call a file."""

import zipfile
from pathlib import PurePath, PurePosixPath

from s2superf.core.errors import UsageError


def is_visible(name: PurePath) -> bool:
    """macOS adds a hidden twin of every file."""
    return not any(part.startswith((".", "__MACOSX")) for part in name.parts)


def members(archive: zipfile.ZipFile, most: int) -> dict[PurePosixPath, zipfile.ZipInfo]:
    """By their paths, which old Windows tools write with backslashes."""
    if len(archive.infolist()) > most:
        name = PurePath(archive.filename or "").name
        raise UsageError(f"{name} holds over {most:,} files; pack only what is needed")
    paths = {
        PurePosixPath(member.filename.replace("\\", "/").lstrip("/")): member
        for member in archive.infolist()
        if not member.filename.endswith(("/", "\\"))
    }
    return {path: member for path, member in paths.items() if is_visible(path)}
