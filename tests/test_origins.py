"""Exports as other programs write them, read back without solving: each pixel must be the truth.

Names such as owner/project#1 are public reports on GitHub, from which a case was rebuilt.
"""

# ruff: noqa: F811
import datetime as dt
import shutil

import numpy as np
import pytest
import rasterio
import shapely
import xarray as xr
from support import lonlat
from test_files import CODES, cube, scenes, write, write_safe  # noqa: F401

import s2superf
from s2superf.core.bands import FINE
from s2superf.core.counts import from_counts
from s2superf.core.errors import UsageError
from s2superf.core.sky import Hint, scl_hints
from s2superf.pipeline.plan import load_area
from s2superf.simulate.stac import EPSG
from s2superf.sources.files.names import bands_in, date_in
from s2superf.sources.files.source import FileSource
from s2superf.sources.pixels import open_reader
from s2superf.sources.stack import planes_of_stack
from s2superf.sources.values import classes_of, reflectance_of
from s2superf.store.cache import Cache

EVER = dt.date(2015, 1, 1), dt.date(2030, 1, 1)
STUBBLE = np.reshape([0.16, 0.13, 0.10, 0.26], (4, 1, 1))


@pytest.fixture
def two(scenes):
    """A clear date and one with a cloud: time, reflectance and SCL at 10 m."""
    return [(t, from_counts(c), scl.repeat(2, 0).repeat(2, 1)) for t, c, scl in scenes[1:3]]


@pytest.fixture
def read(site, tmp_path):
    """By day: reflectance with NaN for no data, and the mask's hints."""

    def read(**settings):
        source = FileSource(s2superf.Settings.of(catalog=tmp_path, **settings))
        found = source.scenes([lonlat(site.box)], EVER)
        assert not any(scene.resampled for scene in found)
        with open_reader(found, Cache()) as reader:
            own = {n: (scene,) for n, scene in enumerate(found)}
            pixels = reader.window(site.box.geobox(EPSG), own, FINE, despite_cloud=frozenset(own))
        return {
            found[n].time.date(): (np.where(hints, from_counts(np.array(bands)), np.nan), hints)
            for n, (hints, bands, _) in pixels.items()
        }

    return read


def assert_true(found, truths, masked=False):
    assert set(found) == {time.date() for time, *_ in truths}
    for time, truth, scl in truths:
        values, hints = found[time.date()]
        np.testing.assert_allclose(values, truth, atol=1.1e-4)
        assert not masked or np.array_equal(hints, scl_hints(scl))


def counts(values, dtype="int16"):
    return np.rint(values * 1e4).astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "factor", "fill", "tag"),
    [
        ("float32", 1, -999, None),  # sentinel-hub/sentinelhub-py#555
        ("float32", 1e4, -999, None),
        ("float32", 1, -np.inf, -np.inf),  # leftfield-geospatial/geedim#25
        ("float32", 1, -3.40282e38, None),  # semiautomaticgit/SemiAutomaticClassificationPlugin#252
        ("int16", 1e4, 0, 9999),  # swisstopo/topo-satromo#56
        ("uint16", 1e4, 65535, None),  # plovercode/course-python-geospatial#32
        ("int16", 1e4, 32767, -32768),  # Applied-GeoSolutions/gips#31
        ("int16", 1e4, -10000, None),
        ("float32", 1, -9999, None),
        ("float32", 1, 9999, None),
    ],
)
def test_a_fill_that_no_tag_names_is_no_data(site, two, read, tmp_path, dtype, factor, fill, tag):
    for time, values, _ in two:
        values[:, :, :80] = np.nan  # most of the image
        numbers = np.where(np.isnan(values), fill, np.round(values * factor, 4 * (factor == 1)))
        write(tmp_path / f"{time:%F}.tif", numbers.astype(dtype), site, CODES, nodata=tag)
    assert_true(read(), two)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-4, 0), (1e-4, -0.1), (1, -1000)])
def test_classes_survive_what_is_done_to_a_whole_image(scale, offset):
    classes = np.arange(12)
    assert np.array_equal(classes_of((classes * scale + offset).astype(np.float32)), classes)


def test_what_is_no_class_masks_nothing_and_hides_nothing():
    hints = scl_hints(classes_of(np.float32([8.5, 255, 4000, np.nan])))
    assert hints.tolist() == [Hint.NONE] * 3 + [Hint.ABSENT]


def test_slightly_negative_water_and_bright_snow_are_values():
    numbers = np.float32([-0.031, 1.312])
    assert np.array_equal(reflectance_of(numbers, None, 0), numbers)


