"""Stages of tasks, each of which starts as soon as what it needs is there.

Only the client waits. It does so for one stage at a time, and the others go on meanwhile.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, TypeVar

from s2superf.store.work import Work

Order = TypeVar("Order")
Answer = TypeVar("Answer")
Kind = Literal["reading", "calibrating", "solving", "other"]


@dataclass(eq=False)
class Stage:
    title: str = ""
    kind: Kind = "other"
    at_once: int | None = None
    total: int = 0  # tasks
    done: int = 0
    running: int = 0
    ready: deque["Task"] = field(default_factory=deque)


@dataclass(eq=False)
class Task:
    stage: Stage
    call: Callable[[Work], Any]
    then: Callable[[Any], object]
    rank: int
    lacking: int  # how many tasks it waits for
    gives: Collection[Hashable]
    waiting: list["Task"] = field(default_factory=list)  # for this one


class Engine(ABC):
    def __init__(self, device: str, workers: int, solvers: int) -> None:
        """`solvers` take the solving tasks, on the `device`, and `workers` the others."""
        self.device, self.workers, self.solvers = device, workers, solvers
        self.advanced = 0.0  # tasks, as far as they tell `Work.advance` of their progress
        self._givers: dict[Hashable, Task] = {}  # the last of each thing, while it is unfinished

    def add(
        self,
        stage: Stage,
        task: Callable[[Order, Work], Answer],
        order: Order,
        then: Callable[[Answer], object] = lambda answer: None,
        *,
        needs: Iterable[Hashable] = (),
        gives: Collection[Hashable] = (),
        rank: int = 0,
    ) -> None:
        """It starts after the earlier tasks that give what it `needs`, and before higher ranks.

        The client calls `then` with the answer, while it waits for this stage or another.
        """
        awaited = {self._givers[key] for key in needs if key in self._givers}
        own = Task(stage, partial(task, order), then, rank, len(awaited), gives)
        for giver in awaited:
            giver.waiting.append(own)
        self._givers |= dict.fromkeys(gives, own)
        stage.total += 1
        self._offer(own)

    def following(self, stage: Stage) -> Iterator[None]:
        """Yields at each piece of news, until the stage is done. The first failure is raised."""
        while stage.done < stage.total:
            self._wait()
            yield

    def map(
        self,
        task: Callable[[Order, Work], Answer],
        orders: Sequence[Order],
        kind: Kind = "other",
        at_once: int | None = None,
    ) -> Iterator[tuple[int, Answer]]:
        """Each order's position and answer, as they finish."""
        stage, answers = Stage(kind=kind, at_once=at_once), dict[int, Answer]()
        for position, order in enumerate(orders):
            self.add(stage, task, order, partial(answers.__setitem__, position))
        for _ in self.following(stage):
            while answers:
                yield answers.popitem()

    @abstractmethod
    def _start(self, task: Task) -> None: ...

    @abstractmethod
    def _wait(self) -> None:
        """For the next piece of news, if any comes. An answer goes to `_finish`."""

    def _finish(self, task: Task, answer: Any) -> None:
        task.stage.running -= 1
        task.stage.done += 1
        for key in task.gives:
            if self._givers.get(key) is task:
                del self._givers[key]
        self._start_ready(task.stage)
        task.then(answer)
        for waiting in task.waiting:
            waiting.lacking -= 1
            self._offer(waiting)

    def _offer(self, task: Task) -> None:
        if not task.lacking:
            task.stage.ready.append(task)
            self._start_ready(task.stage)

    def _start_ready(self, stage: Stage) -> None:
        while stage.ready and stage.running != stage.at_once:
            stage.running += 1
            self._start(stage.ready.popleft())
