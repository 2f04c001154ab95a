"""While tasks run: say when workers are missing or silent, and do not wait for them for ever."""

import logging
import time
from typing import Any

from distributed import Client
from distributed.client import ClosedClientError

from s2superf.core.errors import TransientError
from s2superf.engine.processes import Processes

log = logging.getLogger(__name__)

SILENT = 30  # seconds without a heartbeat
FROZEN = 60  # and after which one of our own is replaced
LOCAL_WAIT = 300  # seconds; time for a frozen worker to be restarted


class Watch:
    def __init__(self, client: Client, patience: float, local: Processes | None) -> None:
        self.client, self.local = client, local
        self.patience = LOCAL_WAIT if local else patience
        self._checked = time.monotonic()
        self._idle_since: float | None = None
        self._beats: dict[str, tuple[float, float]] = {}  # the last of each, and when we saw it
        self._silent: set[str] = set()

    def check(self, place: dict[str, Any]) -> None:
        """`place` has the `workers` and `resources` that the tasks need."""
        now = time.monotonic()
        if now - self._checked < 1:
            return
        self._checked = now
        if self.client.status == "closed":  # an answer that was on its way will never come
            raise ClosedClientError
        if self.local:
            self.local.replace_dead()
        workers = self.client.scheduler_info(n_workers=-1).get("workers", {})
        self._note(workers, now)
        if any(
            address not in self._silent
            and address in place.get("workers", workers)
            and place.get("resources", {}).keys() <= worker["resources"].keys()
            for address, worker in workers.items()
        ):
            self._idle_since = None
        elif self._idle_since is None:
            self._idle_since = now
            if not self.local:
                log.info(f"Waiting up to {self.patience:g} s for the cluster to have workers")
        elif now - self._idle_since > self.patience:
            raise TransientError(
                f"the cluster has had no fit worker for {self.patience:g} s; "
                "start one or raise --cluster-wait, then run the same command to resume"
            )

    def _note(self, workers: dict[str, Any], now: float) -> None:
        for address, worker in workers.items():
            beat, seen = self._beats.get(address, (None, now))
            if beat != worker["last_seen"]:
                self._beats[address] = worker["last_seen"], now
                self._silent.discard(address)
            elif now - seen > SILENT and address not in self._silent:
                self._silent.add(address)
                log.warning(
                    f"The worker at {address} has been silent for {SILENT} s; "
                    "if it stays frozen, it is replaced"
                )
            elif now - seen > FROZEN and self.local:
                self.local.kill(worker["name"])
