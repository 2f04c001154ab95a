"""The Python entry points, as a user's own code calls them."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import geopandas
import numpy as np
import odc.stac
import pytest
import torch
from pystac.extensions.projection import ProjectionExtension
from support import END, area, lonlat, pixels, reflectance, rms, values

import s2superf
from s2superf.core.bands import FINE
from s2superf.simulate.stac import EPSG


@pytest.fixture(scope="module")
def loaded(site):
    items = [item.clone() for item in site.items]
    for item in items:
        ProjectionExtension.add_to(item)
    return odc.stac.load(
        items, ["blue", "green", "red", "nir", "scl"], geobox=site.box.geobox(EPSG)
    )


def test_geometries_and_geodataframes(site, run, tmp_path):
    boxes = [site.part(20, 20, 10, 12), site.part(50, 60, 8, 6)]
    assert run(lonlat(boxes[0])).open().rio.bounds() == boxes[0].outline.bounds
    table = geopandas.GeoDataFrame(
        {"plot": [3, 4]}, geometry=[box.outline for box in boxes], crs=EPSG
    )
    result = run(table, id_field="plot", output=tmp_path / "plots")
    assert result.open("4").red.rio.bounds() == boxes[1].outline.bounds
    with pytest.raises(s2superf.UsageError, match=r"name one field \(3, 4\)"):
        result.open()


def test_a_users_own_stack_gives_what_a_catalog_gives(site, run, loaded):
    sharp = s2superf.superresolve_stack(loaded, offset=-0.1)
    (item,) = run(**area(site.box)).items
    assert sharp.dims == ("time", "band", "y", "x") and list(sharp.band) == [
        "red",
        "green",
        "blue",
        "nir",
    ]
    assert (sharp.rio.crs.to_epsg(), sharp.rio.bounds()) == (EPSG, site.box.outline.bounds)
    assert sharp.time.dt.date.item() == item.date
    assert np.abs(sharp.values[0] - reflectance(item)).mean() < 5e-4


def test_a_run_leaves_torchs_threads_as_they_were(site, run):
    torch.set_num_threads(3)
    try:
        run(**area(site.part(20, 20, 8, 8)), scale=2, start="2025-06-30")
        with ThreadPoolExecutor(1) as pool:  # a new thread starts from the last number that was set
            assert pool.submit(torch.get_num_threads).result() == 3
    finally:
        torch.set_num_threads(1)


def test_a_stack_gives_its_fit(site, loaded):
    found = s2superf.superresolve_stack(loaded, offset=-0.1, scale=2, with_fit=True, loss="mse")
    assert found.gains.dims == ("overpass", "fitted_band", "y_10m", "x_10m")
    assert list(found.overpass) == list(loaded.time) and list(found.x_10m) == list(loaded.x)
    clear = [0, 1, 3, 4, 6, 7]
    east = found.alignment.sel(direction="east").mean(["y_10m", "x_10m"]).values[clear]
    assert np.std(east - 10 * site.series.affines[clear, 1, 0]) < 0.5 < east.std()
    assert found.deviations[2].isnull().all() and found.loss[0, -1] < found.loss[0, 0]


def test_a_stack_gives_its_quality_and_uncertainty(site, run, loaded):
    settings = {"scale": 2, "date": "2025-06-26"}
    found = s2superf.superresolve_stack(loaded, offset=-0.1, with_quality=True, **settings).isel(
        time=0
    )
    (item,) = run(**area(site.box), **settings).items
    clear, day = pixels(item.assets["quality"])
    assert np.abs(found.uncertainty - values(item.assets["uncertainty"])).mean() < 5e-4
    assert (found.clear_dates == clear).mean() > 0.98 and found.rio.crs == EPSG
    assert (found.date_shown == day.astype("datetime64[D]")).mean() > 0.98 and len(
        np.unique(day)
    ) > 1


def test_a_cubo_style_stack_of_reflectance_with_odd_sides(site, loaded):
    counts = loaded[["blue", "green", "red", "nir"]].to_dataarray("band")[:, ::-1, :41:, :33]
    stack = (
        (counts * 1e-4 - 0.1)
        .assign_coords(band=["B02", "B03", "B04", "B08"])
        .drop_vars("spatial_ref")
    )
    sharp = s2superf.superresolve_stack(
        stack.assign_coords(epsg=EPSG), scale=2, date="all", tile_size=24
    )
    assert (
        sharp.shape[1:] == (4, 82, 66) and len(sharp.time) >= 6 and sharp.rio.crs.to_epsg() == EPSG
    )
    assert sharp[0].mean(("y", "x")).values == pytest.approx(
        site.series.frames[0, :, :41, :33].mean((1, 2)), abs=0.003
    )


def test_a_stack_on_odd_pixels_gives_the_20_m_bands_of_its_even_neighbour(site):
    items = [item.clone() for item in site.items[:2]]
    for item in items:
        ProjectionExtension.add_to(item)
    stack = odc.stac.load(items, [*FINE, "swir16", "scl"], geobox=site.box.geobox(EPSG))
    whole, odd = (
        s2superf.superresolve_stack(stack.isel(x=part, y=part), offset=-0.1, scale=2)
        for part in (slice(0, 64), slice(1, 63))
    )
    difference = (odd - whole).sel(band="swir16")
    assert difference.shape == (1, 124, 124) and difference.notnull().all()
    assert rms(difference) < 0.012  # cells that straddle two give 0.026


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stack: stack, "give offset"),
        (lambda stack: stack.drop_vars("nir"), "no nir"),
        (lambda stack: stack.isel(x=slice(None, None, 2)), "not 10 m"),
        (lambda stack: stack.drop_vars("time"), "no dates"),
    ],
)
def test_ambiguous_stacks_are_refused(loaded, change, message):
    with pytest.raises(s2superf.UsageError, match=message):
        s2superf.superresolve_stack(change(loaded))


def test_a_script_needs_no_main_guard(site, tmp_path):
    settings = area(site.part(9, 9, 5, 5)) | {"catalog": str(site.catalog), "end": END}
    (tmp_path / "script.py").write_text(
        f"import s2superf\nprint(len(s2superf.superresolve(**{settings}).items))"
    )
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("1\n", "")
