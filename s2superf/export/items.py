"""STAC items: the record of each result, from which everything else in an output is rebuilt."""

import datetime as dt
import json
import math
import re
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

import pystac
import shapely

from s2superf import __version__
from s2superf.aoi.naming import natural_order
from s2superf.core.bands import BANDS
from s2superf.core.counts import USUAL_WHITE
from s2superf.core.errors import UsageError, redacted
from s2superf.core.formulas import Index
from s2superf.core.geometry import area_km2
from s2superf.core.products import RASTERS, Raster, index_raster
from s2superf.export.draft import Draft
from s2superf.export.rasters import refined
from s2superf.masking.dates import FEW_DATES
from s2superf.store.files import Store

FORMAT_VERSION = 4
CATALOG_ID = "s2superf"
EXTENSIONS = [
    "https://stac-extensions.github.io/projection/v2.0.0/schema.json",
    "https://stac-extensions.github.io/raster/v1.1.0/schema.json",
    "https://stac-extensions.github.io/processing/v1.2.0/schema.json",
]
KINDS = {"jpg": "image/jpeg", "png": "image/png", "geojson": "application/geo+json"}
MOST_VERTICES = 2000
MOST_SOURCES = 3


@dataclass(frozen=True)
class DateRecord:
    """One overpass over one field."""

    datetime: str
    scenes: list[str]
    orbit: int | None
    mask: str
    offsets: list[float]
    offset_from_pixels: bool
    clear_share: float
    used: bool
    shown: bool
    reason: str


@dataclass(frozen=True)
class Provenance:
    """How a result was made. Each field is an `s2superf:` property; docs/outputs.md lists them."""

    credit: str
    settings: dict[str, Any]
    period: tuple[dt.date, dt.date]
    level: str
    resampled: bool
    dates: list[DateRecord]
    unreadable_scenes: list[str]
    lattice_share: float
    noise: list[float]
    decoder: str | None
    recipe: str
    revision: int
    series: list[str]
    scenes_found: list[str]
    marks: dict[str, str]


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
    def time(self) -> dt.datetime:
        return dt.datetime.fromisoformat(self.document["properties"]["datetime"])

    @property
    def date(self) -> dt.date:
        return self.time.date()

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
        names = [name for name in (*RASTERS, *self["indices"]) if name in self.document["assets"]]
        return sorted(names, key=lambda name: self.raster(name).rank)

    def raster(self, product: str) -> Raster:
        if index := self["indices"].get(product):
            return index_raster(Index(product, index["formula"], index["title"]), ())
        return RASTERS[product]

    def wrote(self, name: str) -> bool:
        """Of what lies in its folder. All else there is the user's."""
        rasters = rf"{re.escape(self.id)}_({'|'.join(self.products)})(_\d+-\d+)?\.(tif|vrt|qml)"
        listed = any(asset["href"] == f"./{name}" for asset in self.document["assets"].values())
        return bool(listed or re.fullmatch(rasters, name) or (name == "map" and self["has_map"]))

    def path(self, asset: str) -> str:
        """Relative to the output."""
        return f"{self.id}/{self.document['assets'][asset]['href'].removeprefix('./')}"


def percent(share: float) -> str:
    if share < 0.001:
        return "under 0.1%"
    return f"{share:.0%}" if 0.1 <= share < 0.995 else f"{share:.1%}"


