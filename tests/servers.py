"""Loopback servers: files by range request, a real STAC API, S3, and the faults between them."""

import datetime as dt
import json
import re
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pystac
import requests
from support import free_port, listening, started, wait_for

# Faults, beside status codes.
DROP = "drop"  # promise a body, then close the connection
CUT = "cut"  # send most of a large one
STALL = "stall"  # send nothing, and keep it open
SLOW = "slow"  # send it over a second, without a long pause
WHOLE = "whole"  # ignore the range
PAGE = "page"  # a maintenance page, with status 200
THROTTLED = "throttled"  # as Earth Search does it


class Gateway(ThreadingHTTPServer):
    """Serves /files/ from a folder, /sas/ tokens, and anything else from the API behind it."""

    daemon_threads, request_queue_size = True, 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.url = Path(folder), f"http://127.0.0.1:{self.server_port}"
        self.api = None
        self.landing_id, self.retry_after = None, "0"
        self.fault = lambda request: None  # returns a status, DROP or None
        self.token_uses = None  # if set, files need a token, which expires after so many requests
        self.tokens = {}
        self.served = []  # (path, bytes, first byte)
        self.latency = self.most_at_once = 0  # seconds before each answer; requests seen to wait
        self.waiting = set()

    def href(self, path):
        return f"{self.url}/files/{Path(path).relative_to(self.folder)}"

    def handle_error(self, request, client_address):
        pass  # clients that hang up


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        server, parts = self.server, urlsplit(self.path)
        self.body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        server.waiting.add(self)
        time.sleep(server.latency)
        server.most_at_once = max(server.most_at_once, len(server.waiting))
        server.waiting.remove(self)
        fault = self.fault = server.fault(self)
        if fault in (DROP, STALL):
            self.send(200, b"", length=1000)
            time.sleep(5 * (fault == STALL))
        elif fault and isinstance(fault, int):
            self.send(fault, b"{}", {"Retry-After": server.retry_after})
        elif fault == PAGE:
            self.send(200, b"<!DOCTYPE html><p>Back soon", {"Content-Type": "text/html"})
        elif fault == THROTTLED:
            self.send(403, b'{"message":"Forbidden"}')
        elif parts.path.startswith("/sas/"):
            token = f"sig=SECRET{len(server.tokens)}"
            server.tokens[token] = server.token_uses
            expiry = dt.datetime.now(dt.UTC) + dt.timedelta(minutes=45)
            self.send(200, json.dumps({"token": token, "msft:expiry": f"{expiry:%FT%TZ}"}).encode())
        elif parts.path.startswith("/files/"):
            self.file(server.folder / unquote(parts.path.removeprefix("/files/")), parts.query)
        else:
            headers = {"Content-Type": "application/json"}
            reply = requests.request(
                self.command, server.api + self.path, data=self.body, headers=headers
            )
            content = reply.content.replace(server.api.encode(), server.url.encode())
            if parts.path == "/" and server.landing_id:
                content = json.dumps(json.loads(content) | {"id": server.landing_id}).encode()
            self.send(reply.status_code, content, headers)

    do_GET = do_HEAD = do_POST = answer

    def file(self, path, token):
        if self.server.token_uses is not None:
            if self.server.tokens.get(token, 0) <= 0:
                return self.send(403, b"expired")
            self.server.tokens[token] -= 1
        if not path.is_file():
            return self.send(404, b"")
        size, wanted = (
            path.stat().st_size,
            re.match(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")),
        )
        wanted = None if self.fault == WHOLE else wanted
        first, last = (int(wanted[1]), min(int(wanted[2]), size - 1)) if wanted else (0, size - 1)
        with path.open("rb") as file:
            file.seek(first)
            content = b"" if self.command == "HEAD" else file.read(last + 1 - first)
        if self.fault == CUT and len(content) > 500_000:
            content = content[:-200_000]
        self.server.served.append((path, len(content), first))
        headers = {"Accept-Ranges": "bytes"} | (
            {"Content-Range": f"bytes {first}-{last}/{size}"} if wanted else {}
        )
        return self.send(206 if wanted else 200, content, headers, last + 1 - first)

    def send(self, status, content, headers=None, length=None):
        self.send_response(status)
        for name, value in {"Content-Length": length or len(content), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.fault == SLOW:
            for part in range(20):
                self.wfile.write(
                    content[part * len(content) // 20 : (part + 1) * len(content) // 20]
                )
                time.sleep(0.05)
        elif self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@contextmanager
def gateway(folder):
    server = Gateway(folder)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def first_times(count, fault, when=lambda request: True):
    seen = Counter()

    def inject(request):
        key = (request.command, request.path, request.body, request.headers.get("Range"))
        seen[key] += 1
        return fault if when(request) and seen[key] <= count else None

    return inject


def served(items, server):
    """Copies of the items, with their assets behind the gateway."""
    copies = [item.clone() for item in items]
    for item in copies:
        for asset in item.assets.values():
            asset.href = server.href(asset.get_absolute_href())
    return copies


@contextmanager
def stac_api(items, server, folder, collection_id="sentinel-2-l2a"):
    """`rustac serve` behind the gateway."""
    collection = pystac.Collection(collection_id, "Simulated.", pystac.Extent.from_items(items))
    features = [
        item.to_dict(False, False) | {"collection": collection_id, "links": []} for item in items
    ]
    (folder / "collection.json").write_text(
        json.dumps(collection.to_dict(False, False) | {"links": []})
    )
    (folder / "items.json").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    port = free_port()
    rustac = Path(sys.executable).with_name("rustac")
    with started(
        rustac, "serve", f"--addr=127.0.0.1:{port}", "collection.json", "items.json", cwd=folder
    ):
        wait_for(lambda: listening(port))
        server.api = f"http://127.0.0.1:{port}"
        yield server.url


@contextmanager
def s3_server():
    """The environment that points our reads and fsspec at moto's server."""
    port = free_port()
    with started(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port):
        wait_for(lambda: listening(port))
        yield {
            "AWS_ACCESS_KEY_ID": "test-key",
            "AWS_SECRET_ACCESS_KEY": "test-SECRET",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_S3_ENDPOINT": f"127.0.0.1:{port}",
            "AWS_HTTPS": "NO",
        }
