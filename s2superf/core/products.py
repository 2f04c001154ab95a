"""Every raster that a result can have. A new product is one row in `RASTERS`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from s2superf.core.bands import FINE, OFFSET, SCALE
from s2superf.core.counts import from_counts, from_signed
from s2superf.core.formulas import Index
from s2superf.core.ndvi import ndvi
from s2superf.core.sky import Sky
from s2superf.core.tone import Tone

NO_VALUE = -32768  # of the signed rasters, in which 0 is a value like any other
SHIFT_STEP, GAIN_STEP, DEVIATION_STEP = 0.01, 1e-4, 1e-5  # metres, a ratio, and reflectance
# QGIS applies a file's scale first, so limits and stops are values, not counts.
RAMP = ("#fff7bc", "#a1dab4", "#41b6c4", "#2c7fb8", "#253494")
MOST_DATES = 20
MOST_UNCERTAINTY = 0.04
NDVI_COLOURS = (
    (-0.2, "#4575b4"),
    (0.0, "#d9d9d9"),
    (0.15, "#bf812d"),
    (0.35, "#fee08b"),
    (0.55, "#a6d96a"),
    (0.75, "#1a9850"),
    (1.0, "#00441b"),
)
CHANGE_COLOURS = (
    (-0.3, "#8c510a"),
    (-0.1, "#dfc27d"),
    (0.0, "#f5f5f5"),
    (0.1, "#80cdc1"),
    (0.3, "#01665e"),
)
# For a uniform field, and then from zone 1 on.
ZONE_COLOURS = (
    "#b4c4ae",
    "#e08214",
    "#d9ef8b",
    "#66bd63",
    "#1a9850",
    "#006837",
    "#2166ac",
    "#542788",
)
SKY_COLOURS = {
    Sky.GROUND: "#7fbf7b",
    Sky.NEW_GROUND: "#1b7837",
    Sky.MARKED_GROUND: "#00e5a0",
    Sky.CLOUD: "#ffffff",
    Sky.HAZE: "#b8d8f0",
    Sky.SHADOW: "#303050",
    Sky.NEAR_WEATHER: "#c8c090",
    Sky.FLAGGED: "#9a9a9a",
    Sky.MARKED_CLOUD: "#ffa030",
    Sky.BAD_PIXEL: "#e00000",
}


@dataclass(frozen=True)
class Raster:
    title: str
    layer: str  # the tile layer that it is made from
    rank: int  # its place in QGIS's list of layers
    style: dict[str, Any] = field(hash=False)  # RGB `limits`, colour `stops`, or `classes`
    convert: Callable[[np.ndarray], Any] = field(default=np.asarray, compare=False)
    bands: tuple[str, ...] | None = None  # None where the job decides
    dtype: str = "uint16"
    nodata: float = 0
    scale: float = 1.0
    fine: bool = True  # on the output grid, or on the 10 m one
    overviews: str = "average"
    choice: bool = True  # of --products
    per_date: tuple[str, ...] = ()  # the bands that it has for each overpass, if any

    @property
    def colour(self) -> bool:
        return "limits" in self.style

    def values(self, layer: np.ndarray) -> np.ndarray:
        """As they would come from its file, with NaN for no data."""
        counts = self.convert(layer)
        return np.where(counts != self.nodata, counts * np.float32(self.scale), np.float32("nan"))

    def named(self, times: list[str], bands: tuple[str, ...]) -> "Raster":
        """With its bands, for a job with these overpasses and `bands`."""
        dated = (f"{time[:19]} {band}".strip() for time in times for band in self.per_date)
        return replace(self, bands=self.bands or tuple(dated) or bands)


def _ndvi_counts(counts: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.rint(ndvi(counts) / SCALE), nan=NO_VALUE).astype(np.int16)


def _without_offset(counts: np.ndarray) -> np.ndarray:
    """Most tools ignore a stored offset, and a ratio of bands comes out right only without one."""
    signed = counts.clip(None, -NO_VALUE - 1).astype(np.int16) + np.int16(round(OFFSET / SCALE))
    return np.where(counts > 0, signed, np.int16(NO_VALUE))


def _ramp(top: float, bottom: float = 0) -> dict[str, Any]:
    return {
        "stops": list(zip(np.linspace(bottom, top, len(RAMP)).round(4).tolist(), RAMP, strict=True))
    }


_SIGNED: dict[str, Any] = {"dtype": "int16", "nodata": NO_VALUE, "scale": SCALE}
_REFLECTANCE = Raster(
    "Reflectance",
    "reflectance",
    3,
    {"limits": Tone().limits, "gamma": 1.5},
    _without_offset,
    **_SIGNED,
)
_CLASSES = [(sky.value, sky.name.replace("_", " ").lower(), c) for sky, c in SKY_COLOURS.items()]
_OF_FIT = Raster(
    "GNLL deviations",
    "deviations",
    7,
    _ramp(0.02),
    scale=DEVIATION_STEP,
    fine=False,
    choice=False,
    per_date=("",),
)
# Stored items list the default products in this order.
RASTERS = {
    "reflectance": _REFLECTANCE,
    "true-colour": Raster(
        "True colour",
        "reflectance",
        0,
        {"limits": [(0, 255)] * 3, "gamma": 1},
        Tone().colours,
        ("red", "green", "blue"),
        "uint8",
    ),
    "ndvi": Raster(
        "NDVI", "reflectance", 2, {"stops": NDVI_COLOURS}, _ndvi_counts, ("ndvi",), **_SIGNED
    ),
    "original": replace(_REFLECTANCE, title="Original, 10 m", layer="original", rank=1, fine=False),
    "quality": Raster(
        "Clear dates",
        "quality",
        5,
        _ramp(MOST_DATES),
        bands=("clear_dates", "date_shown"),
        overviews="nearest",
    ),
    "uncertainty": Raster("Uncertainty", "uncertainty", 4, _ramp(MOST_UNCERTAINTY), scale=SCALE),
    "masks": Raster(
        "Masks",
        "masks",
        6,
        {"classes": _CLASSES},
        np.uint8,
        dtype="uint8",
        fine=False,
        overviews="nearest",
        choice=False,
        per_date=("",),
    ),
    "alignment": replace(
        _OF_FIT,
        title="Alignment, m",
        layer="alignment",
        style=_ramp(5, -5),
        convert=from_signed,
        dtype="int16",
        nodata=NO_VALUE,
        scale=SHIFT_STEP,
        per_date=("south", "east"),
    ),
    "gains": replace(
        _OF_FIT, title="Gains", layer="gains", style=_ramp(1.5, 0.5), scale=GAIN_STEP, per_date=FINE
    ),
    "deviations": _OF_FIT,
}
CHOICES = tuple(name for name, raster in RASTERS.items() if raster.choice)
OF_FIT = ("alignment", "gains", "deviations")


def index_raster(index: Index, bands: tuple[str, ...]) -> Raster:
    """`bands` are those of the reflectance layer. Its colours are stretched to the site later."""
    convert = partial(_index_values, index, bands)
    return Raster(index.title, "reflectance", 2, {}, convert, (index.name,), "float32", math.nan)


def index_style(low: float, high: float) -> dict[str, Any]:
    return _ramp(high, low)


def _index_values(index: Index, bands: tuple[str, ...], counts: np.ndarray) -> np.ndarray:
    # From the numbers as the reflectance file has them.
    values = {band: from_counts(counts[bands.index(band)]).round(4) for band in index.bands}
    return index.of(values)[None]
