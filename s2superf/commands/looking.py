"""What all jobs do once they have a plan: start an engine, look at every date, and choose."""

import datetime as dt
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TextIO

from s2superf.commands.planning import Job
from s2superf.core.errors import NoImageryError
from s2superf.core.settings import Settings
from s2superf.engine.base import Compute
from s2superf.engine.start import open_engine
from s2superf.masking.dates import FEW_DATES, choose_shown, usable_days
from s2superf.stages.names import Names, Screening
from s2superf.stages.offsets import contradicted_offsets
from s2superf.stages.session import Session
from s2superf.stages.survey import Survey, read_tiles, survey_fields
from s2superf.store.cache import Cache
from s2superf.store.files import Store

log = logging.getLogger(__name__)

SMALL_JOB = 12_000_000  # pixels x dates, such as 16 whole tiles with 22 dates
RESULT_SIZE = 12_000  # and what the writing of one result counts for, since threads share a lock


@dataclass(frozen=True)
class Look:
    names: Names
    survey: Survey
    shown: dict[int, list[int]]  # the overpasses of each field that is clear enough


@contextmanager
def open_session(
    job: Job,
    fields: list[int],
    settings: Settings,
    store: Store,
    folder: str,
    progress: TextIO | None,
) -> Iterator[Session]:
    tiles = job.plan.tiles_for(fields)
    size = sum(len(t.series.overpasses) * t.extent.window.area for t in tiles)
    shown = (len(job.plan.scenes_of[n]) if settings.date == "all" else 1 for n in fields)
    size += RESULT_SIZE * sum(shown)
    # A tile of the paper's method takes too long to be waited for after Ctrl-C.
    small = size <= SMALL_JOB and settings.method == "fast"
    with open_engine(settings.part(Compute), store, folder, len(tiles), small) as engine:
        count = sum(bool(tile.fields) for tile in tiles)
        log.info(f"Device: {engine.device}, {engine.workers} worker(s), {count} tile(s)")
        yield Session(job.plan, engine, list(store.files(folder)), progress)


def look_at_dates(session: Session, job: Job, fields: list[int], settings: Settings) -> Look:
    """Fields that are too cloudy are added to the job's failures."""
    names = Names(job.plan, settings.part(Screening))
    read_tiles(session, names, fields, settings.part(Cache))
    survey = survey_fields(session, names, fields)
    if settings.offset is None and (offsets := contradicted_offsets(job.plan, survey)):
        days = {scene.time.date() for scene in job.scenes if scene.id in offsets}
        log.warning(
            f"The pixels of {listed(days)} contradict their offset; reading them with the other one"
        )
        session.plan = replace(job.plan, offsets=offsets)
        names = Names(session.plan, names.screening)
        read_tiles(session, names, fields, settings.part(Cache))
        survey = survey_fields(session, names, fields)
    times, shown = [overpass.time for overpass in job.plan.overpasses], {}
    for index, own in survey.fields.items():
        try:
            shown[index] = choose_shown(times, own.coverage, settings.date, job.remedy)
        except NoImageryError as error:
            job.failures[job.plan.fields[index].name] = error
    if shown:
        usable = [usable_days(times, survey.fields[index].coverage) for index in shown]
        days = {times[overpass].date() for own in shown.values() for overpass in own}
        _describe(usable, days, settings.date, job.remedy)
    return Look(names, survey, shown)


def listed(days: set[dt.date]) -> str:
    ordered = sorted(days)
    return ", ".join(map(str, ordered)) if len(days) <= 8 else f"{ordered[0]} to {ordered[-1]}"


def _describe(usable: list[set[dt.date]], shown: set[dt.date], asked: object, remedy: str) -> None:
    used = set().union(*usable)
    log.info(f"Dates used: {len(used)} ({listed(used)})")
    if few := sum(len(days) <= FEW_DATES for days in usable):
        which = "The result is" if len(usable) == 1 else f"{few} of {len(usable)} fields are"
        log.warning(
            f"{which} only deblurred: one or two clear dates hold no detail finer than 10 m, "
            f"and thin cloud is harder to find; {remedy}"
        )
    if isinstance(asked, dt.date) and shown != {asked}:
        log.warning(f"No overpass on {asked}; showing the nearest, {listed(shown)}")
    log.info(f"Showing: {listed(shown)}")
