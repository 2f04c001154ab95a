"""Choose where a job's tasks run."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from dask.system import CPU_COUNT

from s2superf.core.settings import ComputeSettings
from s2superf.engine.base import Engine
from s2superf.engine.machine import cpu_workers, visible_gpus
from s2superf.engine.threads import Threads
from s2superf.store.files import Store
from s2superf.store.work import Work

MOST_THREADS = 4  # more would mostly wait for Python's lock


def in_this_process(work: Work, gpus: list[str], tiles: int) -> Threads:
    threads = min(CPU_COUNT, MOST_THREADS)
    # Three tiles on two cores end sooner if they share them than if one is left for last.
    threads = tiles if threads < tiles < 2 * threads else threads
    return Threads(work, "cuda" if gpus else "cpu", threads)


@contextmanager
def open_engine(
    compute: ComputeSettings, store: Store, folder: str, tiles: int, small: bool
) -> Iterator[Engine]:
    """Tasks work in `folder` of the store. A `small` job is not worth starting workers for."""
    gpus = [] if compute.scheduler else visible_gpus(compute.device)
    if small and not (compute.scheduler or compute.workers):
        with in_this_process(Work(store, folder), gpus, tiles) as engine:
            yield engine
        return
    from s2superf.engine.cluster import joined  # dask takes a second to import
    from s2superf.engine.processes import local_cluster

    with _quiet("distributed"), _quiet("tornado.application"), ExitStack() as stack:
        address, local = compute.scheduler, None
        if address is None:
            count = compute.workers or max(1, min(len(gpus) or cpu_workers(), tiles))
            helpers = min(cpu_workers(beside=count), tiles) if gpus else 0
            local = stack.enter_context(local_cluster(count, helpers, gpus))
            address = local.address
        yield stack.enter_context(joined(address, compute, store, folder, local))


@contextmanager
def _quiet(name: str) -> Iterator[None]:
    """Faults reach the user as one line of ours, not as dask's tracebacks."""
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        logger.setLevel(level)
