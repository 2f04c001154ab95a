"""The report's map, driven in real Chromium at desk and phone sizes."""

import csv
import dataclasses
import io
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from browsing import DESK, PHONE, column, drawn, opened, point_at, settled, view
from PIL import Image
from playwright.sync_api import expect
from scipy import ndimage
from servers import gateway
from support import FORMAT_1, LABELS, area, cli, lonlat, write_geojson

from s2superf.core.geometry import LONLAT, transformed
from s2superf.report import sheets
from s2superf.simulate.stac import EPSG, write_catalog, write_scenes

FIELDS = ["Brook", "Church", "Long acre", "Mill", "Oak", "Top", "Yard"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    done = cli("demo", cwd=folder)
    assert done.returncode == 0 and "not real imagery" in done.stdout
    return (folder / "s2superf-demo").rename(folder / "moved #1")


@pytest.fixture(params=[DESK, PHONE], ids=["desk", "phone"])
def page(request, browser, demo):
    with opened(browser, demo, device=request.param) as page:
        yield page


def test_the_table_sorts_and_filters_and_the_map_takes_its_colours(page, demo):
    assert column(page)[0] == "Mill" and "weak patches" in page.inner_text("#lead")
    assert all(
        words in page.inner_text("footer") for words in ("Simulated data", "not the resolution")
    )
    page.click("#table th >> text=Field")
    assert column(page) == FIELDS
    page.click("#table th >> text=Field")
    assert column(page) == FIELDS[::-1]
    for name in ("value", "change", "fall", "weak"):
        page.click(f"#table th.{name} button")
        numbers = list(map(float, column(page, name)))
        assert numbers == sorted(numbers) and numbers[0] < numbers[-1]

    page.fill("#filter", "oak")
    rows = [
        row
        for row in csv.DictReader((demo / "ndvi.csv").read_text("utf-8-sig").splitlines())
        if row["field"] == "Oak"
    ]
    oak, colours = page.locator("#map path[fill-opacity='1']"), set()
    for layer, position, name in (
        ("ndvi", "value", "ndvi_mean"),
        ("ndre", "value", "ndre_mean"),
        ("ndvi:change", "change", "ndvi_change"),
    ):
        page.select_option("#layer", layer)
        assert float(*column(page, position)) == pytest.approx(float(rows[-1][name]), abs=0.0051)
        assert layer[:4].upper() in page.inner_text("#legend")
        colours.add(oak.get_attribute("fill"))
    page.click("#earlier")
    assert len(colours) == 3 and oak.get_attribute("fill") not in colours
    assert float(*column(page, "value")) > 0.7 > float(rows[-1]["ndvi_mean"])
    oak.click()
    assert page.inner_text("#title") == "Oak"


def test_a_field_leads_to_its_patch_and_keeps_its_view_through_the_dates(page, demo):
    page.click("#table >> text=Mill")
    whole, scale = view(settled(page)), page.inner_text(".leaflet-control-scale")
    page.click(".leaflet-control-zoom-in")
    assert view(page)[2] == whole[2] + 1 and page.inner_text(".leaflet-control-scale") != scale
    page.click(".leaflet-control-zoom-out")
    box = page.locator("#map").bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 150)
    page.mouse.down()
    page.mouse.move(box["x"] + 140, box["y"] + 150, steps=4)
    page.wait_for_timeout(100)  # at rest, or the map would glide on
    page.mouse.up()
    assert view(page)[1] < whole[1]

    page.click("#spots button")
    page.select_option("#layer", "ndvi")
    late, there, patch = drawn(page), view(page), page.locator("#map path[stroke='#ff2a00']")
    middle = late.shape[0] // 2, late.shape[1] // 2
    page.uncheck("#patches")
    expect(patch).to_have_count(0)
    page.check("#patches")
    expect(patch).to_have_count(1)
    page.select_option("#date", "2025-06-16")
    assert drawn(page)[middle][0] < late[middle][0] - 60 and not patch.count()
    page.click("#later")
    assert drawn(page)[middle][0] == pytest.approx(late[middle][0], abs=30)
    page.locator("#season .point").first.click(force=True)
    expect(page.locator("#date")).to_have_value("2025-06-01")
    assert page.is_disabled("#earlier")
    assert view(settled(page)) == there

    shown = drawn(page)
    page.reload()
    assert (
        view(settled(page)) == pytest.approx(there, abs=1e-5)
        and np.abs(drawn(page) - shown).mean() < 2
    )
    page.click("#back")
    assert len(column(page)) == 7
    page.go_back()
    expect(page.locator("#title")).to_have_text("Mill")


