"""Requests spread evenly, so that a provider's quota holds over any minute."""

import threading
import time
from functools import cache

from s2superf.sources.providers import Provider

HEADROOM = 0.9  # of the quota


class Pace:
    """One process's turns. They are never saved up, so the next worker needs to know nothing."""

    def __init__(self, provider: Provider) -> None:
        self._provider, self._lock, self._next = provider, threading.Lock(), 0.0

    def turn(self, connections: int) -> float:
        """Seconds until the next request. A task has its connections' share of the quota."""
        quota, share = self._provider.requests_per_minute, connections / self._provider.connections
        if quota is None:
            return 0.0
        with self._lock:
            now = time.monotonic()
            start = max(self._next, now)
            self._next = start + 60 / (HEADROOM * quota * min(share, 1))
        return start - now


@cache
def pace_of(provider: Provider) -> Pace:
    return Pace(provider)
