"""The report through a season, as a consultant uses it, in real Chromium."""

import re
import shutil
from itertools import combinations

import geopandas
import numpy as np
import pytest
import shapely
from browsing import DESK, PHONE, column, drawn, opened, settled
from playwright.sync_api import expect
from season import CLOUDY, DAYS, HARVEST, HAZY, NAMES, table
from servers import gateway
from support import END, FORMAT_1, area, lonlat, write_geojson

import s2superf

MEADOW = "field=Long-Meadow-by-the-Mill"
TRACES = "one => one.querySelector('.js-plotly-plot').data.map(({x, y}) => ({x, y}))"


@pytest.fixture(scope="module")
def output(season, tmp_path_factory):
    copy = shutil.copytree(season.folder / "out", tmp_path_factory.mktemp("report") / "out")
    s2superf.change(output=copy, start=DAYS[0], end=DAYS[HARVEST])
    season.run(output=copy, date="composite")
    return copy


@pytest.fixture(scope="module")
def many(site, tmp_path_factory):
    """Forty small fields with long names, on one date."""
    folder, boxes = tmp_path_factory.mktemp("many"), site.part(10, 10, 40, 64).split(8, 8)
    names = [f"Parcela del norte {n}" for n in range(len(boxes))]
    aoi = write_geojson(folder / "a.geojson", list(map(lonlat, boxes)), name=names)
    settings = {"catalog": site.catalog, "end": END, "scale": 2, "products": "ndvi", "zones": 0}
    return s2superf.superresolve(aoi, id_field="name", output=folder / "out", **settings).output


def printed(page, button="#print"):
    page.evaluate("window.print = () => { window.printed = true }; 0")
    page.click(button)
    page.wait_for_function("window.printed")
    page.emulate_media(media="print")
    return page.locator("#pages article")


def pages_of_pdf(page):
    return len(re.findall(rb"/Type /Page\b", page.pdf(format="A4")))


def traces(page, chart):
    page.wait_for_selector(f"{chart} .point")
    return page.locator(chart).evaluate(TRACES)


def test_a_field_prints_alone_on_its_date_whatever_the_filter(browser, output):
    with opened(browser, output, f"field=Vina-7&date={DAYS[2]}&filter=pond") as page:
        coordinates = page.inner_text("#spots code")
        assert pages_of_pdf(page) == 1  # as from the browser's own menu
        (sheet,) = printed(page).all()
        assert all(
            part in sheet.inner_text() for part in (f"Viña 7, {DAYS[2]}", coordinates, "Zones")
        )
        files = sheet.locator("image").evaluate_all("all => all.map(one => one.href.baseVal)")
        assert {file for file in files if "preview" in file} == {
            f"Vina-7_20250611/preview-{kind}.jpg" for kind in ("after", "ndvi")
        }
        assert sheet.locator("figure").count() == 3 and sheet.locator(".point").count() == len(DAYS)


def test_the_farm_prints_with_its_map_and_repeated_headings(browser, output, many):
    with opened(browser, many) as page:
        first, second = printed(page).all()
        assert (
            first.locator("svg path[fill^=rgb]").count() == second.locator("tbody tr").count() == 40
        )
        head = second.locator("thead")
        assert "images, 2025-07" in head.inner_text() and "NDVI" in head.inner_text()
        assert head.evaluate("one => getComputedStyle(one).display") == "table-header-group"
    with opened(browser, output, f"only=client%3DAna&date={DAYS[1]}") as page:
        titles = printed(page, "#print-all").locator("h2").all_inner_texts()
        assert (
            titles[2:] == [f"{name}, {DAYS[1]}" for name in NAMES[:2]] and "only Ana" in titles[0]
        )
        assert pages_of_pdf(page) == 4


def test_a_field_without_a_result_says_why_and_what_is_shown(browser, output):
    with opened(browser, output, f"date={DAYS[CLOUDY]}") as page:
        page.click(f"#table >> text={NAMES[2]}")
        why = settled(page).inner_text("#why")
        assert re.fullmatch(
            rf".*for {DAYS[CLOUDY]}: it was only 8\d% clear.*instead: {DAYS[4]}\.", why
        )
        assert "for detail only" in page.locator("#timeline li").nth(CLOUDY).inner_text()
        page.locator("#timeline button").nth(1).click()
        expect(page.locator("#why")).to_be_hidden()
        assert page.input_value("#date") == DAYS[1]


