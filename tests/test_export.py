"""`s2superf export`: one client's part of an output, and prescriptions."""

import json
import shutil
import zipfile

import fsspec
import geopandas
import pandas
import pystac
import pytest
from season import DAYS, NAMES, table
from support import FORMAT_1, cli

import s2superf
from s2superf.farm.prescriptions import prescription
from s2superf.simulate.stac import EPSG


@pytest.fixture
def export(season, tmp_path):
    defaults = {"output": season.folder / "out", "to": tmp_path / "sent"}
    return lambda **settings: s2superf.export_results(**defaults | settings)


def test_a_client_gets_their_own_fields_and_nothing_of_the_others(season, export, tmp_path):
    output = shutil.copytree(season.folder / "out", tmp_path / "out")
    s2superf.change(output=output)
    done = export(output=output, where="client = 'Ana'", start=DAYS[2], to=tmp_path / "Ana.zip")
    assert (done.fields, done.results) == (NAMES[:2], 12)
    shutil.rmtree(output)
    with zipfile.ZipFile(done.path) as archive:
        for name in archive.namelist():
            content = name.encode() + archive.read(name) * (not name.endswith("plotly.min.js"))
            assert not any(
                w in content for w in (b"Brown", b"Meadow", b"Pond_", bytes(tmp_path))
            ), name
        archive.extractall(tmp_path)
    sent = tmp_path / "Ana"
    items = list(pystac.Catalog.from_file(sent / "catalog.json").get_items())
    assert all(
        (sent / item.id / asset.href).is_file() for item in items for asset in item.assets.values()
    )
    assert len(items) == 12 and len(list(sent.glob("s2superf-layers/change/*.tif"))) == 2
    first, second = (own for _, own in table(sent).groupby("field", sort=False))
    assert list(first.date) == DAYS[2:]
    assert list(first.ndvi_over_crop) == pytest.approx(
        first.ndvi_mean.values - second.ndvi_mean.values
    )


def test_a_prescription_covers_its_field_and_adds_up(season, tmp_path):
    settings = {"where": "crop = 'maize'", "end": DAYS[0], "rates": "140,120,90", "unit": "l/ha"}
    done = cli("export", "--json", output=season.folder / "out", to=tmp_path / "a", **settings)
    assert done.returncode == 0 and "2 prescription(s)" in done.stderr, done.stderr
    totals = pandas.read_csv(tmp_path / "a/prescriptions/totals.csv")
    assert list(totals.amount) == pytest.approx([5.76 * 120, 5.76 * 115], rel=0.01)
    assert [one["amount"] for one in json.loads(done.stdout)["prescriptions"]] == list(
        totals.amount
    )
    parts = geopandas.read_file(tmp_path / "a/prescriptions/Vina-17.shp")
    assert parts.crs.to_epsg() == 4326 and set(parts.geom_type) == {"Polygon"}
    assert (list(parts.rate), set(parts.unit), set(parts.field)) == (
        [140, 90],
        {"l/ha"},
        {NAMES[1]},
    )
    assert (parts.to_crs(EPSG).union_all() ^ season.boxes[1].outline).area < 20


@pytest.mark.parametrize(("count", "rates"), [(1, [70]), (2, [100, 0]), (3, [100, 70, 0])])
def test_fewer_zones_share_the_range_of_the_rates(count, rates):
    square = {"type": "Polygon", "coordinates": [[(0, 0), (0, 1e-3), (1e-3, 1e-3), (0, 0)]]}
    zones = [{"geometry": square, "properties": {"field": "a", "zone": n}} for n in range(count)]
    assert [part["properties"]["rate"] for part in prescription(zones, (100, 70, 0), "")] == rates


def test_zones_of_an_earlier_release_get_their_headland(export, tmp_path):
    output = shutil.copytree(FORMAT_1.with_name("format-5"), tmp_path / "old")
    (found,) = export(output=output, rates="1,1,1").prescriptions
    assert found.amount == pytest.approx(1.96, abs=0.05)
    assert geopandas.read_file(next(output.glob("*/zones.geojson"))).area_ha.sum() < 1.5


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"where": "client = 'nobody'"}, "matches no feature"),
        ({"where": ""}, "it is empty"),
        ({"where": "farmer = 1"}, "client, crop"),
        ({"start": "2026-01-01"}, "no result on those dates"),
        ({"rates": "100", "end": DAYS[0]}, "has 2 zones, but --rates has 1"),
        ({"rates": "100,-1"}, "rates"),
        ({"rates": "100", "unit": "lb/ac"}, "per hectare"),
        ({"output": "nowhere"}, "holds no results"),
    ],
)
def test_a_refusal_leaves_nothing_behind(export, tmp_path, settings, words):
    with pytest.raises(s2superf.UsageError, match=words):
        export(**settings)
    assert not list(tmp_path.iterdir())


def test_only_an_unchanged_export_is_replaced(season, export, tmp_path):
    export(where="field = 'Pond'", start=DAYS[-1])
    with pytest.raises(s2superf.UsageError, match="--overwrite"):
        export(start=DAYS[-1])
    export(where="name = 'Viña 7'", start=DAYS[-1], overwrite=True)
    assert not list(tmp_path.glob("**/Pond*"))
    (tmp_path / "sent/notes.txt").write_text("mine")
    with pytest.raises(s2superf.UsageError, match=r"notes\.txt"):
        export(overwrite=True)
    with pytest.raises(s2superf.UsageError, match="the output itself"):
        export(to=season.folder, overwrite=True)


def test_an_output_in_object_storage_is_exported_too(export, tmp_path):
    bucket, old = fsspec.filesystem("memory"), FORMAT_1.with_name("format-5")
    bucket.put(f"{old}/", "/stored", recursive=True)
    try:
        assert export(output="memory://stored").results == 1
    finally:
        bucket.rm("/stored", recursive=True)
    for path in old.glob("*/*.tif"):
        assert path.read_bytes() == (tmp_path / "sent" / path.relative_to(old)).read_bytes()
