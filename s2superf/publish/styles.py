"""QGIS styles. Every stretch is fixed, so that fields and months compare."""

from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from s2superf.sky import Sky

RAMP = ("#fff7bc", "#a1dab4", "#41b6c4", "#2c7fb8", "#253494")
FILLED = "#ff00c8"  # no ground has this colour
MOST_DATES = 20
MOST_UNCERTAINTY = 0.04
_NDVI = (
    (-0.2, "#4575b4"),
    (0.0, "#d9d9d9"),
    (0.15, "#bf812d"),
    (0.35, "#fee08b"),
    (0.55, "#a6d96a"),
    (0.75, "#1a9850"),
    (1.0, "#00441b"),
)
_SKIES = {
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

TEMPLATES = Environment(
    loader=PackageLoader("s2superf.publish"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


def _ramp(top: float) -> list[tuple[float, str]]:
    return list(zip(np.linspace(0, top, len(RAMP)).round(4).tolist(), RAMP, strict=True))


# QGIS applies a file's scale and offset first, so limits are in reflectance.
_REFLECTANCE = {"limits": (0, 0.3), "gamma": 1.5, "stops": None}
STYLES: dict[str, dict[str, Any]] = {
    "true-colour": {"limits": (0, 255), "gamma": 1, "stops": None},
    "reflectance": _REFLECTANCE,
    "original": _REFLECTANCE,
    "ndvi": {"stops": _NDVI},
    "uncertainty": {"stops": _ramp(MOST_UNCERTAINTY)},
    "quality": {"stops": _ramp(MOST_DATES)},
}


def style_of(product: str, dates: list[dict[str, Any]]) -> dict[str, Any]:
    """`dates` is the item's record of them; the masks open on the one that is shown."""
    if product != "masks":
        return STYLES[product]
    return {
        "band": 1 + [date["shown"] for date in dates].index(True),
        "classes": [
            (sky.value, sky.name.replace("_", " ").lower(), colour)
            for sky, colour in _SKIES.items()
        ],
    }


def qml(product: str, dates: list[dict[str, Any]]) -> bytes:
    return TEMPLATES.get_template("style.qml").render(style=style_of(product, dates)).encode()
