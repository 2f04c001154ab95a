"""What every stage works with: a plan, an engine, and the work folder as it was found."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import TextIO

from s2superf.core.gdal import unplaced_quietly
from s2superf.core.settings import ComputeSettings, Settings
from s2superf.engine.base import Engine, Kind, Stage
from s2superf.engine.start import open_engine
from s2superf.pipeline.progress import finish
from s2superf.solve.calibration import Calibration
from s2superf.store.files import Store
from s2superf.store.work import Work
from s2superf.tiling.layout import Plan, Site

log = logging.getLogger(__name__)

SMALL_JOB = 12_000_000  # pixels x dates, such as 16 whole tiles with 22 dates
RESULT_SIZE = 12_000  # and what the writing of one result counts for, since threads share a lock
FEW_TILES = 4
TASKS_PER_WORKER = 8  # at least, so that none stands idle for long at the end of a stage
MOST_TILES = {"cpu": 12, "cuda": 36}  # per task
CHECKED_AT_ONCE = 64


class Urgency(IntEnum):
    """What a site needs before it can be solved, in the order of urgency."""

    READING = 0
    CALIBRATING = 1
    MASKING_GAUGES = 2
    MASKING = 3


class Session:
    def __init__(
        self, plan: Plan, engine: Engine, stored: Iterable[str], progress: TextIO | None
    ) -> None:
        """`stored` names the files that earlier attempts left in the work folder."""
        self.plan, self.engine, self.progress = plan, engine, progress
        names = [name for name in stored if name.endswith(".npz")]
        groups = [names[n : n + CHECKED_AT_ONCE] for n in range(0, len(names), CHECKED_AT_ONCE)]
        self.stored = set(names).difference(
            *(gone for _, gone in engine.map(_remove_damaged, groups))
        )
        self.made: set[str] = set()  # the files of solved tiles that this attempt has added
        self.calibrated: dict[tuple[str, ...], Calibration] = {}  # by the bursts that it is of
        self._sites = {site: n for n, site in enumerate(dict.fromkeys(t.site for t in plan.tiles))}

    def rank(self, site: Site, urgency: Urgency) -> int:
        """Site by site, so that the first can be solved while the others are read."""
        return len(Urgency) * self._sites[site] + urgency

    def batch_size(self, tiles: int, kind: Kind = "other") -> int:
        """For each task of a stage with so many."""
        device = self.engine.device if kind == "solving" else "cpu"
        workers = self.engine.solvers if kind == "solving" else self.engine.workers
        tasks = workers * (TASKS_PER_WORKER if device == "cpu" else 1)
        return max(1, min(tiles // tasks, MOST_TILES[device]))

    def finish(self, stage: Stage) -> None:
        finish(self.engine, stage, self.progress)


@contextmanager
def open_session(
    plan: Plan,
    fields: list[int],
    settings: Settings,
    store: Store,
    folder: str,
    progress: TextIO | None,
) -> Iterator[Session]:
    """For these fields, with `folder` of the store as the work folder."""
    tiles = plan.tiles_for(fields)
    size = sum(len(tile.supply.overpasses) * tile.extent.window.area for tile in tiles)
    size += RESULT_SIZE * sum(
        len(plan.scenes_of[n]) if settings.date == "all" else len(settings.days) or 1
        for n in fields
    )
    # A descent is many small steps, between which threads would wait for Python's lock.
    small = size <= SMALL_JOB and (settings.method == "fast" or len(tiles) <= FEW_TILES)
    with (
        # Here too, since the tasks' own filters are not safe from several threads.
        unplaced_quietly(),
        open_engine(settings.only(ComputeSettings), store, folder, len(tiles), small) as engine,
    ):
        count = sum(bool(tile.fields) for tile in tiles)
        beside = f" and {engine.workers} on the CPU" * (engine.device != "cpu")
        log.info(f"Device: {engine.device}, {engine.solvers} worker(s){beside}, {count} tile(s)")
        yield Session(plan, engine, store.files(folder), progress)


def _remove_damaged(names: list[str], work: Work) -> list[str]:
    damaged = [name for name in names if work.intact(name) is None]
    for name in damaged:
        work.remove(name)
    return damaged