def test_each_layer_has_its_picture_and_legend_and_each_link_its_file(page, demo):
    page.click("#table >> text=Long acre")
    layers, seen = (
        settled(page).locator("#layer option").evaluate_all("all => all.map(one => one.value)"),
        set(),
    )
    assert layers == [
        "image",
        "ndvi",
        "ndvi:change",
        "ndre",
        "ndre:change",
        "zones",
        "uncertainty",
        "dates",
    ]
    for layer in layers:
        page.select_option("#layer", layer)
        image, title = drawn(page), page.inner_text("#layer option:checked")
        assert (image[..., 3] > 0).mean() > 0.15 and (
            layer == "image" or title in page.inner_text("#legend")
        )
        seen.add(image.tobytes())
    assert len(seen) == len(layers)

    assert page.locator("#timeline li").count() == 10 and "may be off by" in page.inner_text(
        "#trust"
    )
    assert "cloud, haze or shadow" in page.locator("#timeline .dropped").first.inner_text()
    page.click("text=Settings")
    assert "fast" in page.inner_text("#settings")
    links = page.locator(".links a").evaluate_all("all => all.map(one => one.getAttribute('href'))")
    assert len(links) > 12 and all((demo / link).is_file() for link in links)


def test_the_values_under_the_pointer_are_the_files(page, demo):
    page.click("#table >> text=Mill")
    page.click("#spots button")
    for name in ("ndvi", "ndre"):
        with rasterio.open(demo / f"Mill_20250716/Mill_20250716_{name}.tif") as file:
            image = file.read(1, masked=True) * file.scales[0]
            row, column = np.array(image.shape) // 2
            for across in (-16, 0):
                text = point_at(settled(page), *file.xy(row, column + across))
                page.wait_for_timeout(100)
                shown = float(re.search(rf"{name.upper()}: (\S+)", text.inner_text())[1])
                assert shown == pytest.approx(image[row, column + across], abs=0.011)


def test_the_swipe_has_the_original_where_its_label_is(page):
    page.click("#table >> text=Yard")
    page.check("#swipe")
    original, sharpened = (
        page.locator("#divider").get_by_text(text).bounding_box()["x"]
        for text in ("10 m", "Sharpened")
    )
    image = drawn(page)
    row, middle = image[image.shape[0] // 2, :, :3], image.shape[1] // 2
    left, right = (
        (np.diff(row[own], axis=0) == 0).all(1).mean()
        for own in (np.s_[middle - 120 : middle], np.s_[middle : middle + 120])
    )
    assert original < sharpened and left > 0.85 > 0.5 > right
    box = page.locator("#cut").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 16)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 16)
    page.mouse.up()
    expect(page).to_have_url(re.compile("cut=2"))
    assert page.locator("#divider").bounding_box()["x"] < 0.6 * middle
    page.uncheck("#swipe")
    expect(page.locator("#divider")).to_be_hidden()


def test_before_and_after_lie_on_each_other(browser, site, run, tmp_path):
    """Though that date lies 8 m off."""
    frames = site.series.frames.copy()
    frames[7] = ndimage.shift(frames[7], (0, 0.6, -0.6), mode="nearest")
    items = write_scenes(tmp_path / "in", dataclasses.replace(site.series, frames=frames))
    result = run(**area(site.part(24, 24, 48, 48)), catalog=write_catalog(tmp_path / "in", items))
    images = []
    for cut in (0, 100):
        with opened(browser, result.output, f"cut={cut}") as page:
            whole = drawn(page)
            metres = 480 / np.sqrt((whole[..., 3] > 0).sum())
            images.append(ndimage.gaussian_filter(whole[..., 0], 10 / metres)[150:-150, 150:-150])
    slopes = np.stack([slope.ravel() for slope in np.gradient(images[0])], 1)
    assert np.abs(np.linalg.lstsq(slopes, (images[1] - images[0]).ravel())[0]).max() * metres < 1


