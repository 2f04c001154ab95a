"""What people open: the project in real QGIS, the report in real Chromium, and the table."""

import csv
import dataclasses
import io
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from scipy import ndimage
from support import END, FORMAT_1, area, lonlat, pixels, values, write_geojson

import s2superf
from s2superf.aoi.geometry import LONLAT, projected
from s2superf.export import report
from s2superf.export.items import stored_entries
from s2superf.simulate.stac import EPSG, write_catalog, write_scenes
from s2superf.store.local import LocalStore

LABELS = ["<script>alert(1)</script>", "=1+1", "Prés & d'été"]
SYSTEM_PYTHON = "/usr/bin/python3"


def needs(available, what):
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


@pytest.fixture(scope="module")
def disc(site, scheduler, tmp_path_factory):
    """A round field on every clear date."""
    folder = tmp_path_factory.mktemp("disc")
    shape = projected(site.box.outline.centroid.buffer(400), EPSG, LONLAT)
    aoi = write_geojson(folder / "a.geojson", [shape], id=[" ".join(LABELS)])
    settings = {"catalog": site.catalog, "end": END, "scheduler": scheduler}
    return s2superf.superresolve(aoi, id_field="id", date="all", output=folder / "out", **settings)


@pytest.fixture(scope="module")
def farm(site, scheduler, tmp_path_factory):
    folder = tmp_path_factory.mktemp("farm")
    shapes = [lonlat(site.part(10 + 25 * n, 10 + 30 * n, 22, 28)) for n in range(3)]
    aoi = write_geojson(folder / "a.geojson", shapes, id=LABELS)
    settings = {"catalog": site.catalog, "end": END, "scheduler": scheduler}
    return s2superf.superresolve(aoi, id_field="id", output=folder / "out", **settings)


def opened_in_qgis(output, folder, *days):
    """What the probe found, and a function that gives its pictures by name."""
    importable = (
        Path(SYSTEM_PYTHON).exists()
        and not subprocess.run(
            [SYSTEM_PYTHON, "-c", "import qgis.core"], capture_output=True
        ).returncode
    )
    needs(importable, "QGIS (Debian's python3-qgis)")
    moved = folder / "moved elsewhere"
    shutil.move(output, moved)
    environment = {
        "QT_QPA_PLATFORM": "offscreen",
        "HOME": str(folder),
        "PATH": "/usr/bin",
        "LANG": "C.UTF-8",
    }
    probe = [
        SYSTEM_PYTHON,
        Path(__file__).with_name("qgis_probe.py"),
        moved,
        folder,
        *days,
    ]
    done = subprocess.run(probe, env=environment, capture_output=True, text=True)
    shutil.copytree(moved, output)
    assert (folder / "report.json").exists(), done.stderr

    def picture(name):
        return np.array(Image.open(folder / f"{name}.png").convert("RGBA")).astype(float)

    return json.loads((folder / "report.json").read_text()), picture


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
    settings = {"date": "2025-07-06", "mark_cloud": cloud, "write_masks": True, "scale": 2}
    run(**area(box), **settings, catalog=write_catalog(tmp_path / "in", items))
    found, picture = opened_in_qgis(output, tmp_path, "2025-06-16", "2025-07-06")
    assert all(layer["valid"] for layer in found["layers"])
    old, new = (picture(f"Original, 10 m, area, {day}") for day in ("2025-06-16", "2025-07-06"))
    assert old[..., 3].min() == new[..., 3].min() == 255 and old[22:48, 22:48, 0].max() == 0
    assert abs(old[..., 1].mean() - new[..., 1].mean()) < 8

    def pink(image):
        return (image[..., 0] - image[..., 1] > 100) & (image[..., 2] - image[..., 1] > 80)

    line = pink(picture("on-2025-07-06"))
    assert line[9:11, 15:55].any(0).all() and not line[14:26, 14:56].any()
    assert not pink(picture("on-2025-06-16")).any()
    masks = picture("Masks, area, 2025-07-06")
    assert masks[20, 30, :3].tolist() == [255, 160, 48] != masks[60, 30, :3].tolist()


