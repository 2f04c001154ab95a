"""Any honest STAC item gives the right reflectance, and one odd item ends no run."""

import json

import numpy as np
import pystac
import pytest
import rasterio
from support import area, record, reflectance
from test_scenes import CLEAR, scene

from s2superf.core.bands import BANDS, FINE
from s2superf.masking.levels import levels_of, true_offsets
from s2superf.simulate.stac import write_catalog
from s2superf.sources.pixels import open_reader
from s2superf.sources.stac.items import parse_scene
from s2superf.store.cache import Cache


@pytest.fixture
def frame(site):
    """With a gap, a pixel of exactly 0, and one below."""
    frame = site.series.frames[0].round(4)
    frame[:, 0, :3] = np.nan, 0, -0.008
    return frame


@pytest.fixture
def item(site, frame, tmp_path):
    return scene(tmp_path, site.series.times[0], frame, site.box)


def read(item):
    parsed = parse_scene(item)
    with open_reader([parsed], Cache()) as reader:
        return np.array([reader.reflectance(parsed, band, parsed.grid) for band in FINE])


def rewrite(asset, numbers, **profile):
    with rasterio.open(asset.href) as file:
        profile = file.profile | {"dtype": numbers.dtype, "count": len(numbers)} | profile
    with rasterio.open(asset.href, "w", **profile) as file:
        file.write(numbers)


@pytest.mark.parametrize(
    ("dtype", "scale", "nodata", "declared"),
    [
        ("int16", 1e-4, -10000, {"nodata": -10000, "scale": 1e-4, "offset": 0}),
        ("int32", 1e-6, -999999, {"scale": 1e-6, "offset": 0}),
        ("float32", 1, np.nan, {"nodata": "nan", "data_type": "float32"}),
        ("float64", 1, -9999, {}),
        ("float32", 1e-4, -3.4e38, {"data_type": "float32"}),
    ],
)
def test_any_type_with_its_own_nodata(item, frame, dtype, scale, nodata, declared):
    for name, band in zip(FINE, frame.astype(float), strict=True):
        numbers = np.nan_to_num((band / scale).round(4 if scale == 1 else 0), nan=nodata)
        rewrite(
            item.assets[name],
            numbers[None].astype(dtype),
            nodata=None if "nodata" in declared else nodata,
        )
        item.assets[name].extra_fields["raster:bands"] = [declared]
    assert np.allclose(read(item), frame, atol=2e-5, equal_nan=True)


@pytest.mark.parametrize("key", ["eo:bands", "bands"])
def test_several_bands_in_one_file(item, frame, key):
    asset, order = item.assets["red"], [2, 1, 0, 3]
    counts = np.nan_to_num(np.rint(frame[order] * 1e4) + 1000).astype(np.uint16)
    rewrite(asset, counts)
    asset.extra_fields[key] = [{"name": f"b{n + 100}", "eo:common_name": FINE[n]} for n in order]
    item.assets = {
        "data": asset,
        "visual": pystac.Asset("none.tif", extra_fields={key: [{"name": "B04"}]}),
    }
    assert np.allclose(read(item), frame, atol=2e-5, equal_nan=True)


@pytest.mark.parametrize("pattern", ["FRE_{short}", "{code}-10m", "{upper}"])
def test_other_providers_names(item, frame, pattern):
    decoys = {"B04_60m": "nir", "red_edge_1": "nir", "B04_mask": "nir"}
    assets = {key: item.assets[name].clone() for key, name in decoys.items()}
    for name in FINE:
        code = BANDS[name].code
        assets[pattern.format(code=code, short=code.replace("0", ""), upper=name.upper())] = (
            item.assets[name]
        )
    item.assets = assets
    assert np.allclose(read(item), frame, atol=2e-5, equal_nan=True)


def test_a_grid_that_only_the_file_or_only_the_item_states(item, frame):
    bare = item.clone()
    bare.properties.pop("proj:code")
    bare.assets["red"].extra_fields = {}
    assert parse_scene(bare).grid == parse_scene(item).grid
    with rasterio.open(item.assets["red"].href) as file:
        numbers = file.read()
    with pytest.warns(rasterio.errors.NotGeoreferencedWarning):
        rewrite(item.assets["red"], numbers, crs=None, transform=None)
    assert np.allclose(read(item), frame, atol=2e-5, equal_nan=True)


def test_requester_pays_through_storage_schemes(item):
    item.properties["storage:schemes"] = {"free": {}, "paid": {"requester_pays": True}}
    item.assets["red"].href = "s3://bucket/red.tif"
    for scheme in ("free", "paid"):
        item.assets["red"].extra_fields["storage:refs"] = [scheme]
        assert parse_scene(item).address.charges == (scheme == "paid")


def test_odd_items_are_left_out(site, run, tmp_path, caplog):
    items = [item.clone() for item in site.items]
    items[0].assets["red"].extra_fields["proj:transform"][2] += 3
    items[1].properties["sat:relative_orbit"] = "north"
    catalog = write_catalog(tmp_path / "in", items)
    paths = [next(tmp_path.rglob(f"{item.id}.json")) for item in items]
    paths[2].unlink()
    paths[3].write_text(
        json.dumps(json.loads(paths[3].read_text()) | {"properties": {"datetime": "soon"}})
    )
    (item,) = run(**area(site.part(9, 9, 9, 9)), catalog=catalog, scale=2).items
    assert len(record(item)["dates"]) == 5 and all(one.id in caplog.text for one in items[:4])


@pytest.mark.parametrize("brightness", [0, 0.15], ids=["farmland", "desert"])
def test_pixels_overrule_an_offset_that_they_contradict(site, run, tmp_path, caplog, brightness):
    flagged = {"other__boa_offset_applied": True}
    ways = [{}, {"offset": 0}, {}, flagged, {"offset": 0} | flagged]
    items = [
        scene(tmp_path, time, site.series.frames[date] + brightness, site.box, **way)
        for time, date, way in zip(site.series.times, (*CLEAR, 0), ways, strict=False)
    ]
    (item,) = run(
        **area(site.box), catalog=write_catalog(tmp_path, items), date="2025-06-06", scale=2
    ).items
    dates = record(item)["dates"]
    assert [date["offsets"] for date in dates] == [[-0.1], [0], [-0.1], [-0.1], [0]]
    assert [date["offset_from_pixels"] for date in dates] == [0, 1, 0, 1, 0]
    assert "2025-06-06, 2025-06-16 contradict" in caplog.text and item.filled_share == 0
    assert reflectance(item).mean() == pytest.approx(
        site.series.frames[1].mean() + brightness, abs=0.002
    )


def test_haze_that_lifts_every_band_by_about_the_offset_is_not_one(site):
    frames = site.series.frames[list(CLEAR)]
    frames[1] = frames[0] + 0.1
    assert true_offsets(levels_of(frames), np.zeros(4)).tolist() == [0, -0.1, 0, 0]
    frames[1, :3] -= 0.3 * (frames[0, :3] - np.median(frames[0, :3], (1, 2), keepdims=True))
    assert not true_offsets(levels_of(frames), np.zeros(4)).any()


def test_a_whole_series_that_would_be_negative_is_overruled_and_haze_is_not(site):
    frames = site.series.frames[list(CLEAR)]
    assert not true_offsets(levels_of(frames - 0.1), np.full(4, -0.1)).any()
    frames[1] = 0.75 * frames[1] + 0.11
    assert not true_offsets(levels_of(frames), np.zeros(4)).any()
