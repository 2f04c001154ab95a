"""A result shows the ground of its own overpass, says where it does not, and obeys the user."""

import csv
import dataclasses
import datetime as dt
import json
import logging
from pathlib import Path

import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from scipy import ndimage
from support import area, lonlat, pixels, record, reflectance, values, write_geojson

import s2superf
from s2superf.core.sky import Sky
from s2superf.simulate.stac import EPSG, write_catalog, write_scenes

CLOUDY, CLEAR = "2025-07-11", "2025-07-06"  # the site's dates 8 and 7


@pytest.fixture
def altered(site, tmp_path):
    """A catalog of the site after `change` has edited its frames in place."""

    def altered(change, **fields):
        frames = site.series.frames.copy()
        change(frames)
        series = dataclasses.replace(site.series, frames=frames, **fields)
        items = write_scenes(tmp_path / "altered", series)
        return write_catalog(tmp_path / "altered", items)

    return altered


def table(result):
    return list(csv.DictReader(Path(result.output, "ndvi.csv").read_text("utf-8-sig").splitlines()))


def beside(item, name):
    return Path(item.assets["reflectance"]).parent / name


def test_filled_parts_are_counted_named_outlined_and_less_certain(site, run, tmp_path, caplog):
    box = site.part(4, 4, 88, 104)
    with caplog.at_level(logging.INFO):
        result = run(**area(box), date=CLOUDY, scale=2)
    (item,), (row,) = result.items, table(result)
    filled = pixels(item.assets["quality"])[1] != (item.date - dt.date(1970, 1, 1)).days
    assert 0.3 < item.filled_share == pytest.approx(filled.mean(), abs=1e-4)
    assert (
        float(row["filled_share"])
        == item.filled_share
        == pytest.approx(1 - float(row["clear_share"]))
    )
    assert record(item)["filled"] == [
        {
            "from": "2025-07-06T10:30:00Z",
            "days": -5,
            "share": pytest.approx(filled.mean(), abs=1e-4),
        }
    ]
    words = f"{filled.mean():.0%} from 2025-07-06"
    assert words in caplog.text and words in beside(item, "map/details.js").read_text()
    (outline,) = geopandas.read_file(beside(item, "filled.geojson")).to_crs(EPSG).geometry
    inside = rasterio.features.rasterize(
        [outline], filled.shape, transform=box.geobox(EPSG, 2).transform
    )
    assert np.array_equal(inside > 0, filled)

    (seen,) = run(**area(box), date=CLEAR, scale=2).items
    assert seen.filled_share == 0 and not beside(seen, "filled.geojson").exists()
    growth = values(item.assets["uncertainty"]) / values(seen.assets["uncertainty"])
    assert np.median(growth[:, filled]) > 1.1 * np.median(growth[:, ~filled])


def test_filled_parts_and_masks_survive_reprojection(site, run, altered):
    def gap(frames):
        frames[0] = np.nan

    settings = {"date": CLOUDY, "scale": 2, "crs": "EPSG:3035", "write_masks": True}
    (item,) = run(**area(site.part(4, 4, 88, 104)), **settings, catalog=altered(gap)).items
    masks = pixels(item.assets["masks"])
    hidden = (masks[8] > Sky.MARKED_GROUND).sum() / (masks[8] > 0).sum()
    assert not masks[0].any() and item.filled_share == pytest.approx(hidden, abs=0.01)
    outlines = geopandas.read_file(beside(item, "filled.geojson")).to_crs(EPSG)
    assert outlines.area.sum() == pytest.approx(item.filled_share * 880 * 1040, rel=0.01)


def test_cloudy_parts_can_stay_empty(site, run, tmp_path):
    settings = area(site.part(4, 4, 88, 104)) | {"date": CLOUDY, "scale": 2}
    (filled,) = run(**settings).items
    (empty,) = run(**settings, cloudy_parts="empty", output=tmp_path / "empty").items
    gaps = np.isnan(reflectance(empty)[0])
    assert gaps.mean() == pytest.approx(filled.filled_share, abs=1e-4) and empty.filled_share == 0
    assert np.array_equal(reflectance(empty)[:, ~gaps], reflectance(filled)[:, ~gaps])
    for product in ("ndvi", "true-colour", "uncertainty", "quality"):
        assert np.isnan(values(empty.assets[product])[:, gaps]).all()


def test_no_cloud_mask_masks_nothing(site, run):
    (item,) = run(**area(site.box), cloud_mask="none", scale=2).items
    assert [date["clear_share"] for date in record(item)["dates"]] == [1] * 9
    assert str(item.date) == CLOUDY and reflectance(item)[2].max() > 0.4


