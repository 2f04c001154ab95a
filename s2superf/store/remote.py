"""An output in object storage, or in memory, through fsspec."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import fsspec
from platformdirs import user_cache_path

from s2superf.core.errors import TransientError, UsageError
from s2superf.core.fingerprint import digest, fingerprint
from s2superf.store.files import AT_ONCE, HIDDEN, Listed, json_bytes, read_json
from s2superf.store.local import temporary_folder

MOVES = f"{HIDDEN}/moves"
CONTENT_TYPES = {
    "tif": "image/tiff; application=geotiff; profile=cloud-optimized",
    "js": "text/javascript",
    "gpkg": "application/geopackage+sqlite3",
    "jpg": "image/jpeg",
    "webp": "image/webp",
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

    def digest(self, name: str) -> str | None:
        missing = suppress(FileNotFoundError)
        with self._system() as (system, root), missing, system.open(f"{root}/{name}") as file:
            return digest(file)
        return None

    def copy(self, name: str, to: str) -> None:
        with self._system() as (system, root):
            system.cp_file(f"{root}/{name}", f"{root}/{to}")

    def get(self, name: str, path: Path) -> None:
        with self._system() as (system, root):
            system.get_file(f"{root}/{name}", str(path))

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
        with self._system() as (system, root):
            with suppress(FileNotFoundError):
                found = system.ls(f"{root}/{within}".rstrip("/"), detail=True)
                paths = (one["name"] for one in found if one["type"] == "directory")
                return sorted(path.rpartition("/")[2] for path in paths)
            if not system.exists(root.partition("/")[0]):
                raise FileNotFoundError("there is no such bucket")
        return []

    def files(self, folder: str) -> dict[str, Listed]:
        with self._system() as (system, root):
            return {
                path.removeprefix(f"{root}/{folder}/"): Listed(
                    one["size"], (one.get("LastModified") or system.modified(path)).timestamp()
                )
                for path, one in system.find(f"{root}/{folder}", detail=True).items()
            }

    def install(
        self, staged: str, names: Sequence[str], folder: str, outdated: Collection[str]
    ) -> None:
        """A bucket swaps no folders. So the move is noted first, and the next run can finish it."""
        move = {"staged": staged, "names": names, "outdated": sorted(outdated)}
        self.write(f"{MOVES}/{folder}.json", json_bytes(move))
        self._move(folder, staged, names, outdated)

    def recover(self) -> None:
        for name in self.files(MOVES):
            self._move(name.removesuffix(".json"), **read_json(self, f"{MOVES}/{name}"))

    def _move(
        self, folder: str, staged: str, names: Sequence[str], outdated: Collection[str]
    ) -> None:
        """At every moment the last file links to one whole set, and the folder mixes no two."""
        *others, last = names
        with ThreadPoolExecutor(AT_ONCE) as pool:
            if outdated:
                content = self.read(f"{staged}/{last}") or b""
                interim = content.replace(b'"href": "./', f'"href": "../{staged}/'.encode())
                self.write(f"{folder}/{last}", interim)
                list(pool.map(self.remove, (f"{folder}/{name}" for name in {*outdated} - {last})))
            list(pool.map(lambda name: self.copy(f"{staged}/{name}", f"{folder}/{name}"), others))
        self.copy(f"{staged}/{last}", f"{folder}/{last}")
        self.remove(f"{MOVES}/{folder}.json")

    def _typed(self, name: str) -> dict[str, str]:
        """Without it a browser would download the report instead of showing it."""
        kind = CONTENT_TYPES.get(name.rpartition(".")[2])
        return {"ContentType": kind} if kind and self.location.startswith("s3") else {}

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
