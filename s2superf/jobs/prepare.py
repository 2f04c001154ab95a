"""The start of every job: from settings to a plan, and from a plan to a survey of the clouds."""

import datetime as dt
import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TextIO, TypeVar

import numpy as np
import shapely
from tqdm import tqdm

from s2superf.aoi.fields import Failures, Field
from s2superf.aoi.geometry import area_km2, parse_crs
from s2superf.aoi.marks import load_marks
from s2superf.burst.dates import FEW_DATES, Coverage, choose_shown, usable_days
from s2superf.catalog.offsets import settle_offsets
from s2superf.catalog.scenes import Scene, group_overpasses
from s2superf.catalog.search import Period
from s2superf.catalog.series import more_dates, warn_of_unmatched
from s2superf.errors import NoImageryError, UsageError
from s2superf.mosaic.fanout import FanOut
from s2superf.mosaic.plan import Plan, plan_tiles
from s2superf.settings import Settings
from s2superf.sky import Sky

log = logging.getLogger(__name__)
T = TypeVar("T")

SURVEYED_TILES = 36  # per field; a larger field's dates are judged on a sample
MAX_DATES = 250
MAX_FRAME_PIXELS = 40_000_000  # dates x pixels of one tile, some 20 GB of working memory


@dataclass(frozen=True)
class Survey:
    """What one field looked like on each overpass, and which ones it will show."""

    coverage: Coverage
    thumbnails: np.ndarray  # of the field's own overpasses
    shown: list[int]


def describe_area(fields: list[Field], settings: Settings) -> None:
    if settings.crs:
        parse_crs(settings.crs, "--crs")
    centre = shapely.box(*shapely.total_bounds([field.shape for field in fields])).centroid
    count = f" in {len(fields)} fields" if len(fields) > 1 else ""
    area = sum(area_km2(field.shape) for field in fields)
    log.info(
        f"Area: {area:,.2f} km²{count}, around longitude {centre.x:.4f}, latitude {centre.y:.4f}"
    )
    log.info(f"Pixel size: {10 / settings.scale:.3g} m (scale {settings.scale})")


def make_plan(
    fields: list[Field], scenes: list[Scene], period: Period, settings: Settings, failures: Failures
) -> Plan:
    """From metadata alone. Fields with no overpass are added to `failures`."""
    marks = load_marks(settings.mark_cloud, settings.mark_ground)
    plan = plan_tiles(fields, group_overpasses(scenes), marks, settings)
    times = [overpass.time for overpass in plan.overpasses]
    warn_of_unmatched((mark.moment for mark in marks), times, period, "Your masks")
    days = sorted({overpass.date for overpass in plan.overpasses})
    most = max(map(len, plan.overpasses_of))
    if most > MAX_DATES:
        raise UsageError(f"found {most} dates, over the limit of {MAX_DATES}; shorten the period")
    largest = max((math.prod(tile.extent.window.shape) for tile in plan.tiles), default=0)
    if largest * most > MAX_FRAME_PIXELS:
        raise UsageError(
            f"tiles this large with {most} dates need too much memory; lower --tile-size"
        )
    for index, field in enumerate(fields):
        if not plan.overpasses_of[index]:
            failures[field.name] = NoImageryError(
                f"found no date from {period[0]} to {period[1]}; {more_dates(settings)}"
            )
    if days:
        age = (period[1] - days[-1]).days
        log.info(
            f"Dates found: {len(days)} from {period[0]} to {period[1]}, in {len(scenes)} scenes; "
            f"the newest is {days[-1]}, {age} days before the end"
        )
    return plan


def with_true_offsets(plan: Plan, settings: Settings) -> Plan:
    scenes = [scene for overpass in plan.overpasses for scene in overpass.scenes]
    if not any(scene.offset_in_doubt for scene in scenes):
        return plan
    return plan_tiles(plan.fields, group_overpasses(settle_offsets(scenes)), plan.marks, settings)


def survey_fields(
    fanout: FanOut, wanted: list[int], failures: Failures, progress: TextIO | None
) -> dict[int, Survey]:
    """Fields that are too cloudy are added to `failures` instead."""
    plan, settings = fanout.plan, fanout.settings
    tiles = fanout.sample(wanted, SURVEYED_TILES)
    found = dict(tracked(fanout.survey(tiles), len(tiles), "Reading", progress))
    times = [overpass.time for overpass in plan.overpasses]
    surveys = {}
    for index in wanted:
        looks = {
            tile: found[tile][index]
            for tile in plan.tiles_of[index]
            if index in found.get(tile, ())
        }
        coverage = Coverage(0, np.zeros((len(times), len(Sky)), int))
        for tile, look in looks.items():
            coverage += look.coverage.placed(plan.series_of(tile), len(times))
        try:
            shown = choose_shown(times, coverage, settings.date, more_dates(settings))
        except NoImageryError as error:
            failures[plan.fields[index].name] = error
            continue
        largest = max(looks, key=lambda tile: looks[tile].coverage.ever_covered)
        own = np.isin(plan.series_of(largest), plan.overpasses_of[index])
        surveys[index] = Survey(coverage, looks[largest].thumbnails[own], shown)
    _describe_dates(times, surveys, settings)
    return surveys


def tracked(things: Iterable[T], total: int, title: str, progress: TextIO | None) -> Iterable[T]:
    if progress is None or not total:
        return things
    # A log file wants few updates, a terminal many.
    return tqdm(
        things, title, total, file=progress, mininterval=0.2 if progress.isatty() else 30, unit=""
    )


def _describe_dates(
    times: list[dt.datetime], surveys: dict[int, Survey], settings: Settings
) -> None:
    if not surveys:
        return
    used = set().union(*(usable_days(times, survey.coverage) for survey in surveys.values()))
    log.info(f"Dates used: {len(used)} ({_listed(used)})")
    few = sum(len(usable_days(times, s.coverage)) <= FEW_DATES for s in surveys.values())
    if few:
        which = "The result is" if len(surveys) == 1 else f"{few} of {len(surveys)} fields are"
        log.warning(
            f"{which} only deblurred: one or two clear dates hold no detail finer than 10 m, "
            f"and thin cloud is harder to find; {more_dates(settings)}"
        )
    shown = {times[index].date() for survey in surveys.values() for index in survey.shown}
    if isinstance(settings.date, dt.date) and shown != {settings.date}:
        log.warning(f"No overpass on {settings.date}; showing the nearest, {_listed(shown)}")
    log.info(f"Showing: {_listed(shown)}")


def _listed(days: set[dt.date]) -> str:
    ordered = sorted(days)
    return ", ".join(map(str, ordered)) if len(days) <= 8 else f"{ordered[0]} to {ordered[-1]}"
