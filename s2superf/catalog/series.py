"""The series of a job: its overpasses, each scene with its cloud mask."""

import datetime as dt
import logging
from collections.abc import Iterable
from dataclasses import replace

import shapely

from s2superf.catalog.access import obstacle
from s2superf.catalog.pixels import S2CLOUDLESS_BANDS
from s2superf.catalog.scenes import Scene, group_overpasses, same_overpass
from s2superf.catalog.search import Catalog, Period
from s2superf.errors import NoImageryError, UsageError
from s2superf.moments import Moment
from s2superf.settings import Settings

log = logging.getLogger(__name__)


def find_scenes(settings: Settings, shapes: list[shapely.Geometry], period: Period) -> list[Scene]:
    """Search, and refuse early what could not be read. No pixel is touched."""
    catalog = Catalog(settings.catalog)
    collection = settings.collection or catalog.main_collection()
    found = catalog.scenes(collection, shapes, period)
    scenes = _without_excluded(found, settings.excluded, period)
    if found and not scenes:
        raise NoImageryError("--exclude-dates leaves no scene; exclude fewer")
    if not scenes:
        centre = shapes[0].centroid
        raise NoImageryError(
            f"no scenes in {collection} from {period[0]} to {period[1]} "
            f"at longitude {centre.x:.4f}, latitude {centre.y:.4f}; "
            f"check that these are not swapped, or {more_dates(settings)}"
        )
    for scene in scenes:
        if error := obstacle(scene, settings.requester_pays):
            raise error
        if missing := [band for band in settings.bands if band not in scene.assets]:
            raise UsageError(f"{scene.id} has no {', '.join(missing)}; ask for fewer --bands")

    candidates = [scene for scene in scenes if scene.level == "L1C"]
    if settings.cloud_mask in ("auto", "s2cloudless") and len(candidates) < len(scenes):
        candidates += _l1c_scenes(settings, catalog, shapes, period)
    may_pay = settings.requester_pays and settings.cloud_mask == "s2cloudless"
    usable = [
        scene
        for scene in candidates
        if set(S2CLOUDLESS_BANDS) <= set(scene.assets) and not obstacle(scene, may_pay)
    ]
    scenes = [_with_mask(scene, settings.cloud_mask, usable) for scene in scenes]
    if settings.cloud_mask != "auto" and all(scene.mask != settings.cloud_mask for scene in scenes):
        if settings.cloud_mask == "scl":
            raise UsageError("these scenes have no SCL; use --cloud-mask auto")
        raise UsageError(
            "s2cloudless needs L1C scenes with band 10, and no date has a readable one; "
            "give --l1c-catalog (and --requester-pays if it charges), or use --cloud-mask auto"
        )
    return scenes


def _without_excluded(scenes: list[Scene], excluded: list[Moment], period: Period) -> list[Scene]:
    overpasses = group_overpasses(scenes) if excluded else []
    times = [overpass.time for overpass in overpasses]
    warn_of_unmatched(excluded, times, period, "--exclude-dates")
    positions = sorted({position for moment in excluded for position in moment.among(times)})
    if positions:
        log.info(f"Excluded: {', '.join(f'{times[n]:%Y-%m-%d %H:%M}' for n in positions)}")
    dropped = {scene.id for position in positions for scene in overpasses[position].scenes}
    return [scene for scene in scenes if scene.id not in dropped]


def warn_of_unmatched(
    moments: Iterable[Moment], times: list[dt.datetime], period: Period, option: str
) -> None:
    """Dates outside the period pass in silence: a rolling job leaves them behind."""
    within = {
        moment for moment in moments if moment.last >= period[0] and moment.first <= period[1]
    }
    if unmatched := sorted(str(moment) for moment in within if not moment.among(times)):
        log.warning(f"{option}: no overpass on {', '.join(unmatched)}; dates are in UTC")


def more_dates(settings: Settings) -> str:
    other = "earth-search" if settings.catalog == "planetary-computer" else "planetary-computer"
    return f"try a longer period (--months) or --catalog {other}"


def _l1c_scenes(
    settings: Settings, main: Catalog, shapes: list[shapely.Geometry], period: Period
) -> list[Scene]:
    catalog = Catalog(settings.l1c_catalog) if settings.l1c_catalog else main
    if settings.cloud_mask == "auto" and catalog.provider.l1c_charges:
        return []
    collection = catalog.l1c_collection()
    return catalog.scenes(collection, shapes, period) if collection else []


def _with_mask(scene: Scene, wanted: str, l1c_scenes: list[Scene]) -> Scene:
    if wanted in ("auto", "s2cloudless"):
        matches = [
            l1c
            for l1c in l1c_scenes
            if same_overpass(scene, l1c)
            and l1c.epsg == scene.epsg
            and (l1c.footprint & scene.footprint).area > 0.9 * scene.footprint.area
        ]
        if matches:
            return replace(
                scene, mask="s2cloudless", l1c=max(matches, key=lambda l1c: l1c.processing)
            )
    return replace(scene, mask="scl") if wanted != "none" and "scl" in scene.assets else scene
