"""A field from full-size JPEG 2000 files with no tile index, under Copernicus's quota.

usage: quota.py [DATES]
The files are simulated, and a server on loopback plays the bucket: it answers 429 to each request
past 2,000 in a minute. It takes a minute to write the files, and then what the quota allows.
"""

import datetime as dt
import os
import sys
import tempfile
import threading
import time
from bisect import bisect
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pystac
import rasterio
import shapely

import s2superf
from s2superf.core.bands import FINE
from s2superf.core.counts import to_counts
from s2superf.core.geometry import LONLAT, projected
from s2superf.core.grid import Box
from s2superf.simulate.ground import draw_ground
from s2superf.simulate.stac import CORNER, EPSG, write_catalog

QUOTA, SIDE, VEGETATION = 2000, 10980, 4
GRANULE = Box(0, 0, SIDE, SIDE).moved(*CORNER)
FIELD = Box(5600, 5600, 5630, 5630).moved(*CORNER)  # in the middle, so half of all tiles precede it


def write(path, numbers, block):
    grid = GRANULE.geobox(EPSG).zoom_to(numbers.shape)
    place = {"crs": f"EPSG:{EPSG}", "transform": grid.transform, "dtype": numbers.dtype}
    options = {"quality": 100, "reversible": True, "blockxsize": block, "blockysize": block}
    with rasterio.open(path, "w", "JP2OpenJPEG", *numbers.shape, 1, **place, **options) as file:
        file.write(numbers, 1)


def item_of(date):
    when = dt.datetime(2025, 3, 1, 10, 30, tzinfo=dt.UTC) + dt.timedelta(days=5 * date)
    grid = GRANULE.geobox(EPSG)
    stated = {"proj:code": f"EPSG:{EPSG}", "proj:shape": [SIDE] * 2, "processing:version": "05.11"}
    outline = projected(GRANULE.outline, EPSG, LONLAT)
    item = pystac.Item(
        f"{when:%Y%m%d}", shapely.geometry.mapping(outline), outline.bounds, when, {}
    )
    item.properties |= stated | {"proj:transform": list(grid.transform)[:6]}
    for name in (*FINE, "scl"):
        item.assets[name] = pystac.Asset(f"s3://eodata/{item.id}/{name}.jp2")
    return item


class Bucket(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        times, path = self.server.times, self.server.folder / Path(self.path).name
        times.append(time.monotonic())
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        refused = len(times) - bisect(times, times[-1] - 60) > QUOTA
        with path.open("rb") as file:
            file.seek(first)
            content = b"" if refused else file.read(last + 1 - first)
        self.server.sizes.append(len(content))
        self.send_response(429 if refused else 206)
        self.send_header("Content-Range", f"bytes {first}-{last}/{path.stat().st_size}")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


def main(folder, dates):
    ground, rng = (
        draw_ground(1830, 1830, seed=1).reflectance[:4, 2::5, 2::5],
        np.random.default_rng(0),
    )
    for name, band in zip(FINE, ground, strict=True):
        numbers = np.tile(to_counts(band), (30, 30))
        write(folder / f"{name}.jp2", numbers + rng.integers(0, 64, numbers.shape, np.uint16), 1024)
    classes = np.tile(VEGETATION + (ground[0] > np.median(ground[0])), (15, 15)).astype(np.uint8)
    write(folder / "scl.jp2", classes, 640)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Bucket)
    server.folder, server.times, server.sizes = folder, [], []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.environ |= dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "none")
    os.environ["AWS_S3_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
    start = time.monotonic()
    result = s2superf.superresolve(
        aoi=FIELD.outline,
        aoi_crs=f"EPSG:{EPSG}",
        catalog=write_catalog(folder, list(map(item_of, range(dates)))),
        months=12,
        end="2026-02-28",
        output=folder / "out",
        cache_gb=0,
    )
    most = max(bisect(server.times, at + 60) - n for n, at in enumerate(server.times))
    print(
        f"{dates} dates, red {(folder / 'red.jp2').stat().st_size / 1e6:.0f} MB: exit "
        f"{result.exit_code} after {time.monotonic() - start:.0f} s; {len(server.sizes)} requests, "
        f"at most {most} a minute, {server.sizes.count(0)} refused; "
        f"{sum(server.sizes) / 1e6:.0f} MB"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 36)
