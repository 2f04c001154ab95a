"""`s2superf run`: make the difference between what an output holds and what it should."""

import datetime as dt
import logging
import threading
from contextlib import ExitStack
from importlib import import_module
from typing import Any, TextIO

from s2superf.aoi.naming import natural_order
from s2superf.commands.estimate import warn_if_slow
from s2superf.commands.result import Item, Result
from s2superf.core.errors import (
    NoImageryError,
    S2SuperFError,
    TransientError,
    UsageError,
    summary_of,
    warn_of_each,
)
from s2superf.core.settings import RasterSettings, Settings, ZoneSettings
from s2superf.export.items import StoredItem, percent
from s2superf.output.holding import Output
from s2superf.pipeline.calibrate import calibrate_sites
from s2superf.pipeline.checkpoint import Checkpoint
from s2superf.pipeline.head_start import HeadStart
from s2superf.pipeline.plan import Job, load_area, plan_job, with_true_offsets
from s2superf.pipeline.publish import Publication, Publishing
from s2superf.pipeline.request import Request
from s2superf.pipeline.session import Session, open_session
from s2superf.pipeline.solve import solve_results
from s2superf.pipeline.stretch import stretch_for
from s2superf.pipeline.survey import Survey, survey_fields
from s2superf.pipeline.upkeep import Upkeep

log = logging.getLogger(__name__)

LISTED = 10  # results whose filled parts the log describes
NOTABLY_EMPTY = 0.01  # the share of a result from which its gaps get a warning


def superresolve(aoi: Any = None, *, progress: TextIO | None = None, **options: Any) -> Result:
    """Write sharp images of `aoi`: a path, a shapely geometry in degrees, or a GeoDataFrame.

    Keywords are the fields of `Settings`, and mean what the command's options do. Progress bars go
    to `progress`, and messages to the `s2superf` logger. Raises an `S2SuperFError` if nothing
    could be made; fields that fail alone are in `Result.failures`.
    """
    settings = Settings.of(aoi=aoi, **options)
    with Output(settings.output) as output:
        result = Result(output.location, settings.period())
        try:
            try:
                run_job(output, settings, result, progress)
            except (NoImageryError, UsageError):
                output.write_overview()  # since results may have been retired
                raise
            with result.timed("index"):
                output.write_overview()
        except BaseException as error:
            output.write_summary(result.summary() | summary_of(error))
            raise
        output.write_summary(result.summary())
    return result


def run_job(output: Output, settings: Settings, result: Result, progress: TextIO | None) -> None:
    """Fills in the `result`, or raises if every field failed."""
    with Checkpoint(output.store, load_area(settings), settings) as checkpoint:
        result.period = checkpoint.area.period
        with result.timed("search"):
            job = plan_job(checkpoint.area, settings, checkpoint.scenes)
        output.hold()
        job = job.with_fields(output.roster.named(job.plan.fields, settings))
        upkeep = Upkeep(output, Request(job, settings, resumed=bool(checkpoint.scenes)))
        unwritten: set[int] = set()
        if fields := upkeep.pending():
            checkpoint.begin(job)
            unwritten = _make(upkeep, fields, checkpoint.folder, result, progress)
        upkeep.finish(unwritten)
        if not unwritten:  # else their tiles are worth keeping
            output.store.remove(checkpoint.folder)
        if not job.sound_fields:
            raise _only_failure(job.failures_by_name)
    sound = [upkeep.histories[index] for index in job.sound_fields]
    sound.sort(key=lambda own: natural_order(own.field.name))
    result.items = [Item.of(item, output.location) for own in sound for item in own.asked_for]
    result.up_to_date = not upkeep.changed
    if result.up_to_date and not fields:
        log.info("No new scene since the last run, so nothing to do; --overwrite makes it again")
    result.failures = {name: str(error) for name, error in job.failures_by_name.items()}
    warn_of_each(log, result.failures, "{} failed: {}")


