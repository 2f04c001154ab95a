"""Small jobs run in this process, which spares them the start of a cluster."""

import importlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack

from s2superf.engine.base import Answer, Kind, Order
from s2superf.engine.machine import keep_freed_memory
from s2superf.store.work import Work


class Threads:
    def __init__(self, work: Work, device: str, workers: int) -> None:
        self.work, self.device, self.workers = work, device, workers
        keep_freed_memory()

    def map(
        self,
        task: Callable[[Order, Work], Answer],
        orders: Sequence[Order],
        kind: Kind = "other",
        at_once: int | None = None,
    ) -> Iterator[tuple[int, Answer]]:
        with ExitStack() as stack:
            # Libraries silence their own warnings in ways that are not safe from several threads.
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            if kind == "reading":  # has threads of its own, and here Ctrl-C can break it off
                meanwhile = stack.enter_context(ThreadPoolExecutor(1))
                meanwhile.submit(importlib.import_module, "torch")
                yield from enumerate(task(order, self.work) for order in orders)
                return
            if kind == "solving" and orders:
                import torch

                stack.callback(torch.set_num_threads, torch.get_num_threads())
            one_gpu = kind == "solving" and self.device == "cuda"
            pool = ThreadPoolExecutor(1 if one_gpu else min(self.workers, at_once or self.workers))
            stack.callback(pool.shutdown, cancel_futures=True)
            futures = {pool.submit(task, order, self.work): n for n, order in enumerate(orders)}
            for future in as_completed(futures):
                yield futures[future], future.result()
