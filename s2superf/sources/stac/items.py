"""STAC items from any provider as uniform scenes."""

import datetime as dt
import re
from typing import Any

import pystac
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox

from s2superf.aoi.geometry import LONLAT, polygons_of, projected
from s2superf.bands import BANDS, FINE, OFFSET, SCALE
from s2superf.errors import UsageError
from s2superf.sources.download import Address
from s2superf.sources.providers import CHARGING_BUCKETS, PROVIDERS, provider_of
from s2superf.sources.rasters import RasterFile
from s2superf.sources.scenes import Asset, Scene

FIRST_BASELINE_WITH_OFFSET = 4.0


def asset_keys(item: pystac.Item) -> dict[str, str]:
    """The item's key for each band that it has, under any provider's naming."""
    return {
        name: key
        for name, band in BANDS.items()
        for provider in PROVIDERS.values()
        if (key := provider.asset_key.format(name=name, **band._asdict())) in item.assets
    }


def item_time(item: pystac.Item) -> dt.datetime:
    time = item.datetime or item.common_metadata.start_datetime or dt.datetime.min
    return time.astimezone(dt.UTC) if time.tzinfo else time.replace(tzinfo=dt.UTC)


def parse_scene(item: pystac.Item, landing_id: str = "") -> Scene | None:
    """None for an item without the four 10 m bands."""
    keys, properties = asset_keys(item), item.properties
    if not set(FINE) <= set(keys):
        return None
    red = item.assets[keys["red"]]
    names = f"{item.id} {properties.get('s2:product_uri')} {item.collection_id}"
    baseline = _baseline(properties, names)
    flags = (p.offset_removed_flag for p in PROVIDERS.values() if p.offset_removed_flag)
    removed = next((properties[flag] for flag in flags if flag in properties), None)
    unstated = baseline is None and _radiometry(red, "offset") is None

    fields = properties | red.extra_fields
    epsg, grid = _grid(item.id, fields)
    datatake = properties.get("s2:datatake_id") or properties.get("eopf:datatake_id")
    orbit = properties.get("sat:relative_orbit") or _found(r"_R(\d{3})_", names)
    generated = properties.get("s2:generation_time") or properties.get("processing:datetime")
    provider = provider_of(landing_id, red.href)
    charges = bool(fields.get("storage:requester_pays")) or red.href.startswith(CHARGING_BUCKETS)
    assets = {}
    for name, key in keys.items():
        asset, label = item.assets[key], f"the {name} asset of {item.id}"
        address = Address(label, asset.get_absolute_href() or asset.href, provider, charges)
        version = (
            f"{generated} {asset.extra_fields.get('file:checksum') or properties.get('updated')}"
        )
        assets[name] = Asset(
            RasterFile(address, version, grid), *_encoding(asset, baseline, removed)
        )
    return Scene(
        id=item.id,
        time=item_time(item),
        datatake=datatake and re.sub(r"_N\d\d\.?\d\d$", "", datatake),
        orbit=int(orbit) if orbit else None,
        level="L1C" if "l1c" in names.lower() or "cirrus" in assets else "L2A",
        processing=(baseline or 0.0, generated or ""),
        epsg=epsg,
        grid=grid,
        footprint=_footprint(item.geometry, epsg, grid),
        assets=assets,
        address=Address(item.id, red.get_absolute_href() or red.href, provider, charges),
        offset_in_doubt=assets["red"].offset != 0 and (removed is False or unstated),
        simulated=bool(properties.get("s2superf:simulated")),
    )


def _found(pattern: str, text: str) -> str | None:
    match = re.search(pattern, text)
    return match[1] if match else None


def _baseline(properties: dict[str, Any], names: str) -> float | None:
    stated = properties.get("s2:processing_baseline") or properties.get("processing:version")
    if stated and re.fullmatch(r"\d\d?\.\d\d?", str(stated)):
        return float(stated)
    in_name = _found(r"_N(\d{4})_", names)
    return int(in_name) / 100 if in_name else None


def _radiometry(asset: pystac.Asset, key: str) -> float | None:
    """From wherever a version of the raster extension puts it."""
    fields = asset.extra_fields
    places = [fields, *fields.get("bands", [])[:1], *fields.get("raster:bands", [])[:1]]
    values = (place.get(name) for place in places for name in (f"raster:{key}", key))
    return next((float(value) for value in values if value is not None), None)


def _encoding(
    asset: pystac.Asset, baseline: float | None, removed: bool | None
) -> tuple[float, float]:
    """Its scale and offset."""
    offset = _radiometry(asset, "offset")
    if removed or (baseline is not None and baseline < FIRST_BASELINE_WITH_OFFSET):
        offset = 0.0
    return _radiometry(asset, "scale") or SCALE, OFFSET if offset is None else offset


def _grid(item_id: str, fields: dict[str, Any]) -> tuple[int, GeoBox]:
    code = _found(
        r"^(?:EPSG:)?(32[67]\d\d)$", str(fields.get("proj:code") or fields.get("proj:epsg"))
    )
    transform, shape = fields.get("proj:transform"), fields.get("proj:shape")
    if code and transform and shape:
        size_x, _, west, _, size_y, north = transform[:6]
        if (size_x, size_y, west % 10, north % 10) == (10, -10, 0, 0):
            return int(code), GeoBox(tuple(shape), Affine(*transform[:6]), f"EPSG:{code}")
    raise UsageError(
        f"item {item_id} does not state Sentinel-2's 10 m UTM grid in its proj: fields; "
        "use a catalog of scenes that were not resampled"
    )


def _footprint(geometry: dict[str, Any] | None, epsg: int, grid: GeoBox) -> shapely.Geometry:
    extent = shapely.box(*grid.boundingbox)
    stated = polygons_of(shapely.geometry.shape(geometry)) if geometry else shapely.Polygon()
    # Footprints at the antimeridian are known to wrap round the globe.
    if stated.is_empty or stated.bounds[2] - stated.bounds[0] > 180:
        return extent
    return projected(stated, LONLAT, epsg).simplify(5).buffer(20, join_style="mitre") & extent
