"""One band on one date, from any kind of file."""

import datetime as dt
from dataclasses import dataclass

from odc.geo.geobox import GeoBox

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
    called: str = ""  # the text that named its band
    loosely_dated: bool = False  # by a day, or by a name that other images may share


def product_in(time: dt.datetime, text: str) -> Product:
    return Product(
        time,
        orbit=orbit_in(text),
        l1c="l1c" in text.lower(),
        processing=(baseline_in(text) or 0, ""),
    )
