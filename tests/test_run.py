"""The whole path on simulated scenes, through files and dask."""

import datetime as dt
import json
import shutil

import geopandas
import numpy as np
import pystac
import pytest
import rasterio
import shapely
import torch
from PIL import Image
from rasterio.enums import ColorInterp
from rio_cogeo import cog_validate
from scipy import ndimage
from support import (
    END,
    area,
    bicubic,
    cli,
    lonlat,
    pixels,
    record,
    reflectance,
    rms,
    values,
    write_geojson,
)

import s2superf
from s2superf.core.counts import day_number, to_counts
from s2superf.core.geometry import LONLAT, projected
from s2superf.export import draft
from s2superf.simulate.ground import draw_ground
from s2superf.simulate.instrument import coarse_truth, observe_coarse
from s2superf.simulate.series import simulate_series
from s2superf.simulate.stac import EPSG, series_box, write_catalog, write_scenes


def days(site, *dates):
    return [site.series.times[date].date() for date in dates]


def test_the_command_gives_valid_cogs_and_a_portable_catalog(site, tmp_path):
    box = site.part(8, 8, 80, 96)
    aoi = write_geojson(tmp_path / "field.geojson", [lonlat(box)])
    done = cli("run", aoi=aoi, months=3, end=END, scale=5, catalog=site.catalog, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    for line in (
        "Area: 0.77 km²",
        "Pixel size: 2 m",
        "Dates found: 9",
        "Dates used: 8",
        "Device: ",
        "100%",
        "report.html",
    ):
        assert line in done.stdout

    moved = shutil.move(tmp_path / "s2superf-output", tmp_path / "moved")
    (item,) = pystac.Catalog.from_file(moved / "catalog.json").get_items(recursive=True)
    assert item.datetime == site.series.times[7]
    assert item.properties["processing:software"] == {"s2superf": s2superf.__version__}
    assert item.properties["s2superf:settings"]["scale"] == 5
    assert len(item.properties["s2superf:scenes"]) == 8
    for file in ("report.html", f"{item.id}/{item.id}.json", f"{item.id}/map/details.js"):
        assert str(site.catalog.parent) not in (moved / file).read_text()
    for asset in item.get_assets(pystac.MediaType.COG).values():
        assert cog_validate(asset.get_absolute_href(), strict=True)[0]
    with rasterio.open(item.assets["reflectance"].get_absolute_href()) as file:
        assert (tuple(file.bounds), file.res, file.crs.to_epsg()) == (
            box.outline.bounds,
            (2, 2),
            EPSG,
        )
        assert file.descriptions == ("red", "green", "blue", "nir")
        assert (file.dtypes[0], file.nodata, file.scales[0], file.offsets[0]) == (
            "int16",
            -32768,
            1e-4,
            0,
        )
        assert file.colorinterp[0] == ColorInterp.red and ColorInterp.alpha not in file.colorinterp
        counts = file.read()
        assert float(file.tags(1)["STATISTICS_MEAN"]) == pytest.approx(counts[0].mean())
    baseline = bicubic(site.series.frames[7])[:, *box.within(site.box, 5)]
    assert rms(counts / 1e4 - site.truth(7, box)) < 0.8 * rms(baseline - site.truth(7, box))
    hidden = {path.name for path in (moved / ".s2superf").iterdir()}
    assert hidden - {"lock"} == {"items", "jobs", "written.json"}


def test_overviews_hold_the_image(site, run):
    (item,) = run(**area(site.box), scale=8, products="reflectance").items
    with rasterio.open(item.assets["reflectance"], overview_level=0) as half:
        assert half.read().mean() == pytest.approx(
            pixels(item.assets["reflectance"]).mean(), rel=1e-3
        )


def test_the_pixels_do_not_depend_on_the_number_of_workers(site, run, tmp_path):
    settings = area(site.part(2, 2, 28, 60)) | {"tile_size": 32, "device": "cpu"}
    results = [run(**settings), run(**settings, workers=2, output=tmp_path / "two")]
    assert results[1].tiles_solved == 2
    for product in ("reflectance", "uncertainty"):
        assert np.array_equal(*(pixels(result.items[0].assets[product]) for result in results))


def test_small_tiles_give_the_picture_of_one_large_tile(site, run, tmp_path):
    whole, tiled = (
        reflectance(
            run(**area(site.part(8, 8, 80, 96)), tile_size=size, output=tmp_path / str(size)).items[
                0
            ]
        )
        for size in (200, 48)
    )

    def worst_line(image):
        squares = (ndimage.gaussian_filter(image - whole, 2.5, axes=(1, 2)) ** 2).mean(0)
        return np.sqrt(max(squares.mean(0).max(), squares.mean(1).max())) / whole.mean()

    seamed = tiled.copy()
    seamed[..., 236:244] *= 1.03  # a faint stripe along the tiles' border
    assert worst_line(tiled) < 0.01 < worst_line(seamed) and rms(whole - tiled) < 0.002


@pytest.fixture(scope="module")
def point_target(tmp_path_factory):
    ground = draw_ground(300, 300, seed=0).reflectance  # something to align on
    ground[:, 110:190, 110:190] = 0.1
    ground[:, 153, 146] = 8
    series, folder = simulate_series([ground] * 5, seed=0), tmp_path_factory.mktemp("point")
    box = series_box(series)
    place = (10 * box.left + 2 * 146.5, -10 * box.top - 2 * 153.5)
    return write_catalog(folder, write_scenes(folder / "scenes", series)), box, place


@pytest.mark.parametrize("scale", range(2, 9))
def test_a_point_target_lands_on_its_coordinates(point_target, run, scale):
    catalog, box, place = point_target
    (item,) = run(
        **area(box.padded(-25)), catalog=catalog, scale=scale, products="reflectance"
    ).items
    image = reflectance(item).mean(0)
    light = (image - 0.1 - 0.1 * (image.max() - 0.1)).clip(0)
    row, column = ((light * index).sum() / light.sum() for index in np.indices(light.shape))
    with rasterio.open(item.assets["reflectance"]) as file:
        assert file.transform @ (column + 0.5, row + 0.5) == pytest.approx(place, abs=0.5)


@pytest.mark.parametrize("shape", [(3, 100), (90, 2), (1, 1), (17, 33)])
def test_wide_tall_and_tiny_areas_are_covered_exactly(site, run, shape):
    box = site.part(3, 5, *shape)
    (item,) = run(**area(box), scale=3).items
    for product, path in item.assets.items():
        with rasterio.open(path) as file:
            assert tuple(file.bounds) == pytest.approx(box.outline.bounds)
            assert file.read_masks().all() or product == "ndvi"  # which the pond has none of
    assert reflectance(item).shape == (4, 3 * shape[0], 3 * shape[1])


def test_outside_the_outline_is_nodata_and_a_speck_is_not_lost(site, run, tmp_path):
    centre = site.box.outline.centroid
    (item,) = run(projected(centre.buffer(200), EPSG, LONLAT)).items
    for product in ("reflectance", "true-colour", "quality", "uncertainty"):
        with rasterio.open(item.assets[product]) as file:
            assert 4 * (file.read_masks(1) > 0).sum() == pytest.approx(np.pi * 200**2, rel=0.01)
    (speck,) = run(projected(centre.buffer(0.3), EPSG, LONLAT), output=tmp_path / "speck").items
    assert np.isfinite(reflectance(speck)).any()


def test_one_nodata_pixel_harms_nothing_else(site, run, tmp_path):
    frames = site.series.frames.copy()
    frames[7, 1, 40, 40] = frames[0, 3, 50, 30] = np.nan
    holed = type(site.series)(**vars(site.series) | {"frames": frames})
    catalog = write_catalog(tmp_path, write_scenes(tmp_path / "scenes", holed))
    box = area(site.part(20, 20, 40, 40))
    ours, usual = (
        reflectance(run(**box, catalog=c, output=tmp_path / n).items[0])
        for n, c in (("a", catalog), ("b", site.catalog))
    )
    difference = np.abs(ours - usual)
    assert difference.max() < 0.05
    difference[:, 80:125, 80:125] = difference[:, 130:175, 30:75] = 0
    assert difference.max() < 0.005 and difference.mean() < 2e-4


def test_a_cloudy_date_is_filled_from_the_nearest_clear_one(site, run):
    box = site.part(4, 4, 88, 104)
    (item,) = run(**area(box), date=days(site, 8)[0]).items
    count, shown = pixels(item.assets["quality"])
    under_cloud = (site.series.opacity[8] > 0.2)[box.within(site.box)].repeat(5, 0).repeat(5, 1)
    own, nearest = map(day_number, days(site, 8, 7))
    assert set(np.unique(shown)) == {own, nearest} and (shown[under_cloud] == nearest).all()
    assert count.max() == 8 and count[under_cloud].max() == 7
    error = reflectance(item) - site.truth(8, box)
    assert abs(error[:, under_cloud].mean()) < 0.006
    assert rms(ndimage.gaussian_filter(error, 5, axes=(1, 2))) < 0.006


@pytest.mark.parametrize("end", ["2025-06-01", "2025-06-11"])
def test_one_or_two_clear_dates_give_a_result_that_says_so(site, run, caplog, tmp_path, end):
    box = site.part(8, 8, 80, 96)
    (item,) = run(**area(box), end=end, date="2025-06-01").items
    assert record(item)["deblurred_only"] and "only deblurred" in caplog.text
    assert '"deblurred": "few"' in (tmp_path / "out" / item.id / "map/details.js").read_text()
    # So few dates cannot tell where the ground really lies, so compare where they put it.
    shift = site.series.affines[: 1 + (end > "2025-06-01"), :, 0].mean(0)
    truth, plain = (
        ndimage.shift(image, (0, *offset), mode="nearest")[:, *box.within(site.box, 5)]
        for image, offset in (
            (site.series.truth[0], -5 * shift),
            (bicubic(site.series.frames[0]), 5 * (site.series.affines[0, :, 0] - shift)),
        )
    )
    assert rms(reflectance(item) - truth) < 0.9 * rms(plain - truth)


def test_a_day_without_an_overpass_gets_the_nearest_and_says_so(site, run, caplog):
    (item,) = run(**area(site.part(40, 40, 9, 9)), date="2025-06-17").items
    assert item.date == dt.date(2025, 6, 16) and "No overpass on 2025-06-17" in caplog.text


def test_an_overcast_day_gets_the_nearest_that_sees_the_ground(site, run, caplog):
    (item,) = run(**area(site.part(40, 40, 9, 9)), date="2025-06-11", scale=2).items
    assert item.id in ("area_20250606", "area_20250616") and item.filled_share == 0
    assert "No overpass on 2025-06-11 sees the ground" in caplog.text


def test_every_clear_date_keeps_its_own_state(site, run):
    box = site.part(8, 8, 80, 96)
    result = run(**area(box), date="all")
    assert [item.date for item in result.items] == days(site, 0, 1, 3, 4, 6, 7)
    before, after = site.truth(4, box)[0], site.truth(6, box)[0]
    harvested = ndimage.binary_erosion(after - before > 0.1, iterations=5)
    for item, truth in zip(result.items[3:5], (before, after), strict=True):
        assert (
            abs((reflectance(item)[0] - truth)[harvested].mean())
            < 0.06 * (after - before)[harvested].mean()
        )

    dataset = result.open()
    assert dict(dataset.sizes) == {"time": 6, "y": 400, "x": 480} and dataset.nir.chunks
    assert dataset.rio.crs.to_epsg() == EPSG and dataset.rio.bounds() == box.outline.bounds
    assert np.allclose(dataset.nir[-1], reflectance(result.items[-1])[3], atol=1e-6)
    assert 0.8 < float(result.open(product="ndvi").ndvi.max()) <= 1


def test_the_20_m_bands_gain_edges_and_stay_true(site, run):
    box = site.part(8, 8, 80, 96)
    (item,) = run(**area(box), bands="all").items
    with rasterio.open(item.assets["reflectance"]) as file:
        assert (
            file.descriptions[:5] == ("red", "green", "blue", "nir", "rededge1")
            and file.count == 10
        )
    ours, truth = reflectance(item)[4:], coarse_truth(site.truth(7, box))
    baseline = bicubic(observe_coarse(site.series.truth[7]), 10)[:, *box.within(site.box, 5)]
    assert rms(ours - truth) < 0.7 * rms(baseline - truth)
    assert np.abs((ours - truth).mean((1, 2))).max() < 0.001


def test_the_paper_method_goes_through_the_same_tiles(site, run, caplog):
    box = site.part(32, 32, 16, 32)
    result = run(
        **area(box), method="paper", steps=12, scale=2, tile_size=16, device="cpu", bands="swir16"
    )
    assert result.tiles_solved == 2 and "slow on a CPU" in caplog.text
    ours, observed = reflectance(result.items[0]), site.series.frames[7][:, *box.within(site.box)]
    assert np.abs(ours[:4].reshape(4, 16, 2, 32, 2).mean((2, 4)) - observed).mean() < 0.015


def test_many_fields_share_tiles_and_fail_alone(site, scheduler, tmp_path):
    shapes = [lonlat(site.part(10 + 20 * n, 12, 14, 30)) for n in range(3)] + [
        shapely.box(1, 1, 1.01, 1.01),
        None,
    ]
    aoi = write_geojson(
        tmp_path / "farm.geojson", shapes, id=["a/b", "a/b", "Prés", "elsewhere", "blank"]
    )
    done = cli(
        "run",
        "--json",
        aoi=aoi,
        id_field="id",
        end=END,
        catalog=site.catalog,
        scheduler=scheduler,
        output=tmp_path / "out",
    )
    summary = json.loads(done.stdout)
    assert done.returncode == summary["exit_code"] == 4 and summary["tiles_solved"] == 1
    assert [item["id"].split("_")[0] for item in summary["items"]] == ["a-b", "a-b-2", "Pres"]
    assert set(summary["failures"]) == {"elsewhere", "blank"} and "elsewhere failed" in done.stderr
    assert (
        json.loads((tmp_path / "out/last-run.json").read_text())["failures"] == summary["failures"]
    )


def test_another_runs_result_is_replaced_only_when_asked(site, run, tmp_path):
    box = area(site.part(40, 40, 9, 9))
    (first,) = run(**box).items
    notes = tmp_path / "out" / first.id / "my notes.txt"
    notes.write_text("mine")
    with pytest.raises(s2superf.UsageError, match="made with --scale 5, not 2; add --overwrite"):
        run(**box, scale=2)
    assert reflectance(first).shape == (4, 45, 45)
    (second,) = run(**box, scale=2, overwrite=True, products="reflectance").items
    assert len(list(notes.parent.glob("*.tif"))) == 1
    assert second.id == first.id and reflectance(second).shape == (4, 18, 18) and notes.exists()


def test_someone_elses_catalog_is_never_replaced(site, run):
    before = site.catalog.read_bytes()
    with pytest.raises(s2superf.UsageError, match="did not write"):
        run(**area(site.box), output=site.catalog.parent, overwrite=True)
    assert site.catalog.read_bytes() == before


def test_a_very_large_result_is_a_vrt_over_cogs(site, run, tmp_path, monkeypatch):
    shape = projected(site.box.outline.centroid.buffer(440), EPSG, LONLAT)
    settings = {"scale": 2, "date": days(site, 8)[0], "write_masks": True}
    (whole,) = run(shape, **settings, output=tmp_path / "whole").items
    monkeypatch.setattr(draft, "LARGEST_COG", 1000)
    monkeypatch.setattr(draft, "PART", 40)
    result = run(shape, **settings)
    (item,) = result.items
    for product, path in item.assets.items():
        assert path.endswith(".vrt") and np.array_equal(
            values(path), values(whole.assets[product]), True
        )
    parts = list((tmp_path / "out").glob("*/*_ndvi_*.tif"))
    assert len(parts) == 8 and cog_validate(parts[0])[0]  # one corner holds none of the disc
    assert record(item) | {"created": 0, "files": 0} == record(whole) | {"created": 0, "files": 0}
    assert list(result.open().data_vars)[3] == "nir"


def test_a_dry_run_reads_no_pixels_and_writes_nothing(site, tmp_path):
    items = [item.clone() for item in site.items]
    for asset in (asset for item in items for asset in item.assets.values()):
        asset.href = str(tmp_path / "gone.tif")
    done = cli(
        "run",
        "--dry-run",
        "--json",
        **area(site.box),
        end=END,
        catalog=write_catalog(tmp_path, items),
        output=tmp_path / "out",
    )
    plan = json.loads(done.stdout)
    assert (len(plan["scenes"]), len(plan["dates"]), plan["area_km2"]) == (
        9,
        9,
        pytest.approx(1.076, abs=0.01),
    )
    assert min(plan["bytes_to_read"], plan["bytes_to_write"], plan["cpu_seconds"]) > 0
    assert "To write" in done.stderr and not (tmp_path / "out").exists()


def test_a_dry_runs_time_grows_with_the_fields(site):
    def seconds(count):
        boxes = site.box.split(2, 2)[:count]
        table = geopandas.GeoDataFrame(
            {"id": range(count)}, geometry=[b.outline for b in boxes], crs=EPSG
        )
        return s2superf.dry_run(
            table, id_field="id", catalog=site.catalog, end=END, workers=1
        ).cpu_seconds

    assert seconds(1000) > 5 * seconds(20)


@pytest.mark.parametrize(
    ("changes", "code", "message"),
    [
        ({"end": "2024-08-31"}, 3, "no scenes"),
        ({"start": "2025-06-10", "end": "2025-06-12"}, 3, "none of the 1 dates"),
        ({"date": "2024-01-01"}, 2, "outside the period"),
        ({"catalog": "nowhere.json"}, 2, "check --catalog"),
        ({"collection": "landsat"}, 2, "it has: sentinel-2-l2a"),
        ({"crs": "EPSG:0"}, 2, "not a map CRS"),
        ({"cloud_mask": "s2cloudless"}, 2, "band 10"),
        ({"output": __file__}, 2, "choose another --output"),
        ({"nonsense": 1}, 2, "No such option"),
        pytest.param(
            {"device": "cuda"},
            2,
            "GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="has a GPU"),
        ),
    ],
)
def test_failures_are_one_line(site, scheduler, tmp_path, changes, code, message):
    cluster = {} if "device" in changes else {"scheduler": scheduler}
    settings = area(site.box) | {"end": END, "catalog": site.catalog, "output": tmp_path} | cluster
    done = cli("run", **settings | changes)
    assert done.returncode == code and message in done.stderr and len(done.stderr.splitlines()) == 1
    assert not (tmp_path / "catalog.json").exists()


def test_evaluate_finds_real_detail_and_adds_it_to_the_report(site, scheduler, tmp_path):
    settings = area(site.box.padded(-12)) | {
        "end": END,
        "catalog": site.catalog,
        "scheduler": scheduler,
    }
    # As a photograph comes: in other units, with a gamma, and lying 3 m off.
    photo, grid = (
        (255 * (3 * site.series.truth[7][:3]).clip(0, 1) ** 0.8).astype(np.uint8),
        site.box.geobox(EPSG, 5),
    )
    place = {"crs": EPSG, "transform": grid.translate_pix(1.5, 0).transform}
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", *grid.shape.xy, 3, dtype="uint8", **place
    ) as file:
        file.write(photo)
    # Another program's result, in counts and with named bands, which here is merely soft.
    soft = ndimage.gaussian_filter(site.series.truth[7][[2, 1, 0]], 4, axes=(1, 2))
    place["transform"] = grid.transform
    with rasterio.open(
        tmp_path / "b.tif", "w", "GTiff", *grid.shape.xy, 3, dtype="uint16", **place
    ) as file:
        file.write(to_counts(soft))
        file.descriptions = "B02", "B03", "B04"
    images = {"reference": tmp_path / "a.tif", "rival": tmp_path / "b.tif"}
    done = cli("evaluate", "--json", **settings, **images, output=tmp_path)
    (found,) = json.loads(done.stdout)["fields"]
    assert found["gained"] and found["withheld_gain_db"] > 1 and found["error_at_10m"] < 0.0015
    assert found["finest_detail_m"] < min(8.5, found["control_detail_m"] - 1)
    assert found["reference_over_bicubic_db"] > found["reference_over_deblurred_db"] + 0.3 > 0.8
    assert "Withheld dates" in done.stderr and len(found["panels"]) == 5
    compared = found["reference"]
    assert (compared["east_m"], compared["north_m"]) == pytest.approx((3, 0), abs=0.5)
    ours, plain, rival = (compared["scores"][key] for key in ("result", "bicubic", "rival"))
    assert ours["psnr_db"] > plain["psnr_db"] + 0.5 and plain["psnr_db"] > rival["psnr_db"] > 25
    assert 1 > ours["ssim"] > plain["ssim"] > rival["ssim"] > 0.5
    assert all(ours["rmse"][band] < plain["rmse"][band] for band in ("red", "green", "blue"))
    page = (tmp_path / "report.html").read_text()
    assert (
        found["verdict"] in page
        and found["picture"] in page
        and (tmp_path / found["picture"]).exists()
    )

    with rasterio.open(tmp_path / "a.tif", "r+") as file:
        file.write(photo[:, ::-1])
    (elsewhere,) = s2superf.evaluate(**settings, reference=tmp_path / "a.tif", output=tmp_path)
    assert elsewhere.reference_over_bicubic_db is None and len(elsewhere.panels) == 3
    for reference, words in (
        (site.items[0].assets["red"].get_absolute_href(), "10 m wide"),
        (site.catalog, "cannot read"),
    ):
        with pytest.raises(s2superf.UsageError, match=words):
            s2superf.evaluate(**settings, reference=reference, output=tmp_path)


