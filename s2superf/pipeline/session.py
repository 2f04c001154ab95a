"""What every stage works with: a plan, an engine, and the work folder as it was found."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from tqdm import tqdm

from s2superf.core.gdal import unplaced_quietly
from s2superf.core.settings import ComputeSettings, Settings
from s2superf.engine.base import Answer, Engine, Kind, Order
from s2superf.engine.start import open_engine
from s2superf.store.files import Store
from s2superf.store.work import Work
from s2superf.tiling.layout import Plan, Tile, batches

log = logging.getLogger(__name__)

SMALL_JOB = 12_000_000  # pixels x dates, such as 16 whole tiles with 22 dates
RESULT_SIZE = 12_000  # and what the writing of one result counts for, since threads share a lock
TASKS_PER_WORKER = 8  # at least, so that none stands idle for long at the end of a stage
MOST_TILES = {"cpu": 12, "cuda": 36}  # per task
CHECKED_AT_ONCE = 64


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

    def batches(self, tiles: list[Tile], kind: Kind = "other") -> list[list[Tile]]:
        device, workers = self.engine.device if kind == "solving" else "cpu", self.engine.workers
        tasks = workers * (TASKS_PER_WORKER if device == "cpu" else 1)
        return list(batches(tiles, max(1, min(len(tiles) // tasks, MOST_TILES[device]))))

    def run(
        self,
        title: str,
        task: Callable[[Order, Work], Answer],
        orders: Sequence[Order],
        kind: Kind = "other",
        at_once: int | None = None,
    ) -> Iterator[tuple[int, Answer]]:
        """As `Engine.map`, with a progress bar."""
        answers = self.engine.map(task, orders, kind, at_once)
        if self.progress is None or not orders:
            return _logged(answers, title, len(orders))
        # A log file wants few updates, a terminal many.
        interval = 0.2 if self.progress.isatty() else 30
        return iter(
            tqdm(answers, title, len(orders), file=self.progress, mininterval=interval, unit="")
        )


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
        len(plan.scenes_of[n]) if settings.date == "all" else 1 for n in fields
    )
    # A tile of the paper's method takes too long to be waited for after Ctrl-C.
    small = size <= SMALL_JOB and settings.method == "fast"
    with (
        # Here too, since the tasks' own filters are not safe from several threads.
        unplaced_quietly(),
        open_engine(settings.only(ComputeSettings), store, folder, len(tiles), small) as engine,
    ):
        count = sum(bool(tile.fields) for tile in tiles)
        log.info(f"Device: {engine.device}, {engine.workers} worker(s), {count} tile(s)")
        yield Session(plan, engine, store.files(folder), progress)


def _remove_damaged(names: list[str], work: Work) -> list[str]:
    damaged = [name for name in names if work.intact(name) is None]
    for name in damaged:
        work.remove(name)
    return damaged


def _logged(
    answers: Iterator[tuple[int, Answer]], stage: str, total: int
) -> Iterator[tuple[int, Answer]]:
    """A line for each tenth, in place of a bar."""
    for done, answer in enumerate(answers, 1):
        if 10 * done // total > 10 * (done - 1) // total:
            progress = {"stage": stage, "done": done, "total": total}
            log.info(f"{stage}: {done} of {total}", extra={"progress": progress})
        yield answer