def test_old_values_are_marked_and_kept_from_the_median(browser, output):
    with opened(browser, output, f"date={DAYS[CLOUDY]}") as page:
        lead, own = page.inner_text("#lead"), table(output).set_index("date").ndvi_mean
        assert f"3 of 4 fields seen on {DAYS[CLOUDY]}" in lead and "1 shows an older date" in lead
        assert f"median NDVI of {own[DAYS[CLOUDY]].median():.2f}" in lead
        assert f"from {DAYS[4]}" in page.inner_text("#table tr.old")
        assert page.locator("#map path[stroke-dasharray]").count() == 1
        page.click("#table >> text=Viña 7")
        peers, _, dots = traces(page, "#season")
        # The harvested field still counts on its cloudy date, or the median would leap.
        assert np.ptp(peers["y"][HARVEST + 1 :]) < 0.02 and peers["x"] == dots["x"] == DAYS
        assert "2 other maize fields" in page.inner_text("#season")


def test_the_verdict_is_plain(browser, output):
    with opened(browser, output, "field=Pond") as page:
        trust = page.inner_text("#trust")
        assert (
            re.search(r"mean NDVI may be off by about 0\.0[2-4]", trust)
            and "8 clear dates" in trust
        )
        page.select_option("#date", DAYS[HAZY])
        expect(page.locator("#trust")).to_contain_text(
            re.compile(r"haze has lowered NDVI by about 0\.0")
        )
        page.evaluate(
            "FIELDS[1].results.at(-1).flags.push('spike'); go({date: DATES.at(-1), field: ''})"
        )
        assert "Spike: NDVI lies" in page.inner_text("#table-notes")


@pytest.mark.parametrize("layer", ["ndvi", "zones"])
def test_the_swipe_sets_ndvi_at_10_m_against_the_layer(browser, output, layer):
    with opened(browser, output, f"field=Vina-17&date={DAYS[0]}&layer=ndvi") as page:
        sharp = drawn(page)
        page.select_option("#layer", layer)
        whole = drawn(page)
        page.check("#swipe")
        image = drawn(page)
        row, middle = image.shape[0] // 2, image.shape[1] // 2
        left, right = (
            np.s_[row - 99 : row + 99, middle - 200 : middle - 50, :3],
            np.s_[:, middle + 9 :],
        )
        assert np.abs(image[left].mean((0, 1)) - sharp[left].mean((0, 1))).max() < 4
        assert (np.diff(image[left], axis=1) == 0).mean() > 0.95 and (
            image[right] == whole[right]
        ).all()
        assert page.inner_text("#divider span") == "10 m NDVI"


