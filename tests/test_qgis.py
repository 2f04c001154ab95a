"""The project and the plugin, in real QGIS."""

import dataclasses
import json
import os
import shutil
import subprocess
from pathlib import Path

import geopandas
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from support import END, FORMAT_1, LABELS, area, cli, lonlat, needs, record, values, write_geojson

import s2superf
from s2superf.core.geometry import LONLAT, projected
from s2superf.simulate.stac import EPSG, write_catalog, write_scenes

SYSTEM_PYTHON = "/usr/bin/python3"


@pytest.fixture(scope="module")
def disc(site, scheduler, tmp_path_factory):
    """A round field on every clear date."""
    folder = tmp_path_factory.mktemp("disc")
    shape = projected(site.box.outline.centroid.buffer(400), EPSG, LONLAT)
    aoi = write_geojson(folder / "a.geojson", [shape], id=[" ".join(LABELS)])
    settings = {"catalog": site.catalog, "end": END, "scheduler": scheduler}
    return s2superf.superresolve(aoi, id_field="id", date="all", output=folder / "out", **settings)


def in_qgis(script, home, *arguments):
    """What that script of ours reports."""
    probe = [SYSTEM_PYTHON, "-c", "import qgis.core"]
    importable = (
        Path(SYSTEM_PYTHON).exists() and not subprocess.run(probe, capture_output=True).returncode
    )
    needs(importable, "QGIS (Debian's python3-qgis)")
    environment = {
        key: value for key, value in os.environ.items() if "AWS" in key or key == "PROJ_NETWORK"
    }
    environment |= {
        "QT_QPA_PLATFORM": "offscreen",
        "HOME": str(home),
        "PATH": "/usr/bin",
        "LANG": "C.UTF-8",
    }
    command = [SYSTEM_PYTHON, Path(__file__).with_name(script), home, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert (home / "report.json").exists(), done.stderr
    return json.loads((home / "report.json").read_text())


def opened_in_qgis(output, folder, *days):
    """What the probe found, and a function that gives its pictures by name."""
    moved = shutil.move(output, folder / "moved elsewhere")
    try:
        found = in_qgis("qgis_probe.py", folder, moved, *days)
    finally:
        shutil.copytree(moved, output)

    def picture(name):
        return np.array(Image.open(folder / f"{name}.png").convert("RGBA")).astype(float)

    return found, picture


@pytest.fixture(scope="module")
def qgis(disc, tmp_path_factory):
    return opened_in_qgis(disc.output, tmp_path_factory.mktemp("qgis"), "2025-06-01", "2025-06-23")


def test_a_mixed_output_draws_without_holes_and_outlines_what_was_filled(site, run, tmp_path):
    """Both formats hold a patch whose red is exactly 0."""
    frames = site.series.frames.copy()
    frames[:, 0, 44:50, 44:50] = 0
    items = write_scenes(tmp_path / "in", dataclasses.replace(site.series, frames=frames))
    output, box = shutil.copytree(FORMAT_1, tmp_path / "out"), site.part(40, 40, 14, 14)
    cloud = write_geojson(tmp_path / "2025-07-06.geojson", [lonlat(site.part(42, 42, 4, 10))])
    settings = {
        "date": "2025-07-06",
        "mark_cloud": cloud,
        "write_masks": True,
        "scale": 2,
        "name": "later",
    }
    run(**area(box), **settings, catalog=write_catalog(tmp_path / "in", items))
    found, picture = opened_in_qgis(output, tmp_path, "2025-06-16", "2025-07-06")
    assert all(layer["valid"] for layer in found["layers"])
    old, new = (picture(f"Original, 10 m, {day}") for day in ("2025-06-16", "2025-07-06"))
    assert old[..., 3].min() == new[..., 3].min() == 255 and old[22:48, 22:48, 0].max() == 0
    assert abs(old[..., 1].mean() - new[..., 1].mean()) < 8

    def pink(image):
        return (image[..., 0] - image[..., 1] > 100) & (image[..., 2] - image[..., 1] > 80)

    line = pink(picture("on-2025-07-06"))
    assert line[9:11, 15:55].any(0).all() and not line[14:26, 14:56].any()
    assert not pink(picture("on-2025-06-16")).any()
    masks = picture("Masks, 2025-07-06")
    assert masks[20, 30, :3].tolist() == [255, 160, 48] != masks[60, 30, :3].tolist()


def test_the_project_opens_from_a_moved_folder(qgis, disc, site):
    found, picture = qgis
    extent = site.box.outline.centroid.buffer(400).bounds
    assert (found["crs"], found["groups"]) == (
        "EPSG:32632",
        [str(item.date) for item in disc.items[::-1]],
    )
    assert found["labels"] == [" ".join(LABELS)] * len(disc.items)
    assert found["view"] == pytest.approx(extent, abs=10) and found["first_day"].startswith(
        "2025-06-01"
    )
    assert len(found["layers"]) == len(found["vectors"]) + 6 * len(disc.items) and all(
        layer["valid"] for layer in found["layers"]
    )
    titles = [
        layer["name"].partition(",")[0] for layer in found["layers"][len(found["vectors"]) :][:6]
    ]
    assert titles == [
        "True colour",
        "Original",
        "NDVI",
        "Reflectance",
        "Uncertainty",
        "Clear dates",
    ]
    for layer in [*found["layers"][len(found["vectors"]) :], *found["alone"].values()]:
        assert (
            layer["valid"]
            and layer["crs"] == "EPSG:32632"
            and layer["extent"] == pytest.approx(extent, abs=0.01)
        )
    drawn = picture("outline")[..., 3] > 0
    assert 0.002 < drawn.mean() < 0.05 and not drawn[100:300, 100:300].any()


def test_each_raster_alone_is_styled_and_transparent_outside(qgis, disc):
    found, picture = qgis
    latest = disc.items[-1]
    for product in latest.assets:
        alpha = picture(f"{latest.id}_{product}")[..., 3]
        assert alpha[:40, :40].max() == 0 and alpha[100:330, 70:300].mean() > 254
        colour = product in ("true-colour", "original", "reflectance")
        assert found["alone"][f"{latest.id}_{product}"]["renderer"] == (
            "multibandcolor" if colour else "singlebandpseudocolor"
        )


def test_colours_are_natural_and_fixed(qgis, disc):
    _, picture = qgis
    latest = disc.items[-1]
    reflectance = values(latest.assets["reflectance"])
    crop, inside = reflectance[3] > 8 * reflectance[0], np.isfinite(reflectance[0])
    for product in ("true-colour", "reflectance", "original", "ndvi"):
        red, green, blue = picture(f"{latest.id}_{product}")[crop, :3].mean(0)
        assert green > 1.2 * max(red, blue) and 60 < green < 170
    expected = 255 * (reflectance[:3, inside].T / 0.3).clip(0, 1) ** (1 / 1.5)
    assert np.abs(picture(f"{latest.id}_reflectance")[inside, :3] - expected).mean() < 2
    assert np.array_equal(picture("project"), picture(f"{latest.id}_true-colour"))


def test_there_is_no_shift_against_the_original(qgis, disc, site):
    _, picture = qgis
    ours, original = (
        ndimage.gaussian_filter(picture(f"{disc.items[-1].id}_{p}")[..., 0], 4)
        for p in ("reflectance", "original")
    )
    inner = np.s_[80:320, 80:320]
    slopes = np.stack([slope[inner].ravel() for slope in np.gradient(ours)], 1)
    shift = np.linalg.lstsq(slopes, (original - ours)[inner].ravel())[0]
    # The original keeps that date's own misplacement, which the simulation knows.
    assert shift / 5 == pytest.approx(site.series.affines[7, :, 0], abs=0.1)


def test_the_temporal_controller_steps_through_the_dates(qgis, disc):
    _, picture = qgis
    assert np.array_equal(picture("on-2025-06-01"), picture(f"{disc.items[0].id}_true-colour"))
    assert np.array_equal(picture("on-2025-06-23"), picture(f"{disc.items[3].id}_true-colour"))


def test_a_project_saved_from_qgis_is_never_replaced(qgis, disc, site, run):
    saved = Path(disc.output, "s2superf.qgs").read_bytes()
    run(**area(site.part(9, 9, 5, 5)), output=disc.output)
    assert Path(disc.output, "s2superf.qgs").read_bytes() == saved
    assert b"mosaics/" in Path(disc.output, "s2superf-latest.qgs").read_bytes()


@pytest.mark.parametrize("sand", [0, 0.4])
def test_many_fields_share_their_layers_and_a_stretch_that_suits_them(site, run, tmp_path, sand):
    """On sand, the usual stretch would burn out."""
    series = dataclasses.replace(site.series, frames=site.series.frames + sand)
    catalog = write_catalog(tmp_path / "in", write_scenes(tmp_path / "in", series)[:2])
    boxes = [site.part(20 + 14 * (n // 3), 20 + 14 * (n % 3), 12, 12) for n in range(6)]
    aoi = write_geojson(tmp_path / "a.geojson", list(map(lonlat, boxes)), id=list("abcdef"))
    settings = {"date": "all", "indices": "savi", "scale": 2, "cloud_mask": "none"}
    result = run(aoi, id_field="id", catalog=catalog, **settings)
    found, picture = opened_in_qgis(result.output, tmp_path)
    assert len(result.items) == 12 and len(found["layers"]) == len(found["vectors"]) + 2 * 7
    assert all(layer["valid"] for layer in found["layers"]) and "ndvi_mean" in found["columns"]
    assert found["labels"] == list("aabbccddeeff") and "savi_mean" in found["columns"]
    drawn, savi = picture("project"), picture("SAVI, Soil-Adjusted Vegetation Index, 2025-06-06")
    assert (
        drawn.shape[:2] == (130, 200) and drawn[60:70, :, 3].max() == 0 == savi[60:70, :, 3].max()
    )
    assert drawn[70:, 140:, 3].min() == 255 and savi[70:, 140:, :3].std((0, 1)).max() > 3
    assert 60 < drawn[drawn[..., 3] > 0, :3].mean() < 240
    assert (record(result.items[0])["white"] > 0.3) == (sand > 0)


def test_the_plugin_runs_a_selection_and_an_extent_and_can_be_cancelled(site, tmp_path):
    assert cli("qgis-plugin", cwd=tmp_path).returncode == 0
    boxes = [site.part(20, 20 + 20 * n, 14, 14) for n in range(3)]
    table = geopandas.GeoDataFrame(
        {"plot": LABELS}, geometry=[box.outline for box in boxes], crs=EPSG
    )
    table.to_file(tmp_path / "farm.gpkg", VERSION="1.2")
    found = in_qgis("qgis_plugin_probe.py", tmp_path, site.catalog, END)
    about = (tmp_path / "plugins/s2superf_qgis/metadata.txt").read_text().splitlines()
    assert {"qgisMaximumVersion=4.99", "supportsQt6=True"} <= set(about)  # or QGIS 4 refuses it

    selection, extent = found["selection"], found["extent"]
    assert selection["ok"] and selection["fields"] == [LABELS[0], LABELS[2]]
    assert (
        selection["progress"] == sorted(selection["progress"]) and selection["progress"][-1] == 100
    )
    assert len(set(selection["progress"])) > 3 and "Dates used" in selection["log"]
    assert selection["loaded"]["Fields"] and selection["loaded"]["True colour, 2025-07-06"]
    assert extent["ok"] and extent["fields"] == ["area"] and all(extent["loaded"].values())
    assert found["cancelled"]["fields"] == [] and found["cancelled"]["loaded"] == {}
    assert max(found["cancelled"]["progress"]) < 85
    assert not found["refused"]["ok"] and "ndxyz names no single index" in found["refused"]["log"]


def test_changes_and_a_composite_have_their_groups(season, tmp_path):
    output = shutil.copytree(season.folder / "out", tmp_path / "out")
    season.run(output=output, date="composite")
    s2superf.change(output=output, start="2025-06-11", end="2025-06-21")
    found, picture = opened_in_qgis(output, tmp_path)
    assert all(layer["valid"] for layer in found["layers"]) and "client" in found["columns"]
    assert found["groups"][0] == "Change" and found["groups"][-1].startswith(
        "Composite, 2025-06-01"
    )
    change = picture("Change in NDVI, 2025-06-11 to 2025-06-21")
    assert change[180, 60, :3].tolist() == [140, 81, 10] and change[20, 20, :3].min() > 220
    assert picture("True colour, composite, 2025-06-01 to 2025-07-06")[..., 3].min() == 255
