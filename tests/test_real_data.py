"""Real scenes, recorded catalog answers and aerial photographs, from S2SUPERF_TEST_DATA."""

import datetime as dt
import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pystac
import pytest
import shapely
import torch
from scipy import ndimage
from season import table
from support import ROOT, area, bicubic, pixels, record, reflectance, rms, values

import s2superf
from s2superf.aoi.fields import load_fields
from s2superf.aoi.files import read_features
from s2superf.core.bands import BANDS, COARSE, FINE
from s2superf.core.counts import day_number
from s2superf.core.geometry import area_km2
from s2superf.core.grid import Box
from s2superf.simulate.series import simulate_series
from s2superf.solve.fast import FastOptions
from s2superf.solve.fit import Frames
from s2superf.solve.recipe import Recipe, fit_tiles
from s2superf.solve.render import Renderer
from s2superf.sources.files.source import FileSource
from s2superf.sources.scenes import group_overpasses
from s2superf.sources.stac.items import parse_scene

sys.path.append(str(ROOT))
from benchmarks.ablation import photo_ground, score
from benchmarks.filling import load_burst

DATA = Path(os.environ.get("S2SUPERF_TEST_DATA", ""))
pytestmark = pytest.mark.skipif(
    "S2SUPERF_TEST_DATA" not in os.environ, reason="S2SUPERF_TEST_DATA is not set"
)
RENGO = Box(300, 200, 420, 340).moved(-619738, 32916)
NARRABEEN = Box(330, 20, 400, 90).moved(-626969, 34205)


def test_rengo_has_no_offset_and_shows_its_last_clear_date(run):
    (item,) = run(**area(RENGO, 32719), catalog=DATA / "rengo/catalog.json").items
    kept = record(item)
    clear = [date["datetime"][5:10] for date in kept["dates"] if date["clear_share"] > 0.95]
    assert clear == ["07-06", "07-21", "08-20", "08-25"] and str(item.date) == "2025-08-25"
    assert 0.03 < reflectance(item)[2].mean() < 0.08 and kept["error_at_10m"] < 0.0015
    assert (
        kept["lattice_share"] > 0.5
        and kept["credit"] == "Contains modified Copernicus Sentinel data 2025."
    )
    assert kept["ndvi"]["mean"] == pytest.approx(kept["ndvi"]["original_mean"], abs=0.01)


def test_s2cloudless_tells_rengos_clear_date_from_its_cloudy_one(run):
    (item,) = run(
        **area(RENGO, 32719),
        catalog=DATA / "rengo",
        l1c_catalog=DATA / "rengo-l1c",
        date="2025-07-16",
    ).items
    masked = {
        date["datetime"][5:10]: date["clear_share"]
        for date in record(item)["dates"]
        if date["mask"] == "s2cloudless"
    }
    assert list(masked) == ["07-06", "07-16"] and masked["07-06"] > 0.95 and masked["07-16"] < 0.5
    assert str(item.date) == "2025-07-21"  # the nearest date that sees the ground
    assert (pixels(item.assets["quality"])[1, 2::5, 2::5] == day_number(item.date)).mean() > 0.9


def test_narrabeen_has_an_offset_two_orbits_and_no_mask(run):
    catalog = DATA / "narrabeen/catalog.json"
    (item,) = run(**area(NARRABEEN, 32756), catalog=catalog, end="2022-08-31").items
    assert 0.08 < reflectance(item)[2].mean() < 0.16 and str(item.date) == "2022-08-23"
    assert record(item)["level"] == "L1C" and record(item)["lattice_share"] == 1
    darkest = np.nanmin(values(item.assets["original"])[:3], (1, 2), keepdims=True)
    assert (reflectance(item)[:3] < darkest - 0.01).any(0).mean() < 0.001  # no halos round roofs
    scenes = [
        parse_scene(item) for item in pystac.Catalog.from_file(catalog).get_items(recursive=True)
    ]
    assert len({overpass.orbit for overpass in group_overpasses(scenes)}) == 2


def test_rengos_new_white_cover_is_shown_on_the_last_clear_date(run):
    box = Box.around((331460, 6194000, 331760, 6194300))
    (item,) = run(**area(box, 32719), catalog=DATA / "rengo/catalog.json").items
    ours, original = reflectance(item)[:, 65:85, 65:85], values(item.assets["original"])
    assert str(item.date) == "2025-08-25" and item.filled_share == 0 and ours[2].mean() > 0.15
    assert ours.mean((1, 2)) == pytest.approx(original[:, 13:17, 13:17].mean((1, 2)), abs=0.01)


