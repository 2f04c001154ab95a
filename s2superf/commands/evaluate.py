"""`s2superf evaluate`: what sharpening gains on the user's own ground."""

import datetime as dt
import logging
import uuid
from collections import defaultdict
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from s2superf.commands.estimate import warn_if_slow
from s2superf.core.errors import NoImageryError, UsageError, warn_of_each
from s2superf.core.settings import RasterSettings, Settings
from s2superf.engine.base import Stage
from s2superf.evaluation.reference import SharpImage
from s2superf.evaluation.sample import sampled, tried_extent, view_of
from s2superf.evaluation.trial import Trial, TrialOrder, Viewpoint, run_trial
from s2superf.evaluation.verdict import Evaluation, best_view, judged
from s2superf.output.holding import Output
from s2superf.pipeline.calibrate import calibrate_sites
from s2superf.pipeline.plan import load_area, plan_job, with_true_offsets
from s2superf.pipeline.session import Session, open_session
from s2superf.pipeline.survey import Survey, survey_fields
from s2superf.store.files import HIDDEN
from s2superf.tiling.layout import Tile

log = logging.getLogger(__name__)


def evaluate(
    aoi: Any = None,
    *,
    reference: Any = None,
    rival: Any = None,
    progress: TextIO | None = None,
    **options: Any,
) -> list[Evaluation]:
    """Measure, for each field, whether the dates confirm detail finer than 10 m.

    `reference` is the path of a sharp GeoTIFF of the same ground, if there is one, and `rival` that
    of another program's result, to be scored against it too. The findings are also added to the
    output's report.
    """
    settings = Settings.of(aoi=aoi, **options)
    if rival and not reference:
        raise UsageError("--rival is scored against a --reference; give that too")
    area, output = load_area(settings), Output(settings.output)
    output.refuse_if_foreign()
    images = (
        SharpImage(Path(reference).expanduser(), "--reference") if reference else None,
        SharpImage(Path(rival).expanduser(), "--rival", fewest_bands=3) if rival else None,
    )
    job = sampled(with_true_offsets(plan_job(area, settings), settings))
    folder = f"{HIDDEN}/{uuid.uuid4().hex}"  # its own, since it holds no lock yet
    try:
        with open_session(
            job.plan, job.sound_fields, settings, output.store, folder, progress
        ) as session:
            warn_if_slow(job.plan, settings, session.engine, evaluating=True)
            survey = survey_fields(session, job, job.sound_fields, settings)
            trials = _trials(session, survey, images, settings.only(RasterSettings))
    finally:
        output.store.remove(folder)
    for index in set(job.sound_fields) - trials.keys():
        problem = "too few clear dates to withhold any"
        job.failures[index] = NoImageryError(f"{problem}; {area.source.more_dates}")
    if not trials:
        raise next(iter(job.failures_by_name.values()))
    warn_of_each(log, {name: str(e) for name, e in job.failures_by_name.items()}, "{} failed: {}")
    unscored = {}
    with output:
        output.hold()
        fields, files, evaluations = output.roster.named(job.plan.fields, settings), {}, []
        for index, own in sorted(trials.items()):
            period = str(area.period[0]), str(area.period[1])
            date = str(job.plan.times[survey.fields[index].shown[-1]].date())
            found = judged(fields[index], index, own, period, date, settings.method)
            evaluations.append(found)
            files[found.picture] = best_view(own, index).picture
            files |= {name: content for trial in own for name, content in trial.fit.items()}
            if reference and not found.reference:
                unscored[found.name] = "reference"
            elif rival and found.reference and "rival" not in found.reference.scores:
                unscored[found.name] = "rival"
        warn_of_each(log, unscored, "{}: the {} does not show the ground that was tried")
        output.write(files)
        output.add_evaluations(list(map(asdict, evaluations)))
        output.write_overview()
    return evaluations


def _trials(
    session: Session,
    survey: Survey,
    images: tuple[SharpImage | None, ...],
    settings: RasterSettings,
) -> dict[int, list[Trial]]:
    """By field. Neighbours share the trial of a tile only where they show the same date."""
    plan = session.plan
    members: dict[tuple[Tile, dt.datetime], list[int]] = defaultdict(list)
    for index, own in survey.fields.items():
        for tile in plan.tiles_of[index] if own.shown else ():
            members[tile, plan.times[own.shown[-1]]].append(index)
    calibrations = calibrate_sites(session, survey, (n for own in members.values() for n in own))
    stage, answers = Stage("Testing", "solving"), dict[int, Trial | None]()
    for position, ((tile, time), fields) in enumerate(members.items()):
        extent, viewpoints = tried_extent(plan, tile, settings.method), {}
        for index in fields:
            box = view_of(plan, tile, extent, index)
            grid = box.geobox(tile.epsg, settings.scale)
            viewpoints[index] = Viewpoint(box, *(one.on(grid) if one else None for one in images))
        order = TrialOrder(
            survey.names.burst(tile),
            tile.epsg,
            extent.window,
            time,
            viewpoints,
            settings,
            calibrations[tile.site],
            session.engine.device,
        )
        session.engine.add(stage, run_trial, order, partial(answers.__setitem__, position))
    session.finish(stage)
    trials = defaultdict(list)
    for trial in filter(None, map(answers.get, sorted(answers))):
        for index in trial.views:
            trials[index].append(trial)
    return trials
