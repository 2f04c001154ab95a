"""`--date composite`: the ground at its typical state, as sharp as any date and without steps."""

import csv
import dataclasses
import datetime as dt
import json
from pathlib import Path

import numpy as np
import pystac
import pytest
import rasterio
import xarray as xr
from scipy import ndimage
from support import area, cli, pixels, record, reflectance, rms, values

import s2superf
from s2superf.core.bands import FINE
from s2superf.simulate.series import simulate_series
from s2superf.simulate.stac import write_catalog, write_scenes

BORDER = 40  # pixels of 2 m


@pytest.fixture(scope="module")
def steady(ground):
    return simulate_series([ground.reflectance] * 8, seed=7)


def sharpened(frames, times, **settings):
    days = [np.datetime64(time.replace(tzinfo=None)) for time in times]
    rows, columns = (10 * np.arange(n) + 5 for n in frames.shape[2:])
    axes = {"time": days, "band": list(FINE), "y": 5_600_000 - rows, "x": 500_000 + columns}
    stack = xr.DataArray(frames, axes, tuple(axes))
    return s2superf.superresolve_stack(stack, **settings)


def test_it_is_nearer_to_the_truth_than_any_date_is_to_its_own(steady):
    dates = sharpened(steady.frames, steady.times, date="all").values
    composite = sharpened(steady.frames, steady.times, date="composite")
    assert composite.time.values[0] - composite.start.values[0] == np.timedelta64(35, "D")

    def error(image, truth):
        """Of the detail, since each day's ground has its own light and mottling."""
        relative = (image - truth) / truth.mean()
        return rms(relative - ndimage.gaussian_filter(relative, (0, 5, 5)), BORDER)

    best = min(map(error, dates, steady.truth))
    assert error(composite.values[0], np.mean(steady.truth, 0)) < best


def test_what_passes_is_left_out_and_its_interval_holds(steady):
    frames = steady.frames.copy()
    frames[7, :, 40:52, 40:60] = 0.4  # a fleece
    frames[3] += np.reshape((0.015, 0.017, 0.02, 0.01), (4, 1, 1))  # a haze
    found = sharpened(frames, steady.times, date="composite", with_quality=True).isel(time=0)
    errors = found.reflectance.values - np.mean(steady.truth, 0)
    assert np.abs(errors[:, 200:260, 200:300].mean((1, 2))).max() < 0.008
    assert np.abs(errors[:3].mean((1, 2))).max() < 0.0015
    assert 0.85 < (np.abs(errors) < 1.645 * found.uncertainty.values).mean() < 0.99


@pytest.mark.parametrize("tile_size", [160, 32])
def test_no_step_shows_where_a_swath_ends_or_tiles_meet(tile_size):
    """The dates that reach the east are 12% brighter than the others."""
    series = simulate_series([np.full((4, 400, 560), 0.2, np.float32)] * 6, seed=1, mottling=0)
    frames = series.frames * np.reshape([1, 1.12] * 3, (6, 1, 1, 1))
    frames[::2, ..., 56:] = np.nan
    image = sharpened(frames, series.times, date="composite", tile_size=tile_size, scale=2)
    across = image.values[0].mean((0, 1))
    rise = across[-30:].mean() - across[:30].mean()
    assert rise > 0.005 and np.abs(across[4:] - across[:-4]).max() < 0.35 * rise