@pytest.mark.parametrize("method", ["field", "paper"])
def test_evaluate_takes_every_method_and_writes_its_fit(site, tmp_path, method):
    settings = area(site.part(40, 40, 8, 8)) | {"catalog": site.catalog, "end": "2025-06-22"}
    settings |= {"method": method, "steps": 5, "scale": 2, "output": tmp_path / "out"}
    if method == "paper":
        plan = json.loads(
            cli("evaluate", "--dry-run", "--json", **settings | {"steps": 9000}).stdout
        )
        assert plan["cpu_seconds"] > 6 * s2superf.dry_run(**settings | {"steps": 9000}).cpu_seconds
        assert not settings["output"].exists()
    (found,) = s2superf.evaluate(**settings, write_fit=True)
    assert found.method == method and np.isfinite(found.withheld_gain_db)
    losses, alignment, _, _ = (tmp_path / "out" / name for name in found.fit)
    assert len(losses.read_text().splitlines()) == 1 + 5 and len(pixels(alignment)) == 2 * 5


def test_evaluate_tries_each_field_of_a_tile_on_its_own_date(site, tmp_path):
    shapes = [lonlat(site.part(top, 40, 12, 12)) for top in (20, 60)]
    aoi = write_geojson(tmp_path / "farm.geojson", shapes, id="ab")
    cloud = write_geojson(tmp_path / "2025-07-06.geojson", [shapes[0].buffer(2e-4)])
    settings = {"id_field": "id", "catalog": site.catalog, "end": "2025-07-07", "scale": 2}
    found = s2superf.evaluate(aoi, mark_cloud=cloud, output=tmp_path / "out", **settings)
    assert [one.date for one in found] == ["2025-07-01", "2025-07-06"]
    for one in found:  # a cloudy part would be flat grey
        panels = np.array(Image.open(tmp_path / "out" / one.picture)).astype(int)
        assert (np.abs(panels - 200).max(2) < 3).mean() < 0.02


def test_evaluate_says_when_a_site_gained_nothing(scheduler, tmp_path):
    series = simulate_series([np.full((4, 240, 240), 0.05)] * 6, seed=0)
    catalog = write_catalog(tmp_path / "sea", write_scenes(tmp_path / "sea", series))
    settings = {"end": END, "catalog": catalog, "scheduler": scheduler, "output": tmp_path / "out"}
    (found,) = s2superf.evaluate(**area(series_box(series)), **settings)
    assert not found.gained and "gained nothing" in found.verdict
