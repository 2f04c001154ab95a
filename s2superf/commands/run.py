"""The main job: plan, look at the dates, solve, publish and index. It resumes where one stopped."""

import datetime as dt
import logging
from contextlib import suppress
from typing import Any, TextIO

from s2superf.aoi.fields import AreaRequest, Failures
from s2superf.aoi.naming import natural_order
from s2superf.commands.history import History
from s2superf.commands.memory import Pin, Started, Verdicts
from s2superf.commands.planning import Job, load_area, plan_job
from s2superf.commands.recipes import recipes_of
from s2superf.commands.result import Item, Result
from s2superf.commands.update import make_results
from s2superf.core.errors import (
    BusyError,
    NoImageryError,
    S2SuperFError,
    TransientError,
    UsageError,
    summary_of,
)
from s2superf.core.fingerprint import fingerprint
from s2superf.core.settings import Settings
from s2superf.export.index import check_ours, is_indexed, json_bytes, write_index
from s2superf.export.items import StoredItem, stored_entries
from s2superf.store.files import HIDDEN, Store
from s2superf.store.output import locked, open_store
from s2superf.store.work import remove_abandoned

log = logging.getLogger(__name__)

SUMMARY = "last-run.json"


def run(settings: Settings, progress: TextIO | None = None) -> Result:
    """Raises if nothing could be made; fields that fail alone are in the result's `failures`."""
    store = open_store(settings.output)
    result = Result(store.location, settings.period())
    try:
        _run(settings, store, result, progress)
    except BusyError:
        raise  # the summary is the other run's to write
    except BaseException as error:
        # A mistyped command leaves no folder behind, but an old success must not stand either.
        with suppress(OSError, S2SuperFError):
            if not isinstance(error, UsageError) or store.exists(SUMMARY):
                write_summary(store, result.summary() | summary_of(error))
        raise
    return result


def write_summary(store: Store, summary: dict[str, Any]) -> None:
    """Best effort: when the disk is full, that must be the error which the user sees."""
    finished = f"{dt.datetime.now(dt.UTC):%Y-%m-%dT%H:%M:%SZ}"
    try:
        store.write(SUMMARY, json_bytes({"format_version": 1, "finished": finished} | summary))
    except S2SuperFError:
        with suppress(S2SuperFError):
            store.remove(SUMMARY)


def _run(settings: Settings, store: Store, result: Result, progress: TextIO | None) -> None:
    area = load_area(settings)
    recipes = recipes_of(area.fields, settings)
    # By name, so that a changed command reuses what it can, and then clears what it replaces.
    folder = f"{HIDDEN}/{fingerprint(settings.part(AreaRequest).title)}"
    pin = Pin(store, fingerprint(recipes, settings.end))
    if started := pin.read():
        log.info("Resuming an unfinished run, with the dates that it started with")
    result.period = started.period if started else area.period
    try:
        with result.timed("search"):
            job = plan_job(area, settings, started)
        with locked(store) as lease:
            check_ours(store)
            verdicts = Verdicts(store, f"{folder}.json")
            history = History(
                store, job.plan, recipes, verdicts, settings.exclude_dates, settings.overwrite
            )
            entries, pending = _settled(job, history)
            finished = True
            if pending:
                if not started:
                    pin.write(Started(job.period, {scene.id for scene in job.scenes}))
                made = make_results(
                    job, pending, history, settings, store, folder, result, progress
                )
                entries, finished = entries + made.entries, made.finished
            lease.check()
            history.save()
            if finished:
                store.remove(folder)
            remove_abandoned(store, folder)
            _conclude(entries, history, job.failures, store, result)
            pin.remove()
    except Exception as error:
        # Retrying would fail again, and a scheduled job must move on to newer dates.
        if not isinstance(error, TransientError):
            with suppress(S2SuperFError):
                pin.remove()
        raise


def _settled(job: Job, history: History) -> tuple[list[StoredItem], list[int]]:
    """The results that stand without a look at any pixel, and the fields that need one."""
    history.warn_of_excluded()
    entries, pending = [], []
    for index in job.sound_fields:
        outcome = history.settled(index)
        if isinstance(outcome, S2SuperFError):
            job.failures[job.plan.fields[index].name] = outcome
        elif outcome:
            entries += outcome
        else:
            pending.append(index)
    history.describe_news(pending)
    if entries and not pending:
        log.info("No new scene since the last run, so nothing to do; --overwrite makes it again")
    return entries, pending


def _conclude(
    entries: list[StoredItem], history: History, failures: Failures, store: Store, result: Result
) -> None:
    if not entries:
        raise _only_failure(failures)
    result.up_to_date = all(entry is history.entries.get(entry.id) for entry in entries)
    result.failures = {name: str(error) for name, error in failures.items()}
    result.items = [
        Item(
            entry.id,
            entry["field"],
            entry.date,
            {product: f"{store.location}/{entry.path(product)}" for product in entry.products},
            entry.time,
            entry["filled_share"],
        )
        for entry in sorted(entries, key=lambda entry: (natural_order(entry["name"]), entry.date))
    ]
    with result.timed("index"):
        stored = list(history.entries.values()) if result.up_to_date else stored_entries(store)
        if not (result.up_to_date and is_indexed(store, stored)):
            write_index(store, stored)
    for name, error in failures.items():
        log.warning(f"{name} failed: {error}")
    write_summary(store, result.summary())


def _only_failure(failures: Failures) -> S2SuperFError:
    errors = list(failures.values())
    if len(errors) == 1:
        return errors[0]
    kinds = {error.exit_code for error in errors}
    kind = NoImageryError if kinds == {NoImageryError.exit_code} else UsageError
    message = f"all {len(errors)} fields failed; {next(iter(failures))}: {errors[0]}"
    return TransientError(message) if TransientError.exit_code in kinds else kind(message)