def test_bad_pixels_leave_no_ring_no_hole_and_no_clear_date(site, run, altered, tmp_path):
    def spoil(frames):
        frames[8, 1:] = 6.5  # in all four bands, it would be a fill
        frames[7, 0, 40, 40], frames[6, 3, 30, 50], frames[:, 2, 24, 24] = 1.5, 6.5, 6.5

    settings = area(site.part(20, 20, 40, 40)) | {"scale": 2}
    (item,) = run(**settings, catalog=altered(spoil, opacity=0 * site.series.opacity)).items
    (usual,) = run(**settings, output=tmp_path / "usual").items
    change = np.abs(ndimage.gaussian_filter(reflectance(item) - reflectance(usual), 1, axes=(1, 2)))
    filled = np.isnan(values(item.assets["original"])[0]).repeat(2, 0).repeat(2, 1)
    beyond = ~ndimage.binary_dilation(filled, iterations=3)
    assert change[:, beyond].max() < 0.02 and change.max() < 0.06
    assert np.isnan(values(item.assets["original"])[0]).sum() == 25 + 1
    kept = record(item)
    assert (kept["data_share"], kept["dates"][8]["reason"]) == (1, "saturated or bad pixels")
    assert [source["from"] for source in kept["filled"]] == ["2025-07-01T10:30:00Z", None]


def test_ndvi_has_no_value_in_deep_shade_or_on_dark_water(site, run, altered):
    def darken(frames):
        shade, water = (0.002, 0.012, 0.02, 0.033), (-0.003, 0.015, 0.012, 0.0024)
        dark = np.where(np.arange(96)[:, None] < 40, *np.reshape([shade, water], (2, 4, 1, 1)))
        frames += ndimage.gaussian_filter(1.0 * (np.arange(112) < 50), 0.6) * (dark - frames)

    result = run(**area(site.part(20, 20, 40, 60)), catalog=altered(darken), scale=2)
    (item,), (row,) = result.items, table(result)
    ndvi, (red, _, _, nir) = values(item.assets["ndvi"])[0], site.series.frames[7, :, 20:60, 50:80]
    assert np.isnan(ndvi[:, :52]).all() and np.isfinite(ndvi[:, 64:]).mean() > 0.99
    assert float(row["ndvi_share"]) == pytest.approx(0.5, abs=0.02) and row["clear_share"] == "1.0"
    assert float(row["ndvi_mean"]) == pytest.approx(np.mean((nir - red) / (nir + red)), abs=0.02)


def test_the_table_flags_a_light_haze_and_a_spike(site, run, altered):
    def change(frames):
        frames[1] += 0.05 * (0.5 - frames[1])
        frames[4, 0] *= 0.6

    rows = table(run(**area(site.box.padded(-8)), catalog=altered(change), date="all", scale=2))
    flags = {row["date"][5:]: row["flags"] for row in rows}
    assert "haze" in flags.pop("06-06") and flags.pop("06-21") == "spike"
    assert len(flags) == 4 and not any(flags.values())
    assert float(rows[1]["haze"]) == pytest.approx(0.022, abs=0.004)


def test_two_overpasses_of_one_day_stay_apart(site, run, altered, tmp_path):
    opacity = np.zeros_like(site.series.opacity)
    opacity[2], opacity[7, :, :40], opacity[8, :, 40:] = 1, 1, 1

    def cloud(frames):
        frames[8] = frames[7]
        frames[7, :, :, :40] = frames[8, :, :, 40:] = 0.5

    times = [*site.series.times[:8], site.series.times[7] + dt.timedelta(minutes=10)]
    settings = area(site.box) | {
        "catalog": altered(cloud, times=times, opacity=opacity),
        "scale": 2,
    }
    result = run(**settings, date=CLEAR)
    (item,), (row,) = result.items, table(result)
    own = round(112 * float(row["clear_share"]))
    red, _, _, nir = site.series.frames[7, :, :, -own:]
    for column in ("ndvi_mean", "ndvi_original_mean"):
        assert float(row[column]) == pytest.approx(np.mean((nir - red) / (nir + red)), abs=0.01)
    assert row["time"] == "10:30:00" and 60 < own <= 72
    assert record(item)["filled"][0]["from"] == "2025-07-06T10:40:00Z"

    other = run(**settings, date=CLEAR, exclude_dates=f"{CLEAR} 10:30", output=tmp_path / "other")
    assert other.items[0].time == times[8]


def test_a_result_keeps_its_times_and_goes_back_into_the_solver(site, run):
    result = run(**area(site.box), date="all", scale=2, products="original")
    stack = result.open(product="original")
    assert stack.time.values[0] == np.datetime64("2025-06-01T10:30")
    sharp = s2superf.superresolve_stack(stack, scale=2, exclude_dates=CLEAR)
    assert sharp.time.values[0] == np.datetime64("2025-07-01T10:30")
    assert sharp.notnull().all() and sharp.filled_share == 0


