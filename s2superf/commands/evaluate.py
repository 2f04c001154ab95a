"""`s2superf evaluate`: what sharpening gains on the user's own ground."""

import datetime as dt
import logging
import uuid
from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from s2superf.core.errors import NoImageryError, UsageError
from s2superf.core.grid import Box
from s2superf.core.settings import Settings
from s2superf.evaluation.reference import Reference
from s2superf.evaluation.trial import Trial, TrialOrder, run_trial
from s2superf.evaluation.verdict import Evaluation, judged
from s2superf.output.holding import Output
from s2superf.pipeline.calibrate import calibrate_sites
from s2superf.pipeline.plan import Job, load_area, plan_job, with_true_offsets
from s2superf.pipeline.session import Session, open_session
from s2superf.pipeline.survey import Survey, survey_fields
from s2superf.store.files import HIDDEN
from s2superf.tiling.layout import Plan, Tile

log = logging.getLogger(__name__)

VIEW = 24, 96  # 10 m pixels a side of the part that is compared, at least and at most
TILES = 4  # per field, spread evenly


def evaluate(
    aoi: Any = None, *, reference: Any = None, progress: TextIO | None = None, **options: Any
) -> list[Evaluation]:
    """Measure, for each field, whether the dates confirm detail finer than 10 m.

    `reference` is the path of a sharp GeoTIFF of the same ground, if there is one. The findings
    are also added to the output's report.
    """
    settings = Settings.of(aoi=aoi, **options)
    if settings.method != "fast":
        raise UsageError("evaluate fits each tile seven times, which needs --method fast")
    area, output = load_area(settings), Output(settings.output)
    output.refuse_if_foreign()
    sharp = Reference(Path(reference).expanduser()) if reference else None
    job = _sampled(with_true_offsets(plan_job(area, settings), settings))
    folder = f"{HIDDEN}/{uuid.uuid4().hex}"  # its own, since it holds no lock yet
    try:
        with open_session(
            job.plan, job.sound_fields, settings, output.store, folder, progress
        ) as session:
            survey = survey_fields(session, job, job.sound_fields, settings)
            trials = _trials(session, survey, sharp, settings.scale)
    finally:
        output.store.remove(folder)
    for index in set(job.sound_fields) - trials.keys():
        problem = "too few clear dates to withhold any"
        job.failures[index] = NoImageryError(f"{problem}; {area.source.more_dates}")
    if not trials:
        raise next(iter(job.failures_by_name.values()))
    for name, error in job.failures_by_name.items():
        log.warning(f"{name} failed: {error}")
    with output:
        output.hold()
        fields, pictures, evaluations = output.roster.named(job.plan.fields, settings), {}, []
        for index, own in sorted(trials.items()):
            period = str(area.period[0]), str(area.period[1])
            date = str(job.plan.times[survey.fields[index].shown[-1]].date())
            evaluations.append(found := judged(fields[index], index, own, period, date))
            # The largest file has the most to show.
            view = max(
                (t.views[index] for t in own), key=lambda v: (v.errors is not None, len(v.picture))
            )
            pictures[found.picture] = view.picture
            if sharp and view.errors is None:
                log.warning(f"{found.name}: the reference does not show the ground that was tried")
        output.write(pictures)
        output.add_evaluations(list(map(asdict, evaluations)))
        output.write_overview()
    return evaluations


def _trials(
    session: Session, survey: Survey, sharp: Reference | None, scale: int
) -> dict[int, list[Trial]]:
    """By field. Neighbours share the trial of a tile only where they show the same date."""
    plan = session.plan
    members: dict[tuple[Tile, dt.datetime], list[int]] = defaultdict(list)
    for index, own in survey.fields.items():
        for tile in plan.tiles_of[index] if own.shown else ():
            members[tile, plan.times[own.shown[-1]]].append(index)
    calibrations = calibrate_sites(session, survey, (n for own in members.values() for n in own))
    orders = [
        TrialOrder(
            survey.names.burst(tile),
            time,
            {index: _view(plan, tile, index, sharp, scale) for index in fields},
            scale,
            calibrations[tile.site],
            session.engine.device,
        )
        for (tile, time), fields in members.items()
    ]
    answers, trials = dict(session.run("Testing", run_trial, orders, "solving")), defaultdict(list)
    for trial in filter(None, map(answers.get, range(len(orders)))):
        for index in trial.views:
            trials[index].append(trial)
    return trials


def _sampled(job: Job) -> Job:
    """With a few tiles of each field, spread evenly, so that no others are read."""
    fields: dict[Tile, list[int]] = {}
    for index, tiles in enumerate(job.plan.tiles_of):
        for position in np.linspace(0, len(tiles) - 1, min(len(tiles), TILES)).astype(int):
            fields.setdefault(tiles[position], []).append(index)
    tiles = [
        replace(tile, fields=tuple(fields.get(tile, ())))
        for tile in job.plan.tiles
        if tile in fields or not tile.fields
    ]
    return replace(job, plan=replace(job.plan, tiles=tiles))


def _view(
    plan: Plan, tile: Tile, field: int, reference: Reference | None, scale: int
) -> tuple[Box, np.ndarray | None]:
    """A square on the field's part of the tile."""
    core = tile.extent.core
    part = plan.parts[field][tile.epsg] & core.padded(1).outline
    box = core if part.is_empty else Box.around(part.bounds)
    half = int(np.clip(max(box.shape) + 8, *VIEW)) // 2
    row, column = (box.top + box.bottom) // 2, (box.left + box.right) // 2
    box = Box(row, column, row, column).padded(half) & tile.extent.kept
    return box, reference.brightness(box.geobox(tile.epsg, scale)) if reference else None
