"""Scenes from a user's own files give the pixels that a catalog gives."""

import json
import logging
import shutil
import zipfile

import numpy as np
import pytest
import rasterio
import rioxarray  # noqa: F401
import xarray as xr
from PIL import Image
from rasterio.warp import Resampling, calculate_default_transform, reproject
from support import END, area, bicubic, pixels, record, reflectance, rms

import s2superf
from s2superf.core.bands import BANDS, FINE
from s2superf.core.counts import to_counts
from s2superf.core.errors import NoImageryError, UsageError
from s2superf.simulate.stac import EPSG, write_catalog
from s2superf.sources.download import UnreadableError

DATES = (3, 4, 5, 7)
QUICK = {"scale": 2, "products": "reflectance", "device": "cpu"}
CODES = [BANDS[name].code for name in FINE]


@pytest.fixture(scope="module")
def scenes(site):
    """Each date's time, its counts with ESA's 1000, and its SCL."""
    return [
        (site.series.times[d], to_counts(site.series.frames[d]), site.series.scl(d)) for d in DATES
    ]


@pytest.fixture(scope="module")
def expected(site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("expected")
    catalog = write_catalog(folder, [site.items[date] for date in DATES])
    result = s2superf.superresolve(
        **area(site.box), **QUICK, catalog=catalog, end=END, output=folder / "out"
    )
    return pixels(result.items[0].assets["reflectance"])


@pytest.fixture
def made(tmp_path):
    """With neither an area nor a period."""

    def made(catalog=tmp_path / "in", **settings):
        (item,) = s2superf.superresolve(
            catalog=catalog, output=tmp_path / "out", **QUICK | settings
        ).items
        return item

    return made


def write(path, bands, site, names=None, driver="GTiff", **profile):
    path.parent.mkdir(parents=True, exist_ok=True)
    grid = site.box.geobox(EPSG).zoom_to(bands.shape[1:])
    profile = {"crs": f"EPSG:{EPSG}", "transform": grid.transform, "dtype": bands.dtype} | profile
    with rasterio.open(path, "w", driver, *bands.shape[:0:-1], len(bands), **profile) as file:
        file.write(bands)
        if names:
            file.descriptions = names


def write_safe(folder, site, time, counts, scl, baseline, level="2A"):
    product = (
        folder
        / f"S2A_MSIL{level}_{time:%Y%m%dT%H%M%S}_N{baseline.replace('.', '')}_R022_T32UNA_X.SAFE"
    )
    new, kind = baseline >= "04", "BOA" if level == "2A" else "RADIO"
    rasters = dict(zip(CODES, counts - np.uint16(1000 * (not new)), strict=True))
    rasters = {f"R10m/T_{k}_10m" if level == "2A" else f"T_{k}": v for k, v in rasters.items()}
    if level == "2A":
        rasters |= {
            "R20m/T_SCL_20m": scl,
            "R20m/T_B04_20m": counts[0, ::2, ::2],
            "R60m/T_SCL_60m": 0 * scl,
        }
    for name, band in rasters.items():
        path = product / f"GRANULE/G/IMG_DATA/{name}.jp2"
        write(path, band[None], site, driver="JP2OpenJPEG", quality=100, reversible=True)
    offsets = "".join(
        f'<{kind}_ADD_OFFSET band_id="{n}">-1000</{kind}_ADD_OFFSET>' for n in range(13)
    )
    (product / f"MTD_MSIL{level}.xml").write_text(
        f'<n1:P xmlns:n1="urn:a"><PRODUCT_START_TIME>{time:%Y-%m-%dT%H:%M:%S}Z</PRODUCT_START_TIME>'
        f"<PROCESSING_BASELINE>{baseline}</PROCESSING_BASELINE>"
        f"<SENSING_ORBIT_NUMBER>22</SENSING_ORBIT_NUMBER>{offsets * new}</n1:P>"
    )
    return product


def cube(site, scenes):
    grid, times = site.box.geobox(EPSG), [time.replace(tzinfo=None) for time, *_ in scenes]
    bands = [[*counts, scl.repeat(2, 0).repeat(2, 1)] for _, counts, scl in scenes]
    coordinates = {"time": times, "band": [*CODES, "SCL"]} | {
        k: v.values for k, v in grid.coordinates.items()
    }
    return xr.DataArray(np.array(bands), coordinates, name="data").rio.write_crs(EPSG)


def safe_products(folder, site, scenes):
    for (time, counts, scl), baseline in zip(
        scenes, ("02.14", "04.00", "05.11", "03.01"), strict=True
    ):
        product = write_safe(folder, site, time, counts, scl, baseline)
        if baseline > "04":
            shutil.make_archive(str(product), "zip", folder, product.name)
            shutil.rmtree(product)


def earth_engine(folder, site, scenes):
    for time, counts, scl in scenes:
        bands = np.array([*counts[::-1] - 1000, scl.repeat(2, 0).repeat(2, 1)], np.float32)
        write(
            folder / f"{time:%Y%m%dT%H%M%S}_T32UNA.tif",
            bands,
            site,
            ("B8", "B2", "B3", "B4", "SCL"),
        )


def openeo(folder, site, scenes):
    for time, counts, scl in scenes:
        bands = np.array([*counts - 1000, scl.repeat(2, 0).repeat(2, 1)], np.int16)
        write(folder / f"openEO_{time:%Y-%m-%d}Z.tif", bands, site, (*CODES, "SCL"), nodata=-32768)


def a_file_per_band(folder, site, scenes):
    for time, counts, scl in scenes:
        for code, band in zip((*CODES, "SCL"), (*counts, scl), strict=True):
            write(folder / f"{time:%Y_%m_%d}" / f"farm_{code}.TIF", band[None], site)
    (folder / "._junk.tif").write_bytes(b"\0")


def browser_zips(folder, site, scenes):
    for time, counts, scl in scenes:
        day, loose = f"{time:%Y-%m-%d}", folder / "loose"
        prefix = f"{day}-00_00_{day}-23_59_Sentinel-2_L2A"
        for code, band in zip(CODES, counts, strict=True):
            write(
                loose / f"{prefix}_{code}_(Raw).tiff",
                (band[None] / 1e4 - 0.1).astype(np.float32),
                site,
            )
        write(loose / f"{prefix}_SCL_(Raw).tiff", scl[None], site)
        write(loose / f"{prefix}_True_color.tiff", counts[:3], site)
        shutil.make_archive(str(folder / f"Browser_images ({time.day})"), "zip", loose)
        shutil.rmtree(loose)


def netcdf(folder, site, scenes):
    folder.mkdir()
    cube(site, scenes).to_dataset("band").rename(time="t").sortby("y").to_netcdf(folder / "a.nc")


def zarr_of_reflectance(folder, site, scenes):
    data = cube(site, scenes).astype(np.float32)
    data[:, :4] = data[:, :4] / 1e4 - 0.1
    data.transpose("band", "time", "x", "y").to_zarr(folder / "a.zarr", consolidated=False)


@pytest.mark.filterwarnings("ignore:.*Zarr")
@pytest.mark.parametrize(
    "saved",
    [
        safe_products,
        earth_engine,
        openeo,
        a_file_per_band,
        browser_zips,
        netcdf,
        zarr_of_reflectance,
    ],
)
def test_files_give_the_catalogs_pixels(site, scenes, expected, made, tmp_path, caplog, saved):
    caplog.set_level(logging.INFO, "s2superf")
    saved(tmp_path / "in", site, scenes)
    item = made()
    assert np.array_equal(pixels(item.assets["reflectance"]), expected)
    assert (
        "4 L2A scene(s) with B04, B03, B02, B08, SCL" in caplog.text and "WARN" not in caplog.text
    )
    assert made() == item and "nothing to do" in caplog.text


@pytest.mark.parametrize("as_list", [False, True])
def test_a_saved_search(site, expected, made, tmp_path, as_list):
    features = [site.items[date].to_dict(False, False) for date in DATES]
    document = features if as_list else {"type": "FeatureCollection", "features": features}
    (tmp_path / "search.json").write_text(json.dumps(document), "utf-16" if as_list else "utf-8")
    assert np.array_equal(pixels(made(tmp_path / "search.json").assets["reflectance"]), expected)


def test_one_zipped_l1c_product_with_an_area(site, scenes, made, tmp_path):
    product = write_safe(tmp_path, site, *scenes[0], "05.10", "1C")
    path = shutil.make_archive(str(tmp_path / "download"), "zip", tmp_path, product.name)
    item = made(path, **area(site.part(9, 9, 20, 20)))
    assert record(item)["level"] == "L1C" and record(item)["dates"][0]["orbit"] == 22
    assert reflectance(item).mean() == pytest.approx(
        site.series.frames[3, :, 9:29, 9:29].mean(), abs=0.002
    )
    with pytest.raises(NoImageryError, match="they are of 2025-06-16"):
        made(path, bbox="1,1,1.01,1.01")


def test_resampled_exports_are_deblurred_and_told_so(site, scenes, made, tmp_path, caplog):
    grid = site.box.geobox(EPSG)
    transform, width, height = calculate_default_transform(
        f"EPSG:{EPSG}", "EPSG:4326", *grid.shape.xy, *grid.boundingbox, resolution=(1.2e-4, 8e-5)
    )
    for time, counts, _ in scenes[:2]:
        bands = np.zeros((4, height, width), np.uint16)
        raw = np.rint((counts / 1e4 - 0.1) * 65535).astype(np.uint16)
        reproject(
            raw,
            bands,
            grid.transform,
            src_crs=f"EPSG:{EPSG}",
            dst_transform=transform,
            dst_crs="EPSG:4326",
            resampling=Resampling.cubic,
        )
        for code, band in zip(CODES, bands, strict=True):
            write(
                tmp_path / f"in/{time:%Y-%m-%d}_{code}_(Raw).tiff",
                band[None],
                site,
                crs="EPSG:4326",
                transform=transform,
            )
    box = site.box.padded(-12)
    item = made(**area(box), scale=5)
    assert (
        "resampled" in caplog.text
        and record(item)["resampled"]
        and not record(item)["lattice_share"]
    )
    plain = bicubic(site.series.frames[4])[:, *box.within(site.box, 5)]
    assert rms(reflectance(item) - site.truth(4, box)) < rms(plain - site.truth(4, box))


def test_an_export_that_mixes_baselines_is_put_right(site, scenes, made, tmp_path, caplog):
    for number, (time, counts, _) in enumerate(scenes):
        write(
            tmp_path / f"in/{time:%Y%m%d}.tif",
            counts - np.uint16(1000 * (number != 1)),
            site,
            CODES,
        )
    dates = record(made())["dates"]
    assert [date["offsets"] for date in dates] == [[0], [-0.1], [0], [0]] and dates[1][
        "clear_share"
    ] > 0.95


def test_what_is_ambiguous_names_the_option_that_settles_it(site, scenes, made, tmp_path):
    time, counts, _ = scenes[0]
    write(tmp_path / f"in/{time:%Y%m%d}.tif", counts[::-1] + np.uint16(1500), site)
    with pytest.raises(UsageError, match="--band-order"):
        made()
    with pytest.raises(UsageError, match="--offset"):
        made(band_order="B8,B2,B3,B4")
    image = reflectance(made(band_order="B8,B2,B3,B4", offset=-0.1))
    assert image.mean((1, 2)) == pytest.approx(site.series.frames[3].mean((1, 2)) + 0.15, abs=0.002)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("2025-06-01_True_color.tiff", np.ones((3, 96, 112), np.uint16), "download the raw bands"),
        ("2025-06-01.tif", np.ones((4, 96, 112), np.uint8), "holds no reflectance"),
        ("2025-06-01_B04.tif", np.ones((1, 96, 112), np.uint16), "without B02, B03, B08"),
        ("farm_B04.tif", np.ones((1, 96, 112), np.uint16), "names no date"),
        ("2025-06-01.png", None, "holds no reflectance"),
        ("2025-06-01_B04.tif", b"II*\0broken", "cannot read"),
        ("product.zip", b"PK\3\4cut", "cut short"),
        ("cube.nc", b"CDF?", "cannot read"),
        ("notes.txt", b"", "holds no catalog.json"),
    ],
)
def test_what_cannot_be_used_gets_its_cause(site, made, tmp_path, name, content, message):
    path = tmp_path / "in" / name
    path.parent.mkdir()
    if isinstance(content, np.ndarray):
        write(path, content, site)
    else:
        Image.new("RGB", (9, 9)).save(path) if content is None else path.write_bytes(content)
    with pytest.raises((UsageError, UnreadableError), match=message):
        made()


def test_a_zip_past_the_limit_is_refused_unread(made, tmp_path, monkeypatch):
    monkeypatch.setattr("s2superf.sources.files.listing.MAX_MEMBER_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("20250601_B04.tif", bytes(2000))
    with pytest.raises(UsageError, match="over the limit"):
        made(tmp_path / "a.zip")
