"""Providers as their documents describe them, played by servers on loopback."""

# ruff: noqa: F811
import datetime as dt
import shutil
import time
from bisect import bisect
from contextlib import closing
from dataclasses import replace

import numpy as np
import pystac
import pytest
import rasterio
import xarray as xr
from servers import PAGE, THROTTLED, first_times, gateway, served, stac_api
from support import END, lonlat, reflectance
from test_files import scenes  # noqa: F401
from test_origins import assert_true, read, two  # noqa: F401

import s2superf
from s2superf.core.bands import BANDS, FINE
from s2superf.core.counts import from_counts, to_counts
from s2superf.core.errors import TransientError
from s2superf.core.sky import scl_hints
from s2superf.simulate.stac import EPSG, write_catalog
from s2superf.sources import download
from s2superf.sources.download import Address, Downloads, UnreadableError
from s2superf.sources.pixels import open_reader
from s2superf.sources.providers import OTHER, PROVIDERS
from s2superf.sources.rasters import opened
from s2superf.sources.stac.items import parse_scene
from s2superf.sources.stac.search import Catalog
from s2superf.sources.stac.source import StacSource
from s2superf.store.cache import Cache

PERIOD = s2superf.Settings.of(aoi="a", end=END).period()


@pytest.fixture
def server(tmp_path):
    (tmp_path / "a").write_bytes(bytes(100))
    with gateway(tmp_path) as server:
        yield server


def fetch(href, provider=OTHER, connections=4):
    with closing(Downloads(Cache(), connections)) as downloads:
        return downloads.fetch(Address("a file", href, provider, False), 0, 10).content


@pytest.mark.parametrize("connections", [4, 2])
def test_tasks_in_turn_keep_their_share_of_copernicus_quota(server, connections):
    times = []
    server.fault = lambda request: times.append(time.monotonic())
    for _ in range(30):
        fetch(f"{server.url}/files/a", PROVIDERS["copernicus"], connections)
    # In half a second, with room for two that were held up on their way.
    allowed = 2000 / 120 * connections / 4 + 2
    assert max(bisect(times, start + 0.5) - n for n, start in enumerate(times)) <= allowed


@pytest.mark.parametrize("scheme", ["http", "s3"])
def test_throttling_is_waited_out_as_long_as_the_server_asks(server, monkeypatch, scheme):
    monkeypatch.setenv("AWS_S3_ENDPOINT", server.url)
    waits = []
    server.retry_after, server.fault = "45", first_times(6, 429)
    href = f"{server.url}/files/a" if scheme == "http" else "s3://files/a"
    with closing(Downloads(Cache(), 1)) as downloads:
        monkeypatch.setattr(downloads._cancelled, "wait", waits.append)
        assert downloads.fetch(Address("a file", href, OTHER, False), 0, 10).content == bytes(10)
    assert list(filter(None, waits)) == [45] * 6 and sum(download.THROTTLED_WAITS) > 120


def test_jpeg_2000_without_a_tile_index_is_read_in_few_requests(server, tmp_path):
    """121 tiles, as a granule has, each of the size that those of SCL have."""
    numbers = np.random.default_rng(0).integers(1, 4000, (1, 1408, 1408), np.uint16)
    options = {"quality": 100, "reversible": True, "blockxsize": 128, "blockysize": 128}
    place = {"crs": "EPSG:32632", "transform": rasterio.Affine(10, 0, 0, 0, -10, 0)}
    with rasterio.open(
        tmp_path / "a.jp2", "w", "JP2OpenJPEG", 1408, 1408, 1, dtype="uint16", **place, **options
    ) as file:
        file.write(numbers)
    with closing(Downloads(Cache(), 1)) as downloads:
        address = Address("a file", server.href(tmp_path / "a.jp2"), OTHER, False)
        found = opened(address, lambda file: file.read(window=((1400, 1408),) * 2), downloads)
    assert np.array_equal(found, numbers[:, 1400:, 1400:]) and len(server.served) <= 15


def test_the_default_mask_reads_no_l1c_from_copernicus(site, tmp_path):
    with (
        gateway(site.catalog.parent) as server,
        stac_api(served(site.items, server), server, tmp_path) as url,
    ):
        server.landing_id, asked = "cdse-stac", []
        server.fault = lambda request: asked.append(request.body + request.path.encode())
        source = StacSource(s2superf.Settings.of(aoi="a", catalog=url), True)
        assert {scene.mask for scene in source.scenes([lonlat(site.box)], PERIOD)} == {"scl"}
    assert any(b"l2a" in one for one in asked) and not any(b"l1c" in one for one in asked)


@pytest.mark.parametrize(("wanted", "mask"), [("auto", "scl"), ("s2cloudless", "s2cloudless")])
def test_nor_from_its_saved_items_unless_asked(
    site, l1c_items, tmp_path, monkeypatch, wanted, mask
):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "unused")
    for item in l1c_items:
        for key, asset in item.assets.items():
            asset.href = f"s3://eodata/{item.id}/{key}.jp2"
    l1c = str(write_catalog(tmp_path / "saved", l1c_items, "sentinel-2-l1c"))
    settings = s2superf.Settings.of(
        aoi="a", catalog=site.catalog, l1c_catalog=l1c, cloud_mask=wanted
    )
    found = StacSource(settings, True).scenes([lonlat(site.box)], PERIOD)
    assert min(found, key=lambda scene: scene.time).mask == mask


