"""Search a STAC API, or walk a static catalog."""

import re
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import pystac
import shapely
from pystac_client import Client
from pystac_client.exceptions import APIError
from pystac_client.stac_api_io import StacApiIO
from requests.exceptions import ChunkedEncodingError

from s2superf.aoi.geometry import LONLAT, neighbourhoods, projected
from s2superf.errors import TransientError, UsageError
from s2superf.sources.download import RETRY
from s2superf.sources.providers import OTHER, PROVIDERS, Provider, provider_of
from s2superf.sources.scenes import Period, Scene
from s2superf.sources.stac.items import item_time, parse_scene

TIMEOUT = 60  # seconds
PAGE_SIZES = (100, 25, 5)  # servers answer pages that are too large for them with HTTP 500
SENTINEL_2 = re.compile(r"sentinel.?2|(^|[^a-z0-9])s2", re.IGNORECASE)


class Catalog:
    """One catalog, by provider name, URL or path."""

    def __init__(self, location: str) -> None:
        self.location = location
        address = PROVIDERS[location].url if location in PROVIDERS else location
        self.io = _ApiIO(timeout=TIMEOUT, max_retries=RETRY)
        with self._failures():
            if not re.match("https?://", address):
                path = Path(address.removeprefix("file://")).expanduser().resolve()
                address = str(path / "catalog.json" if path.is_dir() else path)
            document = self.io.read_json(address)
            self.id = str(document.get("id"))
            self.api: Client | None = None
            if any("item-search" in name for name in document.get("conformsTo", [])):
                self.api = Client.open(address, stac_io=self.io, timeout=TIMEOUT)
            else:
                kind = pystac.Collection if document["type"] == "Collection" else pystac.Catalog
                self.root = kind.from_dict(document, href=address)
                self.root._stac_io = _StaticIO(self.io)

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
        self, collection: str, shapes: list[shapely.Geometry], period: Period
    ) -> list[Scene]:
        """Every scene of the period that touches one of the shapes, given in degrees."""
        if self.api:
            items = self._searched(self.api, collection, shapes, period)
        else:
            items = [item for name, item in self._static_items if name == collection]
        if not items and collection not in self.collections:
            known = ", ".join(self._sentinel_collections()) or "none"
            raise UsageError(f"{self.location} has no collection {collection!r}; it has: {known}")
        # Servers have been seen to ignore filters, so all are applied again here.
        items = [item for item in items if period[0] <= item_time(item).date() <= period[1]]
        index = shapely.STRtree(shapes)
        with self._failures():
            parsed = [parse_scene(item, self.id) for item in items if _may_touch(item, index)]
        return [scene for scene in parsed if scene and _touches(scene, index)]

    def _searched(
        self, api: Client, collection: str, shapes: list[shapely.Geometry], period: Period
    ) -> list[pystac.Item]:
        items: dict[str, pystac.Item] = {}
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
                        items |= {item.id: item for item in search.items()}
                    break
                except TransientError:
                    if page_size == PAGE_SIZES[-1]:
                        raise
        return list(items.values())

    def _api_collections(self, api: Client) -> Iterator[dict[str, str]]:
        link = api.get_single_link("data")
        address = link.absolute_href if link else f"{api.self_href.rstrip('/')}/collections"
        for page in self.io.get_pages(address):
            yield from page["collections"]

    @cached_property
    def _static_items(self) -> list[tuple[str, pystac.Item]]:
        with self._failures():
            return [
                (item.collection_id or parent.id, item)
                for parent, _, items in self.root.walk()
                for item in items
            ]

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
            if isinstance(cause, APIError) and (status is None or status >= 500):
                problem = f"the catalog {self.location} did not answer; try again later"
                raise TransientError(f"{problem} ({str(cause)[:300]})") from None
            detail = f"HTTP {status}" if status else f"{type(cause).__name__}: {str(cause)[:300]}"
            raise UsageError(
                f"cannot read {self.location} as a STAC catalog; check --catalog ({detail})"
            ) from None


class _ApiIO(StacApiIO):
    """urllib3 retries until an answer begins; this also retries one that breaks off."""

    def request(self, *arguments: Any, **options: Any) -> str:
        for wait in (0.5, 2, 4):
            try:
                return super().request(*arguments, **options)
            except APIError as error:
                if not isinstance(error.__context__, ChunkedEncodingError):
                    raise
            time.sleep(wait)
        return super().request(*arguments, **options)


class _StaticIO(pystac.StacIO):
    """The API reader's timeouts and retries, without its habit of turning catalogs into clients."""

    def __init__(self, reader: StacApiIO) -> None:
        super().__init__()
        self.reader = reader

    def read_text(self, source: pystac.link.HREF, *args: object, **kwargs: object) -> str:
        return self.reader.read_text(
            source.absolute_href if isinstance(source, pystac.Link) else source
        )

    def write_text(self, dest: pystac.link.HREF, txt: str, *args: object, **kwargs: object) -> None:
        raise NotImplementedError("catalogs are only read")


def _may_touch(item: pystac.Item, index: shapely.STRtree) -> bool:
    """A quick look, before the item is parsed."""
    return not item.geometry or len(index.query(shapely.geometry.shape(item.geometry))) > 0


def _touches(scene: Scene, index: shapely.STRtree) -> bool:
    outline = projected(scene.footprint, scene.epsg, LONLAT)
    if outline.is_empty or outline.bounds[2] - outline.bounds[0] < 180:
        return len(index.query(outline, "intersects")) > 0
    # It lies across the antimeridian, so compare on its own grid.
    near = (shape for shape in index.geometries if abs(shape.bounds[0]) > 165)
    return any(scene.footprint.intersects(projected(shape, LONLAT, scene.epsg)) for shape in near)
