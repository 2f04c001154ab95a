"""Search a STAC API, or walk a static catalog or a saved search."""

import json
import logging
import re
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import pystac
import shapely
from pystac.utils import make_absolute_href
from pystac_client import Client
from pystac_client.exceptions import APIError
from pystac_client.stac_api_io import StacApiIO
from requests.exceptions import ChunkedEncodingError

from s2superf.core.errors import S2SuperFError, TransientError, UsageError, redacted, some
from s2superf.core.geometry import neighbourhoods
from s2superf.core.times import Period
from s2superf.sources.choice import all_but_odd
from s2superf.sources.download import RETRY, UNTRUSTED
from s2superf.sources.providers import OTHER, PROVIDERS, Provider, provider_of
from s2superf.sources.scenes import Scene, touches
from s2superf.sources.stac.items import Probe, item_time, parse_scene

log = logging.getLogger(__name__)

TIMEOUT = 60  # seconds
PAGE_SIZES = (100, 25, 5)  # servers answer pages that are too large for them with HTTP 500
WAITS = (0.5, 2, 4)  # seconds before each further attempt
THROTTLED = re.compile(r'\s*{\s*"message"\s*:\s*"Forbidden"\s*}\s*')  # Earth Search's 403
SENTINEL_2 = re.compile(r"sentinel.?2|(^|[^a-z0-9])s2", re.IGNORECASE)


class Catalog:
    """One catalog, by provider name, URL or path."""

    def __init__(self, location: str) -> None:
        self.location = location
        address = PROVIDERS[location].url if location in PROVIDERS else location
        self.io = _ApiIO(timeout=TIMEOUT, max_retries=RETRY)
        self.kind = "API"
        with self._failures():
            if not re.match("https?://", address):
                path = Path(address.removeprefix("file://")).expanduser().resolve()
                address = str(path / "catalog.json" if path.is_dir() else path)
            document = self._document(address)
            if isinstance(document, list):
                document = {"type": "FeatureCollection", "features": document}
            self.id = str(document.get("id"))
            self.api: Client | None = None
            if any("item-search" in name for name in document.get("conformsTo", [])):
                self.api = Client.open(address, stac_io=self.io, timeout=TIMEOUT)
            else:
                self.kind, self._start = document["type"], (document, address)

    @property
    def provider(self) -> Provider:
        return provider_of(self.id, "") if self.api else OTHER

    def main_collection(self) -> str:
        """The provider's usual one, or else the best Sentinel-2 collection here."""
        if self.provider.collection:
            return self.provider.collection
        if not (names := self._sentinel_collections()):
            raise UsageError(
                f"found no Sentinel-2 collection in {self.location}; name it with --collection"
            )
        return min(names, key=lambda name: ("l1c" in name.lower(), "2-c1" not in name, len(name)))

    def l1c_collection(self) -> str | None:
        if self.provider is not OTHER:
            return self.provider.l1c_collection
        return next((name for name in self._sentinel_collections() if "l1c" in name.lower()), None)

    @cached_property
    def collections(self) -> list[str]:
        if self.api is None:
            return sorted({name for name, _ in self._static_items})
        with self._failures():
            return sorted(collection["id"] for collection in self._api_collections(self.api))

    def _sentinel_collections(self) -> list[str]:
        """By name; a catalog's only collection is taken whatever its name."""
        names = self.collections
        return names if len(names) == 1 else list(filter(SENTINEL_2.search, names))

    def scenes(
        self, collection: str, shapes: list[shapely.Geometry], period: Period, probe: Probe
    ) -> list[Scene]:
        """Every scene of the period that touches one of the shapes, given in degrees."""
        items = (
            self._searched(self.api, collection, shapes, period)
            if self.api
            else self.items(collection)
        )
        if not items and collection not in self.collections:
            known = ", ".join(self._sentinel_collections()) or "none"
            raise UsageError(f"{self.location} has no collection {collection!r}; it has: {known}")
        # Servers have been seen to ignore filters, so all are applied again here.
        items = [item for item in items if period[0] <= item_time(item).date() <= period[1]]
        index = shapely.STRtree(shapes)
        return [scene for scene in self.parsed(items, probe, index) if touches(scene, index)]

    def items(self, collection: str) -> list[pystac.Item]:
        """All that a static catalog has."""
        return [item for name, item in self._static_items if name == collection]

    def parsed(
        self, items: list[pystac.Item], probe: Probe, near: shapely.STRtree | None = None
    ) -> list[Scene]:
        def parse(item: pystac.Item) -> Scene | None:
            with _oddities(item.id):
                return (
                    parse_scene(item, self.id, probe)
                    if near is None or _may_touch(item, near)
                    else None
                )

        return all_but_odd(parse, items)

    def _searched(
        self, api: Client, collection: str, shapes: list[shapely.Geometry], period: Period
    ) -> list[pystac.Item]:
        found: dict[str, dict[str, Any]] = {}
        # By box, since servers reject many valid polygons; distant fields get boxes of their own.
        for group in neighbourhoods(shapes, 0.5):
            box = shapely.total_bounds([shapes[member] for member in group]).tolist()
            for page_size in PAGE_SIZES:
                search = api.search(
                    collections=[collection],
                    bbox=box,
                    datetime=f"{period[0]}T00:00:00Z/{period[1]}T23:59:59.999Z",
                    limit=page_size,
                )
                try:
                    with self._failures():
                        found |= {str(item.get("id")): item for item in search.items_as_dicts()}
                    break
                except TransientError:
                    if page_size == PAGE_SIZES[-1]:
                        raise
        return _items((document, None) for document in found.values())

    def _api_collections(self, api: Client) -> Iterator[dict[str, str]]:
        link = api.get_single_link("data")
        address = link.absolute_href if link else f"{api.self_href.rstrip('/')}/collections"
        for page in self.io.get_pages(address):
            yield from page["collections"]

    @cached_property
    def _static_items(self) -> list[tuple[str, pystac.Item]]:
        found, waiting, seen = [], [(*self._start, "sentinel-2")], {self._start[1]}
        missing = []
        with self._failures():
            while waiting:
                document, address, parent = waiting.pop()
                if document["type"] in ("Feature", "FeatureCollection"):
                    found += [
                        (one, address, parent) for one in document.get("features", [document])
                    ]
                    continue
                for link in document.get("links", []):
                    href = make_absolute_href(link["href"], address)
                    if link["rel"] in ("child", "item") and href not in seen:
                        seen.add(href)
                        if linked := self._linked(href, link["rel"]):
                            waiting.append((linked, href, document["id"]))
                        else:
                            missing.append(redacted(href).rpartition("/")[2])
        if missing:
            log.warning(f"Left out {len(missing)} item(s), as missing or no JSON: {some(missing)}")
        parents = {address: parent for _, address, parent in found}
        items = _items((document, address) for document, address, _ in found)
        return [
            (item.collection_id or parents.get(item.get_self_href() or "", "sentinel-2"), item)
            for item in items
        ]

    def _document(self, href: str) -> Any:
        return json.loads(self.io.read_text(href) if "://" in href else Path(href).read_bytes())

    def _linked(self, href: str, relation: str) -> dict[str, Any] | None:
        """An item that is missing or broken is left out; a whole child never is."""
        try:
            document = self._document(href)
            return dict(document | {"type": document["type"]})
        except (APIError, OSError, ValueError, KeyError, TypeError) as error:
            passing = isinstance(error, APIError) and getattr(error, "status_code", None) not in (
                404,
                410,
            )
            if relation != "item" or passing:
                raise
            return None

    @contextmanager
    def _failures(self) -> Iterator[None]:
        """A failure must never pass for an empty result."""
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        except (
            APIError,
            pystac.STACError,
            OSError,
            ValueError,
            KeyError,
            TypeError,
            AttributeError,
            pystac.STACTypeError,
        ) as error:
            cause = error.__cause__ if isinstance(error.__cause__, APIError) else error
            status = getattr(cause, "status_code", None)
            if "CERTIFICATE_VERIFY_FAILED" in str(cause):
                raise UsageError(f"{self.location}: {UNTRUSTED}") from None
            if isinstance(cause, APIError) and (status is None or status >= 500):
                problem = f"the catalog {self.location} did not answer; try again later"
                raise TransientError(f"{problem} ({str(cause)[:300]})") from None
            detail = f"HTTP {status}" if status else f"{type(cause).__name__}: {str(cause)[:300]}"
            raise UsageError(
                f"cannot read {self.location} as a STAC catalog; check --catalog ({detail})"
            ) from None