def test_it_has_a_span_and_stays_out_of_the_season(site, run):
    where = area(site.part(30, 30, 30, 30)) | {"scale": 2, "indices": "ndre"}
    (item,) = run(**where, date="composite").items
    output = Path(item.assets["ndvi"]).parents[1]
    assert (item.id, item.start) == ("area_composite_20250601_20250711", dt.date(2025, 6, 1))
    assert not (output / "ndvi.csv").exists() and record(item)["zones"] is None
    assert {"true-colour", "original", "uncertainty", "quality", "ndre"} < item.assets.keys()
    assert np.isfinite(reflectance(item)).all() and record(item)["error_at_10m"] < 0.002
    assert pixels(item.assets["quality"])[0].min() >= 6
    assert (
        np.abs(values(item.assets["original"]).mean((1, 2)) - reflectance(item).mean((1, 2))).max()
        < 0.002
    )
    with rasterio.open(item.assets["reflectance"]) as file:
        assert file.tags()["DATE_SHOWN"] == "2025-06-01/2025-07-11"

    again = run(**where, date="composite")
    assert again.up_to_date and again.items == [item] and again.open().red.shape == (1, 60, 60)
    (dated,) = run(**where).items
    (early,) = run(**where, date="composite", end="2025-06-22").items
    assert run(**where, date="composite").tiles_solved == 0
    rows = csv.DictReader((output / "ndvi.csv").read_text("utf-8-sig").splitlines())
    assert [row["item"] for row in rows] == [dated.id]
    stored = {one.id: one for one in pystac.Catalog.from_file(output / "catalog.json").get_items()}
    assert stored.keys() == {item.id, dated.id, early.id} and stored[early.id].datetime is None
    assert stored[early.id].common_metadata.end_datetime == site.series.times[4]
    assert not any(one.properties["s2superf:retired"] for one in stored.values())


def test_it_follows_its_scenes_and_its_settings(site, run):
    where = area(site.part(30, 30, 14, 14)) | {"scale": 2, "date": "composite"}
    (first,) = run(**where).items
    Path(first.assets["ndvi"]).unlink()
    assert run(**where).items == [first] and Path(first.assets["ndvi"]).exists()
    with pytest.raises(s2superf.UsageError, match="--scale 2, not 3"):
        run(**where | {"scale": 3})
    (second,) = run(**where, exclude_dates="2025-06-16").items
    assert second.id == f"{first.id}_r2"
    (third,) = run(**where, exclude_dates="2025-06-01,2025-06-16").items
    assert third.start == dt.date(2025, 6, 6) and record(second)["retired"] == "excluded"


def test_a_list_of_days_gives_the_nearest_to_each(site, tmp_path):
    done = cli(
        *("run", "--json", "--date", "2025-06-01,2025-06-12", "--date", "2025-07-06"),
        **area(site.part(30, 30, 14, 14)),
        **{"catalog": site.catalog, "end": "2025-08-31", "scale": 2, "output": tmp_path},
    )
    dates = [item["date"] for item in json.loads(done.stdout)["items"]]
    assert dates == ["2025-06-01", "2025-06-16", "2025-07-06"]
    assert (
        "No overpass on 2025-06-12 sees the ground; showing the nearest, 2025-06-16" in done.stderr
    )
    with pytest.raises(s2superf.UsageError, match="stand alone"):
        s2superf.Settings.of(bbox="9,50,9.01,50.01", date="composite,2025-06-01")


def test_true_colour_of_l1c_is_that_of_the_ground(site, run, tmp_path):
    air = np.reshape((0.025, 0.045, 0.085, 0.01), (4, 1, 1))
    through_air = dataclasses.replace(
        site.series, frames=air + site.series.frames * (1 - 2.5 * air)
    )
    items = write_scenes(tmp_path / "in", through_air)
    for item in items:
        item.id = item.id.replace("L2A", "L1C")
    where = area(site.part(20, 20, 40, 40)) | {"scale": 2}
    catalog = write_catalog(tmp_path / "in", items, "sentinel-2-l1c")
    (top,), (ground,) = run(**where, catalog=catalog, name="top").items, run(**where).items
    colours = [pixels(one.assets["true-colour"]).mean((1, 2)) for one in (top, ground)]
    assert record(top)["level"] == "L1C" and np.abs(colours[0] - colours[1]).max() < 20
    assert np.array_equal(*map(np.argsort, colours))
    assert reflectance(top)[2].mean() > reflectance(ground)[2].mean() + 0.05