def test_the_project_opens_from_a_moved_folder(qgis, disc, site):
    found, picture = qgis
    extent = site.box.outline.centroid.buffer(400).bounds
    assert (found["crs"], found["groups"]) == ("EPSG:32632", [" ".join(LABELS)])
    assert found["view"] == pytest.approx(extent, abs=10) and found["first_day"].startswith(
        "2025-06-01"
    )
    assert len(found["layers"]) == 1 + 6 * len(disc.items) and all(
        layer["valid"] for layer in found["layers"]
    )
    titles = [layer["name"].partition(",")[0] for layer in found["layers"][:7]]
    assert titles == [
        "Outline",
        "True colour",
        "Original",
        "NDVI",
        "Reflectance",
        "Uncertainty",
        "Clear dates",
    ]
    for layer in [*found["layers"][1:], *found["alone"].values()]:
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
    assert b"area_" in Path(disc.output, "s2superf-latest.qgs").read_bytes()


def test_the_table_keeps_text_and_agrees_with_the_original(farm):
    with Path(farm.output, "ndvi.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {row["item"]: row for row in csv.DictReader(file)}
    assert sorted(row["field"] for row in rows.values()) == ["'=1+1", LABELS[0], LABELS[2]]
    for item in farm.items:
        row = rows[item.id]
        red, _, _, nir = values(item.assets["original"])
        assert (row["date"], float(row["area_ha"])) == (
            str(item.date),
            pytest.approx(6.16, abs=0.02),
        )
        assert float(row["clear_share"]) > 0.97
        assert float(row["ndvi_mean"]) == pytest.approx(
            np.mean((nir - red) / (nir + red)), abs=0.01
        )
        assert float(row["ndvi_sharp_median"]) == pytest.approx(
            np.median(pixels(item.assets["ndvi"])) / 1e4, abs=0.002
        )


def test_the_report_works_offline_on_a_phone(farm):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    needs(chromium, "Chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 360, "height": 740}, offline=True
        )
        events = []
        for event in ("dialog", "pageerror"):
            page.on(event, lambda happening: events.append(happening))
        page.on(
            "request",
            lambda request: request.url.startswith(("data:", "file:")) or events.append(request),
        )
        page.goto(Path(farm.output, "report.html").as_uri())

        text = page.inner_text("body")
        assert all(label in text for label in LABELS) and page.locator("script").count() == 1
        assert all(
            words in text
            for words in (
                "not the resolution",
                "cloud, haze or shadow",
                "Simulated data",
                "back to 10 m",
            )
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.locator("details[open] .timeline li").count() == 9

        view, shots = page.locator(".view").first, []
        for position in ("0", "100"):
            page.locator(".wipe").first.fill(position)
            shots.append(
                np.array(Image.open(io.BytesIO(view.screenshot())).convert("L"), float)[5:-5, 5:-5]
            )
        sharp, blocky = ((np.diff(shot, axis=1) == 0).mean() for shot in shots)
        assert blocky > 0.85 and sharp < 0.6
        width = page.locator(".stack").first.bounding_box()["width"]
        page.locator(".zoom").first.fill("4")
        assert page.locator(".stack").first.bounding_box()["width"] == pytest.approx(
            4 * width, rel=0.01
        )
        assert not events


def test_the_report_drops_pictures_before_it_grows_too_large(farm, monkeypatch):
    store = LocalStore(farm.output)
    whole = report.report_page(store, stored_entries(store), [])
    monkeypatch.setattr(report, "DETAIL_BYTES", len(whole) // 2)
    page = report.report_page(store, stored_entries(store), []).decode()
    assert page.count("<details") == 1 and "only the newest 1 of 3" in page


def test_an_output_from_a_newer_format_is_left_alone(farm, tmp_path):
    copy = shutil.copytree(farm.output, tmp_path / "copy")
    path = next(copy.glob("[!.]*/*_2025*.json"))
    path.write_text(
        path.read_text().replace('"s2superf:format_version": 2', '"s2superf:format_version": 3')
    )
    with pytest.raises(s2superf.UsageError, match="newer s2superf"):
        stored_entries(LocalStore(copy))
