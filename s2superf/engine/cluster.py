"""Run tasks on a dask cluster. Scheduling and retries are dask's own."""

import logging
import time
import uuid
from asyncio import run_coroutine_threadsafe
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, wait
from concurrent.futures import Future as Fetch
from contextlib import ExitStack, contextmanager
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from distributed import Client, Future, KilledWorker
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError

from s2superf import __version__
from s2superf.core.errors import TransientError, UsageError
from s2superf.core.settings import ComputeSettings
from s2superf.engine.base import Engine, Task
from s2superf.engine.processes import HELPER, Processes
from s2superf.engine.relay import Relay
from s2superf.engine.watch import Watch
from s2superf.engine.worker import WANTS_RELAY, Raised, Ticket, perform
from s2superf.store.files import Store

log = logging.getLogger(__name__)

PAUSE = 0.2  # seconds
FETCHES = 3
SCHEDULER_WAIT = 60  # seconds, at most


class Ability(NamedTuple):
    version: str | None  # of s2superf, None where it is not installed
    has_gpu: bool


class Cluster(Engine):
    def __init__(self, client: Client, ticket: Ticket, watch: Watch) -> None:
        super().__init__("cpu", 0, 0)
        self.client, self.ticket, self.watch = client, ticket, watch
        self._places: dict[bool, dict[str, Any]] = {True: {}, False: {}}  # by whether it solves
        self._running: dict[Fetch[Any], Task] = {}
        self._arrived = SimpleQueue[Fetch[Any]]()

    def use_own(self, local: Processes) -> None:
        self.workers, self.solvers = local.helpers or local.solvers, local.solvers
        if local.gpus:
            self.device, self._places[True] = "cuda", {"resources": {"GPU": 1}}
        if local.helpers:
            self._places[False] = {"resources": {HELPER: 1}}

    def find_fit_workers(self, wanted_device: str) -> None:
        # A nested function travels by value, so it also runs where s2superf is missing.
        def ability(look_for_gpu: bool) -> tuple[str | None, bool]:
            try:
                import s2superf
            except ImportError:
                return None, False
            try:
                works = look_for_gpu and bool(
                    __import__("torch").ones(1, device="cuda").add(1).cpu()
                )
            except (RuntimeError, AssertionError):
                works = False
            return s2superf.__version__, works

        # An adaptive cluster starts its first worker only when there is a task for it.
        first = self._submitted(int, {})
        while not wait([first], PAUSE).done:
            self.watch.check({})
        first.result()
        found = self.client.run(ability, wanted_device != "cpu", on_error="ignore")
        abilities = {address: Ability(*answer) for address, answer in found.items()}
        ready = [address for address, one in abilities.items() if one.version == __version__]
        with_gpu = [address for address in ready if abilities[address].has_gpu]
        self.device = "cuda" if with_gpu else "cpu"
        solvers = with_gpu if "cuda" in (self.device, wanted_device) else ready
        if not solvers:
            need = f"s2superf {__version__}" + (" and a GPU" if wanted_device == "cuda" else "")
            raise UsageError(
                f"none of the cluster's {len(abilities)} workers has {need}; start one that has"
            )
        self.workers, self.solvers = len(ready), len(solvers)
        resource = "GPU" if with_gpu else "CPU"
        known = self.client.scheduler_info(n_workers=-1)["workers"]
        declared = {address for address in known if resource in known[address]["resources"]}
        # Addresses are named only where they must be, since that shuts out workers that join later.
        if len(ready) < len(abilities):
            self._places[False] = {"workers": ready}
        if declared >= set(solvers):
            self._places[True] = {"resources": {resource: 1}}
        if len(solvers) < len(abilities) and declared != set(solvers):
            self._places[True]["workers"] = solvers

    def _start(self, task: Task) -> None:
        call = partial(perform, task.call, self.ticket)
        fetch = self._submitted(call, self._place(task) | {"priority": -task.rank})
        self._running[fetch] = task
        fetch.add_done_callback(self._arrived.put)

    def _wait(self) -> None:
        self.watch.check(self._place(next(iter(self._running.values()))))
        try:
            fetch = self._arrived.get(timeout=PAUSE)
        except Empty:
            return
        if self.watch.local:
            self.watch.local.deaths = 0
        if isinstance(answer := fetch.result(), Raised):
            raise answer.error
        self._finish(self._running.pop(fetch), answer)

    def _place(self, task: Task) -> dict[str, Any]:
        return self._places[task.stage.kind == "solving"]

    def _submitted(self, call: Callable[[], Any], options: dict[str, Any]) -> Fetch[Any]:
        future = self.client.submit(call, key=f"s2superf-{uuid.uuid4().hex}", retries=1, **options)
        loop = self.client.loop.asyncio_loop  # type: ignore[union-attr]
        return run_coroutine_threadsafe(_fetched(future), loop)


async def _fetched(future: Future) -> Any:
    """An answer travels on a connection of its own, which can break while the others hold."""
    for _ in range(FETCHES):
        try:
            return await future
        except KilledWorker:
            raise TransientError(
                "workers keep dying, perhaps for lack of memory; "
                "try fewer --workers or a smaller --tile-size"
            ) from None
        except OSError:
            if future.status == "error":  # the task's own
                raise
    raise CommClosedError


@contextmanager
def joined(
    address: str,
    compute: ComputeSettings,
    store: Store,
    folder: str,
    local: Processes | None = None,
) -> Iterator[Cluster]:
    ticket = Ticket(f"run-{uuid.uuid4().hex}", __version__, store.location, folder)
    store.write(f"{folder}/{ticket.run}", b"")
    with ExitStack() as stack:
        stack.callback(store.remove, f"{folder}/{ticket.run}")
        client = stack.enter_context(_connected(address, min(compute.cluster_wait, SCHEDULER_WAIT)))
        try:
            relay, said = Relay(client, store, folder, ticket.run), set()
            cluster = Cluster(client, ticket, Watch(client, compute.cluster_wait, local))

            def hear(event: tuple[float, str | float]) -> None:
                if not isinstance(message := event[1], str):
                    cluster.advanced += message
                    return
                if message in said:
                    return
                said.add(message)
                if message == WANTS_RELAY:
                    relay.start()
                    message = (
                        f"Some workers cannot write to {store.location}, so their files pass "
                        "through this process; a shared folder or bucket is faster"
                    )
                log.warning(message)

            client.subscribe_topic(ticket.run, hear)
            stack.callback(relay.stop)
            if local:
                cluster.use_own(local)
            else:
                cluster.find_fit_workers(compute.device)
            yield cluster
        except (CancelledError, CommClosedError, ClosedClientError):
            raise TransientError("lost the dask cluster; run the same command to resume") from None


def _connected(address: str, patience: float) -> Client:
    started, announced = time.monotonic(), False
    while True:
        try:
            return Client(address, timeout=5, set_as_default=False)
        except (OSError, ValueError) as error:
            if isinstance(error, ValueError) or time.monotonic() - started > patience:
                raise TransientError(
                    f"cannot reach the dask scheduler; check --scheduler ({error})"
                ) from None
        if not announced:
            log.info(f"Waiting up to {patience:g} s for the dask scheduler at {address}")
        announced = True
        time.sleep(1)