def test_excluded_dates_are_not_read_shown_or_used(site, run, caplog):
    box = area(site.part(40, 40, 9, 9)) | {"scale": 2}
    (first,) = run(**box, exclude_dates=CLOUDY).items
    (item,) = run(**box, exclude_dates=f"{CLEAR}..{CLOUDY}, 2025-06-01; 2025-06-02").items
    assert str(item.date) == "2025-07-01" and len(record(item)["dates"]) == 6
    assert "no overpass on 2025-06-02" in caplog.text and f"excluded: {first.id}" in caplog.text
    (again,) = run(**box, exclude_dates=f"{CLEAR}..{CLOUDY}").items
    assert again.id == f"{item.id}_r2" and run(**box, exclude_dates=f"{CLEAR}..{CLOUDY}").up_to_date


def write_mask(path, box, marked, crs=EPSG):
    grid = box.geobox(EPSG, 5).to_crs(crs)
    with rasterio.open(
        path, "w", "GTiff", grid.width, grid.height, 1, str(grid.crs), grid.transform, "uint8"
    ) as file:
        file.write(np.full((1, *grid.shape.yx), marked, np.uint8))


def test_the_users_masks_decide_and_all_masks_can_be_written(site, run, tmp_path):
    box, spot, folder = site.part(4, 4, 88, 104), site.part(20, 30, 10, 16), tmp_path / "masks"
    folder.mkdir()
    write_mask(folder / "S2B_32UNB_20250706T102559_clouds.tif", spot, 1)
    everywhere = [lonlat(site.box)] * 2
    ground = write_geojson(tmp_path / "ground.geojson", everywhere, Date=["2025/06/11", CLEAR])
    settings = area(box) | {"date": CLEAR, "scale": 2, "write_masks": True, "tile_size": 60}
    (plain,) = run(**settings).items
    (item,) = run(**settings, mark_cloud=folder, mark_ground=ground).items
    assert item.id == f"{plain.id}_r2" and item.filled_share == pytest.approx(160 / 9152, abs=1e-4)

    with rasterio.open(item.assets["masks"]) as file:
        assert file.descriptions[7] == f"{CLEAR}T10:30:00" and file.res == (10, 10)
        masks = file.read()
    expected = np.full(box.shape, Sky.MARKED_GROUND)
    assert np.array_equal(masks[2], expected)  # overcast, so that it would not even be read
    expected[*spot.within(box)] = Sky.MARKED_CLOUD
    assert np.array_equal(masks[7], expected) and (masks[0] == Sky.GROUND).all()
    assert (masks[8][site.series.opacity[8][box.within(site.box)] > 0.5] == Sky.CLOUD).mean() > 0.95
    assert (pixels(plain.assets["masks"])[2] == Sky.FLAGGED).all()

    assert run(**settings, mark_cloud=folder, mark_ground=ground).up_to_date
    write_mask(folder / "S2B_32UNB_20250706T102559_clouds.tif", spot, 255, crs=4326)
    (edited,) = run(**settings, mark_cloud=folder, mark_ground=ground).items
    assert edited.id == f"{plain.id}_r3"
    assert edited.filled_share == pytest.approx(item.filled_share, rel=0.2)
    assert run(**settings).items[0].id == f"{plain.id}_r4"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("nowhere.gpkg", None, "no file or folder"),
        ("mask.geojson", {}, "names no date"),
        ("mask.geojson", {"date": ["06/07/2025"]}, "year-month-day"),
        ("2025-07-06.geojson", "point", "no polygons"),
        ("2025-07-06.geojson", b'{"type": "Feature", "geometry": null}', "has no shape"),
        ("2025-07-06.tif", 9, "classes or probabilities"),
        ("2025-07-06.tif", b"text", "2025-07-06.tif"),
        ("2025-07-06.png", b"text", "is no mask"),
    ],
)
def test_a_bad_mask_gets_one_line(site, run, tmp_path, name, content, message):
    path = tmp_path / name
    if isinstance(content, dict):
        write_geojson(path, [lonlat(site.box)], **content)
    elif content == "point":
        path.write_text(json.dumps(shapely.geometry.mapping(lonlat(site.box).centroid)))
    elif isinstance(content, int):
        write_mask(path, site.box, content)
    elif content:
        path.write_bytes(content)
    with pytest.raises(s2superf.UsageError, match=message):
        run(**area(site.part(9, 9, 5, 5)), mark_cloud=path)