@pytest.mark.parametrize(
    ("site", "start", "end", "clear", "cloudy"),
    [
        ("bolzano", "2022-06-01", "2022-06-30", "06-10 06-12 06-15 06-30", "06-02 06-05"),
        ("okavango", "2017-06-01", "2017-08-31", "06-10 07-10 07-20 08-29", "07-30"),
        ("flanders-west", "2018-02-01", "2018-04-30", "02-10 03-25 04-21", "03-05 04-16"),
        ("flanders-west", "2018-08-01", "2018-10-31", "09-11 10-13 10-28", "08-14 09-08 09-13"),
        ("narrabeen", "2022-05-01", "2022-07-31", "06-13 07-08 07-24", "05-19 06-19 07-18"),
    ],
)
def test_real_dates_are_told_apart(site, start, end, clear, cloudy):
    """Model-labelled from pictures. The clear ones hold light haze, snow, surf and harvests."""
    burst = load_burst(DATA / site / "catalog.json", *map(dt.date.fromisoformat, (start, end)))
    shares = burst.ground.sum((1, 2)) / burst.sky.any(0).sum()
    by_day = {f"{time:%m-%d}": share for time, share in zip(burst.dates, shares, strict=True)}
    assert min(by_day[day] for day in clear.split()) > 0.97
    assert max(by_day[day] for day in cloudy.split()) < 0.5


def test_bolzanos_hot_and_wrapped_pixels_do_not_show(run):
    site = DATA / "bolzano"
    (item,) = run(site / "aoi.geojson", catalog=site / "catalog.json", end="2022-06-30").items
    ours = reflectance(item)
    assert record(item)["data_share"] == 1 and 0 < item.filled_share < 0.02
    assert np.nanmin(ours) > -0.02
    glint = ours[:3, 140:190, 70:125]  # a roof that mirrors the sun, with wrapped values around it
    assert np.ptp(glint, axis=0).max() < 0.3


@pytest.mark.parametrize(
    ("name", "count", "hectares", "place"),
    [
        ("se2023.zip", 10, 20.3, (13, 55.5)),
        ("brpgewaspercelen_definitief_2023.gpkg", 100, 63.2, (4.1, 51.4)),
        ("LU_ExistingLandUse_SIGEC2022.gml.zip", 10, 19.8, (4.4, 50.6)),
        ("test1.zip", 2, 312.7, (37.6, 55.5)),
    ],
)
def test_real_boundary_files(name, count, hectares, place):
    path = DATA / "files/boundaries" / name
    found, _ = load_fields(s2superf.Settings.of(aoi=path))
    assert len(read_features(path, None).geometries) == count
    assert 100 * sum(area_km2(field.shape) for field in found) == pytest.approx(hectares, abs=0.1)
    assert found[0].shape.centroid.coords[0] == pytest.approx(place, abs=0.1)


