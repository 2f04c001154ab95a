"""An output in object storage, or in memory, through fsspec."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import fsspec
from platformdirs import user_cache_path

from s2superf.core.errors import TransientError, UsageError
from s2superf.core.fingerprint import fingerprint
from s2superf.store.local import temporary_folder

CONTENT_TYPES = {
    "tif": "image/tiff; application=geotiff; profile=cloud-optimized",
    "js": "text/javascript",
    "gpkg": "application/geopackage+sqlite3",
    "jpg": "image/jpeg",
    "png": "image/png",
    "json": "application/json",
    "geojson": "application/geo+json",
    "html": "text/html; charset=utf-8",
    "csv": "text/csv; charset=utf-8",
    **{part: f"application/vnd.{part}" for part in ("shp", "shx", "dbf")},
    **dict.fromkeys(("prj", "cpg"), "text/plain"),
    **dict.fromkeys(("qgs", "qml", "vrt"), "application/xml"),
}


class RemoteStore:
    """It travels to workers as its address alone, so each uses its own keys."""

    def __init__(self, output: str) -> None:
        self.location = output.rstrip("/")
        self.lock_path = user_cache_path("s2superf") / fingerprint(self.location) / "lock"

    def read(self, name: str) -> bytes | None:
        with self._system() as (system, root), suppress(FileNotFoundError):
            return bytes(system.cat_file(f"{root}/{name}"))
        return None

    def exists(self, name: str) -> bool:
        with self._system() as (system, root):
            return bool(system.exists(f"{root}/{name}"))

    def write(self, name: str, content: bytes) -> None:
        with self._system() as (system, root):
            system.pipe_file(f"{root}/{name}", content, **self._typed(name))

    def create(self, name: str, content: bytes) -> bool:
        if self.exists(name):  # not every service honours the condition below
            return False
        with self._system() as (system, root), suppress(FileExistsError):
            system.pipe_file(f"{root}/{name}", content, mode="create")
            return True
        return False

    def put(self, path: Path, name: str) -> None:
        with self._system() as (system, root):
            system.put_file(str(path), f"{root}/{name}", **self._typed(name))
        path.unlink()

    def remove(self, name: str) -> None:
        with self._system() as (system, root), suppress(FileNotFoundError):
            if found := system.find(f"{root}/{name}"):
                system.rm(found)

    def scratch(self, near: str) -> AbstractContextManager[Path]:
        return temporary_folder()

    def folders(self, within: str = "") -> list[str]:
        entries = self._listed(within)
        return sorted(name for name, entry in entries.items() if entry["type"] == "directory")

    def files(self, folder: str) -> dict[str, float]:
        entries = {name: e for name, e in self._listed(folder).items() if e["type"] == "file"}
        with self._system() as (system, _):
            return {
                name: (entry.get("LastModified") or system.modified(entry["name"])).timestamp()
                for name, entry in entries.items()
            }

    def install(
        self, staged: str, names: Sequence[str], folder: str, outdated: Callable[[str], object]
    ) -> None:
        """By copies within the service. An old item stays until the new one takes its place."""
        old = self.files(folder)
        with self._system() as (system, root), ThreadPoolExecutor(8) as pool:

            def copy(name: str) -> None:
                system.cp_file(f"{root}/{staged}/{name}", f"{root}/{folder}/{name}")

            list(pool.map(copy, names[:-1]))
            copy(names[-1])
            for name in filter(outdated, old.keys() - set(names)):
                system.rm_file(f"{root}/{folder}/{name}")

    def recover(self) -> None:
        """Nothing is removed before its successor is there, so nothing needs undoing."""

    def _typed(self, name: str) -> dict[str, str]:
        """Without it a browser would download the report instead of showing it."""
        kind = CONTENT_TYPES.get(name.rpartition(".")[2])
        return {"ContentType": kind} if kind and self.location.startswith("s3") else {}

    def _listed(self, folder: str) -> dict[str, dict[str, Any]]:
        with self._system() as (system, root):
            with suppress(FileNotFoundError):
                entries = system.ls(f"{root}/{folder}".rstrip("/"), detail=True)
                return {entry["name"].rpartition("/")[2]: entry for entry in entries}
            if not system.exists(root.partition("/")[0]):
                raise FileNotFoundError("there is no such bucket")
        return {}

    @contextmanager
    def _system(self) -> Iterator[tuple[Any, str]]:
        """Each storage backend has exception types of its own."""
        try:
            yield fsspec.core.url_to_fs(self.location, use_listings_cache=False)
        except Exception as error:
            ours = isinstance(error, PermissionError | FileNotFoundError | ValueError | ImportError)
            if ours or "credentials" in str(error).lower():
                raise UsageError(
                    f"cannot use {self.location}; check --output and your keys ({error})"
                ) from None
            raise TransientError(
                f"cannot reach {self.location}; try again later ({error})"
            ) from None
