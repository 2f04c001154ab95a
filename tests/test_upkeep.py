"""An output over the years: whose its files are, which field is which, and what is current."""

import csv
import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import geopandas
import numpy as np
import pystac
import pytest
import shapely
from support import FORMAT_1, area, lonlat, record, write_geojson

import s2superf
from s2superf.core.fingerprint import fingerprint
from s2superf.core.geometry import LONLAT, projected
from s2superf.output import results
from s2superf.simulate.stac import EPSG, write_catalog
from s2superf.sources.stac.items import parse_scene

FIRST, SECOND, THIRD = "2025-06-16", "2025-06-21", "2025-07-01"


@pytest.fixture
def plots(site):
    return [lonlat(site.part(10 + 20 * n, 12, 12, 14)) for n in range(3)]


@pytest.fixture
def farm(run, tmp_path):
    """A quick run on (id, shape) pairs."""

    def farm(fields, end=SECOND, file="farm.geojson", **settings):
        ids, shapes = zip(*fields, strict=True)
        (tmp_path / file).parent.mkdir(exist_ok=True)
        aoi = write_geojson(tmp_path / file, shapes, id=ids)
        return run(aoi, **{"id_field": "id", "start": FIRST, "end": end, "scale": 2} | settings)

    return farm


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def rows(output, *columns):
    table = csv.DictReader((output / "ndvi.csv").read_text("utf-8-sig").splitlines())
    return [tuple(row[column] for column in columns) for row in table]


def zoned(output):
    zones = geopandas.read_file(output / "s2superf-layers/zones.shp")
    return sorted(set(zip(zones.field, zones.date, strict=True)))


def kept(output):
    return {path.name: path for path in output.glob("s2superf-kept/**/*.*") if path.is_file()}


def listed(output):
    return [item.id for item in pystac.Catalog.from_file(output / "catalog.json").get_items()]


@pytest.mark.parametrize("ids", [("a/b", "a b"), ("Mill", "mill"), ("same", "same")])
@pytest.mark.parametrize("forgetful", [False, True])
def test_fields_of_one_file_name_keep_their_histories_in_any_order(
    farm, plots, out, ids, forgetful
):
    fields = list(zip(ids, plots, strict=False))
    first = [item.id.rpartition("_")[0] for item in farm(fields, FIRST).items]
    if forgetful:  # as an earlier release leaves an output
        shutil.rmtree(out / ".s2superf")
    second = farm(fields[::-1]).items
    assert [item.id.rpartition("_")[0] for item in second] == first
    changes = [float(change) for (change,) in rows(out, "ndvi_change") if change]
    assert len(changes) == 2 and np.abs(changes).max() < 0.02


def test_a_field_that_is_gone_stays_only_in_the_catalog_until_it_is_back(farm, plots, out):
    a, b = zip("ab", plots, strict=False)
    farm([a, b], FIRST)
    farm([a, b], where="id = 'a'")
    assert zoned(out) == [("a", SECOND), ("b", FIRST)]
    farm([a, ("b", None)])  # broken, but not gone
    assert zoned(out) == [("a", SECOND), ("b", FIRST)]
    farm([a])
    assert zoned(out) == [("a", SECOND)] and "b_20250616" in listed(out)
    assert "b_2025" not in (out / "report.html").read_text() + (out / "s2superf.qgs").read_text()
    farm([a, b])
    assert rows(out, "field", "date") == [(field, day) for field in "ab" for day in (FIRST, SECOND)]


def test_other_jobs_retire_nothing_and_a_moved_file_is_the_same_job(farm, run, plots, out):
    farm([("1", plots[0])], file="north/fields.geojson")
    farm([("1", plots[1])], file="south/fields.geojson")
    for name in "xy":
        table = geopandas.GeoDataFrame(
            {"id": [name]}, geometry=[plots[2 * (name == "x")]], crs=4326
        )
        run(table, id_field="id", start=FIRST, end=SECOND, scale=2)
    assert [name for (name,) in rows(out, "item")] == [
        f"{n}_20250621" for n in ("1", "1-2", "x", "y")
    ]
    assert farm([("1", plots[1])], file="south-2026.geojson").up_to_date


