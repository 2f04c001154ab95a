"""What earlier releases stored still opens, and today's values read rightly in plain tools."""

import csv
import hashlib
import json
import shutil

import numpy as np
import pystac
import pytest
import rasterio
from support import END, FORMAT_1, area, pixels, record, reflectance, values

import s2superf
from s2superf.aoi.fields import load_fields
from s2superf.core.fingerprint import fingerprint
from s2superf.output.upgrades import released_run_folder
from s2superf.solve.decoder.weights import WEIGHTS

OLD = "area_20250616"


def test_a_ratio_of_stored_numbers_is_the_ndvi(site, run):
    (item,) = run(**area(site.part(20, 20, 30, 30)), scale=2).items
    red, _, _, nir = pixels(item.assets["reflectance"])
    assert np.nanmax(np.abs((nir - red) / (nir + red) - values(item.assets["ndvi"])[0])) < 2e-4
    with rasterio.open(item.assets["original"]) as file:
        assert (file.dtypes[0], file.nodata, file.offsets[0]) == ("int16", -32768, 0)
        assert np.abs(file.read() / 1e4 - site.series.frames[7, :, 20:50, 20:50]).max() < 1e-4


@pytest.mark.parametrize("version", [1, 3, 5])
def test_a_job_goes_on_in_an_output_of_an_earlier_format(site, run, tmp_path, version):
    released = FORMAT_1.with_name(f"format-{version}")
    output = shutil.copytree(released, tmp_path / "out")
    settings = area(site.part(40, 40, 14, 14)) | {"scale": 2, "catalog": site.catalog}
    path = output / OLD / f"{OLD}.json"
    document = json.loads(path.read_text())
    properties = document["properties"]
    for date, item in zip(properties["s2superf:dates"], site.items, strict=False):
        date["scenes"] = [item.id]
    properties["s2superf:scenes_found"] = [d["scenes"][0] for d in properties["s2superf:dates"]]
    if version == 5:  # it knows its scenes by fingerprints, which hold their files' times
        fresh = run(**settings, end="2025-06-16", output=tmp_path / "fresh")
        properties["s2superf:inputs"] = record(fresh.items[0])["inputs"]
    path.write_text(json.dumps(document))
    before = {file: file.read_bytes() for file in path.parent.rglob("*.*")}

    old = run(**settings, end="2025-06-16")
    assert old.up_to_date and old.items[0].id == OLD
    new = run(**settings)
    assert before == {file: file.read_bytes() for file in path.parent.rglob("*.*")}
    items = pystac.Catalog.from_file(output / "catalog.json").get_items()
    assert [item.properties["s2superf:format_version"] for item in items] == [version, 6]
    assert hashlib.sha256(WEIGHTS.read_bytes()).hexdigest()[:12] == record(new.items[0])["decoder"]
    rows = list(csv.DictReader((output / "ndvi.csv").read_text("utf-8-sig").splitlines()))
    (stored,) = csv.DictReader((released / "ndvi.csv").read_text("utf-8-sig").splitlines())
    assert rows[0].items() >= stored.items() and rows[1]["item"] == new.items[0].id

    new.items += old.items
    mixed = new.open(product="original")
    assert mixed.green[-1].mean() == pytest.approx(
        site.series.frames[7, 1, 40:54, 40:54].mean(), abs=1e-4
    )
    assert mixed.green[0].mean() == pytest.approx(
        site.series.frames[3, 1, 40:54, 40:54].mean(), abs=0.005
    )


def test_an_unfinished_run_is_looked_for_where_the_first_release_left_it():
    settings = s2superf.Settings.of(bbox="9,50,9.01,50.01")
    found = released_run_folder(load_fields(settings)[0], settings)
    assert found == f".s2superf/{fingerprint(['4a1f4828fe57b98d'], None)}"


def test_an_unfinished_run_of_format_1_resumes_with_its_dates(site, run, tmp_path):
    settings = area(site.part(40, 40, 14, 14)) | {"scale": 2, "catalog": site.catalog}
    checked = s2superf.Settings.of(**settings, end=END)
    folder = tmp_path / "out" / released_run_folder(load_fields(checked)[0], checked)
    folder.mkdir(parents=True)
    scenes = [item.id for item in site.items[:5]]
    started = {"format_version": 1, "period": ["2025-05-31", END], "scenes": scenes}
    (folder / "run.json").write_text(json.dumps(started))
    np.savez(folder / "0123456789abcdef.npz", reflectance=np.ones((4, 44, 44), np.uint16))
    (item,) = run(**settings).items
    assert item.time == site.series.times[4] and reflectance(item).min() > -0.02
    assert not folder.exists()
