"""Stage 1: from settings to fields, scenes and tiles, without touching a pixel."""

import datetime as dt
import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import shapely

from s2superf.aoi.fields import Field, Unusable, load_fields
from s2superf.aoi.marks import load_marks
from s2superf.core.errors import NoImageryError, S2SuperFError, UsageError
from s2superf.core.gdal import use_working_proj_data
from s2superf.core.geometry import LONLAT, area_km2, parse_crs, projected
from s2superf.core.settings import AreaSettings, Settings, SourceSettings
from s2superf.core.times import Moment, Period
from s2superf.export.grids import Like
from s2superf.sources.encodings import with_item_offsets
from s2superf.sources.files.source import FileSource
from s2superf.sources.scenes import Scene, Source, group_overpasses
from s2superf.sources.stac.source import StacSource
from s2superf.store.cache import Cache
from s2superf.tiling.layout import Plan, plan_tiles

log = logging.getLogger(__name__)

MAX_DATES = 250
MAX_FRAME_PIXELS = 40_000_000  # dates x pixels of one tile, some 20 GB of working memory


@dataclass(frozen=True)
class Area:
    fields: list[Field]
    unusable: list[Unusable]
    source: Source
    period: Period
    like: Like | None = None


@dataclass(frozen=True)
class Job:
    area: Area
    plan: Plan
    excluded: set[dt.date]  # the days of the overpasses that the user has left out
    failures: dict[int, S2SuperFError]  # by a field's position; each stage adds to them

    @property
    def sound_fields(self) -> list[int]:
        return [index for index in range(len(self.plan.fields)) if index not in self.failures]

    @property
    def failures_by_name(self) -> dict[str, S2SuperFError]:
        own = {self.plan.fields[index].name: error for index, error in self.failures.items()}
        return {one.name: one.error for one in self.area.unusable} | own

    @property
    def scenes(self) -> list[Scene]:
        return [scene for overpass in self.plan.overpasses for scene in overpass.scenes]

    def with_fields(self, fields: list[Field]) -> "Job":
        """The same ones, under other names."""
        return replace(self, plan=replace(self.plan, fields=fields))


def load_area(settings: Settings) -> Area:
    """And the period. Scenes that the user holds stand in for either, where it is not given."""
    use_working_proj_data()
    request = settings.only(AreaSettings)
    like = Like.read(settings.like) if settings.like else None
    if like and not request.has_area:
        request = request.model_copy(update={"aoi": like.footprint, "aoi_crs": None})
    source = _source(settings, request.has_area)
    if request.has_area:
        fields, unusable = load_fields(request)
    held = source.contents() if settings.catalog_path else None
    if not request.has_area:
        if not held:
            raise UsageError("give the area with either --aoi or --bbox")
        outlines = {(scene.epsg, scene.footprint) for scene in held}
        shapes = [projected(shape, epsg, LONLAT) for epsg, shape in sorted(outlines, key=str)]
        if any(shape.bounds[2] - shape.bounds[0] > 180 for shape in shapes):
            raise UsageError(
                "these scenes lie across 180°; give each side in turn with --aoi or --bbox"
            )
        covered = shapely.union_all(shapes)
        fields, unusable = load_fields(request.model_copy(update={"aoi": covered, "aoi_crs": None}))
    if settings.crs:
        parse_crs(settings.crs, "--crs")
    centre = shapely.box(*shapely.total_bounds([field.shape for field in fields])).centroid
    count = f" in {len(fields)} fields" if len(fields) > 1 else ""
    area = sum(area_km2(field.shape) for field in fields)
    log.info(
        f"Area: {area:,.2f} km²{count}, around longitude {centre.x:.4f}, latitude {centre.y:.4f}"
    )
    if like:
        log.info(f"Pixel size: {like.metres:g} m, on the grid of --like")
    else:
        log.info(f"Pixel size: {10 / settings.scale:.3g} m (scale {settings.scale})")
    period = settings.checked_period([scene.time.date() for scene in held or ()])
    return Area(fields, unusable, source, period, like)


