"""GeoTIFFs and loose JPEG 2000 files: one per band, one per date, or one for all."""

import re
from typing import NamedTuple

import rasterio
from odc.geo.geobox import GeoBox

from s2superf.core.bands import FINE
from s2superf.core.errors import UsageError
from s2superf.core.fingerprint import fingerprint
from s2superf.sources.download import Address
from s2superf.sources.encodings import BROWSER_SCALE
from s2superf.sources.files.listing import File
from s2superf.sources.files.names import NOT_REFLECTANCE, bands_in, date_in, has_clock
from s2superf.sources.files.planes import Plane, product_in
from s2superf.sources.providers import OTHER
from s2superf.sources.rasters import RasterFile, opened, stored_grid
from s2superf.store.local import state_of

RASTERS = (".tif", ".tiff", ".jp2", ".img")
PICTURES = (".png", ".jpg", ".jpeg")
MAX_BANDS = 5000


class NoReflectanceError(UsageError):
    def __init__(self, name: object) -> None:
        super().__init__(
            f"{name} is a picture or an index, and holds no reflectance; download the raw bands "
            "B02, B03, B04 and B08 of each date, as 16-bit or 32-bit GeoTIFFs"
        )


class UndatedError(UsageError):
    def __init__(self, name: object) -> None:
        super().__init__(
            f"{name} names no date, or only a period; put each image's own, such as 2025-08-31, in "
            "the name of its file or of its bands"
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


def planes_of(file: File, named: str | None, band_order: tuple[str, ...]) -> list[Plane]:
    """`named` is the band that the file's name stands for among the others of its date."""
    stem = file.name.stem
    if file.suffix in PICTURES or (NOT_REFLECTANCE.search(stem) and not named):
        raise NoReflectanceError(file.name.name)
    header = header_of(file)
    names = _band_names(file, header, named, band_order)
    if not any(names) or (header.dtype == "uint8" and set(names) - {"scl", None}):
        raise NoReflectanceError(file.name.name)
    planes = []
    for position, name in enumerate(names):
        if name is None:
            continue
        description = header.descriptions[position] or ""
        if not (time := date_in((description, *reversed(file.name.parts)))):
            raise UndatedError(file.name)
        scale = None if header.scales[position] == 1 else header.scales[position]
        offset = scale and (header.offsets[position] or None)
        if "(raw)" in stem.lower():  # Copernicus Browser's, which takes the offset off
            scale, offset = BROWSER_SCALE if header.dtype == "uint16" else None, 0.0
        # A file of several images may number their bands under one time in its own name.
        own_time = date_in((description,) if names.count(name) > 1 else (description, stem))
        planes.append(
            Plane(
                product_in(time, str(file.name)),
                str(file.name),
                name,
                band_of(file, header.grid, position),
                header.grid,
                scale,
                offset,
                called=stem if len(names) == 1 else description or f"band {position + 1}",
                loosely_dated=not (own_time and has_clock(own_time)),
            )
        )
    return planes


def _band_names(
    file: File, header: Header, named: str | None, band_order: tuple[str, ...]
) -> list[str | None]:
    count = len(header.descriptions)
    if count > MAX_BANDS:
        raise UsageError(f"{file.name} has over {MAX_BANDS:,} bands; export fewer dates")
    if len(band_order) == count:
        return bands_in(band_order)
    if any(described := bands_in([text or "" for text in header.descriptions])):
        return described
    if count <= 2:  # a second one is its mask
        return [named]
    # GDAL and others call bands by their numbers, which names nothing.
    has_names = any(re.sub(r"(?i)band|layer|[\W\d_]", "", one or "") for one in header.descriptions)
    if count < len(FINE) or header.dtype == "uint8" or (has_names and not band_order):
        return []
    if band_order:
        raise UsageError(
            f"{file.name} has {count} bands, but --band-order lists {len(band_order)}; list them "
            "all, with any other word for those that are not Sentinel-2's"
        )
    raise UsageError(
        f"{file.name} does not name its {count} bands; list them with --band-order, such as "
        "B2,B3,B4,B8"
    )


def _address(file: File) -> Address:
    return Address(str(file.name), file.href, OTHER, False)