@pytest.mark.parametrize("lift", [0, 0.1])
def test_bright_ground_proves_no_offset(site, two, read, tmp_path, lift):
    truths = [(time, STUBBLE + values / 100, scl) for time, values, scl in two]
    for time, values, _ in truths:
        write(tmp_path / f"{time:%F}.tif", counts(values + lift), site, CODES)
    with pytest.raises(UsageError, match="--offset"):
        read()
    assert_true(read(offset=-lift), truths)


@pytest.mark.parametrize("factor", [65535, 40_000])
def test_another_scale_is_proven_or_asked_for(site, two, read, tmp_path, factor):
    two = [(time, values.clip(1e-3, 1), scl) for time, values, scl in two]
    for time, values, _ in two:
        write(tmp_path / f"{time:%F}.tif", np.rint(values * factor).astype("uint16"), site, CODES)
    if factor != 65535:
        with pytest.raises(UsageError, match="--full-scale"):
            read()
    assert_true(read() if factor == 65535 else read(full_scale=factor), two)


@pytest.mark.parametrize("farm", ["Red-Hill", "B2", "blue_nir", "Feld_B8A", "NDVI-trial"])
@pytest.mark.parametrize("names", [CODES, ("B4", "B3", "B2", "B8"), FINE])
def test_a_farms_name_is_no_band(site, two, read, tmp_path, farm, names):
    for time, values, _ in two:
        for name, band in zip((*names, "EVI"), (*values, values[3]), strict=True):
            write(tmp_path / f"{farm}_{time:%F}_{name}.tif", counts(band[None]), site)
    assert_true(read(), two)


def test_a_folder_per_band(site, two, read, tmp_path):
    for time, values, _ in two:
        for code, band in zip(CODES, values, strict=True):
            write(tmp_path / f"{code}/{time:%F}.tif", counts(band[None]), site)
    assert_true(read(), two)


def test_band_order_wins_and_must_fit(site, two, read, tmp_path):
    for time, values, _ in two:
        write(tmp_path / f"{time:%F}.tif", counts(values), site, ("B1", "B2", "B3", "B4"))
    assert_true(read(band_order=CODES), two)
    write(tmp_path / "2025-01-01.tif", counts(values), site, ("Band 1", "Band 2", "Band 3", "4"))
    with pytest.raises(UsageError, match="has 4 bands, but --band-order lists 5"):
        read(band_order=[*CODES, "SCL"])


def test_other_programs_names_for_bands():
    force = ["RED", "REDEDGE1", "BROADNIR", "NIR", "SWIR1", "SWIR2"]
    assert bands_in(force) == ["red", "rededge1", "nir", "nir08", "swir16", "swir22"]
    assert bands_in(["Red Edge", "NIR", "Narrow NIR", "swir16"]) == [None, "nir", "nir08", "swir16"]


@pytest.mark.parametrize(
    ("name", "day"),
    [
        ("S2A_MSIL2A_20250601T101031_N0511_R022_T32UNA_20250603T141512", "2025-06-01"),
        ("2025-06-01-00_00_2025-06-01-23_59_Sentinel-2_L2A", "2025-06-01"),
        ("2025-06-01-00_00_2025-06-30-23_59_Sentinel-2_L2A", None),
        ("median_20250601_20250630", None),
    ],
)
def test_a_period_is_no_date(name, day):
    time = date_in([name, "export_2025-07-01"])
    assert (time and str(time.date())) == day


@pytest.mark.parametrize("name", ["2025-07-01T120000/{n}.tif", "saved_2025-07-01_{n}.tif", None])
def test_two_images_never_share_a_date(site, two, read, tmp_path, name):
    images = [counts(values) for _, values, _ in two]
    if name is None:
        numbered = [f"{n}_{code}" for n in range(2) for code in CODES]
        write(tmp_path / "20250701T101010.tif", np.concatenate(images), site, numbered)
    for n, image in enumerate(images if name else ()):
        write(tmp_path / name.format(n=n), image, site, CODES)
    with pytest.raises(UsageError, match="different images, but both get the date 2025-07-01"):
        read()


def test_a_copy_does_no_harm_and_an_undated_file_costs_only_itself(
    site, two, read, tmp_path, caplog
):
    for time, values, _ in two:
        for name in (f"{time:%F}.tif", f"{time:%F} (1).tif", "mosaic.tif"):
            write(tmp_path / name, counts(values), site, CODES)
    assert_true(read(), two)
    assert "mosaic.tif names no date" in caplog.text