def item_document(
    draft: Draft, provenance: Provenance, findings: dict[str, Any], companions: list[str]
) -> dict[str, Any]:
    """`findings` are further properties, and `companions` names the files beside the rasters."""
    field, grid, shape, dates = draft.field, draft.grid, draft.field.shape, provenance.dates
    record = {
        "field": field.label,
        "name": field.name,
        "area_ha": round(100 * area_km2(shape), 2),
        **vars(provenance),
        "dates": list(map(vars, dates)),
        "scenes": [name for date in dates if date.clear_share for name in date.scenes],
        "deblurred_only": provenance.resampled
        or len({date.datetime[:10] for date in dates if date.used}) <= FEW_DATES,
        **findings,
        "indices": {
            index.name: {
                "title": index.title,
                "formula": index.formula,
                "range": draft.ranges[index.name],
            }
            | findings["indices"][index.name]
            for index in draft.indices
        },
        "white": draft.white,
        "has_map": True,
    }
    assert grid.crs is not None
    tolerance = 1e-5
    while shapely.get_num_coordinates(shape) > MOST_VERTICES:
        shape, tolerance = shape.buffer(tolerance, 1).simplify(tolerance), 4 * tolerance
    crs = {"proj:code": f"EPSG:{grid.crs.epsg}"} if grid.crs.epsg else {"proj:wkt2": grid.crs.wkt}
    properties = {
        "created": f"{dt.datetime.now(dt.UTC):%Y-%m-%dT%H:%M:%SZ}",
        "constellation": "sentinel-2",
        "processing:software": {"s2superf": __version__},
        "s2superf:format_version": FORMAT_VERSION,
        **crs,
        "bands": [_band(band) for band in provenance.settings["bands"]],
        **{f"s2superf:{key}": value for key, value in record.items()},
    }
    geometry = shapely.geometry.mapping(shapely.orient_polygons(shape))
    item = pystac.Item(
        draft.id, geometry, list(shape.bounds), draft.time, properties, stac_extensions=EXTENSIONS
    )
    for product, bands in draft.bands.items():
        raster = draft.rasters[product]
        own_grid = refined(grid, draft.mosaic.scale if raster.fine else 1)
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
    for name in companions:
        key, _, suffix = name.rpartition(".")
        if suffix in KINDS:
            role = "metadata" if suffix == "geojson" else "overview"
            item.add_asset(key, pystac.Asset(f"./{name}", None, None, KINDS[suffix], [role]))
    for relation in ("root", "parent"):
        item.add_link(pystac.Link(relation, "../catalog.json", pystac.MediaType.JSON))
    return item.to_dict(include_self_link=False, transform_hrefs=False)


def _band(name: str) -> dict[str, str]:
    return {"name": name} | (
        {"description": f"Sentinel-2 {BANDS[name].code}"} if name in BANDS else {}
    )


def stored_entries(store: Store) -> list[StoredItem]:
    """By field and date. An item file is written last, so each of these is whole."""
    entries = [entry for folder in store.folders() if (entry := stored_entry(store, folder))]
    return sorted(
        entries, key=lambda entry: (natural_order(entry["name"]), entry.date, entry["revision"])
    )


def stored_entry(store: Store, folder: str) -> StoredItem | None:
    try:
        document = json.loads(store.read(f"{folder}/{folder}.json") or "{}")
        version = document["properties"]["s2superf:format_version"]
    except (ValueError, KeyError, TypeError):
        return None  # someone else's folder
    if version > FORMAT_VERSION:
        raise UsageError(
            f"{store.location} was written by a newer s2superf; upgrade, or choose another --output"
        )
    return StoredItem(_up_to_date(document, version))


def _up_to_date(document: dict[str, Any], version: int) -> dict[str, Any]:
    """In memory only."""
    if version == 1:
        document = _from_version_1(document)
    if version <= 2:
        later = dict.fromkeys(("zones", "patches", "patches_ha")) | {
            "indices": {},
            "white": USUAL_WHITE,
            "has_map": False,
        }
        document["properties"] |= {f"s2superf:{key}": value for key, value in later.items()}
    if version <= 3:
        document["properties"]["s2superf:decoder"] = None
    return document


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """Its rasters state their own offset and nodata, and stay as they are."""
    entry = StoredItem(document)
    later: dict[str, Any] = {
        "filled_share": round(entry["data_share"] - entry["clear_share"], 4),
        "filled": [],
        "ndvi_share": None,
        "haze": None,
        "marks": {},
        "noise": None,
        "resampled": False,
        "settings": without_paths(entry["settings"]),
        "deblurred_only": False,
    }
    document["properties"] |= {f"s2superf:{key}": value for key, value in later.items()}
    return document


def without_paths(settings: dict[str, Any]) -> dict[str, Any]:
    """Results get passed on, so a local catalog keeps only its last name, and a URL no token."""
    hidden = {
        key: redacted(text) if re.match(r"https?://", text) else PureWindowsPath(text).name or "."
        for key in ("catalog", "l1c_catalog")
        if (text := settings.get(key))
    }
    return settings | hidden


def catalog_document(entries: list[StoredItem]) -> dict[str, Any]:
    catalog = pystac.Catalog(
        CATALOG_ID,
        "Sentinel-2 images sharpened by s2superf. Contains modified Copernicus Sentinel data.",
        extra_fields={"s2superf:format_version": FORMAT_VERSION},
    )
    document = catalog.to_dict(include_self_link=False, transform_hrefs=False)
    document["links"] = [{"rel": "root", "href": "./catalog.json", "type": "application/json"}] + [
        {"rel": "item", "href": f"./{entry.id}/{entry.id}.json", "type": "application/geo+json"}
        for entry in entries
    ]
    return document


def current(entries: list[StoredItem]) -> list[StoredItem]:
    """The newest revision of each field and date."""
    return list({(entry["name"], entry.date): entry for entry in entries}.values())
