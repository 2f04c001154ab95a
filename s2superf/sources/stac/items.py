"""STAC items from any provider as uniform scenes."""

import datetime as dt
import re
from collections.abc import Callable
from contextlib import closing
from typing import Any

import pystac
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox

from s2superf.core.bands import FINE, OFFSET
from s2superf.core.geometry import LONLAT, polygons_of, projected
from s2superf.sources.download import Address, Downloads
from s2superf.sources.providers import CHARGING_BUCKETS, provider_of
from s2superf.sources.rasters import RasterFile, opened, stored_grid
from s2superf.sources.regrid import scene_grid
from s2superf.sources.scenes import (
    FIRST_BASELINE_WITH_OFFSET,
    Asset,
    Scene,
    StoredBand,
    baseline_in,
    orbit_in,
)
from s2superf.sources.stac.assets import Place, places_of
from s2superf.store.cache import Cache

Probe = Callable[[Address, str, bool], GeoBox]  # `probed`, with downloads at hand


def probed(address: Address, identity: str, is_zarr: bool, cache: Cache | None = None) -> GeoBox:
    """The grid that an asset's own file states."""
    with closing(Downloads(cache or Cache(), 1)) as downloads:
        if not is_zarr:
            return opened(address, stored_grid, downloads, identity)
        from s2superf.sources.eopf import grid_of  # zarr is slow to import

        return grid_of(address, identity, downloads)


def item_time(item: pystac.Item) -> dt.datetime:
    time = item.datetime or item.common_metadata.start_datetime or dt.datetime.min
    return time.astimezone(dt.UTC) if time.tzinfo else time.replace(tzinfo=dt.UTC)


def parse_scene(item: pystac.Item, landing_id: str = "", probe: Probe = probed) -> Scene | None:
    """None for an item without the four 10 m bands."""
    places, properties = places_of(item), item.properties
    if not set(FINE) <= set(places):
        return None
    red, names = places["red"], f"{item.id} {properties.get('s2:product_uri')} {item.collection_id}"
    baseline, removed = _baseline(properties, names), _ending(properties, "boa_offset_applied")
    generated = properties.get("s2:generation_time") or properties.get("processing:datetime")
    fields = properties | red.asset.extra_fields
    provider, charges = provider_of(landing_id, red.asset.href), _charges(fields, red.asset.href)

    def located(place: Place) -> tuple[Address, str]:
        asset = place.asset
        key = next(key for key, one in item.assets.items() if one is asset)
        version = asset.extra_fields.get("file:checksum") or properties.get("updated")
        address = Address(f"the {key} asset of {item.id}", place.href, provider, charges)
        return address, address.identity(f"{generated} {version}")

    stored = _stated_grid(fields) or probe(*located(red), red.is_zarr)
    if stored.crs is None:
        stored = GeoBox(stored.shape, stored.transform, _stated_crs(fields))
    grid, outline, resampled = scene_grid(stored, f"item {item.id}")
    assert grid.crs and grid.crs.epsg

    def band(place: Place) -> StoredBand:
        if not place.is_zarr:
            return RasterFile(*located(place), stored, place.position, place.number("nodata"))
        from s2superf.sources.eopf import ZarrArray

        return ZarrArray(*located(place), stored)

    assets = {
        name: Asset(
            band(place),
            place.number("scale"),
            _offset(place, baseline, removed),
        )
        for name, place in places.items()
    }
    unstated = baseline is None and red.number("offset") is None
    datatake, orbit = _ending(properties, "datatake_id"), properties.get("sat:relative_orbit")
    return Scene(
        id=item.id,
        time=item_time(item),
        datatake=datatake and re.sub(r"_N\d\d\.?\d\d$", "", str(datatake)),
        orbit=int(orbit) if orbit else orbit_in(names),
        level="L1C" if "l1c" in names.lower() or "cirrus" in assets else "L2A",
        processing=(baseline or 0.0, str(generated or "")),
        epsg=grid.crs.epsg,
        grid=grid,
        footprint=_footprint(item.geometry, grid.crs.epsg, outline),
        assets=assets,
        address=located(red)[0],
        offset_in_doubt=assets["red"].offset != 0 and (removed is False or unstated),
        resampled=resampled,
        simulated=bool(properties.get("s2superf:simulated")),
    )


def _ending(properties: dict[str, Any], name: str) -> Any:
    """The property of that name, under any provider's prefix."""
    return next(
        (value for key, value in properties.items() if key.rpartition(":")[2] == name), None
    )


def _charges(fields: dict[str, Any], href: str) -> bool:
    schemes = fields.get("storage:schemes") or {}
    used = [schemes.get(name, {}) for name in fields.get("storage:refs") or schemes]
    # An item may list a mirror that charges beside the free copy that we read.
    all_charge = bool(used) and all(scheme.get("requester_pays") for scheme in used)
    stated = href.startswith("s3://") and all_charge
    return bool(stated or fields.get("storage:requester_pays") or href.startswith(CHARGING_BUCKETS))


def _baseline(properties: dict[str, Any], names: str) -> float | None:
    stated = _ending(properties, "processing_baseline") or properties.get("processing:version")
    if stated and re.fullmatch(r"\d\d?\.\d\d?", str(stated)):
        return float(stated)
    return baseline_in(names)


def _offset(place: Place, baseline: float | None, removed: bool | None) -> float:
    stated = place.number("offset")
    old = baseline is not None and baseline < FIRST_BASELINE_WITH_OFFSET
    if stated not in (None, OFFSET):  # its provider has encoded it anew
        return stated or 0.0
    recoded = stated is None and str(place.stated("data_type")).startswith("float")
    return 0.0 if removed or old or recoded else OFFSET


def _stated_crs(fields: dict[str, Any]) -> str | None:
    code = re.search(r"^(?:EPSG:)?(\d+)$", str(fields.get("proj:code") or fields.get("proj:epsg")))
    return f"EPSG:{code[1]}" if code else fields.get("proj:wkt2")


def _stated_grid(fields: dict[str, Any]) -> GeoBox | None:
    crs, transform, shape = (
        _stated_crs(fields),
        fields.get("proj:transform"),
        fields.get("proj:shape"),
    )
    return (
        GeoBox(tuple(shape), Affine(*transform[:6]), crs) if crs and transform and shape else None
    )


def _footprint(
    geometry: dict[str, Any] | None, epsg: int, extent: shapely.Geometry
) -> shapely.Geometry:
    stated = polygons_of(shapely.geometry.shape(geometry)) if geometry else shapely.Polygon()
    # Footprints at the antimeridian are known to wrap round the globe.
    if stated.is_empty or stated.bounds[2] - stated.bounds[0] > 180:
        return extent
    return projected(stated, LONLAT, epsg).simplify(5).buffer(20, join_style="mitre") & extent
