"""A scheduled job reads and solves only what is new."""

import logging
import shutil
from collections import Counter

import numpy as np
import pystac
import pytest
import shapely
from scipy import ndimage
from servers import gateway, served
from support import area, lonlat, pixels, record, write_geojson

from s2superf.core.errors import NoImageryError
from s2superf.simulate.stac import write_catalog

QUICK = {"scale": 2, "products": "ndvi"}


@pytest.fixture
def server(site):
    with gateway(site.catalog.parent) as server:
        yield server


@pytest.fixture
def again(site, run, server, tmp_path, caplog):
    """Run on the site's first dates, over HTTP. Returns the result, and the dates requested."""
    caplog.set_level(logging.INFO, "s2superf")

    def again(dates, aoi=None, **settings):
        items = served([site.items[date] for date in dates], server)
        server.served.clear()
        caplog.clear()
        result = run(aoi, catalog=write_catalog(tmp_path / "growing", items), **QUICK | settings)
        scenes = {path.parent.name for path, *_ in server.served}
        return result, [date for date in dates if site.items[date].id in scenes]

    return again


@pytest.mark.parametrize("date", [None, "all"])
def test_running_again_adds_only_what_new_scenes_bring(site, again, tmp_path, caplog, date):
    settings = area(site.box.padded(-8)) | {"date": date}
    first, _ = again(range(5), **settings)
    written = {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*_ndvi.tif")}
    unchanged, read = again(range(5), **settings)
    assert unchanged.up_to_date and unchanged.items == first.items and not read

    cloudy, read = again(range(6), **settings)
    assert (cloudy.items, cloudy.tiles_solved, read) == (first.items, 0, [5])
    assert "New scenes since the last run: 2025-06-26" in caplog.text and "stand" in caplog.text
    unchanged, read = again(range(6), **settings, cache_gb=0)
    assert unchanged.up_to_date and unchanged.items == first.items and not read

    clear, read = again(range(7), **settings)
    assert clear.items[-1].time == site.series.times[6] and read == [6]
    assert written == {path: path.stat().st_mtime_ns for path in written}
    listed = list(pystac.Catalog.from_file(tmp_path / "out/catalog.json").get_items())
    assert len(listed) == len(first.items) + 1


def test_a_clear_scene_that_arrives_late_brings_a_revision(site, again):
    first, _ = again([0, 1, 4], **area(site.box))
    assert again([0, 1, 3, 4], **area(site.box))[0].items[0].id == f"{first.items[0].id}_r2"


def test_a_partly_clear_scene_counts_where_the_result_lacks_dates(site, again):
    first, _ = again([3, 4], **area(site.box))
    assert again([3, 4, 5], **area(site.box))[0].items[0].id == f"{first.items[0].id}_r2"


def test_adding_a_field_solves_that_field_alone(site, again, tmp_path, caplog):
    shapes = [lonlat(site.part(5, 5, 9, 9)), lonlat(site.part(70, 70, 9, 9))]
    results = []
    for count in (1, 2):
        aoi = write_geojson(tmp_path / "farm.geojson", shapes[:count], id=["old", "young"])
        results.append(again(range(5), aoi, id_field="id", tile_size=48)[0])
    assert results[1].tiles_solved == 1 and results[1].items[0] == results[0].items[0]
    assert "New fields: young" in caplog.text and len(results[1].items) == 2


def test_a_piece_of_ground_gets_the_same_pixels_in_any_area(site, run, tmp_path):
    small, large = site.part(40, 40, 20, 20), site.part(6, 10, 80, 90)
    ours, theirs = (
        pixels(
            run(**area(box), **QUICK, tile_size=48, output=tmp_path / name).items[0].assets["ndvi"]
        )
        for name, box in (("small", small), ("large", large))
    )
    assert np.array_equal(ours, theirs[:, *small.within(large, 2)])


def test_a_field_that_failed_is_not_looked_at_again_until_there_is_news(site, again, tmp_path):
    cloud = site.series.opacity[8]
    depths = (
        ndimage.distance_transform_edt(np.pad(m, 1))[1:-1, 1:-1] for m in (cloud > 0.5, cloud == 0)
    )
    spots = (np.argwhere(depth == depth.max())[0].tolist() for depth in depths)
    shapes = [lonlat(site.part(*spot, 1, 1)) for spot in spots]
    aoi = write_geojson(
        tmp_path / "farm.geojson", [*shapes, shapely.box(1, 1, 1.01, 1.01)], id="abc"
    )
    settings = {"id_field": "id", "cache_gb": 0, "cloud_mask": "scl"}
    first, _ = again([2, 8], aoi, **settings)
    second, read = again([2, 8], aoi, **settings)
    assert "shows the ground" in first.failures["a"] and second.failures == first.failures
    assert second.exit_code == 4 and not read
    assert list(again([2, 7, 8], aoi, **settings)[0].failures) == ["c"]


def test_nor_is_a_job_that_had_only_clouds(site, again, server):
    for reads in (True, False):
        with pytest.raises(NoImageryError):
            again([2], **area(site.box), cache_gb=0)
        assert bool(server.served) == reads


def test_a_corrupt_download_is_skipped_and_taken_once_it_is_mended(site, run, tmp_path):
    shutil.copytree(site.catalog.parent, tmp_path / "in")
    path = tmp_path / "in/scenes" / site.items[4].id / "nir.tif"
    whole = path.read_bytes()
    path.write_bytes(whole[:2000] + bytes(len(whole) - 2000))
    with gateway(tmp_path / "in") as server:
        settings = area(site.box) | QUICK | {"catalog": f"{server.url}/files/catalog.json"}
        (first,) = run(**settings, skip_unreadable=True).items
        assert record(first)["unreadable_scenes"] == [site.items[4].id]
        assert run(**settings, skip_unreadable=True).items == [first]
        path.write_bytes(whole)
        (second,) = run(**settings, skip_unreadable=True).items
        fetched = Counter(served for served, *_ in server.served if served.suffix == ".tif")
    assert second.id == f"{first.id}_r2" and not record(second)["unreadable_scenes"]
    assert fetched[path] > 2 * fetched[path.with_name("red.tif")]
