"""The middle of a run: make the results of the fields that have something new."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from importlib import import_module
from typing import NamedTuple, TextIO

from s2superf.commands.estimate import warn_if_slow
from s2superf.commands.history import History, InTheWayError
from s2superf.commands.looking import Look, look_at_dates, open_session
from s2superf.commands.planning import Job, with_true_offsets
from s2superf.commands.recipes import recorded_settings
from s2superf.commands.result import Result
from s2superf.core.errors import S2SuperFError
from s2superf.core.formulas import Index
from s2superf.core.settings import Settings
from s2superf.export.index import mark_unindexed
from s2superf.export.items import Provenance, StoredItem, percent
from s2superf.farm.canopy import Zoning
from s2superf.solve.decoder.weights import weights_name
from s2superf.stages.provenance import credit_line, date_records, site_figures
from s2superf.stages.publish import Wanted, Writing, publish_results
from s2superf.stages.solve import Calibrations, calibrate_sites, solve_results
from s2superf.stages.stretch import stretch_for
from s2superf.store.files import Store
from s2superf.tasks.orders import Making

log = logging.getLogger(__name__)

LISTED = 10  # results whose filled parts the log describes
Ids = dict[tuple[int, int], tuple[str, int]]  # an item's id and revision, by field and overpass


class Made(NamedTuple):
    entries: list[StoredItem]  # the new ones, and the old ones that still stand
    finished: bool  # or some result could not be written, and its tiles are worth keeping


def make_results(
    job: Job,
    fields: list[int],
    history: History,
    settings: Settings,
    store: Store,
    folder: str,
    result: Result,
    progress: TextIO | None,
) -> Made:
    """Fields that fail are added to the job's failures. `folder` is the work folder."""
    with result.timed("search"):
        job = with_true_offsets(job, settings)
    with ExitStack() as stack:
        with result.timed("start"):
            session = stack.enter_context(
                open_session(job, fields, settings, store, folder, progress)
            )
        result.device, making = session.engine.device, settings.part(Making)
        warn_if_slow(job.plan, making, session.engine.device, session.engine.workers)
        with result.timed("survey"):
            look = look_at_dates(session, job, fields, settings)
        entries, ids = _still_to_make(job, look, history)
        if not ids:
            return Made(entries, True)
        if settings.zones:  # their files need it at the end, and a small job would wait for it
            threading.Thread(target=import_module, args=["pyogrio"]).start()
        with result.timed("solve"):
            calibrations = calibrate_sites(session, look.names, look.survey, (n for n, _ in ids))
            solved = solve_results(session, look.names, ids, making, calibrations)
        result.tiles_solved, result.tiles_reused = solved.solved, len(solved.layers) - solved.solved
        with result.timed("publish"):
            wanted = list(_wanted(job, ids, look, calibrations, history, settings))
            mark_unindexed(store)
            indices = list(map(Index.parse, settings.indices))
            earlier = [] if settings.overwrite else history.own_entries()
            stretch = stretch_for(look.survey.samples, settings.bands, indices, earlier)
            writing = settings.part(Writing, zoning=settings.part(Zoning), stretch=stretch)
            outcomes = publish_results(session, store, folder, wanted, solved, writing)

    new = [outcome for outcome in outcomes.values() if isinstance(outcome, StoredItem)]
    for one in wanted:
        if isinstance(error := outcomes[one.id], S2SuperFError):
            job.failures[job.plan.fields[one.field].name] = error
    _describe_gaps(new)
    return Made(entries + new, len(new) == len(wanted))


def _still_to_make(job: Job, look: Look, history: History) -> tuple[list[StoredItem], Ids]:
    entries: list[StoredItem] = []
    ids: Ids = {}
    unchanged = 0
    for field, survey in look.survey.fields.items():
        name, shown = job.plan.fields[field].name, look.shown.get(field, [])
        standing = history.standing(field, survey, shown, job.plan)
        try:
            own = {
                (field, overpass): history.new_id(field, job.plan.overpasses[overpass].date)
                for overpass in shown
                if overpass not in standing
            }
        except InTheWayError as error:
            job.failures[name], own = error, {}
        else:
            entries += standing.values()
            unchanged += bool(standing) and not own
        ids |= own
        outcome = job.failures.get(name) or list(standing.values())
        history.note(field, None if own or survey.unreadable else outcome)
    if unchanged:
        log.info(
            f"Nothing new is clear enough to improve {unchanged} field(s), whose results stand"
        )
    return entries, ids


def _wanted(
    job: Job, ids: Ids, look: Look, calibrations: Calibrations, history: History, settings: Settings
) -> Iterator[Wanted]:
    plan = look.names.plan
    recorded = recorded_settings(settings)
    for (field, overpass), (item_id, revision) in ids.items():
        survey = look.survey.fields[field]
        lattice_share, noise = site_figures(plan, field, survey, calibrations)
        provenance = Provenance(
            credit=credit_line(plan, field, overpass),
            settings=recorded,
            period=job.period,
            level=plan.overpasses[overpass].scenes[0].level,
            resampled=plan.resampled,
            dates=date_records(plan, field, survey, overpass),
            unreadable_scenes=sorted(survey.unreadable),
            lattice_share=lattice_share if settings.method == "fast" else 0.0,
            noise=noise,
            decoder=weights_name() if settings.method == "fast" else None,
            recipe=history.recipes[field],
            revision=revision,
            series=[str(plan.overpasses[index].date) for index in look.shown[field]],
            scenes_found=history.scenes_found(field),
            marks=history.marks,
        )
        assert survey.pictured
        yield Wanted(item_id, field, overpass, provenance, look.names.thumbnails(survey.pictured))


def _describe_gaps(entries: list[StoredItem]) -> None:
    for entry in entries:
        empty = 1 - entry["data_share"]
        if empty > 0 and entry["settings"].get("cloudy_parts") == "empty":
            log.info(f"{percent(empty)} of {entry.id} is not seen on that overpass, and left empty")
        elif empty > 0.01:
            log.warning(f"{empty:.0%} of {entry.id} was never seen clear, and is empty")
        if unreadable := entry["unreadable_scenes"]:
            log.warning(f"Left out of {entry.id} as unreadable: {', '.join(unreadable)}")
    filled = sorted((e for e in entries if e["filled"]), key=lambda e: -e["filled_share"])
    for entry in filled[:LISTED]:
        log.info(f"Filled in {entry.id}: {entry.filling}")
    if len(filled) > LISTED:
        log.info(f"{len(filled) - LISTED} more results have less filled in; ndvi.csv lists all")
