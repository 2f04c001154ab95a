"""GeoTIFFs and loose JPEG 2000 files: one per band, one per date, or one for all."""

import re
from typing import NamedTuple

import rasterio
from odc.geo.geobox import GeoBox

from s2superf.core.bands import FINE
from s2superf.core.errors import UsageError
from s2superf.core.fingerprint import fingerprint
from s2superf.core.times import time_in
from s2superf.sources.download import Address
from s2superf.sources.files.listing import File
from s2superf.sources.files.planes import Plane, band_in, product_in
from s2superf.sources.providers import OTHER
from s2superf.sources.rasters import RasterFile, opened, stored_grid
from s2superf.store.local import state_of

RASTERS = (".tif", ".tiff", ".jp2")
PICTURES = (".png", ".jpg", ".jpeg")
NOT_REFLECTANCE = re.compile(
    r"(?i)(true|false|natural).?colou?r|classification|(?<![a-z])(tci|pvi|aot|wvp|msk|nd[a-z]{2})(?![a-z])"
)
BROWSER_SCALE = 1 / 65535  # Copernicus Browser spreads reflectance over all 16 bits
MAX_BANDS = 5000


class NoReflectanceError(UsageError):
    def __init__(self, name: object) -> None:
        super().__init__(
            f"{name} is a picture or an index, and holds no reflectance; download the raw bands "
            "B02, B03, B04 and B08 of each date, as 16-bit or 32-bit GeoTIFFs"
        )


class Header(NamedTuple):
    grid: GeoBox
    descriptions: tuple[str | None, ...]
    dtype: str
    scales: tuple[float, ...]
    offsets: tuple[float, ...]


def header_of(file: File) -> Header:
    def read(raster: rasterio.DatasetReader) -> Header:
        return Header(
            stored_grid(raster),
            raster.descriptions,
            raster.dtypes[0],
            raster.scales,
            raster.offsets,
        )

    return opened(_address(file), read)


def band_of(file: File, grid: GeoBox, position: int = 0) -> RasterFile:
    return RasterFile(
        _address(file), fingerprint(str(file.name), state_of(file.path)), grid, position
    )


def planes_of(file: File, band_order: tuple[str, ...]) -> list[Plane]:
    """`band_order` names the bands of a file that does not."""
    if file.suffix in PICTURES or (
        NOT_REFLECTANCE.search(file.name.stem) and not band_in(file.name.stem)
    ):
        raise NoReflectanceError(file.name.name)
    header = header_of(file)
    names = _band_names(file, header, band_order)
    if not any(names) or (header.dtype == "uint8" and set(names) - {"scl", None}):
        raise NoReflectanceError(file.name.name)
    planes = []
    for position, name in enumerate(names):
        texts = (header.descriptions[position] or "", *reversed(file.name.parts))
        time = next(filter(None, map(time_in, texts)), None)
        if name and not time:
            raise UsageError(f"{file.name} names no date; put one such as 2025-08-31 in its name")
        if name and time:
            scale, offset = header.scales[position], header.offsets[position]
            encoding = (scale, offset if offset else None) if scale != 1 else (None, None)
            if "(raw)" in file.name.name.lower() and header.dtype == "uint16":
                encoding = BROWSER_SCALE, 0.0
            product, band = product_in(time, str(file.name)), band_of(file, header.grid, position)
            planes.append(Plane(product, str(file.name), name, band, header.grid, *encoding))
    return planes


def _band_names(file: File, header: Header, band_order: tuple[str, ...]) -> list[str | None]:
    count = len(header.descriptions)
    if count > MAX_BANDS:
        raise UsageError(f"{file.name} has over {MAX_BANDS:,} bands; export fewer dates")
    described = [band_in(text or "") for text in header.descriptions]
    if any(described):
        return described
    if count <= 2:  # a second one is its mask
        return [band_in(file.name.stem)]
    if len(band_order) == count:
        return list(map(band_in, band_order))
    if count < len(FINE) or header.dtype == "uint8" or any(header.descriptions):
        return []
    raise UsageError(
        f"{file.name} does not name its {count} bands; list them with --band-order, such as "
        "B2,B3,B4,B8"
    )


def _address(file: File) -> Address:
    return Address(str(file.name), file.href, OTHER, False)