@pytest.mark.parametrize("fault", [THROTTLED, PAGE])
def test_a_catalogs_passing_faults_are_retried_and_then_exit_75(site, impatient, fault):
    with gateway(site.catalog.parent) as server:
        url = f"{server.url}/files/catalog.json"
        server.fault = first_times(2, fault)
        assert len(Catalog(url).items(Catalog(url).main_collection())) == 9
        for hit in ("catalog.json", site.items[3].id):  # an item must not just go missing
            server.fault = lambda request, hit=hit: fault if hit in request.path else None
            with pytest.raises(TransientError) as raised:
                Catalog(url).main_collection()
            assert raised.value.exit_code == 75


def test_a_maintenance_page_in_place_of_a_file_is_passing(server, impatient):
    server.fault = lambda request: PAGE
    with pytest.raises(TransientError, match="web page"):
        fetch(f"{server.url}/files/a")


def test_a_token_serves_all_tasks_of_a_process(server):
    server.token_uses = 99
    provider = replace(OTHER, token_url=f"{server.url}/sas")
    assert all(fetch(f"{server.url}/files/a", provider) for _ in range(3))
    assert len(server.tokens) == 1


def write_eopf(folder, site, when, values, scl, version, crs=f"EPSG:{EPSG}"):
    """Version 3 packs its chunks in one shard. Chunks with no data are not written."""
    path = folder / f"S2B_MSIL2A_{when:%Y%m%dT%H%M%S}_N0511_R022_T32UNA_20250901T120000.zarr"

    def group(layers, metres, **attributes):
        axes = site.box.geobox(EPSG).zoom_out(metres // 10).coordinates
        arrays = {name: (("y", "x"), layer, attributes) for name, layer in layers.items()}
        data = xr.Dataset(arrays, {name: axis.values.astype(int) for name, axis in axes.items()})
        for name in layers:
            data[name].encoding = {"chunks": (32, 32)} | (
                {"shards": (128, 128)} if version == 3 else {}
            )
        return data

    bands = {
        BANDS[name].code.lower(): to_counts(band) for name, band in zip(FINE, values, strict=True)
    }
    tree = {
        "/": xr.Dataset(attrs={"other_metadata": {"horizontal_CRS_code": crs}}),
        "measurements/reflectance/r10m": group(bands, 10, scale_factor=1e-4, add_offset=-0.1),
        "conditions/mask/l2a_classification/r20m": group({"scl": scl[::2, ::2]}, 20),
    }
    xr.DataTree.from_dict(tree).to_zarr(path, zarr_format=version, consolidated=False)
    return path


@pytest.mark.parametrize("version", [2, 3])
def test_eopf_products_on_disk(site, two, read, tmp_path, version):
    for scene in two:
        write_eopf(tmp_path, site, *scene, version)
    assert_true(read(), two, masked=True)
    write_eopf(tmp_path, site, dt.datetime(2025, 1, 1), *scene[1:], version, crs=None)
    with pytest.raises(
        UnreadableError, match="lacks its CRS"
    ):  # EOPF-Sample-Service/xarray-eopf#88
        read()


def test_an_eopf_product_gives_a_result_once_it_is_unpacked(site, two, tmp_path):
    product = write_eopf(tmp_path / "in", site, *two[0], 2)
    settings = {"scale": 2, "products": "reflectance", "output": tmp_path / "out"}
    packed = shutil.make_archive(str(tmp_path / "a"), "zip", product.parent, product.name)
    with pytest.raises(s2superf.UsageError, match="unpack it"):
        s2superf.superresolve(catalog=packed, **settings)
    (item,) = s2superf.superresolve(catalog=product, **settings).items
    assert reflectance(item).mean((1, 2)) == pytest.approx(two[0][1].mean((1, 2)), abs=0.001)


@pytest.mark.parametrize(("version", "per_band"), [(2, True), (3, True), (2, False)])
def test_eopf_assets(site, two, server, tmp_path, impatient, version, per_band):
    when, values, scl = two[1]
    values[:, :32, :64] = np.nan
    path = write_eopf(tmp_path, site, when, values, scl, version)
    for chunk in path.glob("measurements/*/*/b0?/0.[01]"):
        chunk.unlink()
    codes = [BANDS[name].code for name in FINE]
    assets = {
        "SCL_20m": ("conditions/mask/l2a_classification/r20m/scl", []),
        "SR_10m": ("measurements/reflectance/r10m", codes),
        **{
            f"{c}_10m": (f"measurements/reflectance/r10m/{c.lower()}", [c])
            for c in codes * per_band
        },
    }
    item = pystac.Item(path.stem, None, None, when, {"proj:code": f"EPSG:{EPSG}"})
    for key, (inner, listed) in assets.items():
        fields = {"bands": [{"name": name} for name in listed]}
        item.assets[key] = pystac.Asset(
            server.href(path / inner), media_type="application/vnd+zarr", extra_fields=fields
        )
    scene = replace(parse_scene(item), mask="scl")

    def window():
        with open_reader([scene], Cache()) as reader:
            return reader.window(site.box.geobox(EPSG), {0: (scene,)}, FINE)[0]

    hints, bands, _ = window()
    np.testing.assert_allclose(from_counts(np.array(bands)), values, atol=1e-6)
    assert np.array_equal(hints, scl_hints(scl) * np.isfinite(values[0]))
    server.fault = lambda request: 503 if request.path.endswith(("/1.1", "/c/0/0")) else None
    with pytest.raises(TransientError):  # and never a hole
        window()