def test_a_redrawn_field_goes_on_and_is_not_compared_with_its_old_area(site, farm, plots, out):
    farm([("a", plots[0])], FIRST)
    farm([("a", shapely.transform(plots[0], lambda points: points.round(6)))], FIRST)
    assert listed(out) == ["a_20250616"]
    wider = [("a", lonlat(site.part(10, 12, 12, 20)))]
    farm(wider)
    with pytest.raises(s2superf.UsageError, match="two such dates"):
        s2superf.change(output=out)
    farm(wider, THIRD)
    found = rows(out, "flags", "ndvi_change")
    assert [flags for flags, _ in found] == ["", "outline", ""]
    assert [bool(change) for _, change in found] == [False, False, True]


def test_an_earlier_end_retires_nothing_and_a_withdrawn_scene_does(
    site, farm, plots, out, tmp_path
):
    def catalog(count):
        return write_catalog(tmp_path / "in", site.items[:count])

    farm([("a", plots[0])], THIRD, catalog=catalog(7))
    farm([("a", plots[0])], SECOND, catalog=catalog(7))
    assert zoned(out) == [("a", THIRD)]
    farm([("a", plots[0])], THIRD, catalog=catalog(5))
    assert zoned(out) == [("a", SECOND)] and len(listed(out)) == 2


def test_an_earlier_date_of_the_history_follows_its_reprocessed_scene(
    site, farm, plots, out, tmp_path
):
    items = [item.clone() for item in site.items]
    for end in (FIRST, SECOND):
        farm([("a", plots[0])], end, catalog=write_catalog(tmp_path / "in", items))
    items[3].assets = site.items[6].clone().assets  # after the harvest
    items[3].properties["s2:generation_time"] = "2026-01-01T00:00:00Z"
    farm([("a", plots[0])], catalog=write_catalog(tmp_path / "in", items))
    assert rows(out, "item") == [("a_20250616_r2",), ("a_20250621_r2",)]


@pytest.mark.parametrize(("products", "solved"), [("all", 0), ("ndvi", 0), ("true-colour", 1)])
def test_other_zone_settings_need_no_overwrite(site, farm, out, products, solved):
    fields = [("a", lonlat(site.part(20, 20, 40, 40)))]
    (first,) = farm(fields, zones=1, products=products).items
    before = {path: Path(path).stat().st_mtime_ns for path in first.assets.values()}
    result = farm(fields, products=products)
    assert (result.tiles_solved, result.items[0].id, record(first)["zones"]) == (
        solved,
        first.id,
        3,
    )
    assert solved or before == {path: Path(path).stat().st_mtime_ns for path in before}
    assert '"zone": 3' in (out / first.id / "map/details.js").read_text()
    assert farm(fields, products=products).up_to_date and not kept(out)


def test_what_the_user_wrote_or_changed_is_never_destroyed(farm, plots, out, caplog):
    fields, mine = [("a", plots[0])], out / "a_20250616/zones.geojson"
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    (item,) = farm(fields, FIRST).items
    style, survey = out / item.id / f"{item.id}_ndvi.qml", out / item.id / "map/survey.qgz"
    style.write_text(restyled := style.read_text().replace("#1a9850", "#000000"))
    survey.write_text("mine")
    zones = geopandas.read_file(out / "s2superf-layers/zones.shp").assign(rate=120)
    zones.to_file(out / "s2superf-layers/zones.shp")
    farm(fields)
    assert style.read_text() == restyled and "zones.dbf" in caplog.text
    assert set(geopandas.read_file(kept(out)["zones.shp"]).rate) == {120}
    farm(fields, FIRST, overwrite=True)
    assert mine.read_text() == survey.read_text() == "mine"
    assert kept(out)[style.name].read_text() == restyled
    assert {name.rpartition(".")[0] for name in kept(out)} == {"zones", style.stem}


