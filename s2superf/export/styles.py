"""QGIS styles."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from s2superf.products import RASTERS

FILLED = "#ff00c8"  # no ground has this colour


def _fit_for_xml(value: Any) -> Any:
    """No escape can carry these characters, and one would make a whole project unreadable."""
    if type(value) is not str:
        return value
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", value)


TEMPLATES = Environment(
    loader=PackageLoader("s2superf.export"),
    autoescape=True,
    finalize=_fit_for_xml,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


def style_of(product: str, dates: list[dict[str, Any]]) -> dict[str, Any]:
    """`dates` is the item's record of them; a raster with a band each opens on the one shown."""
    return RASTERS[product].style | {"band": 1 + [date["shown"] for date in dates].index(True)}


def qml(product: str, dates: list[dict[str, Any]]) -> bytes:
    return TEMPLATES.get_template("style.qml").render(style=style_of(product, dates)).encode()