def test_names_stay_text_and_filled_parts_are_outlined(browser, site, run, tmp_path):
    boxes = [site.part(20, 20 + 20 * n, 16, 16) for n in range(3)]
    aoi = write_geojson(tmp_path / "a.geojson", list(map(lonlat, boxes)), id=LABELS)
    cloud = write_geojson(tmp_path / "2025-07-06.geojson", [lonlat(site.part(22, 22, 4, 10))])
    result = run(aoi, id_field="id", scale=2, date="2025-07-06", mark_cloud=cloud)
    with (
        gateway(Path(result.output)) as server,
        opened(browser, None, device=PHONE, root=f"{server.url}/files/") as page,
    ):
        assert sorted(column(page)) == sorted(LABELS)
        page.locator("#table").get_by_text(LABELS[0]).click()
        assert settled(page).inner_text("#title") == LABELS[
            0
        ] and "16% of the field was hidden" in page.inner_text("#trust")
        expect(point_at(page, *site.part(24, 26, 0, 0).outline.bounds[:2])).to_contain_text(
            "Filled from"
        )
        outline = page.locator("#map path[stroke='#ff00c8']")
        assert outline.count() == 1
        page.uncheck("#filled")
        expect(outline).to_have_count(0)


def test_a_large_area_is_whole_from_afar_and_sharp_everywhere(browser, site, run, monkeypatch):
    for module in ("s2superf.export.rasters", "s2superf.report.sheets"):
        monkeypatch.setattr(f"{module}.SLAB", 16)
    monkeypatch.setattr(sheets, "CELL", 8)
    box = site.part(8, 8, 72, 90)
    result = run(**area(box), scale=4)
    with (
        rasterio.open(result.items[0].assets["true-colour"]) as file,
        opened(browser, result.output) as page,
    ):
        colours = file.read()
        for zoom, level in ((11, "2"), (13, "1"), (16, "1")):
            page.evaluate(f"map.setZoom({zoom}); 0")
            image = drawn(page)
            assert page.get_attribute(".picture", "data-level") == level
            assert image[image[..., 3] == 255, :3].mean(0) == pytest.approx(
                colours.mean((1, 2)), abs=4
            )
            metres = 156543 * np.cos(np.radians(view(page)[0])) / 2**zoom
            assert image[..., 3].sum() / 255 == pytest.approx(
                100 * box.area / metres**2, rel=0.2 if zoom < 12 else 0.06
            )
        for corner in (box.padded(-2).outline.bounds[:2], box.padded(-2).outline.bounds[2:]):
            ((lon, lat),) = transformed(np.array([corner]), EPSG, LONLAT)
            page.evaluate(f"map.setView([{lat}, {lon}], 19, {{animate: false}}); 0")
            image, (row, column) = drawn(page), file.index(*corner)
            assert page.get_attribute(".picture", "data-level") == "0"
            middle = image[image.shape[0] // 2, image.shape[1] // 2, :3]
            assert middle == pytest.approx(
                colours[:, row - 1 : row + 1, column - 1 : column + 1].mean((1, 2)), abs=6
            )


def test_results_of_format_1_are_shown_beside_new_ones(browser, site, run, tmp_path):
    output = shutil.copytree(FORMAT_1, tmp_path / "out")
    run(**area(site.part(40, 40, 14, 14)), scale=2)
    with opened(browser, output, "date=2025-06-16&cut=50") as page:
        shots = []
        for date in ("2025-06-16", "2025-07-06"):
            page.select_option("#date", date)
            shot = settled(page).locator("#map").screenshot()
            shots.append(
                np.array(Image.open(io.BytesIO(shot)).convert("L"), float)[100:-100, 150:-150]
            )
        assert np.corrcoef(shots[0].ravel(), shots[1].ravel())[0, 1] > 0.8
