"""Small jobs run in this process, which spares them the start of a cluster."""

import importlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack

from s2superf.engine.base import Answer, Kind, Order
from s2superf.store.work import Work


class Threads:
    def __init__(self, work: Work, device: str, workers: int) -> None:
        self.work, self.device, self.workers = work, device, workers

    def map(
        self,
        task: Callable[[Order, Work], Answer],
        orders: Sequence[Order],
        kind: Kind = "other",
        at_once: int | None = None,
    ) -> Iterator[tuple[int, Answer]]:
        with ExitStack() as stack:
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