def test_a_snap_subset(site, two, read, tmp_path):
    """BEAM-DIMAP keeps each band as an ENVI file, beside angles and masks that name bands too."""
    for time, values, scl in two:
        folder = tmp_path / f"subset_0_of_S2A_MSIL2A_{time:%Y%m%dT%H%M%S}_N0511_resampled.data"
        layers = dict(zip(("B4", "B3", "B2", "B8"), counts(values + 0.1), strict=True))
        layers |= {f"view_zenith_{code}": 0 * band + 7 for code, band in layers.items()}
        for name, band in (layers | {"quality_scene_classification": scl}).items():
            write(folder / f"{name}.img", band[None], site, [name], driver="ENVI")
    assert_true(read(), two, masked=True)


@pytest.mark.parametrize("baseline", ["02.04", "02.14", "03.01", "04.00", "05.00", "05.11"])
@pytest.mark.parametrize("level", ["1C", "2A"])
def test_a_zipped_safe_of_each_baseline(site, scenes, two, read, tmp_path, baseline, level):
    product = write_safe(tmp_path, site, *scenes[2], baseline, level)
    shutil.make_archive(str(product), "zip", tmp_path, product.name)
    shutil.rmtree(product)
    assert_true(read(), two[1:], masked=level == "2A")


def test_openeos_netcdf(site, scenes, two, read, tmp_path):
    """Its values lack ESA's 1000 (Open-EO/openeo-geopyspark-driver#1212), and its times a clock."""
    data = cube(site, scenes[1:3]).drop_vars("spatial_ref").astype(np.float32)
    data[:, :4] -= 1000
    data = data.assign_coords(time=data.time.dt.floor("D")).rename(time="t").to_dataset("band")
    data["crs"] = xr.DataArray(b"", attrs={"crs_wkt": rasterio.CRS.from_epsg(EPSG).to_wkt()})
    data.to_netcdf(tmp_path / "openEO.nc")
    assert_true(read(), two, masked=True)


def test_empty_and_timeless_steps_of_a_cube(site, scenes, two, read, tmp_path, caplog):
    """xcube-dev/xcube-sh#60 has steps without data, and gjoseph92/stackstac#235 without time."""
    data = cube(site, scenes).astype(np.float32)
    data[0] = np.nan
    data.assign_coords(time=[*data.time.values[:3], np.datetime64("NaT", "ns")]).to_netcdf(
        tmp_path / "a.nc"
    )
    found = read()
    assert not found.pop(scenes[0][0].date())[1].any() and "1 scene(s)" in caplog.text
    assert_true(found, two, masked=True)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data.drop_vars("time"), "no dates along its time axis"),
        (lambda data: data.assign_coords(time=[1, 2]), "no dates"),  # CS-SI/eodag-cube#72
        (lambda data: data.drop_vars(["x", "y"]), "GeoTIFF"),  # opendatacube/datacube-core#1083
        (lambda data: data.drop_vars("band"), "--band-order"),
    ],
)
def test_a_cube_is_not_guessed_at(site, scenes, read, tmp_path, spoil, message):
    spoil(cube(site, scenes[1:3])).to_netcdf(tmp_path / "2025-07-01.nc")
    with pytest.raises(UsageError, match=message):
        read()


@pytest.mark.parametrize("inset", [0, 5])
@pytest.mark.parametrize("south_up", [False, True])
@pytest.mark.parametrize("crs", [{"epsg": EPSG}, {"crs": f"EPSG:{EPSG}"}])
def test_corners_and_centres_give_one_place(
    site, scenes, two, read, tmp_path, inset, south_up, crs
):
    data = cube(site, scenes[1:3]).drop_vars("spatial_ref").assign_attrs(crs)
    data = data.assign_coords(x=data.x - 5 + inset, y=data.y + 5 - inset)
    data = data.sortby("y", ascending=south_up)
    data.to_netcdf(tmp_path / "a.nc")
    assert_true(read(), two)
    assert planes_of_stack(data)[1] == site.box.geobox(EPSG)


def test_files_across_the_date_line_ask_for_an_area(site, two, tmp_path):
    grid = {"crs": "EPSG:32760", "transform": rasterio.Affine(10, 0, 819_400, 0, -10, 8_140_000)}
    write(tmp_path / "2025-06-01.tif", counts(two[0][1]), site, CODES, **grid)
    with pytest.raises(UsageError, match=r"across 180°.*--bbox"):
        load_area(s2superf.Settings.of(catalog=tmp_path))
    west = shapely.box(179.998, -16.806, 179.9999, -16.803)
    area = load_area(s2superf.Settings.of(catalog=tmp_path, aoi=west))
    assert len(area.source.scenes([west], EVER)) == 1
