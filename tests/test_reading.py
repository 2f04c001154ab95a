"""Byte ranges over real HTTP: how many at once, none twice, stalls, and the cache."""

import datetime as dt
import threading
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import rasterio.shutil
from servers import CUT, DROP, SLOW, STALL, WHOLE, first_times, gateway, served
from support import END, area, cli

from s2superf.core.bands import FINE
from s2superf.core.errors import TransientError, redacted
from s2superf.core.grid import Box
from s2superf.simulate.stac import CORNER, write_catalog, write_scene
from s2superf.sources import download, providers
from s2superf.sources.download import UnreadableError
from s2superf.sources.pixels import open_reader
from s2superf.sources.stac.items import parse_scene
from s2superf.store.cache import LAYOUT, Cache

BOX = Box(0, 0, 1100, 1100).moved(*CORNER)  # of four blocks


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("large"), np.random.default_rng(0)
    counts = rng.integers(1500, 1600, (4, *BOX.shape), np.uint16)
    time = dt.datetime(2025, 8, 1, tzinfo=dt.UTC)
    return folder, write_scene(folder, "a", time, dict(zip(FINE, counts, strict=True)), BOX), counts


@pytest.fixture
def server(large):
    with gateway(large[0]) as server:
        yield server


@pytest.fixture
def read(large, server, tmp_path):
    """The counts of red in a box, through the cache."""

    def read(box=BOX, cache_gb=1, href=None):
        (item,) = served([large[1]], server)
        item.assets["red"].href = href or item.assets["red"].href
        scene = parse_scene(item)
        with open_reader([scene], Cache(str(tmp_path), cache_gb)) as reader:
            return scene.assets["red"].band.read(
                box.geobox(scene.epsg), "nearest", reader.downloads
            )

    return read


def assert_nothing_twice(server):
    spans = defaultdict(list)
    for path, size, first in server.served:
        spans[path].append((first, first + size))
    assert all(one[1] <= other[0] for own in spans.values() for one, other in pairwise(sorted(own)))


def test_readers_at_once_and_later_ones_fetch_no_byte_twice(large, server, read):
    boxes = [Box(r, c, r + 200, c + 200).moved(*CORNER) for r in (0, 900) for c in (0, 900)]
    threads = [threading.Thread(target=read, args=(box,)) for box in boxes]
    for action in ("start", "join"):
        for thread in threads:
            getattr(thread, action)()
    requests = len(server.served)
    assert np.array_equal(read(), large[2][0]) and 1 < requests == len(server.served)
    assert_nothing_twice(server)


def test_a_small_window_takes_the_header_and_one_block(server, read):
    read(Box(1030, 1030, 1090, 1090).moved(*CORNER))
    assert len(server.served) == 2 and sum(size for _, size, _ in server.served) < 40_000


def test_beyond_a_file_there_is_no_data(large, read):
    counts = read(Box(-5, 1090, 5, 1110).moved(*CORNER))
    assert np.array_equal(counts[5:, :10], large[2][0, :5, 1090:]) and (counts > 0).sum() == 50


@pytest.mark.parametrize("fault", [403, 404, 429, 503, DROP, CUT, WHOLE])
def test_a_read_outlasts_passing_faults(large, server, read, impatient, fault):
    server.fault = first_times(1, fault)
    assert np.array_equal(read(), large[2][0])
    if fault == CUT:
        assert sum(size for _, size, _ in server.served) < 1.5 * server.served[0][0].stat().st_size


@pytest.mark.parametrize(
    ("fault", "error"), [(404, UnreadableError), (503, TransientError), (DROP, TransientError)]
)
@pytest.mark.parametrize("after_header", [False, True])
def test_a_failed_read_is_never_nodata(server, read, impatient, fault, error, after_header):
    server.fault = lambda request: fault if server.served or not after_header else None
    with pytest.raises(error, match="red asset of a"):
        read()


def test_a_stall_is_told_from_a_slow_link(large, server, read, impatient, monkeypatch, caplog):
    monkeypatch.setattr(download, "STALL", 0.5)
    server.fault = lambda request: SLOW if server.served else None
    assert np.array_equal(read(Box(0, 0, 9, 9).moved(*CORNER), 0), large[2][0, :9, :9])
    assert not caplog.text
    server.fault = lambda request: STALL
    with pytest.raises(TransientError, match="stalls"):
        read()
    assert "No byte of the red asset of a" in caplog.text


