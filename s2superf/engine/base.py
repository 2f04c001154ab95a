"""What the stages ask of whatever runs their tasks."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, Protocol, TypeVar

from s2superf.store.work import Work

Order = TypeVar("Order")
Answer = TypeVar("Answer")
Kind = Literal["reading", "solving", "other"]


class Engine(Protocol):
    device: str  # on which solving tasks run
    workers: int  # at the start

    def map(
        self,
        task: Callable[[Order, Work], Answer],
        orders: Sequence[Order],
        kind: Kind = "other",
        at_once: int | None = None,
    ) -> Iterator[tuple[int, Answer]]:
        """Each order's position and answer, as they finish. The first failure is raised."""
