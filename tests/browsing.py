"""Helpers that drive the report in real Chromium."""

import base64
import io
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from support import needs

from s2superf.core.geometry import LONLAT, transformed
from s2superf.simulate.stac import EPSG

DESK = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    needs(chromium, "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@contextmanager
def opened(browser, folder, view="", device=DESK, root=None):
    """Fails on any error, dialog, or request outside the folder."""
    root, mishaps = root or f"{Path(folder).as_uri()}/", []
    with browser.new_page(**device, offline=root.startswith("file:")) as page:
        for event in ("dialog", "pageerror", "requestfailed"):
            page.on(event, lambda happening: mishaps.append(happening))
        page.on("console", lambda message: mishaps.append(message.text))
        page.on("request", lambda r: r.url.startswith(("data:", root)) or mishaps.append(r))
        page.goto(f"{root}report.html#{view}")
        yield settled(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= device["viewport"]["width"]
    assert not mishaps, mishaps


def settled(page):
    page.wait_for_selector("#stage[aria-busy=false]")
    return page


def column(page, name="name"):
    """Without the small print."""
    first = "all => all.map(one => (one.querySelector('a') ?? one.firstChild).textContent)"
    return page.locator(f"#table td.{name}").evaluate_all(first)


def drawn(page):
    """RGBA of the map's pictures alone."""
    content = settled(page).evaluate("picture.canvas.toDataURL()").partition(",")[2]
    return np.array(Image.open(io.BytesIO(base64.b64decode(content))), float)


def view(page):
    return page.evaluate("[map.getCenter().lat, map.getCenter().lng, map.getZoom()]")


def point_at(page, x, y):
    ((lon, lat),) = transformed(np.array([[x, y]]), EPSG, LONLAT)
    position = page.evaluate(f"map.latLngToContainerPoint([{lat}, {lon}])")
    page.locator("#map").click(position=position)
    return page.locator("#values")
