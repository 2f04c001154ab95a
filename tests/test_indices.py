"""Indices against their published formulas, and the change between two dates."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
from support import END, area, cli, pixels, values

import s2superf
from s2superf.core.bands import COARSE, FINE
from s2superf.core.formulas import Index, _shipped

PUBLISHED = {
    "ndre": lambda nir, rededge1, **_: (nir - rededge1) / (nir + rededge1),
    "ndmi": lambda nir, swir16, **_: (nir - swir16) / (nir + swir16),
    "ndwi": lambda nir, green, **_: (green - nir) / (green + nir),
    "evi": lambda nir, red, blue, **_: 2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1),
    "savi": lambda nir, red, **_: 1.5 * (nir - red) / (nir + red + 0.5),
    "mine": lambda nir, red, **_: np.sqrt(nir) - red**2,
}


@pytest.fixture(scope="module")
def season(site, tmp_path_factory):
    indices = "NDRE, ndmi ndwi,EVI,savi,mine = sqrt(B08) - Red^2"
    settings = {"catalog": site.catalog, "end": END, "date": "all", "scale": 2, "indices": indices}
    return s2superf.superresolve(
        **area(site.box.padded(-24)), **settings, output=tmp_path_factory.mktemp("out")
    )


@pytest.mark.parametrize("name", PUBLISHED)
def test_an_index_is_its_formula_on_the_reflectance_file(season, name):
    item = season.items[-1]
    with rasterio.open(item.assets["reflectance"]) as file:
        assert file.descriptions == (*FINE, "rededge1", "swir16")
        expected = PUBLISHED[name](**dict(zip(file.descriptions, values(file.name), strict=True)))
    assert np.allclose(pixels(item.assets[name])[0], expected, 1e-4, 1e-5)
    assert "colorrampshader" in Path(item.assets[name]).with_suffix(".qml").read_text()
    *_, before, row = csv.DictReader(
        Path(season.output, "ndvi.csv").read_text("utf-8-sig").splitlines()
    )
    assert float(row[f"{name}_mean"]) == pytest.approx(expected.mean(), abs=0.002)
    assert float(row[f"{name}_p90"]) == pytest.approx(np.quantile(expected, 0.9), abs=0.003)
    assert float(row[f"{name}_change"]) == pytest.approx(
        float(row[f"{name}_mean"]) - float(before[f"{name}_mean"]), abs=1e-4
    )


def test_the_whole_catalogue_works_or_names_what_it_lacks():
    ground, working = {band: np.array([0.1 + n / 31]) for n, band in enumerate(FINE + COARSE)}, 0
    for name in _shipped("spectral-indices-dict")["SpectralIndices"]:
        try:
            working += np.isfinite(Index.parse(name).of(ground)).all()
        except ValueError as error:
            assert "which these ten bands do not give" in str(error), name
    assert working > 180


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x=open('a')", "cannot hold"),
        ("x=nir.real", "cannot hold"),
        ("x=[nir][0]", "cannot hold"),
        ("x=nir/purple", "purple"),
        ("x=(nir-red", "brackets"),
        ("x=1+1", "uses no band"),
        ("x=" + "-" * 600 + "nir", "over 500"),
        ("../x=nir", "as a name"),
        ("(nir-red)/(nir+red)", "name="),
        ("reflectance=nir", "taken"),
        ("ndvi=nir", "taken"),
        ("a=nir,a=red", "taken"),
        ("ndxyz", "no single index"),
    ],
)
def test_what_is_no_index_is_refused(text, words):
    with pytest.raises(s2superf.UsageError, match=words):
        s2superf.Settings.of(bbox="9,50,9.01,50.01", indices=text)


def test_a_formula_past_all_numbers_gives_no_data():
    assert np.isnan(Index.parse("x=9**9**9**9*nir/0").of({"nir": np.ones(2)})).all()


def test_the_change_shows_the_harvest(season, site):
    done = cli("change", "--json", output=season.output, start="2025-06-20", end="2025-07-06")
    (found,) = json.loads(done.stdout)["fields"]
    assert (found["first"], found["last"]) == ("2025-06-21", "2025-07-06")
    box = site.box.padded(-24)
    before, after = (
        (nir - red) / (nir + red) for red, _, _, nir in (site.truth(d, box) for d in (4, 7))
    )
    truth, change = after - before, pixels(found["raster"])[0]
    error = truth.reshape(48, 5, 64, 5).mean((1, 3)) - change.reshape(48, 2, 64, 2).mean((1, 3))
    assert np.nanmean(np.abs(error)) < 0.03 and truth.min() < -0.4
    assert found["fell_share"] == pytest.approx((change < -0.1).mean(), abs=0.001)
    (savi,) = s2superf.change(output=season.output, index="SAVI")
    assert savi.first == season.items[-2].date and abs(savi.mean) < 0.05
    with pytest.raises(s2superf.UsageError, match="two such dates"):
        s2superf.change(output=season.output, end="2025-06-01")
