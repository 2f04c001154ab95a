"""Real HTTP on loopback: a STAC API, COGs by range request, S3, and faults in between."""

import json
import os
from collections import Counter

import numpy as np
import pystac
import pytest
import s3fs
import shapely
from rasterio.io import MemoryFile
from servers import DROP, first_times, gateway, s3_server, served, stac_api
from support import END, area, cli, free_port, lonlat, pixels, record

from s2superf.core.errors import TransientError, UsageError
from s2superf.core.settings import Settings
from s2superf.simulate.stac import write_catalog
from s2superf.sources.stac import search
from s2superf.sources.stac.search import Catalog

PERIOD = Settings.of(aoi="a", end=END).period()


@pytest.fixture
def server(site):
    with gateway(site.catalog.parent) as server:
        yield server


@pytest.fixture
def api(site, server, tmp_path):
    with stac_api(served(site.items, server), server, tmp_path) as url:
        yield url


@pytest.fixture
def small(site):
    return area(site.part(30, 30, 20, 20)) | {
        "scale": 2,
        "device": "cpu",
        "products": "reflectance",
    }


@pytest.fixture
def expected(run, small, tmp_path):
    return pixels(run(**small, output=tmp_path / "local").items[0].assets["reflectance"])


def found(url, site):
    catalog = Catalog(url)
    return catalog.scenes(catalog.main_collection(), [lonlat(site.box)], PERIOD, None)


def test_an_api_and_range_requests_give_the_local_result(run, api, server, small, expected, site):
    assert np.array_equal(
        pixels(run(**small, catalog=api).items[0].assets["reflectance"]), expected
    )
    read = Counter()
    for path, size, _ in server.served:
        read[path] += size
    assert all(size <= path.stat().st_size for path, size in read.items())
    assert {path.name for path in read if site.items[2].id in str(path)} == {"scl.tif"}  # overcast


def test_a_static_catalog_over_http(server, site):
    server.fault = first_times(1, 503)
    scenes = found(f"{server.url}/files/catalog.json", site)
    assert len(scenes) == 9 and scenes[0].address.href.startswith(f"{server.url}/files/")


def test_pages_shrink_until_the_server_copes(api, server, site, impatient):
    limits = []

    def too_large(request):
        limits.append(json.loads(request.body or "{}").get("limit", 0))
        return 500 if limits[-1] > 5 else None

    server.fault = too_large
    assert len(found(api, site)) == 9 and limits.count(5) >= 2


@pytest.mark.parametrize("fault", [429, 503, DROP])
def test_a_search_outlasts_passing_faults(api, server, site, impatient, fault):
    server.fault = first_times(1, fault)
    assert len(found(api, site)) == 9


def test_a_failed_page_is_not_a_short_list(api, server, site, impatient, monkeypatch):
    monkeypatch.setattr(search, "PAGE_SIZES", (4,))
    server.fault = lambda request: 500 if b"skip" in request.body else None
    with pytest.raises(TransientError, match="did not answer"):
        found(api, site)


def test_dead_and_wrong_addresses_are_told_apart(server, impatient):
    with pytest.raises(TransientError):
        Catalog(f"http://127.0.0.1:{free_port()}")
    with pytest.raises(UsageError, match="HTTP 404") as error:
        Catalog(f"{server.url}/files/none.json?key=SECRET")
    assert "SECRET" not in str(error.value)


def test_odd_polygons_are_searched_by_their_box(api, server, site):
    bodies = []
    server.fault = lambda request: bodies.append(json.loads(request.body or "{}"))
    assert Catalog(api).scenes(
        "sentinel-2-l2a", [lonlat(site.box), shapely.box(100, 10, 101, 11)], PERIOD, None
    )
    boxes = [body["bbox"] for body in bodies if body]
    assert len(boxes) == 2 and all(east - west < 2 for west, _, east, _ in boxes)


