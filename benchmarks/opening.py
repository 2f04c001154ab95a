"""How fast a large output opens, in Chromium and in QGIS.

Run it from the repository's root as `python -m benchmarks.opening CATALOG CASE...`.
"""

import datetime as dt
import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pystac
import rasterio
from playwright.sync_api import sync_playwright

from benchmarks.whole_command import Bench, main, row
from s2superf.core.grid import Box
from s2superf.simulate.stac import write_catalog

IN_QGIS = """
import sys, time
from qgis.core import QgsApplication, QgsMapRendererParallelJob, QgsMapSettings, QgsProject
from qgis.PyQt.QtCore import QSize

application = QgsApplication([], False)
application.initQgis()
start, project, view = time.perf_counter(), QgsProject.instance(), QgsMapSettings()
assert project.read(sys.argv[1]) and all(layer.isValid() for layer in project.mapLayers().values())
opened = time.perf_counter()
view.setLayers(project.layerTreeRoot().checkedLayers())
view.setDestinationCrs(project.crs())
view.setExtent(project.viewSettings().defaultViewExtent())
view.setOutputSize(QSize(1200, 800))
job = QgsMapRendererParallelJob(view)
job.start()
job.waitForFinished()
print(project.count(), opened - start, time.perf_counter() - opened, flush=True)
"""


class Opening(Bench):
    CASES = ("farm", "region")

    def farm(self) -> None:
        """300 fields on ten dates, which repeat the catalog's three clearest scenes."""

        def cloudiness(item: pystac.Item) -> float:
            with rasterio.open(item.assets["scl"].get_absolute_href()) as file:
                return np.isin(file.read(), (3, 8, 9, 10)).mean()

        clearest = sorted(self.items, key=cloudiness)[:3]
        first, items = min(item.datetime for item in self.items), []
        for number in range(10):
            item = clearest[number % 3].clone()
            item.make_asset_hrefs_absolute()
            item.id, item.datetime = f"{item.id}_{number}", first + dt.timedelta(days=5 * number)
            item.properties.pop("s2:datatake_id", None)
            items.append(item)
        catalog, output = write_catalog(self.work / "ten", items), self.work / "farm"
        options = *self.many_fields(), "--date=all"
        self.run("300 fields, 10 dates", *options, catalog=catalog, output=output)
        opened(output, "field=7")

    def region(self) -> None:
        items, box = self.repeated(1920)
        catalog, output = write_catalog(self.work / "tiled-1920", items), self.work / "region"
        area = self.area(Box(0, 0, 1898, 1898).moved(*box[:2]))
        self.run("360 km²", *area, catalog=catalog, output=output, km2=360)
        opened(output, "layer=ndvi")


def opened(output: Path, view: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for address in ("", view):
            page, start = browser.new_page(), time.perf_counter()
            page.goto(f"{(output / 'report.html').as_uri()}#{address}")
            page.wait_for_selector("#stage[aria-busy=false]")
            page.screenshot()  # so that it has been painted
            row(f"The report, {address or 'first view'}", "", f"{time.perf_counter() - start:.1f}")
    command = ["/usr/bin/python3", "-c", IN_QGIS, output / "s2superf.qgs"]
    headless = os.environ | {"QT_QPA_PLATFORM": "offscreen"}
    layers, *seconds = subprocess.run(command, env=headless, capture_output=True).stdout.split()
    for title, spent in zip(
        (f"QGIS opens {int(layers)} layers", "and draws"), seconds, strict=True
    ):
        row(title, "", f"{float(spent):.1f}")


if __name__ == "__main__":
    main(Opening, __doc__)
