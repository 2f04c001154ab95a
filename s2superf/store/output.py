"""Opening an output, and keeping other runs out of it."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from s2superf.errors import BusyError, UsageError
from s2superf.store.files import Store
from s2superf.store.local import LocalStore, write_failures
from s2superf.store.remote import RemoteStore


def open_store(output: str) -> Store:
    output = output.removeprefix("file://")
    return RemoteStore(output) if "://" in output else LocalStore(output)


@contextmanager
def locked(store: Store) -> Iterator[None]:
    """The operating system releases the lock when a run is killed."""
    with write_failures(store.lock_path):
        try:
            store.lock_path.parent.mkdir(parents=True, exist_ok=True)
            lock = FileLock(store.lock_path).acquire(timeout=0)
        except Timeout:
            raise BusyError(
                f"another run is writing to {store.location}; "
                "wait for it, or choose another --output"
            ) from None
        except (PermissionError, FileExistsError, NotADirectoryError) as error:
            raise UsageError(
                f"cannot write to {store.location}; choose another --output ({error})"
            ) from None
    with lock:
        store.recover()
        yield