def test_a_corrupt_asset_fails_the_run_unless_skipped(site, run, small, scheduler, tmp_path):
    items = [item.clone() for item in site.items]
    broken = tmp_path / "broken.tif"
    broken.write_bytes(next(site.catalog.parent.rglob("red.tif")).read_bytes()[:5000])
    items[3].assets["red"].href = str(broken)
    catalog = write_catalog(tmp_path, items)
    done = cli(
        "run", **small, catalog=catalog, end=END, scheduler=scheduler, output=tmp_path / "out"
    )
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1
    assert (
        f"red asset of {items[3].id}" in done.stderr
        and not (tmp_path / "out/catalog.json").exists()
    )
    kept = record(run(**small, catalog=catalog, skip_unreadable=True).items[0])
    assert kept["unreadable_scenes"] == [items[3].id] and kept["dates"][3]["reason"] == "unreadable"


def test_tokens_are_fetched_at_read_time_renewed_and_never_shown(
    api, server, small, expected, tmp_path
):
    server.landing_id, server.token_uses = "microsoft-pc", 35
    environment = os.environ | {"PC_SDK_SAS_URL": f"{server.url}/sas"}
    done = cli("run", **small, catalog=api, end=END, output=tmp_path / "out", env=environment)
    assert done.returncode == 0, done.stderr
    assert len(server.tokens) > 1
    assert np.array_equal(pixels(next((tmp_path / "out").rglob("*.tif"))), expected)

    server.fault = lambda request: 403 if "/files/" in request.path else None
    refused = cli(
        "run",
        **small,
        cache_gb=0,
        catalog=api,
        end=END,
        output=tmp_path / "refused",
        env=environment,
    )
    assert refused.returncode == 1
    files = [
        path
        for name in ("out", "refused")
        for path in (tmp_path / name).rglob("*")
        if path.is_file()
    ]
    said = done.stdout + done.stderr + refused.stdout + refused.stderr
    assert b"SECRET" not in said.encode() + b"".join(path.read_bytes() for path in files)


def test_s3_as_copernicus_source_and_as_output(site, small, expected, tmp_path):
    with s3_server() as keys:
        s3 = s3fs.S3FileSystem(
            key="a", secret="b", endpoint_url=keys["AWS_ENDPOINT_URL"], use_listings_cache=False
        )
        for bucket in ("eodata", "results"):
            s3.mkdir(bucket)
        items = [item.clone() for item in site.items]
        for item in items:
            for name in ("red", "green", "blue", "nir", "scl"):
                s3.put_file(item.assets[name].href, f"eodata/{item.id}/{name}.tif")
                item.assets[name].href = f"s3://eodata/{item.id}/{name}.tif"
        settings = small | {"catalog": write_catalog(tmp_path, items), "end": END}
        without_keys = cli("run", **settings, output=tmp_path / "out")
        assert without_keys.returncode == 2 and "AWS_ACCESS_KEY_ID" in without_keys.stderr

        environment = os.environ | keys
        first, second, lost = (
            cli("run", "--json", **settings, output=output, env=environment)
            for output in ("s3://results/farm", "s3://results/farm", "s3://no-bucket/farm")
        )
        assert first.returncode == 0, first.stderr
        assert json.loads(second.stdout)["up_to_date"] and lost.returncode == 2
        with MemoryFile(
            s3.cat_file(json.loads(first.stdout)["items"][0]["assets"]["reflectance"])
        ) as copy:
            assert np.array_equal(copy.open().read(), expected)
        kinds = {
            name.rpartition(".")[2]: s3.info(name)["ContentType"] for name in s3.find("results")
        }
        assert kinds["html"].startswith("text/html") and "geotiff" in kinds["tif"]
        assert not any("octet" in kind for kind in kinds.values())
        s3.get("results/farm", str(tmp_path / "copy"), recursive=True)
    (item,) = pystac.Catalog.from_file(tmp_path / "copy/catalog.json").get_items()
    assert np.array_equal(pixels(item.assets["reflectance"].get_absolute_href()), expected)
    assert not list(tmp_path.rglob("*.npz"))
