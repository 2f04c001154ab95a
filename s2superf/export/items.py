"""STAC items: the record of each result, from which everything else in an output is rebuilt."""

import datetime as dt
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import PureWindowsPath
from typing import Any

import pystac
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox

from s2superf import __version__
from s2superf.aoi.fields import Field
from s2superf.core.bands import BANDS
from s2superf.core.errors import redacted
from s2superf.core.fingerprint import digest
from s2superf.core.formulas import Index
from s2superf.core.geometry import area_km2, footprint
from s2superf.core.products import RASTERS, Raster, index_raster
from s2superf.core.times import Period
from s2superf.core.tone import Tone
from s2superf.export.draft import Draft
from s2superf.export.rasters import refined

FORMAT_VERSION = 6
CATALOG_ID = "s2superf"
EXTENSIONS = [
    "https://stac-extensions.github.io/projection/v2.0.0/schema.json",
    "https://stac-extensions.github.io/raster/v1.1.0/schema.json",
    "https://stac-extensions.github.io/processing/v1.2.0/schema.json",
]
COMPANIONS = {  # the media type and the role of each kind that is an asset
    "jpg": ("image/jpeg", "overview"),
    "webp": ("image/webp", "overview"),
    "geojson": ("application/geo+json", "metadata"),
    "csv": ("text/csv", "metadata"),
}
OUTLINE = "aoi.geojson"
MOST_VERTICES = 2000
MOST_SOURCES = 3

Stamp = tuple[int, str]  # a file's size and digest


