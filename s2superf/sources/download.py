"""Byte ranges from web servers and buckets: keys, tokens, limits, stalls and retries."""

import logging
import os
import re
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Self

import requests
from urllib3.exceptions import HTTPError
from urllib3.util import Retry

from s2superf.core.errors import S2SuperFError, TransientError, UsageError
from s2superf.core.fingerprint import fingerprint
from s2superf.sources.pace import pace_of
from s2superf.sources.providers import Provider
from s2superf.sources.tokens import forget, token_for
from s2superf.store.cache import Cache
from s2superf.store.local import state_of

log = logging.getLogger(__name__)

RETRY = Retry(
    total=4, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504), allowed_methods=None
)
WAITS = (0.5, 2, 4, 8)  # seconds before each further attempt
THROTTLED_WAITS = (1, 2, 4, 8, 15, 30, 30, 60)  # which outlast a quota by the minute, twice
LASTING_ATTEMPTS = 3  # even "not found" and "forbidden" are sometimes passing
STALL = 15  # seconds without a byte
LONGEST_WAIT = 60  # that a server may ask for
UNTRUSTED = "its certificate is not trusted; name your company's bundle in REQUESTS_CA_BUNDLE"
PIECE = 1 << 16
LARGEST_WHOLE_FILE = 1 << 29  # from a server that ignores ranges


class UnreadableError(S2SuperFError):
    """An asset is missing, forbidden or corrupt, so waiting will not help."""

    @classmethod
    def of(cls, label: str, reason: object) -> Self:
        return cls(
            f"cannot read {label} ({reason}); "
            "check it, or leave the scene out with --skip-unreadable"
        )


@dataclass(frozen=True)
class Address:
    label: str  # names the file in messages
    href: str = field(repr=False)  # may hold a token
    provider: Provider
    charges: bool  # the requester pays for reading it

    @property
    def remote(self) -> bool:
        return self.href.startswith(("http://", "https://", "s3://"))

    def identity(self, version: str = "") -> str:
        """Changes when the file does: on this machine by itself, and elsewhere by its `version`."""
        if self.remote:  # its query may be a token that changes
            return fingerprint(self.label, self.href.partition("?")[0], version)
        return fingerprint(self.label, state_of(Path(self.href.removeprefix("file://"))), version)


class Received(NamedTuple):
    start: int
    content: bytes
    size: int  # of the whole file


class _Refusal(Exception):
    def __init__(self, status: int, retry_after: str = "") -> None:
        super().__init__(f"HTTP {status}")
        self.status = status
        self.lasting = status < 500 and status not in (408, 429)
        self.wait = min(int(retry_after), LONGEST_WAIT) if retry_after.isdecimal() else 0


class _WebPageError(OSError):
    """Servers under maintenance send one in place of every file."""


def has_keys() -> bool:
    pair = os.environ.get("AWS_ACCESS_KEY_ID") and os.environ.get("AWS_SECRET_ACCESS_KEY")
    return bool(pair or os.environ.get("AWS_PROFILE"))


