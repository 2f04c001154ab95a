"""Conventions, duplicates, granules and zones: the same ground must give the same image."""

import datetime as dt

import numpy as np
import pytest
import rasterio
import shapely
from odc.geo.geobox import GeoBox
from rasterio.warp import Resampling, reproject
from scipy import ndimage
from support import area, lonlat, record, reflectance, rms, values

from s2superf.core.bands import BANDS, FINE
from s2superf.core.counts import to_counts
from s2superf.core.errors import NoImageryError, UsageError
from s2superf.core.geometry import LONLAT, projected
from s2superf.core.grid import Box
from s2superf.simulate.ground import draw_ground
from s2superf.simulate.series import simulate_series
from s2superf.simulate.stac import EPSG, write_catalog, write_scene
from s2superf.sources.orbits import orbit_labels
from s2superf.sources.scenes import group_overpasses
from s2superf.sources.stac.items import parse_scene

CLEAR = (0, 1, 3, 4)  # dates of the site, before its harvest
FLAG = "earthsearch:boa_offset_applied"


def scene(folder, time, frame, box, name="", offset=-0.1, epsg=EPSG, **properties):
    rasters = dict(zip(FINE, to_counts(frame, offset), strict=True))
    item = write_scene(folder, f"S2C_{time:%Y%m%d}{name}", time, rasters, box, epsg)
    item.properties |= {key.replace("__", ":"): value for key, value in properties.items()}
    return item


def rekeyed(item, pattern, **asset_fields):
    for name in list(item.assets):
        asset = item.assets.pop(name)
        del asset.extra_fields["raster:bands"]
        asset.extra_fields |= asset_fields
        item.add_asset(pattern.format(**BANDS[name]._asdict()), asset)
    return item


def copernicus(item):
    del item.properties["s2:processing_baseline"]
    code = item.properties.pop("proj:code")
    item.properties["processing:version"] = "05.11"
    return rekeyed(
        item, "{code}_{metres}m", **{"raster:scale": 1e-4, "raster:offset": -0.1, "proj:code": code}
    )


def old_projection_field(item):
    item.properties["proj:epsg"] = int(item.properties.pop("proj:code")[5:])
    return item


CONVENTIONS = {
    "collection 1": lambda make: old_projection_field(make()),
    "legacy, offset removed": lambda make: make(offset=0, **{FLAG: True}),
    "legacy, flag false and offset kept": lambda make: make(**{FLAG: False}),
    "legacy, flag false and offset removed": lambda make: make(offset=0, **{FLAG: False}),
    "planetary computer 03.01": lambda make: rekeyed(
        make(offset=0, s2__processing_baseline="03.01"), "{code}"
    ),
    "planetary computer 04.00": lambda make: rekeyed(
        make(s2__processing_baseline="04.00"), "{code}"
    ),
    "copernicus": lambda make: copernicus(make()),
}


@pytest.fixture
def made(run, tmp_path):
    """The one result of these items."""

    def made(items, name, aoi=None, **settings):
        catalog = write_catalog(tmp_path / name, items)
        (item,) = run(
            aoi, catalog=catalog, output=tmp_path / name / "out", **{"scale": 2} | settings
        ).items
        return item

    return made


@pytest.mark.parametrize("brightness", [0, 0.15], ids=["farmland", "desert"])
def test_every_convention_gives_the_same_reflectance_in_one_series(
    site, made, tmp_path, brightness
):
    def series(name, conventions):
        items = []
        for date, convention in enumerate(conventions):
            frame, time = site.series.frames[CLEAR[date % 4]] + brightness, site.series.times[date]
            items.append(
                convention(lambda f=frame, t=time, **k: scene(tmp_path / name, t, f, site.box, **k))
            )
        return made(items, name, **area(site.part(30, 30, 20, 20)))

    mixed = series("mixed", CONVENTIONS.values())
    uniform = series("uniform", [CONVENTIONS["collection 1"]] * 7)
    assert [date["offsets"] for date in record(mixed)["dates"]] == [
        [-0.1],
        [0],
        [-0.1],
        [0],
        [0],
        [-0.1],
        [-0.1],
    ]
    assert [date["offset_from_pixels"] for date in record(mixed)["dates"]] == [0, 0, 1, 1, 0, 0, 0]
    assert np.abs(reflectance(mixed) - reflectance(uniform)).max() < 1e-3


def test_a_scene_whose_offset_stays_undecidable_is_dropped(site, made, tmp_path, caplog):
    items = [
        scene(tmp_path, site.series.times[d], site.series.frames[d], site.box, **{FLAG: False})
        for d in range(5)
    ]
    result = made(items, "a", **area(site.part(30, 30, 9, 9)))
    assert len(record(result)["dates"]) == 4 and "Dropped S2C_20250611" in caplog.text


