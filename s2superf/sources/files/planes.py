"""One band on one date, and what names say about it."""

import datetime as dt
import re
from dataclasses import dataclass

from odc.geo.geobox import GeoBox

from s2superf.core.bands import band_name
from s2superf.sources.scenes import StoredBand, baseline_in, orbit_in


@dataclass(frozen=True)
class Product:
    """What is known of a plane's scene. Names tell some of it, and a SAFE's metadata all."""

    time: dt.datetime
    id: str | None = None
    orbit: int | None = None
    datatake: str | None = None
    l1c: bool = False
    processing: tuple[float, str] = (0, "")


@dataclass(frozen=True)
class Plane:
    product: Product
    file: str  # its name, for messages, and to keep the bands of one file together
    name: str  # of the band
    band: StoredBand
    grid: GeoBox  # as it is stored
    scale: float | None = None  # None where only the pixels can tell
    offset: float | None = None


def band_in(text: str) -> str | None:
    """The one band that it names. A text that names several, or none, gives None."""
    text = re.sub(r"red.?edge.?(\d)", r"rededge\1", text.lower())
    words = re.split(r"[^a-z0-9]+", text)
    codes = {band_name(word) for word in words if re.fullmatch(r"b\d\w?|scl", word)} - {None}
    names = codes or set(map(band_name, words)) - {None}
    return names.pop() if len(names) == 1 else None


def product_in(time: dt.datetime, text: str) -> Product:
    return Product(
        time,
        orbit=orbit_in(text),
        l1c="l1c" in text.lower(),
        processing=(baseline_in(text) or 0, ""),
    )