class Downloads:
    """Shared by one task's threads. At most `connections` requests are in flight."""

    def __init__(self, cache: Cache, connections: int) -> None:
        self.cache, self.connections = cache, connections
        self._slots, self._lock = threading.Semaphore(connections), threading.Lock()
        self._cancelled, self._fetched, self._stalled = threading.Event(), False, False
        self._web = requests.Session()
        for scheme in ("http://", "https://"):
            self._web.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=connections))
        self._buckets: dict[tuple[str | None, bool], Any] = {}
        self._asking = threading.Lock()

    def cancel(self) -> None:
        """Make the requests in flight, and all later ones, fail soon."""
        self._cancelled.set()

    def close(self) -> None:
        """An idle connection counts against a provider's limit too."""
        for client in (self._web, *self._buckets.values()):
            client.close()
        if self._fetched:
            self.cache.trim()

    def fetch(
        self, address: Address, start: int, stop: int, may_be_absent: bool = False
    ) -> Received:
        """At least the byte `start`: a transfer that breaks off gives what had arrived.

        A file that `may_be_absent`, and is, raises FileNotFoundError at once.
        """
        self._fetched = True
        waits, throttled_waits = iter(WAITS), iter(THROTTLED_WAITS)
        for attempt in count(1):
            try:
                with self._slots:
                    self._cancelled.wait(pace_of(address.provider).turn(self.connections))
                    return self._attempt(address, start, stop)
            except _Refusal as refusal:
                if may_be_absent and refusal.status == 404:
                    raise FileNotFoundError(address.label) from None
                if refusal.lasting and attempt >= LASTING_ATTEMPTS:
                    raise UnreadableError.of(address.label, refusal) from None
                wait = next(throttled_waits if refusal.status == 429 else waits, None)
                reason, wait = str(refusal), wait and max(wait, refusal.wait)
            except (OSError, HTTPError) as error:
                reason, wait = self._reason(error, address), next(waits, None)
            if wait is None:
                break
            self._cancelled.wait(wait)
        raise TransientError(f"reading {address.label} keeps failing; try again later ({reason})")

    def _reason(self, error: Exception, address: Address) -> str:
        """Not the error's own text, which may hold the address and its token."""
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise UsageError(f"cannot read {address.label}: {UNTRUSTED}") from None
        if isinstance(error, _WebPageError):
            return "its server sends a web page instead"
        if not re.search("timed out|timeout", str(error), re.IGNORECASE):
            return f"the connection failed: {type(error).__name__}"
        if not self._stalled:
            self._stalled = True
            log.warning(f"No byte of {address.label} has come for {STALL} s; trying again")
        return f"it stalls for over {STALL} s"

    def _attempt(self, address: Address, start: int, stop: int) -> Received:
        self._stop_if_cancelled()
        opened = self._from_bucket if address.href.startswith("s3://") else self._from_web
        received = bytearray()
        with opened(address, f"bytes={start}-{stop - 1}") as (content_range, pieces):
            stated = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", content_range)
            try:
                for piece in pieces:
                    received += piece
                    self._stop_if_cancelled()
                    if len(received) > max(LARGEST_WHOLE_FILE, stop - start):
                        raise UnreadableError.of(address.label, "its server gives no byte ranges")
            except (OSError, HTTPError):
                if not (stated and received):
                    raise
        first, size = map(int, stated.groups()) if stated else (0, len(received))
        if not first <= start < first + len(received):
            raise _Refusal(416)
        return Received(first, bytes(received), size)

    def _stop_if_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise TransientError("the download was cancelled")

    @contextmanager
    def _from_web(self, address: Address, wanted: str) -> Iterator[tuple[str, Iterator[bytes]]]:
        href, token = address.href, None
        if address.provider.token_url:
            with self._asking:  # so that the others end with the first that fails
                self._stop_if_cancelled()
                token = token_for(href, address.provider.token_url, RETRY, STALL)
            href = f"{href.partition('?')[0]}?{token}"
        headers = {"Range": wanted, "Accept-Encoding": "identity"}
        with self._web.get(href, headers=headers, stream=True, timeout=STALL) as answer:
            if not answer.ok:
                if token and answer.status_code in (401, 403):
                    forget(token)
                raise _Refusal(answer.status_code, answer.headers.get("Retry-After", ""))
            if answer.status_code == 200 and "html" in answer.headers.get("Content-Type", ""):
                raise _WebPageError
            yield answer.headers.get("Content-Range", ""), answer.iter_content(PIECE)

    @contextmanager
    def _from_bucket(self, address: Address, wanted: str) -> Iterator[tuple[str, Iterator[bytes]]]:
        from botocore.exceptions import BotoCoreError, ClientError

        bucket, _, key = address.href.removeprefix("s3://").partition("/")
        payer = {"RequestPayer": "requester"} if address.charges else {}

        def pieces(body: Any) -> Iterator[bytes]:
            try:
                yield from body.iter_chunks(PIECE)
            except BotoCoreError as error:
                raise ConnectionError(str(error)) from None

        try:
            client = self._bucket_client(address)
            answer = client.get_object(Bucket=bucket, Key=key, Range=wanted, **payer)
        except ClientError as error:
            about = error.response["ResponseMetadata"]
            slow_down = error.response.get("Error", {}).get("Code") == "SlowDown"  # S3's own 429
            status = 429 if slow_down else about["HTTPStatusCode"]
            raise _Refusal(status, about.get("HTTPHeaders", {}).get("retry-after", "")) from None
        except BotoCoreError as error:
            if re.search("Credential|Profile|Param", type(error).__name__):
                raise UnreadableError.of(address.label, error) from None
            raise ConnectionError(str(error)) from None
        with closing(answer["Body"]) as body:
            yield answer.get("ContentRange", ""), pieces(body)

    def _bucket_client(self, address: Address) -> Any:
        """It takes the keys from this process's environment, so they never pass through dask."""
        import botocore.config
        import botocore.session

        endpoint = os.environ.get("AWS_S3_ENDPOINT", address.provider.s3_endpoint)
        if endpoint and "://" not in endpoint:
            secure = os.environ.get("AWS_HTTPS", "YES").upper() not in ("NO", "FALSE", "OFF")
            endpoint = f"http{'s' * secure}://{endpoint}"
        signed = has_keys() or address.charges
        with self._lock:
            if (endpoint, signed) not in self._buckets:
                config = botocore.config.Config(
                    signature_version=None if signed else botocore.UNSIGNED,
                    connect_timeout=STALL,
                    read_timeout=STALL,
                    retries={"total_max_attempts": 1},
                    max_pool_connections=self.connections,
                    s3={"addressing_style": "path" if endpoint else "auto"},
                    ignore_configured_endpoint_urls=True,  # AWS_ENDPOINT_URL is the output's
                )
                self._buckets[endpoint, signed] = botocore.session.Session().create_client(
                    "s3", endpoint_url=endpoint, config=config
                )
            return self._buckets[endpoint, signed]