def _source(settings: Settings, has_area: bool) -> Source:
    path = settings.catalog_path
    if path and not (
        path.suffix.lower() in (".json", ".geojson") or (path / "catalog.json").is_file()
    ):
        return FileSource(settings.only(SourceSettings))
    return StacSource(settings.only(SourceSettings), has_area)


def plan_job(area: Area, settings: Settings, only: Collection[str] = ()) -> Job:
    """With `only` the scenes of these ids, if there are any."""
    source, period = area.source, area.period
    found = source.scenes([field.shape for field in area.fields], period)
    found = [scene for scene in found if scene.id in only] or found
    scenes, excluded = _without_excluded(found, settings.excluded, period)
    marks = load_marks(settings.mark_cloud, settings.mark_ground)
    plan = plan_tiles(area.fields, group_overpasses(scenes), marks, settings.tile_size)
    _warn_of_unmatched((mark.moment for mark in marks), plan.times, period, "Your masks")
    _check_size(plan)
    no_date = NoImageryError(f"found no date from {period[0]} to {period[1]}; {source.more_dates}")
    days = sorted({time.date() for time in plan.times})
    log.info(
        f"Dates found: {len(days)} from {period[0]} to {period[1]}, in {len(scenes)} scenes; "
        f"the newest is {days[-1]}, {(period[1] - days[-1]).days} day(s) before the end"
    )
    return Job(
        area, plan, excluded, {n: no_date for n, own in enumerate(plan.scenes_of) if not own}
    )


def with_true_offsets(job: Job, settings: Settings) -> Job:
    """This does read a few pixels, from the overviews of scenes whose offset is in doubt."""
    if not any(scene.offset_in_doubt for scene in job.scenes):
        return job
    overpasses = group_overpasses(with_item_offsets(job.scenes, Cache.of(settings)))
    return replace(
        job, plan=plan_tiles(job.plan.fields, overpasses, job.plan.marks, settings.tile_size)
    )


def _check_size(plan: Plan) -> None:
    most = max((len(tile.supply.overpasses) for tile in plan.tiles), default=0)
    if most > MAX_DATES:
        raise UsageError(f"found {most} dates, over the limit of {MAX_DATES}; shorten the period")
    largest = max((tile.extent.window.area for tile in plan.tiles), default=0)
    if largest * most > MAX_FRAME_PIXELS:
        raise UsageError(
            f"tiles this large with {most} dates need too much memory; lower --tile-size"
        )


def _without_excluded(
    scenes: list[Scene], excluded: list[Moment], period: Period
) -> tuple[list[Scene], set[dt.date]]:
    overpasses = group_overpasses(scenes) if excluded else []
    times = [overpass.time for overpass in overpasses]
    _warn_of_unmatched(excluded, times, period, "--exclude-dates")
    positions = sorted({position for moment in excluded for position in moment.among(times)})
    if not positions:
        return scenes, set()
    log.info(f"Excluded: {', '.join(f'{times[n]:%Y-%m-%d %H:%M}' for n in positions)}")
    if len(positions) == len(times):
        raise NoImageryError("--exclude-dates leaves no scene; exclude fewer")
    dropped = {scene.id for position in positions for scene in overpasses[position].scenes}
    return [scene for scene in scenes if scene.id not in dropped], {
        times[n].date() for n in positions
    }


def _warn_of_unmatched(
    moments: Iterable[Moment], times: list[dt.datetime], period: Period, option: str
) -> None:
    """Dates outside the period pass in silence: a rolling job leaves them behind."""
    within = {
        moment for moment in moments if moment.last >= period[0] and moment.first <= period[1]
    }
    if unmatched := sorted(str(moment) for moment in within if not moment.among(times)):
        log.warning(f"{option}: no overpass on {', '.join(unmatched)}; dates are in UTC")