def test_the_cache_drops_what_was_used_longest_ago(large, server, read, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    room = 1.9 * (large[0] / "a/red.tif").stat().st_size

    def requests(band):
        server.served.clear()
        read(cache_gb=room / 1e9, href=server.href(large[0] / f"a/{band}.tif"))
        return bool(server.served)

    bands = ("red", "nir", "red", "blue", "red", "nir")
    assert list(map(requests, bands)) == [True, True, False, True, False, True]
    assert sum(path.stat().st_size for path in tmp_path.glob("*/*/*")) < room
    assert (tmp_path / "mine.txt").exists()


def test_a_cache_that_cannot_be_written_is_done_without(large, read, tmp_path):
    (tmp_path / LAYOUT).write_text("in the way")
    assert np.array_equal(read(), large[2][0])


def test_a_damaged_cache_or_a_changed_file_costs_only_a_download(large, server, read, tmp_path):
    read()
    largest = max(tmp_path.glob("*/*/*-*"), key=lambda path: path.stat().st_size)
    largest.write_bytes(bytes(largest.stat().st_size))
    assert np.array_equal(read(), large[2][0])

    copy = large[0] / "copy.tif"
    copy.write_bytes((large[0] / "a/red.tif").read_bytes())
    read(Box(0, 0, 9, 9).moved(*CORNER), href=server.href(copy))
    copy.write_bytes((large[0] / "a/nir.tif").read_bytes())
    assert np.array_equal(read(href=server.href(copy)), large[2][3])


@pytest.mark.parametrize("released", [False, True], ids=["today's", "from 0.2.0"])
def test_no_damaged_byte_of_the_cache_reaches_the_pixels(large, server, read, tmp_path, released):
    path = large[0] / "plain.tif"  # with no compression, which might notice
    rasterio.shutil.copy(large[0] / "a/red.tif", path, driver="COG", compress="none")
    read(href=server.href(path))
    if released:
        for file in list(tmp_path.glob("*/*/*-*")):
            file.rename(file.with_name(file.name.rpartition("-")[0]))
        server.served.clear()
        assert np.array_equal(read(href=server.href(path)), large[2][0]) and not server.served
    largest = max(tmp_path.glob("*/*/*-*"), key=lambda file: file.stat().st_size)
    content = bytearray(largest.read_bytes())
    content[40_000] ^= 1
    largest.write_bytes(content)
    assert np.array_equal(read(href=server.href(path)), large[2][0])


def test_jpeg_2000_is_read_in_few_requests(large, server, read):
    path = large[0] / "red.jp2"
    options = {"quality": 100, "reversible": True, "blockxsize": 1024, "blockysize": 1024}
    rasterio.shutil.copy(large[0] / "a/red.tif", path, driver="JP2OpenJPEG", **options)
    assert np.array_equal(read(href=server.href(path)), large[2][0]) and len(server.served) < 15
    assert_nothing_twice(server)


@pytest.mark.parametrize(("limit", "least"), [(4, 4), (256, 9)])
def test_requests_overlap_within_the_providers_limit(
    site, run, tmp_path, monkeypatch, limit, least
):
    monkeypatch.setattr(providers, "OTHER", replace(providers.OTHER, connections=limit))
    with gateway(site.catalog.parent) as server:
        server.latency = 0.1
        catalog = write_catalog(tmp_path, served(site.items, server))
        run(**area(site.part(9, 9, 9, 9)), catalog=catalog, scale=2, products="ndvi")
    assert least <= server.most_at_once <= limit
    assert_nothing_twice(server)


def test_the_token_of_a_corrupt_asset_is_never_shown(site, tmp_path):
    (tmp_path / "red.tif").write_bytes(b"II*\0" + bytes(range(256)) * 9)
    with gateway(tmp_path) as server:
        items = [item.clone() for item in site.items]
        items[0].assets["red"].href = f"{server.href(tmp_path / 'red.tif')}?SECRET"
        catalog = write_catalog(tmp_path / "in", items)
        done = cli(
            "run",
            "--json",
            **area(site.box),
            catalog=catalog,
            end=END,
            device="cpu",
            output=tmp_path / "out",
        )
    assert done.returncode == 1 and "red asset" in done.stderr
    assert "SECRET" not in done.stdout + done.stderr + (tmp_path / "out/last-run.json").read_text()


@pytest.mark.parametrize(
    "text",
    ["at https://a/b?SECRET (x)", "with url: /b?SECRET (x)", "'s3://u:SECRET@a/b?k=SECRET' (x)"],
)
def test_queries_and_passwords_are_removed(text):
    assert "SECRET" not in redacted(text) and redacted(text).endswith("(x)")
    assert redacted("a missing .prj file?); why?") == "a missing .prj file?); why?"
