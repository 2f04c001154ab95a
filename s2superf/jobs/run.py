"""The main job: search, survey, solve, publish; resumed where an earlier attempt stopped."""

import datetime as dt
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from s2superf.aoi.fields import load_fields
from s2superf.catalog.series import find_scenes
from s2superf.errors import NoImageryError, S2SuperFError, TransientError, UsageError
from s2superf.jobs.estimate import warn_if_slow
from s2superf.jobs.history import History, recipe_of
from s2superf.jobs.making import Maker, Wanted
from s2superf.jobs.prepare import (
    Survey,
    describe_area,
    make_plan,
    survey_fields,
    with_true_offsets,
)
from s2superf.jobs.records import scenes_read
from s2superf.jobs.result import Item, Result
from s2superf.mosaic.checkpoints import Checkpoints, fingerprint
from s2superf.mosaic.cluster import open_cluster
from s2superf.mosaic.fanout import FanOut
from s2superf.publish.index import check_ours, is_indexed, json_bytes, write_index
from s2superf.publish.items import Entry, stored_entries
from s2superf.publish.store import Store, locked, open_store
from s2superf.settings import Settings

log = logging.getLogger(__name__)

SUMMARY = "last-run.json"


def run(settings: Settings, progress: TextIO | None = None) -> Result:
    """Raises if nothing could be made; fields that fail alone are in the result's `failures`."""
    try:
        job = Run(settings, progress)
    except (NoImageryError, TransientError) as error:
        write_summary(open_store(settings.output), error.summary())
        raise
    return job.execute()


def write_summary(store: Store, summary: dict[str, Any]) -> None:
    """Best effort: when the disk is full, that must be the error which the user sees."""
    with suppress(OSError, S2SuperFError):
        finished = f"{dt.datetime.now(dt.UTC):%Y-%m-%dT%H:%M:%SZ}"
        store.write(SUMMARY, json_bytes({"format_version": 1, "finished": finished} | summary))