class _ApiIO(StacApiIO):
    """urllib3 retries by status alone. This retries the passing faults that no status shows."""

    def request(self, *arguments: Any, **options: Any) -> str:
        for wait in (*WAITS, 0):
            try:
                text = super().request(*arguments, **options)
                if not re.match(r"[\s\ufeff]*<", text):
                    return text
                reason = "it sends a web page: it is under maintenance, or --catalog is no STAC"
            except APIError as error:
                if isinstance(error.__context__, ChunkedEncodingError):
                    reason = "its answer breaks off"
                elif getattr(error, "status_code", None) == 403 and THROTTLED.fullmatch(str(error)):
                    reason = "HTTP 403, with which it throttles"
                else:
                    raise
            time.sleep(wait)
        raise APIError(reason)


def _items(documents: Iterable[tuple[dict[str, Any], str | None]]) -> list[pystac.Item]:
    """From pairs of a document and the address that its relative links count from."""

    def item(pair: tuple[dict[str, Any], str | None]) -> pystac.Item:
        with _oddities(pair[0].get("id") if isinstance(pair[0], dict) else None):
            return pystac.Item.from_dict({"links": []} | pair[0], pair[1], preserve_dict=False)

    return all_but_odd(item, documents)


@contextmanager
def _oddities(item_id: object) -> Iterator[None]:
    """An item can be wrong in more ways than anyone can list."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except S2SuperFError:
        raise
    except Exception as error:
        raise UsageError(
            f"item {item_id} is not valid STAC ({type(error).__name__}: {str(error)[:200]})"
        ) from None


def _may_touch(item: pystac.Item, index: shapely.STRtree) -> bool:
    """A quick look, before the item is parsed."""
    return not item.geometry or len(index.query(shapely.geometry.shape(item.geometry))) > 0
