"""The slow way to the store, for workers that share no disk or keys with the client.

Requests and files travel through dask's queues, and the client carries them out.
"""

import pickle
import threading
import uuid
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import Any

from distributed import Client, Queue

from s2superf.core.errors import TransientError, as_failure
from s2superf.store.files import Store
from s2superf.store.local import temporary_folder, write_failures

PIECE = 1 << 25  # bytes of a large file per request
PATIENCE = 600  # seconds; the client may have been killed


class RelayedFiles:
    def __init__(self, run: str) -> None:
        self.run = run

    def read(self, name: str) -> bytes | None:
        content: bytes | None = self._asked("read", name)
        return content

    def exists(self, name: str) -> bool:
        return bool(self._asked("exists", name))

    def digest(self, name: str) -> str | None:
        found: str | None = self._asked("digest", name)
        return found

    def write(self, name: str, content: bytes) -> None:
        self._asked("write", name, content)

    def remove(self, name: str) -> None:
        self._asked("remove", name)

    def put(self, path: Path, name: str) -> None:
        upload = uuid.uuid4().hex
        with path.open("rb") as file:
            while piece := file.read(PIECE):
                self._asked("append", upload, piece)
        self._asked("put", upload, name)
        path.unlink()

    def scratch(self, near: str) -> AbstractContextManager[Path]:
        return temporary_folder()

    def _asked(self, *request: str | bytes) -> Any:
        requests, answers = Queue(self.run), Queue(f"{self.run}-{uuid.uuid4().hex}")
        try:
            requests.put((answers.name, *request))
            answer = pickle.loads(answers.get(timeout=PATIENCE))
        except TimeoutError:
            raise TransientError("a worker got no answer from the client") from None
        finally:
            requests.close()
            answers.close()
        if isinstance(answer, Exception):
            raise answer
        return answer


class Relay(threading.Thread):
    """The client's end. It is started when a worker first asks for it."""

    def __init__(self, client: Client, store: Store, folder: str, run: str) -> None:
        super().__init__(daemon=True)
        self.client, self.store, self.folder, self.topic = client, store, folder, run

    def run(self) -> None:
        # It ends with the client, whose failures the main thread reports.
        with suppress(BaseException), ExitStack() as stack:
            uploads = stack.enter_context(self.store.scratch(self.folder))
            requests = Queue(self.topic, self.client)
            while request := requests.get():
                try:
                    answer = self._done(uploads, *request[1:])
                except Exception as error:
                    answer = as_failure(error)
                answers = Queue(request[0], self.client)
                answers.put(pickle.dumps(answer))
                answers.close()
            requests.close()

    def stop(self) -> None:
        if self.is_alive() and self.client.status == "running":
            with suppress(Exception):
                requests = Queue(self.topic, self.client)
                requests.put(None, timeout=5)
                requests.close()
            self.join(5)

    def _done(self, uploads: Path, action: str, name: str, *rest: Any) -> Any:
        if action == "append":
            with write_failures(uploads), (uploads / name).open("ab") as file:
                return file.write(rest[0])
        return getattr(self.store, action)(uploads / name if action == "put" else name, *rest)