@dataclass(frozen=True)
class StoredItem:
    """A stored item. Indexing gives its `s2superf:` properties."""

    document: dict[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.document["properties"][f"s2superf:{key}"]

    @property
    def id(self) -> str:
        return str(self.document["id"])

    @property
    def file(self) -> str:
        """Its own, within its folder."""
        return f"{self.id}.json"

    @property
    def assets(self) -> dict[str, dict[str, Any]]:
        return dict(self.document["assets"])

    @cached_property
    def shape(self) -> shapely.Geometry:
        return shapely.geometry.shape(self.document["geometry"])

    @cached_property
    def grid(self) -> GeoBox:
        """Of the coarse rasters."""
        product = self.products[0]
        zoom, asset = self["zoom"] if self.raster(product).fine else 1, self.assets[product]
        transform = Affine(*asset["proj:transform"]) @ Affine.scale(zoom)
        rows, columns = asset["proj:shape"]
        return GeoBox((rows // zoom, columns // zoom), transform, self.crs)

    @property
    def grid_id(self) -> str:
        """Results that share it lie on one grid. It is far quicker to get than that."""
        asset = self.assets[self.products[0]]
        return str((self.crs, self["zoom"], asset["proj:shape"], asset["proj:transform"]))

    @cached_property
    def fine_grid(self) -> GeoBox:
        return refined(self.grid, self["zoom"])

    @cached_property
    def time(self) -> dt.datetime:
        """Of the overpass shown, or of a composite's last."""
        properties = self.document["properties"]
        return dt.datetime.fromisoformat(properties["datetime"] or properties["end_datetime"])

    @property
    def date(self) -> dt.date:
        return self.time.date()

    @cached_property
    def span(self) -> Period | None:
        """A composite's first and last day."""
        start = self.document["properties"].get("start_datetime")
        return (dt.datetime.fromisoformat(start).date(), self.date) if start else None

    @property
    def has_earlier_advice(self) -> bool:
        """Of a format before 6. It stays as it is, until other zone settings are asked for."""
        return self["spots"] is None and self["patches"] is not None

    @property
    def tone(self) -> Tone:
        return Tone(self["white"], tuple(self["air"]))

    @property
    def filling(self) -> str:
        """In words: what share does not show the overpass itself, and what it shows instead."""
        parts = []
        for source in self["filled"][:MOST_SOURCES]:
            when = "its surroundings, where every date has bad pixels"
            if source["from"]:
                when = source["from"][:16].replace("T", " ") + " UTC"
                when = source["from"][:10] if source["days"] else when
            parts.append(f"{percent(source['share'])} from {when}")
        if rest := self["filled"][MOST_SOURCES:]:
            parts.append(f"{percent(sum(s['share'] for s in rest))} from {len(rest)} more")
        return ", ".join(parts) or f"{percent(self['filled_share'])} from the nearest clear dates"

    @property
    def crs(self) -> str:
        properties = self.document["properties"]
        return str(properties.get("proj:code") or properties["proj:wkt2"])

    @property
    def means(self) -> dict[str, float | None]:
        """Of NDVI and each other index."""
        others = {name: index["mean"] for name, index in self["indices"].items()}
        return {"ndvi": (self["ndvi"] or {}).get("mean")} | others

    @property
    def products(self) -> list[str]:
        names = [name for name in (*RASTERS, *self["indices"]) if name in self.assets]
        return sorted(names, key=lambda name: self.raster(name).rank)

    def raster(self, product: str) -> Raster:
        if index := self["indices"].get(product):
            return index_raster(Index(product, index["formula"], index["title"]), ())
        return RASTERS[product]

    def path(self, asset: str) -> str:
        """Relative to the output."""
        return f"{self.id}/{self.document['assets'][asset]['href'].removeprefix('./')}"

    def with_properties(self, **values: Any) -> "StoredItem":
        own = {f"s2superf:{key}": value for key, value in values.items()}
        return StoredItem(self.document | {"properties": self.document["properties"] | own})

    def with_files(self, files: Mapping[str, bytes | None]) -> "StoredItem":
        """With these listed, or no longer listed where they are None."""
        assets, stamps = self.assets, dict(self["files"])
        for name, content in files.items():
            key, _, kind = name.rpartition(".")
            if content is None:
                stamps.pop(name, None)
                assets.pop(key, None)
                continue
            stamps[name] = stamp_of(content)
            if kind in COMPANIONS:
                media_type, role = COMPANIONS[kind]
                assets[key] = {"href": f"./{name}", "type": media_type, "roles": [role]}
        return StoredItem(self.document | {"assets": assets}).with_properties(files=stamps)


def stamp_of(content: bytes) -> Stamp:
    return len(content), digest(content)


def percent(share: float) -> str:
    if share < 0.001:
        return "under 0.1%"
    return f"{share:.0%}" if 0.1 <= share < 0.995 else f"{share:.1%}"


def described(field: Field) -> dict[str, Any]:
    """The properties that follow the boundary file, without any solving."""
    return {"attributes": dict(field.attributes), "crop": field.crop}


def new_item(draft: Draft, findings: dict[str, Any], stamps: dict[str, Stamp]) -> StoredItem:
    """`findings` are further properties, and `stamps` those of the files written so far."""
    field, grid, shape = draft.field, draft.grid, footprint(draft.field.shape, MOST_VERTICES)
    indices = {
        index.name: {
            "title": index.title,
            "formula": index.formula,
            "range": draft.ranges[index.name],
        }
        | findings["indices"][index.name]
        for index in draft.indices
    }
    record: dict[str, Any] = {
        "field": field.label,
        "name": field.name,
        "outline": field.outline_id,
        "area_ha": round(100 * area_km2(field.shape), 2),
        **described(field),
        **draft.provenance,
        **findings,
        "indices": indices,
        "white": draft.tone.white,
        "air": draft.tone.air,
        "zoom": draft.mosaic.zoom,
        "pixel_m": draft.metres,
        "has_map": True,
        "surroundings": None,
        "retired": None,
        "files": stamps,
    }
    assert grid.crs is not None
    crs = {"proj:code": f"EPSG:{grid.crs.epsg}"} if grid.crs.epsg else {"proj:wkt2": grid.crs.wkt}
    properties = {
        "created": f"{dt.datetime.now(dt.UTC):%Y-%m-%dT%H:%M:%SZ}",
        "constellation": "sentinel-2",
        "processing:software": {"s2superf": __version__},
        "s2superf:format_version": FORMAT_VERSION,
        **crs,
        "bands": [_band(band) for band in record["settings"]["bands"]],
        **{f"s2superf:{key}": value for key, value in record.items()},
    }
    geometry = shapely.geometry.mapping(shapely.orient_polygons(shape))
    item = pystac.Item(
        draft.id,
        geometry,
        list(shape.bounds),
        None if draft.start else draft.time,
        properties,
        start_datetime=draft.start,
        end_datetime=draft.start and draft.time,
        stac_extensions=EXTENSIONS,
    )
    for product, bands in draft.bands.items():
        raster = draft.rasters[product]
        own_grid = refined(grid, draft.mosaic.zoom if raster.fine else 1)
        encoding = {
            "data_type": raster.dtype,
            "nodata": "nan" if math.isnan(raster.nodata) else raster.nodata,
            "scale": raster.scale,
            "offset": 0.0,
        }
        fields = {
            "proj:shape": list(own_grid.shape.yx),
            "proj:transform": list(own_grid.transform)[:6],
            "bands": list(map(_band, bands)),
            "raster:bands": [{"name": band, **encoding} for band in bands],
        }
        role = "visual" if product == "true-colour" else "data"
        kind = pystac.MediaType.COG if draft.whole else pystac.MediaType.XML
        href = f"./{draft.file(product)}"
        item.add_asset(product, pystac.Asset(href, raster.title, None, kind, [role], fields))
    for relation in ("root", "parent"):
        item.add_link(pystac.Link(relation, "../catalog.json", pystac.MediaType.JSON))
    return StoredItem(item.to_dict(include_self_link=False, transform_hrefs=False))


def _band(name: str) -> dict[str, str]:
    return {"name": name} | (
        {"description": f"Sentinel-2 {BANDS[name].code}"} if name in BANDS else {}
    )


def without_paths(settings: dict[str, Any]) -> dict[str, Any]:
    """Results get passed on, so a local catalog keeps only its last name, and a URL no token."""
    hidden = {
        key: redacted(text) if re.match(r"https?://", text) else PureWindowsPath(text).name or "."
        for key in ("catalog", "l1c_catalog")
        if (text := settings.get(key))
    }
    return settings | hidden


def catalog_document(items: list[StoredItem]) -> dict[str, Any]:
    catalog = pystac.Catalog(
        CATALOG_ID,
        "Sentinel-2 images sharpened by s2superf. Contains modified Copernicus Sentinel data.",
        extra_fields={"s2superf:format_version": FORMAT_VERSION},
    )
    document = catalog.to_dict(include_self_link=False, transform_hrefs=False)
    document["links"] = [{"rel": "root", "href": "./catalog.json", "type": "application/json"}] + [
        {"rel": "item", "href": f"./{item.id}/{item.id}.json", "type": "application/geo+json"}
        for item in items
    ]
    return document