class Run:
    def __init__(self, settings: Settings, progress: TextIO | None) -> None:
        self.settings, self.progress = settings, progress
        self.fields, self.failures = load_fields(settings)
        describe_area(self.fields, settings)
        self.store = open_store(settings.output)
        self.recipes = [recipe_of(field, settings) for field in self.fields]
        self.checkpoints = Checkpoints(self.store.work / fingerprint(self.recipes, settings.end))
        self.entries: list[Entry] = []

        period, scene_ids = self.checkpoints.started_with() or (settings.period(), None)
        self.result = Result(self.store.location, period)
        with self._timed("search"):
            scenes = find_scenes(settings, [field.shape for field in self.fields], period)
            if scene_ids is not None:
                log.info("Resuming an unfinished run, with the dates that it started with")
                scenes = [scene for scene in scenes if scene.id in scene_ids] or scenes
            self.plan = make_plan(self.fields, scenes, period, settings, self.failures)
        self.scenes_found = [
            [
                scene.identity
                for own in scenes_read(self.plan.tiles_of[index]).values()
                for scene in own
            ]
            for index in range(len(self.fields))
        ]

    def execute(self) -> Result:
        with locked(self.store):
            check_ours(self.store)
            try:
                with _disk_failures(self.store.work):
                    self._bring_up_to_date()
            except S2SuperFError as error:
                if not isinstance(error, TransientError):
                    # Retrying would fail again, and a scheduled job must move on to newer dates.
                    self.checkpoints.forget_dates()
                write_summary(self.store, self.result.summary() | error.summary())
                raise
        return self.result

    def _bring_up_to_date(self) -> None:
        history = History(self.store, self.settings, self.plan)
        if outdated := [entry.id for entry in history.now_excluded(self.recipes)]:
            log.warning(
                f"Results of excluded dates stay in the output until you delete their folders: "
                f"{', '.join(outdated[:5])}{' and more' * (len(outdated) > 5)}"
            )
        pending = []
        for index, field in enumerate(self.fields):
            if field.name not in self.failures:
                done = history.up_to_date(self.recipes[index], self.scenes_found[index])
                self.entries += done
                pending += [] if done else [index]
        interrupted = self.checkpoints.started_with() is not None
        if pending:
            self._make(pending, history)
        elif self.entries:
            log.info(
                "No new scene since the last run, so nothing to do; --overwrite makes it again"
            )
            self.result.up_to_date = True
        if not self.entries:
            raise self._only_failure()

        with self._timed("index"):
            stored = stored_entries(self.store)
            if pending or interrupted or not is_indexed(self.store, stored):
                write_index(self.store, stored)
        for name, error in self.failures.items():
            log.warning(f"{name} failed: {error}")
        self.result.failures = {name: str(error) for name, error in self.failures.items()}
        self.result.items = [
            Item(
                entry.id,
                entry["field"],
                entry.date,
                {p: f"{self.store.location}/{entry.path(p)}" for p in entry.products},
                entry.time,
                entry["filled_share"],
            )
            for entry in sorted(self.entries, key=lambda entry: (entry["name"], entry.date))
        ]
        write_summary(self.store, self.result.summary())
        self.checkpoints.clear()

    def _make(self, pending: list[int], history: History) -> None:
        scene_ids = [scene.id for overpass in self.plan.overpasses for scene in overpass.scenes]
        self.checkpoints.start(self.result.period, scene_ids)
        with self._timed("search"):
            self.plan = with_true_offsets(self.plan, self.settings)
        started = time.perf_counter()
        with open_cluster(self.settings, len(self.plan.tiles)) as cluster:
            self.result.seconds["start"] = round(time.perf_counter() - started, 2)
            self.result.device = cluster.device
            tiles = len(self.plan.tiles)
            log.info(f"Device: {cluster.device}, {cluster.size} worker(s), {tiles} tile(s)")
            warn_if_slow(self.plan, self.settings, cluster.device, cluster.size)
            fanout = FanOut(cluster, self.plan, self.settings)
            with self._timed("survey"):
                surveys = survey_fields(fanout, pending, self.failures, self.progress)
            wanted = list(self._wanted(surveys, history))
            maker = Maker(self.plan, self.settings, self.checkpoints, wanted, self.progress)
            with self._timed("solve"):
                self.result.tiles_solved, self.result.tiles_reused = maker.solve(fanout)
        with self._timed("publish"):
            self.entries += maker.write(self.store)

    def _wanted(self, surveys: dict[int, Survey], history: History) -> Iterator[Wanted]:
        """Earlier dates of a series stay as they are; its last is made anew from the new scenes."""
        for index, survey in surveys.items():
            field, recipe = self.fields[index], self.recipes[index]
            days = {overpass: self.plan.overpasses[overpass].date for overpass in survey.shown}
            kept = {
                overpass: history.kept(recipe, self.plan.overpasses[overpass].time)
                for overpass in survey.shown[:-1]
            }
            try:
                ids = {
                    overpass: history.new_id(field, recipe, day)
                    for overpass, day in days.items()
                    if not kept.get(overpass)
                }
            except UsageError as error:
                self.failures[field.name] = error
                continue
            self.entries += filter(None, kept.values())
            origin = {
                "period": self.result.period,
                "recipe": recipe,
                "scenes_found": self.scenes_found[index],
            }
            for overpass, (item_id, revision) in ids.items():
                yield Wanted(item_id, index, overpass, survey, origin | {"revision": revision})

    def _only_failure(self) -> S2SuperFError:
        errors = list(self.failures.values())
        if len(errors) == 1:
            return errors[0]
        kind = NoImageryError if all(isinstance(e, NoImageryError) for e in errors) else UsageError
        return kind(f"all {len(errors)} fields failed; {next(iter(self.failures))}: {errors[0]}")

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        spent = self.result.seconds.get(stage, 0) + time.perf_counter() - started
        self.result.seconds[stage] = round(spent, 2)


@contextmanager
def _disk_failures(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, RasterioError, CPLE_BaseError) as error:
        raise TransientError(
            f"cannot write to {folder.parent} ({error.__cause__ or error}); "
            "free some disk space, then run the same command to resume"
        ) from None
