"""Each feature through each interface, on small and large simulated inputs with few and many dates.

Run it from the repository's root as `python -m benchmarks.interfaces`, with `--rows` for some only.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import rasterio
import xarray as xr
import yaml
from PIL import Image
from playwright.sync_api import sync_playwright

import s2superf
from benchmarks.whole_command import row
from s2superf.core.bands import FINE
from s2superf.core.grid import Box
from s2superf.simulate.camera import simulate_burst
from s2superf.simulate.ground import draw_ground
from s2superf.simulate.series import Series, simulate_series
from s2superf.simulate.stac import CORNER, EPSG, write_catalog, write_scenes

SIDES, DATES = (32, 320), (4, 40)  # pixels a side, and overpasses, of which a quarter are cloudy
PATCH, SCENE = 120, 480  # pixels a side that are simulated, and to which they are repeated
PHOTOS_PER_DATE, PHOTO_SHAPE = 0.4, (3, 4)  # a photo is so many times the side


@cache
def season() -> Series:
    count, ground = max(DATES), draw_ground(5 * PATCH, 5 * PATCH, seed=11).reflectance
    series = simulate_series([ground] * count, 11, clouds=dict.fromkeys(range(1, count, 4), 0.6))
    frames, opacity = (
        np.tile(one, (SCENE // PATCH,) * 2) for one in (series.frames, series.opacity)
    )
    return replace(series, frames=frames, opacity=opacity)


class Case:
    """Each method prepares what it needs, and returns what is to be timed."""

    ROWS = (
        *("run", "rerun", "python", "batch", "stack", "every_date", "change", "report"),
        *("export", "composite", "like", "evaluate", "field", "burst"),
    )

    def __init__(self, side: int, dates: int, catalog: Path, work: Path) -> None:
        self.side, self.dates, self.work = side, dates, work
        self.box, times = Box(0, 0, side, side).moved(*CORNER).moved(20, 20), season().times
        self.settings = {
            "bbox": ",".join(map(str, self.box.outline.bounds)),
            "aoi_crs": f"EPSG:{EPSG}",
            "catalog": str(catalog),
            "start": str(times[0].date()),
            "end": str(times[dates - 1].date()),
            "device": "cpu",
        }

    def command(self, *words: object) -> Callable[[], object]:
        words = sys.executable, "-m", "s2superf", *map(str, words)
        return lambda: subprocess.run(words, check=True, capture_output=True, cwd=self.work)

    def run(self, *more: str, verb: str = "run") -> Callable[[], object]:
        options = (f"--{name.replace('_', '-')}={value}" for name, value in self.settings.items())
        return self.command(verb, *options, *more)

    def made(self, *more: str) -> Path:
        """The output of a run with these options."""
        if not (output := self.work / "".join(("made", *more))).exists():
            self.run(*more, f"--output={output}")()
        return output

    def rerun(self) -> Callable[[], object]:
        return self.run(f"--output={self.made()}")

    def python(self) -> Callable[[], object]:
        return lambda: s2superf.superresolve(**self.settings, output=self.work / "python")

    def batch(self) -> Callable[[], object]:
        jobs = {"version": 1, "jobs": [self.settings | {"name": "one", "output": "batch"}]}
        (self.work / "jobs.yaml").write_text(yaml.safe_dump(jobs))
        return self.command("batch", "jobs.yaml")

    def stack(self) -> Callable[[], object]:
        series, scene = season(), Box(0, 0, SCENE, SCENE).moved(*CORNER)
        times = [time.replace(tzinfo=None) for time in series.times[: self.dates]]
        axes = zip("yx", self.box.geobox(EPSG).coordinates.values(), strict=True)
        places = {"time": times, "band": list(FINE)} | {name: own.values for name, own in axes}
        cube = xr.DataArray(
            series.frames[: self.dates, :, *self.box.within(scene)], places, list(places)
        )
        return lambda: s2superf.superresolve_stack(cube, device="cpu")

    def every_date(self) -> Callable[[], object]:
        return lambda: self.made("--date=all")

    def change(self) -> Callable[[], object]:
        return self.command("change", f"--output={self.made('--date=all')}")

    def report(self) -> Callable[[], object]:
        address = (self.made("--date=all") / "report.html").as_uri()

        def first_view() -> None:
            with sync_playwright() as playwright:
                page = playwright.chromium.launch(
                    executable_path=shutil.which("chromium")
                ).new_page()
                page.goto(address)
                page.wait_for_selector("#stage[aria-busy=false]")
                page.screenshot()

        return first_view

    def export(self) -> Callable[[], object]:
        return self.command("export", f"--output={self.made('--date=all')}", "--to=sent.zip")

    def composite(self) -> Callable[[], object]:
        return self.run("--date=composite", "--output=composite")

    def like(self) -> Callable[[], object]:
        grid = self.box.geobox(EPSG).to_crs("EPSG:3035", resolution=2.5)
        place = 1, str(grid.crs), grid.transform, "uint8"
        rasterio.open(self.work / "like.tif", "w", "GTiff", 8, 8, *place).close()
        return self.run("--like=like.tif", "--output=like")

    def evaluate(self) -> Callable[[], object]:
        return self.run("--output=evaluated", verb="evaluate")

    def field(self) -> Callable[[], object]:
        return self.run("--method=field", "--output=field")

    def burst(self) -> Callable[[], object]:
        rows, columns = (self.side * n for n in PHOTO_SHAPE)
        scene = draw_ground(rows, columns, seed=11).reflectance[:3].transpose(1, 2, 0)
        count = max(4, round(PHOTOS_PER_DATE * self.dates))
        (self.work / "photos").mkdir()
        for number, light in enumerate(simulate_burst(3 * scene, 2, count, 0)):
            pixels = (255 * light.clip(0, 1) ** 0.45).astype(np.uint8)
            Image.fromarray(pixels).save(self.work / f"photos/{number:02}.png")
        return self.command("burst", "photos", "--device=cpu")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=Case.ROWS, default=Case.ROWS)
    rows = parser.parse_args().rows
    sizes = [(side, dates) for side in SIDES for dates in DATES]
    row("Seconds", *(f"{side**2 / 100:,.0f} ha, {dates} dates" for side, dates in sizes))
    row(*["---"] * (1 + len(sizes)))
    with tempfile.TemporaryDirectory() as folder:
        catalog = write_catalog(Path(folder), write_scenes(Path(folder, "scenes"), season()))
        cases = [Case(*size, catalog, Path(tempfile.mkdtemp(dir=folder))) for size in sizes]
        Case(SIDES[0], DATES[0], catalog, Path(folder)).python()()  # imports, as in a notebook
        for name in rows:
            seconds = []
            for case in cases:
                work, start = getattr(case, name)(), time.perf_counter()
                work()
                seconds.append(f"{time.perf_counter() - start:.1f}")
            row(f"`{name}`", *seconds)


if __name__ == "__main__":
    main()