def test_one_overpass_is_one_frame(site, made, tmp_path):
    """A stale reprocessing is ignored, and the two parts of a split datastrip are joined."""
    clean, messy = [], []
    for date in CLEAR:
        time, frame = site.series.times[date], site.series.frames[date]
        clean.append(scene(tmp_path, time, frame, site.box))
        north, south = frame.copy(), frame.copy()
        north[:, 44:], south[:, :40] = np.nan, np.nan
        take = f"GS2C_{time:%Y%m%dT%H%M%S}_000001"
        messy += [
            scene(
                tmp_path,
                time,
                1.3 * frame,
                site.box,
                "_z",
                s2__processing_baseline="04.00",
                s2__datatake_id=f"{take}_N04.00",
            ),
            scene(tmp_path, time, north, site.box, "_n", s2__datatake_id=f"{take}_N05.11"),
            scene(
                tmp_path,
                time + dt.timedelta(seconds=9),
                south,
                site.box,
                "_s",
                s2__datatake_id=f"{take}_N05.11",
            ),
        ]
    ours, usual = (
        made(items, name, **area(site.part(30, 30, 24, 24)))
        for name, items in (("a", messy), ("b", clean))
    )
    assert len(record(ours)["dates"]) == 4 and np.array_equal(reflectance(ours), reflectance(usual))


def test_two_satellites_on_one_day_are_two_overpasses(site, tmp_path):
    times = [site.series.times[0] + dt.timedelta(minutes=minutes) for minutes in (0, 10)]
    items = [
        scene(tmp_path, time, site.series.frames[0], site.box, f"_R0{n}_")
        for n, time in zip((22, 65), times, strict=True)
    ]
    assert [overpass.orbit for overpass in group_overpasses(list(map(parse_scene, items)))] == [
        22,
        65,
    ]


@pytest.mark.parametrize(
    ("times", "orbits"),
    [
        ("04T00:06:03 05T23:59:40 09T00:06:20 11T00:00:05", "abab"),
        ("01 04 06 14 21 24", "ababab"),
        ("01T12:00 04T12:00 06T12:00 14T12:00", "abab"),
        ("01T10:50:21 04T11:00:31 06T10:57:02 09T11:05:14 11T10:56:53", "ababa"),
        ("01T10:30:21 03T10:30:41 04T10:40:29 06T10:30:19 06T10:40:51", "aabab"),
        ("01T12:56 01T14:36 06T12:56 06T14:36", "abab"),
        ("01T10:30 04 06 09T10:40 12", "ababc"),
    ],
    ids=[
        "midnight",
        "no times",
        "equal",
        "start or tile",
        "third satellite",
        "twice a day",
        "mixed",
    ],
)
def test_orbits_are_told_from_times(times, orbits):
    times = [dt.datetime.fromisoformat(f"2022-05-{time}") for time in times.split()]
    labels = orbit_labels([time.replace(tzinfo=dt.UTC) for time in times], [None] * len(times))
    assert [labels.index(label) for label in labels] == [orbits.index(name) for name in orbits]


def test_a_named_orbit_stands_and_names_its_group():
    times = [dt.datetime(2022, 5, day, tzinfo=dt.UTC) for day in (1, 4, 6, 9, 11)]
    assert orbit_labels(times, [None, None, 22, None, 65]) == [22, -2, 22, -2, 65]


def test_a_footprint_that_wraps_round_the_globe_does_not_count(site, made, tmp_path):
    items = [
        scene(tmp_path, site.series.times[d], site.series.frames[d], site.box, epsg=32601)
        for d in CLEAR
    ]
    for item in items:
        item.geometry = shapely.geometry.mapping(shapely.box(-179.9, 50, 179.9, 51))
    with pytest.raises(NoImageryError, match="no scenes"):
        made(items, "a", lonlat(site.box))


@pytest.mark.parametrize("border", ["granules", "equator", "swath"])
def test_an_area_across_a_border_is_whole_and_has_no_step(site, made, tmp_path, border):
    whole = Box(-48, 50_000, 48, 50_112) if border == "equator" else site.box
    split, single = [], []
    for number, date in enumerate(CLEAR + CLEAR[:2]):
        time, frame = site.series.times[number], site.series.frames[date]
        single.append(scene(tmp_path, time, frame, whole))
        north = Box(whole.top, whole.left, whole.top + 76, whole.right)
        south = Box(whole.top + 20, whole.left, whole.bottom, whole.right)
        if border == "swath":
            cut = (
                np.where(np.arange(96)[:, None] < 48, frame * 1.04, np.nan)
                if number == 5
                else frame
            )
            split.append(scene(tmp_path, time, cut, whole, "_x"))
            continue
        far = (
            {"box": south.moved(-1_000_000, 0), "epsg": EPSG + 100}
            if border == "equator"
            else {"box": south}
        )
        split.append(scene(tmp_path, time, frame[:, :76], north, "_n"))
        split.append(scene(tmp_path, time, frame[:, 20:] * 1.04, name="_s", **far))
    settings = area(Box(whole.top + 6, whole.left + 30, whole.bottom - 8, whole.right - 30)) | {
        "date": site.series.times[5]
    }
    ours, usual = (
        reflectance(made(split, "a", **settings)),
        reflectance(made(single, "b", **settings)),
    )
    tone = ours.mean((0, 2)) / usual.mean((0, 2))
    assert np.isfinite(ours).all() and np.ptp(tone) > 0.02
    assert np.abs(tone[2:] - tone[:-2]).max() < 0.012  # per 10 m, of a difference of 0.04


