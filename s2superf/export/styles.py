"""QGIS styles."""

import re
from collections import defaultdict
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from s2superf.core.products import Raster, index_style
from s2superf.core.tone import Tone
from s2superf.export.items import StoredItem

FILLED, WEAK = "#ff00c8", "#ff2a00"  # no ground has these colours


def _fit_for_xml(value: Any) -> Any:
    """No escape can carry these characters, and one would make a whole project unreadable."""
    if type(value) is not str:
        return value
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", value)


TEMPLATES = Environment(
    loader=ChoiceLoader(
        [PackageLoader("s2superf", f"{p}/templates") for p in ("export", "report")]
    ),
    autoescape=True,
    finalize=_fit_for_xml,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}  # and in our own order


def style_of(
    raster: Raster, dates: list[dict[str, Any]], tone: Tone, span: tuple[float, float] | None
) -> dict[str, Any]:
    """`dates` is the item's record of them, `tone` the site's, and `span` an index's range."""
    if span:
        return index_style(*span)
    if raster.colour and raster.scale != 1:
        return raster.style | {"limits": tone.limits}
    shown = max(range(len(dates)), key=lambda n: (dates[n]["shown"], dates[n]["clear_share"]))
    return raster.style | {"band": 1 + shown * len(raster.per_date)}


def qml(style: dict[str, Any]) -> bytes:
    return TEMPLATES.get_template("style.qml").render(style=style).encode()


def index_ranges(items: list[StoredItem]) -> dict[str, tuple[float, float]]:
    """One for each index, which all fields and dates share."""
    spans = defaultdict(list)
    for item in items:
        for name, index in item["indices"].items():
            spans[name].append(index["range"])
    return {name: (min(s[0] for s in own), max(s[1] for s in own)) for name, own in spans.items()}


def index_stops(items: list[StoredItem]) -> dict[str, list[tuple[float, str]]]:
    return {name: index_style(*span)["stops"] for name, span in index_ranges(items).items()}
