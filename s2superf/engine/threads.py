"""Small jobs run in this process, which spares them the start of a cluster."""

from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from importlib import import_module
from queue import SimpleQueue
from typing import Self

from s2superf.engine.base import Engine, Task
from s2superf.store.work import Work


class Threads(Engine):
    def __init__(self, work: Work, device: str, workers: int) -> None:
        super().__init__(device, workers, workers if device == "cpu" else 1)
        self._work, self._closed = replace(work, advance=self._told), False
        self._pool = ThreadPoolExecutor(workers)
        self._solving = self._pool if device == "cpu" else ThreadPoolExecutor(1)
        self._news = SimpleQueue[Callable[[], None]]()
        # Imported while the first pixels are read. Tasks lower this, which is not ours to keep.
        self._torch_threads = self._pool.submit(lambda: import_module("torch").get_num_threads())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._closed = True
        for pool in (self._pool, self._solving):
            pool.shutdown(wait=False, cancel_futures=True)
        for pool in (self._pool, self._solving):
            pool.shutdown()
        if not (self._torch_threads.cancelled() or self._torch_threads.exception()):
            import_module("torch").set_num_threads(self._torch_threads.result())

    def _start(self, task: Task) -> None:
        if task.stage.kind == "reading":  # has threads of its own, and here Ctrl-C can break it off
            self._news.put(lambda: self._finish(task, task.call(self._work)))
            return
        if task.stage.kind != "other":
            self._torch_threads.result()
        pool = self._solving if task.stage.kind == "solving" else self._pool
        pool.submit(task.call, self._work).add_done_callback(
            lambda future: self._news.put(lambda: self._finish(task, future.result()))
        )

    def _wait(self) -> None:
        self._news.get()()

    def _told(self, share: float) -> None:
        """A long task calls this at every step, and so ends soon after Ctrl-C."""
        if self._closed:
            raise CancelledError
        if share:
            self._news.put(partial(self._advance, share))

    def _advance(self, share: float) -> None:
        self.advanced += share
