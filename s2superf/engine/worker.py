"""What surrounds a task on a dask worker: the way to the store, its warnings and its progress."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from distributed import get_worker

from s2superf import __version__
from s2superf.core.errors import S2SuperFError, UsageError, redacted
from s2superf.core.gdal import use_working_proj_data
from s2superf.engine.memory import keep_freed_memory, return_freed_memory
from s2superf.engine.relay import RelayedFiles
from s2superf.store.files import Files
from s2superf.store.opening import open_store
from s2superf.store.work import Work

WANTS_RELAY = "relay"  # the one event in words that is not a warning


class Ticket(NamedTuple):
    run: str  # names its events, and a file that the client has put into the work folder
    version: str
    location: str
    folder: str


class Raised(NamedTuple):
    """A failure that we understand. Returned, since dask would retry one that is raised."""

    error: S2SuperFError


def perform(task: Callable[[Work], Any], ticket: Ticket) -> Any:
    if ticket.version != __version__:
        return Raised(UsageError(f"a worker has s2superf {__version__}, not {ticket.version}"))
    keep_freed_memory()
    use_working_proj_data()
    log, forward = logging.getLogger("s2superf"), _Forward(ticket.run)
    log.addHandler(forward)
    try:
        return task(Work(_way_to_store(ticket), ticket.folder, forward.advance))
    except S2SuperFError as error:
        return Raised(error)
    finally:
        log.removeHandler(forward)
        return_freed_memory()


@lru_cache(8)
def _way_to_store(ticket: Ticket) -> Files:
    """Its own, if it sees the client's file there and may write, and else through the client."""
    store, name = open_store(ticket.location), f"{ticket.folder}/{ticket.run}"
    with suppress(OSError, S2SuperFError):
        if store.exists(name):
            store.write(name, b"")
            return store
    get_worker().log_event(ticket.run, WANTS_RELAY)
    return RelayedFiles(ticket.run)


class _Forward(logging.Handler):
    def __init__(self, topic: str) -> None:
        super().__init__(logging.WARNING)
        self.topic, self.worker = topic, get_worker()

    def emit(self, record: logging.LogRecord) -> None:
        self.worker.log_event(self.topic, redacted(record.getMessage()))

    def advance(self, share: float) -> None:
        if share:
            self.worker.log_event(self.topic, share)
