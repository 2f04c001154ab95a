"""Planetary Computer's access tokens. Its service throttles, so a process asks once for each."""

import datetime as dt
import os
import threading
from urllib.parse import urlsplit

import requests
from urllib3.util import Retry

from s2superf.core.errors import TransientError

MARGIN = dt.timedelta(minutes=5)  # before its end, a token is renewed

_lock = threading.Lock()
_tokens: dict[str, tuple[str, dt.datetime]] = {}  # by the address that gave it


def token_for(href: str, service: str, retry: Retry, timeout: float) -> str:
    parts = urlsplit(href)
    account, container = parts.netloc.split(".")[0], parts.path.split("/")[1]
    address = f"{os.environ.get('PC_SDK_SAS_URL', service)}/{account}/{container}"
    with _lock:
        if address not in _tokens or _tokens[address][1] < dt.datetime.now(dt.UTC) + MARGIN:
            try:
                with requests.Session() as session:
                    session.mount(address, requests.adapters.HTTPAdapter(max_retries=retry))
                    answer = session.get(address, timeout=timeout)
                answer.raise_for_status()
                grant = answer.json()
            except requests.RequestException as error:
                raise TransientError(f"got no access token; try again later ({error})") from None
            _tokens[address] = grant["token"], dt.datetime.fromisoformat(grant["msft:expiry"])
        return _tokens[address][0]


def forget(token: str) -> None:
    """It was refused."""
    with _lock:
        for address in [address for address, (held, _) in _tokens.items() if held == token]:
            del _tokens[address]
