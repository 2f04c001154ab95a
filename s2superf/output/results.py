"""The results that an output holds. Each is a folder, whose item lists its files."""

import datetime as dt
import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from rasterio.errors import RasterioError
from rasterio.io import MemoryFile

from s2superf.aoi.naming import natural_order
from s2superf.core.errors import some
from s2superf.core.times import Period
from s2superf.export.items import FORMAT_VERSION, StoredItem
from s2superf.output.ledger import NOTHING, Keeper
from s2superf.output.upgrades import read_item
from s2superf.store.files import AT_ONCE, HIDDEN, Store, json_bytes, read_json
from s2superf.store.lease import Lease

log = logging.getLogger(__name__)

COPIES = f"{HIDDEN}/items"  # from which a damaged item is restored
COMPOSITE = "{}_composite_{:%Y%m%d}_{:%Y%m%d}"  # its id, from a name and two days
LARGE = 1 << 24  # bytes, from which a file is not read only to learn that it is unchanged


class Results:
    def __init__(self, store: Store, lease: Lease, keeper: Keeper) -> None:
        self.store, self.lease, self.keeper = store, lease, keeper
        self.items: dict[str, StoredItem] = {}  # by id
        self.series: dict[str, dict[dt.date, StoredItem]] = defaultdict(dict)  # the last revisions
        self.composites: dict[str, dict[Period, StoredItem]] = defaultdict(dict)  # likewise
        self._damage: dict[str, set[str]] = {}
        folders = store.folders()
        self._taken = {name.casefold() for name in folders}
        self._copied = {name.removesuffix(".json") for name in store.files(COPIES)}
        for gone in self._copied.difference(folders):
            store.remove(f"{COPIES}/{gone}.json")
        with ThreadPoolExecutor(AT_ONCE) as pool:
            for item in filter(None, pool.map(self._opened, folders)):
                self._add(item)
        unlisted = (name for name in folders if re.search(r"_\d{8}(_r\d+)?$", name))
        paths = (f"{name}/{name}.json" for name in unlisted if name not in self.items)
        if damaged := list(filter(store.exists, paths)):
            log.warning(f"Left out as damaged; restore each, or delete its folder: {some(damaged)}")

    @property
    def every(self) -> list[StoredItem]:
        """By field, date and revision."""
        return sorted(
            self.items.values(),
            key=lambda one: (natural_order(one["name"]), one.date, one["revision"]),
        )

    @property
    def live(self) -> list[StoredItem]:
        """Without those that were revised or retired."""
        last = (item for item in self.every if item is self._last(item["name"], _when(item)))
        return [item for item in last if not item["retired"]]

    def of_field(self, name: str) -> list[StoredItem]:
        """The last revision of each date and each composite."""
        return [*self.series[name].values(), *self.composites[name].values()]

    def free_id(self, name: str, when: dt.date | Period) -> tuple[str, int]:
        """And its revision. It names no folder yet, neither ours nor the user's."""
        last = self._last(name, when)
        base = (
            f"{name}_{when:%Y%m%d}" if isinstance(when, dt.date) else COMPOSITE.format(name, *when)
        )
        revision = last["revision"] + 1 if last else 1
        while (found := f"{base}_r{revision}" if revision > 1 else base).casefold() in self._taken:
            revision += 1
        return found, revision

    def _last(self, name: str, when: dt.date | Period) -> StoredItem | None:
        if isinstance(when, dt.date):
            return self.series[name].get(when)
        return self.composites[name].get(when)

    def damage(self, item: StoredItem) -> set[str]:
        """Its files that are missing or changed. A style is the user's to change."""
        if item.id not in self._damage:
            self.inspect([item])
        return self._damage[item.id]

    def inspect(self, items: list[StoredItem]) -> None:
        """Many at once, which is quicker in a bucket."""
        with ThreadPoolExecutor(AT_ONCE) as pool:
            self._damage |= zip((i.id for i in items), pool.map(self._damaged, items), strict=True)

    def _damaged(self, item: StoredItem) -> set[str]:
        found = self.store.files(item.id)
        made = found[item.file].written if item.file in found else 0

        def damaged(name: str) -> bool:
            stamp, path = item["files"][name], f"{item.id}/{name}"
            if name not in found or name.endswith(".qml"):
                return name not in found
            if found[name].written <= made:
                return bool(stamp and found[name].size != stamp[0])
            return self.store.digest(path) != stamp[1] if stamp else not _opens(self.store, path)

        return set(filter(damaged, item["files"]))

    def install(self, item: StoredItem, staged: str) -> None:
        """From a folder in which all its files lie ready."""
        old = self.items.get(item.id)
        self._spare(item.id, [*item["files"], *(old["files"] if old else ())])
        self.store.install(
            staged, [*item["files"], item.file], item.id, old["files"] if old else ()
        )
        self._damage[item.id] = set()
        self._record(item)

    def amend(self, item: StoredItem, files: Mapping[str, bytes | None]) -> None:
        """Rewrite an item and some small files, or remove them where they are None."""
        item = item.with_properties(format_version=FORMAT_VERSION)
        ours = self.items[item.id]["files"]
        files = {name: content for name, content in files.items() if content or name in ours}
        self._spare(item.id, files)
        for name, content in {**files, item.file: json_bytes(item.document)}.items():
            if content:
                self.store.write(f"{item.id}/{name}", content)
            else:
                self.store.remove(f"{item.id}/{name}")
        self._damage.get(item.id, set()).difference_update(files)
        self._record(item)

    def _spare(self, folder: str, names: Iterable[str]) -> None:
        """Before these files and the item are replaced, keep those that are not as we left them."""
        self.lease.check()
        found, old, own = self.store.files(folder), self.items.get(folder), f"{folder}.json"
        stamps = old["files"] if old else {}

        def is_ours(name: str) -> bool:
            stamp, (size, written) = stamps.get(name), found[name]
            if stamp and size == stamp[0] > LARGE and written <= found[own].written:
                return True
            known = self.store.digest(f"{COPIES}/{own}") if name == own else stamp and stamp[1]
            return self.store.digest(f"{folder}/{name}") in (*NOTHING, known)

        theirs = (name for name in found.keys() & {*names, own} if not is_ours(name))
        self.keeper.keep([f"{folder}/{name}" for name in theirs])

    def _opened(self, folder: str) -> StoredItem | None:
        path, copy = f"{folder}/{folder}.json", f"{COPIES}/{folder}.json"
        if item := read_item(self.store, folder, path):
            if folder not in self._copied:
                self.store.copy(path, copy)
        elif folder in self._copied and (item := read_item(self.store, folder, copy)):
            self.keeper.keep([path] * (self.store.digest(path) not in NOTHING))
            self.store.copy(copy, path)
            log.info(f"Restored {path}")
        return item

    def _record(self, item: StoredItem) -> None:
        self.store.copy(f"{item.id}/{item.file}", f"{COPIES}/{item.file}")
        self._taken.add(item.id.casefold())
        self._add(item)

    def _add(self, item: StoredItem) -> None:
        self.items[item.id], last = item, self._last(item["name"], _when(item))
        if last and last["revision"] > item["revision"]:
            return
        if item.span:
            self.composites[item["name"]][item.span] = item
        else:
            self.series[item["name"]][item.date] = item


def _when(item: StoredItem) -> dt.date | Period:
    return item.span or item.date


def _opens(store: Store, path: str) -> bool:
    """For the files of earlier releases, which have no stamps."""
    if not path.endswith(".tif"):
        return not path.endswith(".geojson") or bool(read_json(store, path))
    try:
        with MemoryFile(store.read(path) or b"empty") as copy, copy.open() as file:
            return bool(file.read(window=((file.height - 1, file.height), (0, file.width))).size)
    except RasterioError:
        return False