def _make(
    upkeep: Upkeep, fields: list[int], folder: str, result: Result, progress: TextIO | None
) -> set[int]:
    """The stages, in the work `folder`. Returns the fields of which a result went unwritten."""
    output, settings = upkeep.output, upkeep.request.settings
    rasters, zoning = settings.only(RasterSettings), settings.only(ZoneSettings)
    with result.timed("search"):
        job = with_true_offsets(upkeep.job, settings)
    with ExitStack() as stack:
        with result.timed("start"):
            opening = open_session(job.plan, fields, settings, output.store, folder, progress)
            session = stack.enter_context(opening)
        result.device = session.engine.device
        warn_if_slow(job.plan, rasters, session.engine)
        with result.timed("survey"):
            survey = _surveyed(session, job, fields, upkeep)
        if not (targets := upkeep.targets(survey)):
            return set()
        if settings.zones:  # their files need it at the end, and a small job would wait for it
            threading.Thread(target=import_module, args=["pyogrio"]).start()
        with result.timed("solve"):
            calibrations = calibrate_sites(session, survey, {n for n, _ in targets})
            wanted = [(n, target.shown) for n, target in targets]
            solved = solve_results(session, survey.names, wanted, rasters, calibrations)
            through_air = all(scene.level == "L1C" for scene in job.scenes)
            stretch = stretch_for(survey.samples, rasters, through_air, upkeep.series())
            publishing = Publishing(
                survey, calibrations, solved, stretch, rasters, zoning, job.area.like
            )
            publication = Publication(session, publishing, output.results, folder)
            publication.start(targets)
            session.finish(solved.stage)
        result.tiles_solved, result.tiles_reused = solved.solved, len(solved.layers) - solved.solved
        with result.timed("publish"):
            publication.finish()
    failures = publication.failures
    upkeep.changed = True
    job.failures.update(failures)
    _describe_gaps([output.results.items[target.id] for n, target in targets if n not in failures])
    return set(failures)


def _surveyed(session: Session, job: Job, fields: list[int], upkeep: Upkeep) -> Survey:
    settings = upkeep.request.settings
    # A CPU has better things to do than to guess, and a descent takes too long to be wasted.
    if session.engine.device == "cpu" or settings.method != "fast":
        return survey_fields(session, job, fields, settings)

    def is_new(field: int, day: dt.date) -> bool:
        return (
            settings.overwrite
            or day not in upkeep.output.results.series[job.plan.fields[field].name]
        )

    head_start = HeadStart(session, settings, is_new)
    survey = survey_fields(session, job, fields, settings, head_start.hear)
    head_start.finish()
    return survey


def _describe_gaps(items: list[StoredItem]) -> None:
    unseen, unreadable = {}, {}
    for item in items:
        empty = 1 - item["data_share"]
        if empty > 0 and item["settings"].get("cloudy_parts") == "empty":
            log.info(f"{percent(empty)} of {item.id} is not seen on that overpass, and left empty")
        elif empty > NOTABLY_EMPTY:
            unseen[f"{empty:.0%} of {item.id}"] = "was never seen clear, and is empty"
        if item["unreadable_scenes"]:
            unreadable[item.id] = ", ".join(item["unreadable_scenes"])
    warn_of_each(log, unseen, "{} {}")
    warn_of_each(log, unreadable, "Left out of {} as unreadable: {}")
    filled = sorted((one for one in items if one["filled"]), key=lambda one: -one["filled_share"])
    for item in filled[:LISTED]:
        log.info(f"Filled in {item.id}: {item.filling}")
    if len(filled) > LISTED:
        log.info(f"{len(filled) - LISTED} more results have less filled in; ndvi.csv lists all")


def _only_failure(failures: dict[str, S2SuperFError]) -> S2SuperFError:
    errors = list(failures.values())
    if len(errors) == 1:
        return errors[0]
    kinds = {error.exit_code for error in errors}
    kind = NoImageryError if kinds == {NoImageryError.exit_code} else UsageError
    message = f"all {len(errors)} fields failed; {next(iter(failures))}: {errors[0]}"
    return TransientError(message) if TransientError.exit_code in kinds else kind(message)
