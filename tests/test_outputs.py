"""The table, and what each result lists."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import END, LABELS, area, lonlat, pixels, record, values, write_geojson

import s2superf
from s2superf.export.items import FORMAT_VERSION


@pytest.fixture(scope="module")
def farm(site, scheduler, tmp_path_factory):
    folder = tmp_path_factory.mktemp("farm")
    shapes = [lonlat(site.part(10 + 25 * n, 10 + 30 * n, 22, 28)) for n in range(3)]
    aoi = write_geojson(folder / "a.geojson", shapes, id=LABELS)
    settings = {"catalog": site.catalog, "end": END, "scheduler": scheduler}
    return s2superf.superresolve(aoi, id_field="id", output=folder / "out", **settings)


def test_the_table_keeps_text_and_agrees_with_the_original(farm):
    with Path(farm.output, "ndvi.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {row["item"]: row for row in csv.DictReader(file)}
    assert sorted(row["field"] for row in rows.values()) == ["'=1+1", LABELS[0], LABELS[2]]
    for item in farm.items:
        row = rows[item.id]
        red, _, _, nir = values(item.assets["original"])
        assert (row["date"], float(row["area_ha"])) == (
            str(item.date),
            pytest.approx(6.16, abs=0.02),
        )
        assert float(row["clear_share"]) > 0.97
        assert float(row["ndvi_mean"]) == pytest.approx(
            np.mean((nir - red) / (nir + red)), abs=0.01
        )
        assert float(row["ndvi_sharp_median"]) == pytest.approx(
            np.median(pixels(item.assets["ndvi"])) / 1e4, abs=0.002
        )


def test_an_output_from_a_newer_format_is_left_alone(farm, tmp_path):
    copy = shutil.copytree(farm.output, tmp_path / "copy")
    path = next(copy.glob("[!.]*/*_2025*.json"))
    path.write_text(
        path.read_text().replace(f'format_version": {FORMAT_VERSION}', 'format_version": 99')
    )
    with pytest.raises(s2superf.UsageError, match="newer s2superf"):
        s2superf.change(output=copy)


def test_items_list_their_bands(farm):
    item = farm.items[0]
    document = json.loads(Path(farm.output, item.id, f"{item.id}.json").read_text())
    for bands in (document["properties"]["bands"], document["assets"]["reflectance"]["bands"]):
        assert [band["name"] for band in bands] == ["red", "green", "blue", "nir"]


def test_the_written_fit_is_the_simulations(site, run):
    (item,) = run(**area(site.box.padded(-16)), scale=2, write_fit=True).items
    shifts, gains, deviations = (
        values(item.assets[k]) for k in ("alignment", "gains", "deviations")
    )
    clear = [0, 1, 3, 4, 6, 7]
    assert [len(shifts), len(gains), len(deviations)] == [
        n * len(record(item)["dates"]) for n in (2, 4, 1)
    ]
    found, true = shifts.reshape(9, 2, -1)[clear].mean(2), 10 * site.series.affines[clear, :, 0]
    assert np.abs((found - found.mean(0)) - (true - true.mean(0))).max() < 0.7 < true.std()
    assert np.isnan(shifts[4:6]).all() and np.isnan(deviations[2]).all()  # the overcast date
    assert 0.0005 < np.nanmedian(deviations[clear]) < 0.008
    nir = gains.reshape(9, 4, -1)[:, 3]
    assert np.nanmedian(nir[clear]) == pytest.approx(1, abs=0.05)
    assert np.nanquantile(nir[7] / nir[0], 0.02) < 0.9  # the harvest
