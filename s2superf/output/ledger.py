"""Which files are still as s2superf wrote them. No other is ever replaced without a copy."""

import datetime as dt
import logging
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from s2superf.core.errors import TransientError, some
from s2superf.core.fingerprint import digest
from s2superf.store.files import HIDDEN, Store, json_bytes, read_json

log = logging.getLogger(__name__)

LEDGER = f"{HIDDEN}/written.json"
KEPT = "s2superf-kept"
FORMAT_VERSION = 1
NOTHING = (None, digest(b""))  # what no one would miss


class Keeper:
    """Copies what is about to be replaced into one folder for each command."""

    def __init__(self, store: Store) -> None:
        self.store, self.names = store, list[str]()
        self.folder = f"{KEPT}/{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%S.%f}"

    def keep(self, names: Iterable[str]) -> None:
        for name in names:
            if not self.store.exists(f"{self.folder}/{name}"):
                self.store.copy(name, f"{self.folder}/{name}")
                self.names.append(name)

    def discard(self) -> None:
        """Where the whole output is itself a copy."""
        self.store.remove(KEPT)
        self.names.clear()

    def report(self) -> None:
        if self.names:
            which = some(sorted(self.names))
            log.warning(f"Copied to {self.folder}, in case they held your changes: {which}")


class Ledger:
    """For the files outside the results' folders; those inside are listed by their items."""

    def __init__(self, keeper: Keeper) -> None:
        self.store, self.keeper, record = keeper.store, keeper, read_json(keeper.store, LEDGER)
        # Each file's digest comes last, after that of its forerunner, in case writing broke off.
        self.digests: dict[str, list[str]] = record.get("digests", {})
        self.source: str | None = record.get("source")  # a fingerprint of what the overview shows
        self.overview: list[str] = record.get("overview", [])  # its files

    def shows(self, source: str) -> bool:
        intact = (self.store.digest(name) == self.digests[name][-1] for name in self.overview)
        return source == self.source and all(intact)

    def write(self, files: Mapping[str, bytes]) -> None:
        """A table that is open in Excel does not keep the others from being written."""
        found = {name: self.store.digest(name) for name in files}
        new = {
            name: own for name, content in files.items() if (own := digest(content)) != found[name]
        }
        theirs = {_stem(name) for name in new if not self._is_ours(name, found[name])}
        # With the rest of a shapefile, without which the copy would not open.
        self.keeper.keep(name for name in files if found[name] and _stem(name) in theirs)
        for name, now in found.items():
            before = [now] if now and self._is_ours(name, now) else []
            self.digests[name] = [*before, new.get(name) or str(now)]
        self._save()
        failures = []
        for name in new:
            try:
                self.store.write(name, files[name])
            except TransientError as error:
                failures.append(error)
        if failures:
            raise failures[0]

    def write_overview(self, files: Mapping[str, bytes], source: str | None) -> None:
        self.source = None
        self.write(files)
        for name in set(self.overview) - files.keys():
            self.remove(name)
        self.source, self.overview = source, list(files)
        self._save()

    def remove(self, name: str) -> None:
        if self._is_ours(name, self.store.digest(name)) and self.store.exists(name):
            self.store.remove(name)

    def _is_ours(self, name: str, found: str | None) -> bool:
        return found in (*NOTHING, *self.digests.get(name, ()))

    def _save(self) -> None:
        record = {"digests": self.digests, "source": self.source, "overview": self.overview}
        self.store.write(LEDGER, json_bytes({"format_version": FORMAT_VERSION} | record))


def _stem(name: str) -> PurePosixPath:
    return PurePosixPath(name).with_suffix("")