@pytest.mark.parametrize("others", [[], ["catalog.json"]])
def test_a_refused_run_leaves_a_foreign_folder_as_it_is(run, site, out, others):
    out.mkdir()
    for name in ("last-run.json", *others):
        (out / name).write_text('{"mine": 1}')
    with pytest.raises(s2superf.UsageError):
        run(**area(site.box), **{} if others else {"collection": "landsat"})
    assert [path.read_text() for path in out.iterdir()] == ['{"mine": 1}'] * (1 + len(others))


def test_what_can_be_made_again_is_mended_and_the_rest_is_named(farm, plots, out, caplog):
    fields = [("a", plots[0])]
    old, new = (farm(fields, end).items[0] for end in (FIRST, SECOND))
    table = (out / "ndvi.csv").read_bytes()
    for path in (out / old.id / f"{old.id}.json", out / old.id / "zones.geojson"):
        path.write_bytes(path.read_bytes()[:99])
    (out / "catalog.json").write_text("")
    (out / "report.html").unlink()
    assert farm(fields).tiles_solved == 0 and (out / "report.html").exists()
    assert (out / "ndvi.csv").read_bytes() == table and listed(out) == [old.id, new.id]
    assert json.loads((out / old.id / "zones.geojson").read_text())["features"]

    Path(old.assets["ndvi"]).unlink()
    assert farm(fields).tiles_solved == 1 and Path(old.assets["ndvi"]).exists()
    Path(old.assets["ndvi"]).unlink()
    farm(fields, THIRD, start=THIRD)
    assert f"this run can make: {old.id}/{old.id}_ndvi.tif" in caplog.text
    (out / new.id / "zones.geojson").write_text("{")
    farm([("b", plots[1])], name="other")
    assert f"until its job runs: {new.id}/zones.geojson" in caplog.text


def test_a_truncated_raster_of_an_earlier_release_is_made_again(site, run, out):
    shutil.copytree(FORMAT_1.with_name("format-3"), out)
    raster = out / "area_20250616/area_20250616_reflectance.tif"
    raster.write_bytes(raster.read_bytes()[:-500])
    result = run(**area(site.part(40, 40, 14, 14)), scale=2, end=FIRST)
    assert result.tiles_solved == 1 and listed(out) == ["area_20250616"]
    assert result.open().red.notnull().all()


def test_a_batch_reads_each_stored_item_once(site, plots, tmp_path, monkeypatch):
    lines = [
        f"defaults: {{catalog: {site.catalog}, start: {FIRST}, end: {FIRST}, scale: 2}}",
        "jobs:",
    ]
    lines += [f"- {{name: job{n}, bbox: {list(plot.bounds)}}}" for n, plot in enumerate(plots)]
    (tmp_path / "jobs.yaml").write_text("\n".join(lines))
    s2superf.run_batch(tmp_path / "jobs.yaml")
    monkeypatch.setattr(results, "read_item", reading := Mock(wraps=results.read_item))
    assert s2superf.run_batch(tmp_path / "jobs.yaml").exit_code == 0
    assert sum(call.args[1].startswith("job") for call in reading.call_args_list) == 3


def test_a_logged_outline_gets_the_zones_of_a_tidy_one(site, farm, out):
    turn, rng = np.linspace(0, 2 * np.pi, 20_000, endpoint=False), np.random.default_rng(0)
    points = np.c_[np.cos(turn), np.sin(turn)] * 200 + site.box.outline.centroid.coords[0]
    shapes = [shapely.Polygon(one) for one in (points[::100], rng.normal(points, 0.3))]
    tidy, logged = farm([(n, projected(s, EPSG, LONLAT)) for n, s in enumerate(shapes)]).items
    zones = geopandas.read_file(out / "s2superf-layers/zones.shp").groupby("field").area_ha
    assert zones.sum().iloc[1] == pytest.approx(zones.sum().iloc[0], rel=0.02)
    assert record(tidy)["zones"] == record(logged)["zones"]


def test_a_scenes_fingerprint_is_the_one_that_items_have_stored(site):
    """If this fails, the next release would make every user's results again."""
    item = site.items[0].clone()
    for name, asset in item.assets.items():
        asset.href = f"https://example.org/{name}.tif?token=1"
    assert fingerprint(parse_scene(item)) == "3c99faef46313f08"
