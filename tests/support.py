"""Helpers that the tests share."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely
import torch
from scipy import ndimage

from s2superf.cli import commands, given
from s2superf.core.geometry import LONLAT, projected
from s2superf.core.grid import Box
from s2superf.core.settings import Settings
from s2superf.simulate.series import Series
from s2superf.simulate.stac import EPSG, series_box
from s2superf.solve.calibrate import calibrate
from s2superf.solve.fast import FastOptions
from s2superf.solve.fit import Frames
from s2superf.solve.recipe import Recipe, fit_tiles
from s2superf.solve.render import Renderer

ROOT = Path(__file__).parents[1]
FORMAT_1 = ROOT / "tests/data/format-1"  # written by release 0.1.0, from simulated scenes
COMMAND = [sys.executable, "-m", "s2superf"]
END = "2025-08-31"
LABELS = ["</script><img src=x onerror=alert(1)>", "=1+1", "Prés & d'été"]


@dataclass
class Site:
    series: Series
    items: list
    catalog: Path

    @property
    def box(self):
        return series_box(self.series)

    def part(self, top, left, rows, columns):
        return Box(top, left, top + rows, left + columns).moved(*self.box[:2])

    def truth(self, date, box):
        return self.series.truth[date][:, *box.within(self.box, 5)]


def needs(available, what):
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def area(box, epsg=EPSG):
    """Settings for an AOI that is exactly this box."""
    return {"bbox": box.outline.bounds, "aoi_crs": f"EPSG:{epsg}"}


def lonlat(box, epsg=EPSG):
    return projected(box.outline, epsg, LONLAT)


def write_geojson(path, shapes, **columns):
    features = [
        {
            "type": "Feature",
            "properties": {name: values[row] for name, values in columns.items()},
            "geometry": None if shape is None else shapely.geometry.mapping(shape),
        }
        for row, shape in enumerate(shapes)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def arguments(**settings):
    words = []
    for name, value in settings.items():
        words.append(f"--{name.replace('_', '-')}")
        if value is not True:
            words.append(",".join(map(str, value)) if isinstance(value, tuple) else str(value))
    return words


def cli(*words, cwd=None, env=None, **settings):
    command = [*COMMAND, *map(str, words), *arguments(**settings)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env, timeout=300)


def pixels(path):
    with rasterio.open(path) as file:
        return file.read()


def values(path):
    """With the file's own scale and offset, and NaN for no data."""
    with rasterio.open(path) as file:
        return (
            file.read(masked=True).astype(float).filled(np.nan) * file.scales[0] + file.offsets[0]
        )


def reflectance(item):
    return values(item.assets["reflectance"])


def record(item):
    """The item's `s2superf:` properties."""
    path = Path(next(iter(item.assets.values()))).with_name(f"{item.id}.json")
    properties = json.loads(path.read_text())["properties"]
    return {key.removeprefix("s2superf:"): value for key, value in properties.items()}


def frames_of(series, clear=None):
    values = torch.tensor(series.frames)
    weights = (
        torch.ones_like(values[:, :1]) if clear is None else torch.tensor(clear)[:, None].float()
    )
    return Frames(values, weights, (0,) * len(values))


def sharpened(frames, date=0, scale=5, **options):
    recipe = Recipe(scale, options=FastOptions(**options), calibration=calibrate([frames]))
    (fit,) = fit_tiles([frames], recipe)
    preference = (
        (torch.arange(len(frames.values), device=frames.values.device) - date)
        .abs()
        .argsort(stable=True)
    )
    return Renderer(frames, fit, recipe).image(preference), fit


def rms(difference, border=0):
    inner = np.asarray(difference)[..., border : -border or None, border : -border or None]
    return float(np.sqrt(np.mean(inner**2)))


def bicubic(image, zoom=5):
    return np.stack([ndimage.zoom(band, zoom, grid_mode=True, mode="reflect") for band in image])


def gain_db(image, series, date=0):
    """Over bicubic interpolation of that date, put back in its true place."""
    frame = [
        ndimage.shift(band, series.affines[date, :, 0], mode="nearest")
        for band in series.frames[date]
    ]
    errors = [rms(np.asarray(one) - series.truth[date], 40) for one in (bicubic(frame), image)]
    return 20 * np.log10(errors[0] / errors[1])


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def started(*command, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, command)), **quiet | options)
    try:
        yield process
    finally:
        process.kill()
        process.communicate()


@contextmanager
def dask_scheduler():
    port = free_port()
    options = (
        "--host=127.0.0.1",
        f"--port={port}",
        "--no-dashboard",
        "--dashboard-address=127.0.0.1:0",
    )
    with started(sys.executable, "-m", "dask", "scheduler", *options):
        wait_for(lambda: listening(port))
        yield f"tcp://127.0.0.1:{port}"


def dask_worker(address, folder, *options, env=None):
    """It works in a folder of its own, as on another machine."""
    loopback = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")
    command = (sys.executable, "-m", "dask", "worker", address, "--no-nanny", "--nthreads=2")
    return started(*command, *loopback, *options, cwd=folder, env=os.environ | (env or {}))


def parse_command(words):
    """Parse with the real CLI, without running; returns the settings, if the command has any."""
    options = commands.commands[words[0]].make_context(words[0], list(words[1:])).params
    if "aoi" not in options:
        return None
    return Settings.of(**{k: v for k, v in given(options).items() if k in Settings.model_fields})