def test_any_two_dates_lie_side_by_side_and_a_change_has_its_file(browser, output):
    with opened(browser, output, f"{MEADOW}&date={DAYS[1]}&layer=ndvi") as page:
        early = drawn(page)
        page.select_option("#date", DAYS[-1])
        late = drawn(page)
        page.check("#swipe")
        page.select_option("#against", DAYS[1])
        image, middle = drawn(page), early.shape[1] // 2
        assert (image[:, : middle - 1] == early[:, : middle - 1]).all() and (early != late).any()
        assert (image[:, middle + 1 :] == late[:, middle + 1 :]).all()
        assert page.locator("#divider span").all_inner_texts() == [DAYS[1], DAYS[-1]]

        page.click("#changes button")
        change = drawn(page)
        assert f"{DAYS[0]} to {DAYS[HARVEST]}" in page.inner_text("#legend")
        assert change[change.shape[0] // 2, middle, :3].tolist() == [140, 81, 10]
        assert (output / page.get_attribute("#changes a", "href")).is_file()


def test_a_bent_patch_has_a_number_and_a_point_inside_it(browser, output):
    (patch,) = geopandas.read_file(output / "Vina-7_20250706/patches.geojson").geometry
    with opened(browser, output, "field=Vina-7") as page:
        text = page.inner_text("#spots code")
        # Earlier releases stored no point, and the page then finds one.
        found = page.evaluate("pointInside(shownView.details.patches[0].geometry)")
        for lat, lon in (map(float, text.split(",")), found):
            assert patch.contains(shapely.Point(lon, lat))
        assert page.inner_text("#map .number") == "1" and f"since {DAYS[1]}" in page.inner_text(
            "#spots"
        )
        assert page.get_attribute("#spots a", "href").endswith(text.replace(" ", ""))
        page.click("#spots .copy")
        page.click("#back")
        page.press("#filter", "Control+V")
        assert page.input_value("#filter") == text


def test_the_filter_goes_by_words_and_attributes(browser, output):
    with opened(browser, output, f"date={DAYS[CLOUDY]}&sort=name") as page:
        for words, names in {
            "vina 7": NAMES[:1],
            "VIÑA": NAMES[:2],
            "21": [],  # the day of an older value
            "brown maize": NAMES[2:3],
        }.items():
            page.fill("#filter", words)
            assert column(page) == names
        page.fill("#filter", "")
        page.get_by_label("crop", exact=True).select_option("grass")
        assert column(page) == ["Pond"]


def test_it_opens_with_the_largest_falls_and_chosen_fields_share_a_chart(browser, output):
    own = table(output).query("field == @NAMES[2] and flags != 'haze'").set_index("date").ndvi_mean
    with opened(browser, output) as page:
        fall = f"from {own.max():.2f} on {own.idxmax()} to {own.min():.2f} on {own.idxmin()}"
        assert page.locator("#falls li").all_inner_texts() == [
            f"{NAMES[2]} fell by {own.max() - own.min():.2f}, {fall}."
        ]
        for name in NAMES[2:]:
            page.get_by_label(f"Chart {name}").check()
        expect(page.locator("#seasons .key span")).to_have_text(NAMES[2:])
        *_, curve, dots = traces(page, "#seasons")
        assert curve["y"][HAZY] > dots["y"][HAZY] + 0.03 and dots["x"] == DAYS


def test_names_on_a_phone_neither_pile_up_nor_stay_away(browser, many):
    with opened(browser, many, device=PHONE) as page:
        for zoom, least in ((0, 0), (2.5, 2)):
            page.evaluate(f"map.setZoom(map.getZoom() + {zoom}, {{animate: false}}); 0")
            boxes = [one.bounding_box() for one in page.locator("#map .name").all()]
            shapes = [
                shapely.box(b["x"], b["y"], b["x"] + b["width"], b["y"] + b["height"])
                for b in boxes
            ]
            assert len(shapes) >= least and not any(
                a.intersects(b) for a, b in combinations(shapes, 2)
            )
            assert sum(shape.area for shape in shapes) < 0.15 * 360 * 430


@pytest.mark.parametrize("device", [DESK, PHONE], ids=["desk", "phone"])
def test_back_keeps_the_scroll(browser, many, device):
    scroll = "byId('panel').scrollTop + scrollY"
    with opened(browser, many, device=device) as page:
        for back in (lambda: page.click("#back"), page.go_back):
            row = page.locator("#table tbody tr").nth(30)
            row.scroll_into_view_if_needed()
            before = page.evaluate(scroll)
            row.click()
            assert settled(page).evaluate(scroll) == 0
            back()
            expect(page.locator("#table")).to_be_visible()
            assert page.evaluate(scroll) == before > 300


def test_files_download_and_fields_have_surroundings(browser, output):
    with (
        gateway(output) as server,
        opened(browser, None, "field=Pond", root=f"{server.url}/files/") as page,
    ):
        with page.expect_download() as download:
            page.get_by_role("link", name="Zones (GeoJSON)").click()
        assert download.value.suggested_filename == "zones.geojson"
        page.wait_for_function("chosenField().around.image.naturalWidth")
        pixel = "surroundings.draw(), [...surroundings.context.getImageData(200, 4, 1, 1).data]"
        red, green, blue, _ = page.evaluate(pixel)
        assert green > red > blue > 30


def test_a_composite_is_one_more_view(browser, output):
    with opened(browser, output) as page:
        assert page.input_value("#date") == DAYS[-1]
        page.select_option("#date", label=f"Composite, {DAYS[0]} to {DAYS[-1]}")
        assert "4 fields seen in the composite" in page.inner_text("#lead")
        page.click("#table >> text=Pond")
        assert (
            "typical state" in settled(page).inner_text("#summary")
            and drawn(page)[..., 3].mean() > 99
        )
        assert traces(page, "#season")[-1]["x"] == DAYS and pages_of_pdf(page) == 1


def test_a_single_field_opens_with_its_evaluation(browser, site, run, tmp_path):
    where = area(site.part(20, 20, 50, 50)) | {"scale": 2, "catalog": site.catalog, "end": END}
    (found,) = s2superf.evaluate(**where, output=tmp_path / "out")
    with browser.new_page() as page:
        page.goto((tmp_path / "out/report.html").as_uri())
        assert found.verdict in page.inner_text("#overview")
    with opened(browser, run(**where, date="composite").output) as page:
        assert found.verdict in page.inner_text("#field") and page.is_hidden("#back")
        assert found.verdict in printed(page).inner_text()


@pytest.mark.parametrize("version", [1, 5])
def test_an_earlier_releases_result_opens_and_prints(browser, tmp_path, version):
    old = shutil.copytree(FORMAT_1.with_name(f"format-{version}"), tmp_path / "old")
    sent = s2superf.export_results(output=old, to=tmp_path / "sent").path
    with opened(browser, sent, "layer=ndvi&cut=50") as page:
        assert "An earlier release" in page.inner_text("#trust")
        assert page.inner_text("#divider span") == "10 m picture"
        assert printed(page).locator("figure").count() == (3 if version == 5 else 1)
