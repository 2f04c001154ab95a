"""Opening an output, and keeping other runs out of it."""

import errno
import socket
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from filelock import FileLock, Timeout

from s2superf.core.errors import BusyError, UsageError
from s2superf.core.fingerprint import fingerprint
from s2superf.store.files import Store
from s2superf.store.lease import Lease
from s2superf.store.local import LocalStore, write_failures
from s2superf.store.remote import RemoteStore

NO_LOCKS = (None, errno.ENOLCK, errno.ENOTSUP, errno.ENOSYS)


def open_store(output: str) -> Store:
    output = output.removeprefix("file://")
    return RemoteStore(output) if "://" in output else LocalStore(output)


@contextmanager
def locked(store: Store) -> Iterator[Lease]:
    """On this machine by a file lock, which a killed run gives up at once, and by a lease too."""
    with ExitStack() as stack:
        with write_failures(store.lock_path):
            try:
                store.lock_path.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(store.lock_path).acquire(timeout=0))
                machine = fingerprint(
                    socket.gethostname(), store.lock_path, store.lock_path.stat().st_dev
                )
            except Timeout:
                raise BusyError.at(store.location) from None
            except (PermissionError, FileExistsError, NotADirectoryError) as error:
                raise UsageError(
                    f"cannot write to {store.location}; choose another --output ({error})"
                ) from None
            except (NotImplementedError, OSError) as error:
                if getattr(error, "errno", None) not in NO_LOCKS:
                    raise
                machine = uuid.uuid4().hex  # a file system without locks: the lease must do alone
        lease = stack.enter_context(Lease(store, machine).held())
        store.recover()
        yield lease
