"""ESA's EOPF products on this machine, L1C or L2A."""

from dataclasses import replace
from pathlib import Path

from odc.geo.geobox import GeoBox

from s2superf.core.bands import BANDS
from s2superf.core.fingerprint import fingerprint
from s2superf.sources.download import Address, Downloads, UnreadableError
from s2superf.sources.files.names import date_in
from s2superf.sources.files.planes import Plane, product_in
from s2superf.sources.providers import OTHER
from s2superf.store.cache import Cache
from s2superf.store.local import state_of

REFLECTANCE, CLASSES = "measurements/reflectance", "conditions/mask/l2a_classification"


def is_eopf(path: Path) -> bool:
    return (path / REFLECTANCE).is_dir()


def planes_of_eopf(path: Path, label: str) -> list[Plane]:
    from s2superf.sources.eopf import ZarrArray, attributes_of, grid_of  # zarr is slow to import

    about = attributes_of(path)
    discovery = about.get("stac_discovery", {})
    stated = discovery.get("properties", {}) | about.get("other_metadata", {})
    crs = next(filter(None, map(stated.get, ("horizontal_CRS_code", "proj:code", "proj:epsg"))), 0)
    time = date_in(map(str, (path.name, stated.get("start_datetime"), stated.get("datetime"))))
    folders = {
        name: path / (CLASSES if name == "scl" else REFLECTANCE) / f"r{metres}m" / code.lower()
        for name, (code, metres, _) in BANDS.items()
    }
    if not (crs and time and folders["red"].is_dir()):
        raise UnreadableError.of(label, "this EOPF product lacks its CRS, its time or band B04")

    def address(name: str) -> Address:
        return Address(f"{BANDS[name].code} of {label}", str(folders[name]), OTHER, False)

    grid = grid_of(address("red"), "", Downloads(Cache(), 1))
    grid = GeoBox(grid.shape, grid.transform, crs)
    product = replace(product_in(time, f"{path.name} {discovery.get('id')}"), id=path.stem)
    planes = []
    for name, folder in folders.items():
        if folder.is_dir():
            own = attributes_of(folder)
            own = own.get("_eopf_attrs", {}) | own
            band = ZarrArray(address(name), fingerprint(label, name, state_of(folder)), grid)
            encoding = own.get("scale_factor"), own.get("add_offset")
            planes.append(Plane(product, label, name, band, grid, *encoding))
    return planes