def test_an_area_across_two_zones_is_whole_and_can_be_reprojected(made, tmp_path):
    """Each zone's scenes sample the same ground on their own grid, and end inside the AOI."""
    world = (
        Box.around(projected(shapely.Point(12, 50), LONLAT, 32632).buffer(1).bounds)
        .snapped(2)
        .padded(70, 130)
    )
    ground = draw_ground(*np.multiply(world.shape, 5), seed=4).reflectance.astype(np.float32)

    def on(grid):
        image, source = np.zeros((4, *grid.shape.yx), np.float32), world.geobox(32632, 5)
        reproject(
            ground,
            image,
            source.transform,
            src_crs="EPSG:32632",
            dst_transform=grid.transform,
            dst_crs=str(grid.crs),
            resampling=Resampling.cubic,
        )
        return image

    items = []
    for epsg, columns in ((32632, -28), (32633, 38)):
        middle = projected(shapely.Point(12, 50), LONLAT, epsg)
        box = Box.around(middle.buffer(1).bounds).snapped(2).padded(44, 78).moved(0, columns)
        series = simulate_series([on(box.geobox(epsg, 5))] * 5, seed=1)
        items += [
            scene(tmp_path, t, f, box, f"_{epsg}", epsg=epsg)
            for t, f in zip(series.times, series.frames, strict=True)
        ]
    aoi = lonlat(world.padded(-46, -36), 32632)
    for name, crs in (("native", None), ("laea", "EPSG:3035"), ("degrees", "EPSG:4326")):
        item = made(items, name, aoi, scale=5, crs=crs)
        with rasterio.open(item.assets["reflectance"]) as file:
            assert file.crs.to_string() in ([crs] if crs else ["EPSG:32632", "EPSG:32633"])
            truth, ours = on(GeoBox.from_rio(file)), values(item.assets["reflectance"])
            covered = np.isfinite(ours[0]).sum() * file.res[0] * file.res[1]
            assert covered == pytest.approx(
                projected(aoi, LONLAT, file.crs.to_string()).area, rel=0.003
            )
        error = np.nan_to_num(ours - truth)
        assert (
            rms(error) < 0.025
            and np.abs(ndimage.gaussian_filter(error, 15, axes=(1, 2))).max() < 0.015
        )


def test_distant_fields_each_use_their_own_overpasses(site, run, tmp_path):
    boxes, items = [site.box, site.box.moved(40_000, 9_000)], []
    for number, box in enumerate(boxes):
        for date in CLEAR[number:]:
            time = site.series.times[date] + dt.timedelta(days=number, minutes=10 * number)
            items.append(scene(tmp_path, time, site.series.frames[date], box))
    aoi = shapely.MultiPolygon([lonlat(box.padded(-44)) for box in boxes])
    result = run(aoi, catalog=write_catalog(tmp_path, items))
    assert [(str(item.date), len(record(item)["dates"])) for item in result.items] == [
        ("2025-06-21", 4),
        ("2025-06-22", 3),
    ]
    assert result.tiles_solved == 2


def test_s2cloudless_runs_where_an_l1c_scene_matches(site, run, l1c_items, tmp_path):
    catalog = write_catalog(tmp_path / "l1c", l1c_items, "sentinel-2-l1c")
    (item,) = run(**area(site.box), l1c_catalog=catalog, cloud_mask="s2cloudless", scale=2).items
    dates = record(item)["dates"]
    assert [date["mask"] for date in dates[:4]] == ["s2cloudless", "s2cloudless", "scl", "scl"]
    assert dates[0]["clear_share"] == 1 and dates[1]["clear_share"] == 0


def test_auto_never_reads_a_bucket_that_charges(site, run, l1c_items, tmp_path):
    for item in l1c_items:
        item.properties["storage:requester_pays"] = True
    catalog = write_catalog(tmp_path / "l1c", l1c_items, "sentinel-2-l1c")
    (item,) = run(**area(site.part(9, 9, 9, 9)), l1c_catalog=catalog, requester_pays=True).items
    assert {date["mask"] for date in record(item)["dates"]} == {"scl"}
    with pytest.raises(UsageError, match="charges the requester"):
        run(**area(site.box), catalog=catalog)