def test_real_safe_metadata_of_both_baselines(site, tmp_path):
    shutil.copytree(DATA / "files/safe-metadata", tmp_path / "in", copy_function=shutil.copyfile)
    for product in (tmp_path / "in").glob("*.SAFE"):
        for folder in (product, *product.rglob("*")):
            folder.chmod(0o755)
        for name in re.findall("<IMAGE_FILE>(.*_10m)<", (product / "MTD_MSIL2A.xml").read_text()):
            (product / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(site.items[0].assets["red"].href, product / f"{name}.jp2")
    scenes = FileSource(s2superf.Settings.of(catalog=tmp_path / "in")).contents()
    assert {(f"{s.time:%F %H:%M}", s.orbit, s.assets["nir"].offset) for s in scenes} == {
        ("2022-10-05 11:56", 23, -0.1),
        ("2021-01-22 13:42", 81, 0),
    }


def test_the_20_m_bands_at_reduced_scale():
    """From 40 m to 20 m, where the truth is known. With -s it prints the figures."""
    scene = parse_scene(pystac.Item.from_file(next(DATA.glob("rengo/*/*20250721*/*.json"))))

    def read(names):
        return (
            np.concatenate([pixels(scene.assets[name].band.address.href) for name in names]).astype(
                np.float32
            )
            / 1e4
        )

    def halved(bands, blur):
        # Averaging two pixels is itself a blur, of a quarter of the new pixel.
        blurred = [
            ndimage.gaussian_filter(b, 2 * np.sqrt(s**2 - 1 / 16))
            for b, s in zip(bands, blur, strict=True)
        ]
        return torch.nn.functional.avg_pool2d(torch.tensor(np.array(blurred)), 2)

    truth, blur = read(COARSE), tuple(BANDS[name].blur for name in COARSE)
    coarse = halved(truth, blur)
    fine = halved(read(FINE), [0.45] * 4)[None]  # with the blur that they have, the usual one
    frames, recipe = Frames(fine, torch.ones_like(fine[:, :1]), (0,)), Recipe(2, coarse_blur=blur)
    repeated = coarse.repeat_interleave(2, 1).repeat_interleave(2, 2)[None]
    image = Renderer(frames, *fit_tiles([frames], recipe), recipe, repeated).image(
        torch.tensor([0])
    )
    ours = halved(image.reflectance[len(FINE) :].numpy(), blur).numpy()  # as the truth was seen
    ratios = [
        rms(a - t) / rms(b - t)
        for a, b, t in zip(ours, bicubic(coarse.numpy(), 2), truth, strict=True)
    ]
    print(np.round(ratios, 2))
    assert max(ratios) <= 0.6


@pytest.mark.parametrize("name", ["harbour", "interchange", "long-beach", "village"])
def test_the_interval_on_photographs(name):
    series = simulate_series([photo_ground(DATA / f"aerial/{name}.tif")] * 10, seed=7)
    assert 0.85 <= score(series, FastOptions())[1] <= 0.95


@pytest.mark.parametrize(
    ("name", "offset", "orbit", "charges"),
    [
        ("earth_search/item_sentinel-2-c1-l2a_pb05.11", -0.1, 136, False),
        ("earth_search/item_sentinel-2-pre-c1-l2a_pb04.00", -0.1, 110, False),
        ("earth_search/item_sentinel-2-l2a_pb02.14", 0, 108, False),
        ("earth_search/item_sentinel-2-l2a_pb05.09", 0, 93, False),
        ("earth_search/item_sentinel-2-l1c_pb05.11", -0.1, 136, True),
        ("planetary_computer/item_sentinel-2-l2a_pb02.12", 0, 65, False),
        ("planetary_computer/item_sentinel-2-l2a_pb04.00", -0.1, 27, False),
        ("cdse/item_sentinel-2-l2a_pb05.00", -0.1, 50, False),
        ("cdse/item_sentinel-2-l2a_pb05.12", -0.1, 17, False),
    ],
)
def test_recorded_items(name, offset, orbit, charges):
    scene = parse_scene(pystac.Item.from_dict(json.loads((DATA / f"stac/{name}.json").read_text())))
    assert {scene.assets[band].offset for band in FINE + COARSE} == {offset}
    assert (scene.orbit, scene.address.charges, scene.grid.shape) == (
        orbit,
        charges,
        (10980, 10980),
    )
    assert (scene.address.provider.token_url is not None) == name.startswith("planetary")
    assert (scene.address.provider.s3_endpoint is not None) == name.startswith("cdse")
    assert "B04" in scene.address.href and ("scl" in scene.assets) == (scene.level == "L2A")


def test_flanders_haze_is_flagged_and_its_patch_does_not_flicker(run):
    corners = (19, 33), (36, 24.5), (39, 24), (42, 42.5), (36.5, 45), (33, 32.5), (20, 36)
    field = shapely.Polygon([(501360 + 10 * x, 5629680 - 10 * y) for x, y in corners])
    period = {"start": "2018-06-26", "end": "2018-07-25", "date": "all", "scale": 3}
    result = run(field, aoi_crs="EPSG:32631", catalog=DATA / "flanders-west/catalog.json", **period)
    rows = table(result.output).set_index("date")
    assert rows["flags"]["2018-07-05"] == "haze" and abs(rows.ndvi_change["2018-07-08"]) < 0.02
    assert len(rows) == 6 and rows.patches_ha.between(0.08, 0.25).all()


def test_narrabeen_passes_over_a_date_with_thin_cloud_on_the_sea(run):
    sea = area(Box(110, 70, 190, 130).moved(-626969, 34205), 32756)
    period = {"start": "2022-07-08", "end": "2022-08-14", "scale": 2}
    (item,) = run(**sea, **period, catalog=DATA / "narrabeen/catalog.json").items
    assert str(item.date) == "2022-08-07"
