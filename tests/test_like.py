"""`--like`: results on another raster's grid."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.warp import Resampling, reproject
from support import area, record, reflectance, rms

import s2superf
from s2superf.core.geometry import projected
from s2superf.simulate.stac import EPSG


def raster(path, crs, transform, shape=(120, 150)):
    with rasterio.open(path, "w", "GTiff", *shape[::-1], 1, crs, transform, "uint8"):
        return path


def grid_at(site, crs, size):
    west, _, _, north = projected(site.part(30, 30, 30, 30).outline, EPSG, crs).bounds
    return Affine(size[0], 0, west + 0.3 * size[0], 0, -size[1], north - 0.6 * size[1])


@pytest.mark.parametrize(
    ("crs", "size"),
    [(EPSG, (2, 2)), (EPSG, (0.5, 0.5)), (EPSG, (20, 20)), (3035, (3, 3)), (4326, (4e-5, 2e-5))],
)
def test_the_result_lies_on_its_pixels_and_shows_the_ground_there(site, run, tmp_path, crs, size):
    transform, where = grid_at(site, crs, size), area(site.part(34, 34, 16, 16))
    like = raster(tmp_path / "ortho.tif", f"EPSG:{crs}", transform)
    (item,) = run(**where, like=like).items
    (native,) = run(**area(around := site.part(28, 28, 28, 28)), date=item.date, name="b").items
    with rasterio.open(item.assets["reflectance"]) as file:
        corner = np.array(~transform @ (file.transform @ (0, 0)))
        assert file.crs.to_epsg() == crs and file.res == pytest.approx(size)
        assert corner == pytest.approx(corner.round(), abs=1e-4)
        expected, source = np.zeros((4, *file.shape), np.float32), around.geobox(EPSG, 5)
        place = {"dst_transform": file.transform, "dst_crs": file.crs}
        place |= {"src_transform": source.transform, "src_crs": f"EPSG:{EPSG}"}
        reproject(reflectance(native), expected, **place, resampling=Resampling.cubic)
    seen = np.isfinite(reflectance(item))
    assert rms((reflectance(item) - expected)[seen][None]) < 0.003
    assert seen[0].sum() * record(item)["pixel_m"] ** 2 == pytest.approx(160**2, rel=0.05)
    assert record(item)["clear_share"] > 0.99 and record(item)["zones"]
    assert str(tmp_path) not in str(record(item))


def test_alone_it_gives_the_files_very_shape_and_another_grid_is_another_setting(
    site, run, tmp_path
):
    transform = grid_at(site, 3035, (2.5, 2.5))
    like = raster(tmp_path / "ortho.tif", "EPSG:3035", transform, (63, 90))
    (item,) = run(like=like, name="a").items
    with rasterio.open(item.assets["ndvi"]) as file:
        assert file.shape == (63, 90) and file.transform.almost_equals(transform)
    assert np.isfinite(reflectance(item)).all()
    assert run(like=like.rename(tmp_path / "moved.tif"), name="a").up_to_date
    with pytest.raises(s2superf.UsageError, match=r"--like a 2\.5 m grid"):
        run(like=raster(like, "EPSG:3035", transform @ Affine.scale(0.8)), name="a")


@pytest.mark.parametrize(
    ("crs", "transform", "words"),
    [
        (None, Affine(2, 0, 0, 0, -2, 0), "not georeferenced"),
        (f"EPSG:{EPSG}", Affine(2, 0.1, 5e5, 0.1, -2, 5.6e6), "not north up"),
        (f"EPSG:{EPSG}", Affine(250, 0, 5e5, 0, -250, 5.6e6), "pixels of 250 m"),
    ],
)
def test_a_raster_without_such_a_grid_is_refused(run, tmp_path, crs, transform, words):
    with pytest.raises(s2superf.UsageError, match=words):
        run(like=raster(tmp_path / "a.tif", crs, transform))
    assert not (tmp_path / "out").exists()
