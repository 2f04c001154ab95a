"""The start of every job: from settings to a plan, without touching a pixel."""

import datetime as dt
import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace

import shapely

from s2superf.aoi.fields import AreaRequest, Failures, Field, load_fields
from s2superf.aoi.marks import load_marks
from s2superf.commands.memory import Started
from s2superf.core.errors import NoImageryError, UsageError
from s2superf.core.geometry import LONLAT, area_km2, parse_crs, projected
from s2superf.core.projections import use_working_proj_data
from s2superf.core.settings import Settings
from s2superf.core.times import Moment
from s2superf.sources.files.source import FileSource
from s2superf.sources.offsets import settle_offsets
from s2superf.sources.scenes import Period, Scene, Source, group_overpasses
from s2superf.sources.stac.series import StacSource
from s2superf.store.cache import Cache
from s2superf.tiling.layout import Plan, plan_tiles

log = logging.getLogger(__name__)

MAX_DATES = 250
MAX_FRAME_PIXELS = 40_000_000  # dates x pixels of one tile, some 20 GB of working memory


@dataclass(frozen=True)
class Area:
    fields: list[Field]
    failures: Failures  # which each later step adds to
    source: Source
    period: Period


@dataclass(frozen=True)
class Job:
    plan: Plan
    period: Period
    failures: Failures
    remedy: str  # for too few dates

    @property
    def sound_fields(self) -> list[int]:
        return [n for n, field in enumerate(self.plan.fields) if field.name not in self.failures]

    @property
    def scenes(self) -> list[Scene]:
        return [scene for overpass in self.plan.overpasses for scene in overpass.scenes]


def load_area(settings: Settings) -> Area:
    """And the period. Scenes that the user holds stand in for either, where it is not given."""
    use_working_proj_data()
    request, source = settings.part(AreaRequest), _source(settings)
    if settings.has_area:
        fields, failures = load_fields(request)
    held = source.contents() if settings.catalog_path else None
    if not settings.has_area:
        if not held:
            raise UsageError("give the area with either --aoi or --bbox")
        outlines = {(scene.epsg, scene.footprint) for scene in held}
        covered = shapely.union_all(
            [projected(shape, epsg, LONLAT) for epsg, shape in sorted(outlines, key=str)]
        )
        fields, failures = load_fields(replace(request, aoi=covered, aoi_crs=None))
    if settings.crs:
        parse_crs(settings.crs, "--crs")
    centre = shapely.box(*shapely.total_bounds([field.shape for field in fields])).centroid
    count = f" in {len(fields)} fields" if len(fields) > 1 else ""
    area = sum(area_km2(field.shape) for field in fields)
    log.info(
        f"Area: {area:,.2f} km²{count}, around longitude {centre.x:.4f}, latitude {centre.y:.4f}"
    )
    log.info(f"Pixel size: {10 / settings.scale:.3g} m (scale {settings.scale})")
    return Area(
        fields, failures, source, settings.checked_period([s.time.date() for s in held or ()])
    )


def _source(settings: Settings) -> Source:
    path = settings.catalog_path
    if path and not (
        path.suffix.lower() in (".json", ".geojson") or (path / "catalog.json").is_file()
    ):
        return settings.part(FileSource)
    return settings.part(StacSource)


def plan_job(area: Area, settings: Settings, started: Started | None = None) -> Job:
    """With the dates that an unfinished run `started` with, if any."""
    source, (period, only) = area.source, started or (area.period, None)
    found = source.scenes([field.shape for field in area.fields], period)
    found = [scene for scene in found if only is None or scene.id in only] or found
    scenes = _without_excluded(found, settings.excluded, period)
    marks = load_marks(settings.mark_cloud, settings.mark_ground)
    plan = plan_tiles(area.fields, group_overpasses(scenes), marks, settings.tile_size)
    times = [overpass.time for overpass in plan.overpasses]
    _warn_of_unmatched((mark.moment for mark in marks), times, period, "Your masks")
    _check_size(plan)
    for field, own in zip(plan.fields, plan.scenes_of, strict=True):
        if not own:
            area.failures[field.name] = NoImageryError(
                f"found no date from {period[0]} to {period[1]}; {source.more_dates}"
            )
    days = sorted({time.date() for time in times})
    log.info(
        f"Dates found: {len(days)} from {period[0]} to {period[1]}, in {len(scenes)} scenes; "
        f"the newest is {days[-1]}, {(period[1] - days[-1]).days} day(s) before the end"
    )
    return Job(plan, period, area.failures, source.more_dates)


def with_true_offsets(job: Job, settings: Settings) -> Job:
    """This does read a few pixels, from the overviews of scenes whose offset is in doubt."""
    if not any(scene.offset_in_doubt for scene in job.scenes):
        return job
    overpasses = group_overpasses(settle_offsets(job.scenes, settings.part(Cache)))
    return replace(
        job, plan=plan_tiles(job.plan.fields, overpasses, job.plan.marks, settings.tile_size)
    )


def _check_size(plan: Plan) -> None:
    most = max((len(tile.series.overpasses) for tile in plan.tiles), default=0)
    if most > MAX_DATES:
        raise UsageError(f"found {most} dates, over the limit of {MAX_DATES}; shorten the period")
    largest = max((tile.extent.window.area for tile in plan.tiles), default=0)
    if largest * most > MAX_FRAME_PIXELS:
        raise UsageError(
            f"tiles this large with {most} dates need too much memory; lower --tile-size"
        )


def _without_excluded(scenes: list[Scene], excluded: list[Moment], period: Period) -> list[Scene]:
    overpasses = group_overpasses(scenes) if excluded else []
    times = [overpass.time for overpass in overpasses]
    _warn_of_unmatched(excluded, times, period, "--exclude-dates")
    positions = sorted({position for moment in excluded for position in moment.among(times)})
    if not positions:
        return scenes
    log.info(f"Excluded: {', '.join(f'{times[n]:%Y-%m-%d %H:%M}' for n in positions)}")
    if len(positions) == len(times):
        raise NoImageryError("--exclude-dates leaves no scene; exclude fewer")
    dropped = {scene.id for position in positions for scene in overpasses[position].scenes}
    return [scene for scene in scenes if scene.id not in dropped]


def _warn_of_unmatched(
    moments: Iterable[Moment], times: list[dt.datetime], period: Period, option: str
) -> None:
    """Dates outside the period pass in silence: a rolling job leaves them behind."""
    within = {
        moment for moment in moments if moment.last >= period[0] and moment.first <= period[1]
    }
    if unmatched := sorted(str(moment) for moment in within if not moment.among(times)):
        log.warning(f"{option}: no overpass on {', '.join(unmatched)}; dates are in UTC")
