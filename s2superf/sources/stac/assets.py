"""Which asset of an item holds each band, and how its numbers are to be read."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pystac

from s2superf.core.bands import BANDS, band_name

PICTURES = {"visual", "thumbnail", "overview", "preview", "rendered_preview", "tci"}


class Place(NamedTuple):
    asset: pystac.Asset
    position: int  # of the band within its file, from 0

    def stated(self, key: str) -> Any:
        """From wherever a version of the raster extension puts it."""
        fields, at = self.asset.extra_fields, slice(self.position, self.position + 1)
        places = [*(fields.get("bands") or [])[at], *(fields.get("raster:bands") or [])[at], fields]
        values = (place.get(name) for place in places for name in (f"raster:{key}", key))
        return next((value for value in values if value is not None), None)

    @property
    def is_zarr(self) -> bool:
        return "zarr" in (self.asset.media_type or "")

    @property
    def href(self) -> str:
        """A Zarr group that lists several bands holds each as an array of that name."""
        href, listed = self.asset.get_absolute_href() or self.asset.href, _listed_bands(self.asset)
        if not self.is_zarr or len(listed) <= 1:
            return href
        folder, mark, query = href.partition("?")
        return f"{folder.rstrip('/')}/{listed[self.position]['name'].lower()}{mark}{query}"

    def number(self, key: str) -> float | None:
        return None if self.stated(key) is None else float(self.stated(key))


def places_of(item: pystac.Item) -> dict[str, Place]:
    """By band, under any provider's naming."""
    found = (one for key, asset in item.assets.items() for one in _candidates(key, asset))
    ranked = sorted(found, key=lambda one: one[0], reverse=True)
    return {name: place for _, name, place in ranked}


def _listed_bands(asset: pystac.Asset) -> list[dict[str, Any]]:
    return asset.extra_fields.get("eo:bands") or asset.extra_fields.get("bands") or []


def _candidates(key: str, asset: pystac.Asset) -> Iterator[tuple[tuple[Any, ...], str, Place]]:
    """Each with a rank; the lowest is the best."""
    words = re.split(r"[^a-z0-9]+", key.lower())
    kind = asset.media_type or "image"
    if PICTURES & {*words, *(asset.roles or [])} or re.search("xml|json|png|jpeg$|text", kind):
        return
    sizes = [int(word[:-1]) for word in words if re.fullmatch(r"\d+m", word)]

    def candidate(name: str, position: int, doubt: int) -> tuple[tuple[Any, ...], str, Place]:
        misfit = any(size != BANDS[name].metres for size in sizes)
        return (misfit, doubt, len(words), key), name, Place(asset, position)

    listed = _listed_bands(asset)
    if name := band_name(key):
        yield candidate(name, 0, 0)
    elif len(listed) <= 1 and not {"mask", "msk", "qa", "detfoo", "qualit"} & set(words):
        # Among other words only a code counts: red_edge_1 is not red.
        codes = (band_name(word) for word in words if re.fullmatch(r"b\d\w?|scl", word))
        yield from (candidate(name, 0, 1) for name in codes if name)
    for position, band in enumerate(listed):
        spellings = (band.get(k) for k in ("name", "common_name", "eo:common_name"))
        name = next(filter(None, (band_name(str(one)) for one in spellings)), None)
        # An EOPF group may list a band once for each pixel size, as r10m/b02 and r20m/b02.
        if name and not re.match(rf"r(?!{BANDS[name].metres}m)\d+m/", str(band.get("name"))):
            yield candidate(name, position, 2)
