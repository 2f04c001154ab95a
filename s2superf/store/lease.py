"""A lock that holds between machines: a file that its owner keeps rewriting.

File locks do not reach across object storage, nor across every NFS mount. No clocks are compared:
a lease is dead when someone has watched it stand still.
"""

import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from s2superf.core.errors import BusyError, S2SuperFError
from s2superf.store.files import HIDDEN, Store, json_bytes, read_json

log = logging.getLogger(__name__)

NAME = f"{HIDDEN}/lease"
BEAT = 5  # seconds between rewrites
DEAD = 45  # and without one, after which another machine takes over


class Lease:
    def __init__(self, store: Store, machine: str) -> None:
        """`machine` is the same for all runs that a local lock already keeps apart."""
        self.store, self.machine, self.owner = store, machine, uuid.uuid4().hex
        self._beats, self._ended = 0, threading.Event()

    @contextmanager
    def held(self) -> Iterator["Lease"]:
        self._acquire()
        beating = threading.Thread(target=self._keep, daemon=True)
        beating.start()
        try:
            yield self
        finally:
            self._ended.set()
            beating.join()
            with suppress(S2SuperFError, OSError):
                self.check()
                self.store.remove(NAME)

    def check(self) -> None:
        """A run that was suspended may have been taken for dead, by one that is over by now."""
        if read_json(self.store, NAME).get("owner") != self.owner:
            raise BusyError.at(self.store.location)

    def _acquire(self) -> None:
        if self.store.create(NAME, self._content()):
            return
        seen = self.store.read(NAME)
        if seen is not None and read_json(self.store, NAME).get("machine") != self.machine:
            log.info(f"Waiting up to {DEAD} s to see whether another machine's run is still alive")
            deadline = time.monotonic() + DEAD
            while time.monotonic() < deadline and (now := self.store.read(NAME)) is not None:
                if now != seen:
                    raise BusyError.at(self.store.location)
                time.sleep(BEAT / 10)
            # Others may have watched too. The last to write wins, and the rest then see that.
            self.store.write(NAME, self._content())
            time.sleep(BEAT / 2)
            self.check()
        self.store.write(NAME, self._content())

    def _keep(self) -> None:
        while not self._ended.wait(BEAT):
            with suppress(S2SuperFError, OSError):
                self.check()
                self.store.write(NAME, self._content())

    def _content(self) -> bytes:
        self._beats += 1
        return json_bytes({"machine": self.machine, "owner": self.owner, "beat": self._beats})
