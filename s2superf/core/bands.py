"""Sentinel-2's bands, and how reflectance is stored as whole numbers."""

from typing import NamedTuple


class Band(NamedTuple):
    code: str
    metres: int
    blur: float = 0.0  # Gaussian sigma in its own pixels, for the 20 m bands


BANDS = {
    "red": Band("B04", 10),
    "green": Band("B03", 10),
    "blue": Band("B02", 10),
    "nir": Band("B08", 10),
    "rededge1": Band("B05", 20, 0.47),
    "rededge2": Band("B06", 20, 0.47),
    "rededge3": Band("B07", 20, 0.47),
    "nir08": Band("B8A", 20, 0.47),
    "swir16": Band("B11", 20, 0.56),
    "swir22": Band("B12", 20, 0.58),
    "coastal": Band("B01", 60),
    "nir09": Band("B09", 60),
    "cirrus": Band("B10", 60),
    "scl": Band("SCL", 20),
}
FINE = ("red", "green", "blue", "nir")
COARSE = tuple(name for name, band in BANDS.items() if band.blur)

# reflectance = count x SCALE + OFFSET, as in ESA's own products. Count 0 means no data.
SCALE, OFFSET = 1e-4, -0.1


def band_name(spelling: str) -> str | None:
    """The name used here for a common name or a Sentinel-2 one such as B4, B04 or b8a."""
    wanted = spelling.strip().lower()
    for name, band in BANDS.items():
        if wanted in (name, band.code.lower(), band.code.lower().replace("b0", "b")):
            return name
    return None
