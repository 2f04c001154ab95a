"""Zones and weak patches, as files of a result: from its own date, and then from its season."""

import logging
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import shapely
from dask.system import CPU_COUNT

from s2superf.core.errors import some
from s2superf.core.gdal import unplaced_quietly
from s2superf.core.geometry import Feature, collection
from s2superf.core.settings import ZoneSettings
from s2superf.core.times import Moment
from s2superf.export.items import OUTLINE, StoredItem, stamp_of
from s2superf.farm.advice import spots_of, zones_of
from s2superf.farm.canopy import SOURCES, Canopy, canopy_of
from s2superf.farm.patches import follow
from s2superf.farm.rasters import stored_values
from s2superf.output.results import Results
from s2superf.report.details import details_of
from s2superf.report.sheets import DETAILS, content_of, script
from s2superf.store.files import Files, read_json

log = logging.getLogger(__name__)

FILLED, LAKES = "filled.geojson", "lasting-water.geojson"
ZONES, SPOTS, PATCHES = "zones.geojson", "weak-spots.geojson", "patches.geojson"
EARLIER_MARKS = "marks.svg"  # a picture of the patches, which up to format 5 went with them
FROM_RASTERS = {ZONES, SPOTS, PATCHES, EARLIER_MARKS}  # which can be mended without solving

Contents = dict[str, bytes | None]  # by name; None where a result has no such file


class Advice(NamedTuple):
    zones: list[Feature]
    spots: list[Feature] | None  # None where none were looked for
    patches: list[Feature]


def first_advice(item: StoredItem, canopy: Canopy | None, settings: ZoneSettings) -> Advice:
    """As far as a result's own date tells."""
    if not canopy:
        return Advice([], None, [])
    zones = [] if settings.zone_dates else zones_of([(item, canopy)], settings)
    spots = spots_of(item, canopy)
    return Advice(zones, spots, *follow([(item.date, spots)]))


def advised(
    item: StoredItem, advice: Advice, details: dict[str, Any], settings: ZoneSettings
) -> tuple[StoredItem, Contents]:
    """The item and the files that hold this advice. `details` are the rest of the map's."""
    zones, spots, patches = advice
    weak = round(sum(patch["properties"]["area_ha"] for patch in patches), 2)
    figures = {"spots": len(spots or ()), "patches": len(patches), "patches_ha": weak}
    files = _files(advice) | {EARLIER_MARKS: None}
    item = item.with_files(files).with_properties(
        **dict.fromkeys(figures) if spots is None else figures,
        zones=len(zones) or None,
        settings=item["settings"] | settings.model_dump(mode="json"),
    )
    if item["has_map"]:
        details = details | details_of(item) | {"zones": zones, "patches": patches}
        files[DETAILS] = script(f"{item.id}/{DETAILS}", details)
    return item.with_files(files), files


def advise_seasons(
    results: Results,
    seasons: Sequence[list[StoredItem]],
    stale: Collection[str],
    settings: ZoneSettings,
) -> bool:
    """Bring each field's results, in time order, up to date. Returns whether any has changed.

    Those whose ids are `stale` get their spots and zones anew, from their own rasters.
    """
    changed, unzoned = False, []
    with unplaced_quietly(), ExitStack() as stack:
        pool = ThreadPoolExecutor(CPU_COUNT)
        stack.callback(pool.shutdown, cancel_futures=True)
        seen = pool.map(partial(_amendments, results.store, stale, settings), seasons)
        for items, amendments in zip(seasons, seen, strict=True):
            for item, files in amendments:
                results.amend(item, files)
                changed = True
            if settings.zones and settings.zone_dates and not results.items[items[-1].id]["zones"]:
                unzoned.append(items[-1]["field"])
    if unzoned:
        log.warning(
            f"No zones for {some(unzoned)}, for want of a clear result on --zone-dates; "
            "make those with --date all"
        )
    return changed


def _amendments(
    store: Files, stale: Collection[str], settings: ZoneSettings, items: list[StoredItem]
) -> list[tuple[StoredItem, Contents]]:
    def features(item: StoredItem, name: str) -> list[Feature]:
        stored = read_json(store, f"{item.id}/{name}") if name in item["files"] else {}
        return list(stored.get("features", []))

    def canopy(position: int) -> Canopy | None:
        item = items[position]
        if SOURCES.isdisjoint(item.products):
            return None
        shape = shapely.geometry.shape(read_json(store, f"{item.id}/{OUTLINE}")["geometry"])
        filled, lakes = features(item, FILLED), features(item, LAKES)
        return canopy_of(item, shape, filled, lakes, partial(stored_values, store, item), settings)

    def stored(item: StoredItem) -> Advice:
        spots = features(item, PATCHES if item.has_earlier_advice else SPOTS)
        return Advice(features(item, ZONES), None if item["patches"] is None else spots, [])

    advice = [
        first_advice(item, canopy(n), settings) if item.id in stale else stored(item)
        for n, item in enumerate(items)
    ]
    searched = [n for n, own in enumerate(advice) if own.spots is not None]
    followed = follow([(items[n].date, advice[n].spots or []) for n in searched])
    for n, patches in zip(searched, followed, strict=True):
        advice[n] = advice[n]._replace(patches=patches)
    if settings.zone_dates:
        alike = [n for n, item in enumerate(items) if _same_ground(item, items[-1])]
        chosen = _on_zone_dates(items, [n for n in alike if n in searched], settings)
        seen = [(items[n], own) for n in chosen if (own := canopy(n))]
        zones = zones_of(seen, settings) if seen else []
        for n in alike:
            advice[n] = advice[n]._replace(zones=[_on(items[n], zone) for zone in zones])
    return [
        advised(item, own, _details(store, item), settings)
        for item, own in zip(items, advice, strict=True)
        if item.id in stale or not (item.has_earlier_advice or _holds(item, own))
    ]


def _on_zone_dates(items: list[StoredItem], among: list[int], settings: ZoneSettings) -> list[int]:
    """All within each span, and the nearest to each single day."""
    chosen = set()
    for first, last, _ in map(Moment.parse, settings.zone_dates):
        within = [n for n in among if first <= items[n].date <= last]
        nearest = sorted(among, key=lambda n: abs(items[n].date - first))[:1]
        chosen.update(nearest if first == last else within)
    return sorted(chosen)


def _same_ground(one: StoredItem, other: StoredItem) -> bool:
    return bool(one["outline"] == other["outline"] and one.fine_grid == other.fine_grid)


def _on(item: StoredItem, zone: Feature) -> Feature:
    return zone | {"properties": zone["properties"] | {"date": str(item.date)}}


def _files(advice: Advice) -> Contents:
    named = zip((ZONES, SPOTS, PATCHES), advice, strict=True)
    return {name: collection(features) if features else None for name, features in named}


def _holds(item: StoredItem, advice: Advice) -> bool:
    stored = {name: tuple(stamp) for name, stamp in item["files"].items() if stamp}
    files = _files(advice).items()
    return all(stored.get(name) == (content and stamp_of(content)) for name, content in files)


def _details(store: Files, item: StoredItem) -> dict[str, Any]:
    return content_of(store.read(f"{item.id}/{DETAILS}") or b"") if item["has_map"] else {}
