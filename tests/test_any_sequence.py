"""Any seeded sequence of edits, interruptions and reruns ends where a fresh run ends."""

import contextlib
import csv
import itertools
import os
import random
import shutil
import zlib

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from support import END, lonlat, pixels, write_geojson

import s2superf
from s2superf.aoi import fields
from s2superf.core.grid import Box
from s2superf.pipeline.request import Request
from s2superf.simulate.ground import draw_ground
from s2superf.simulate.series import simulate_series
from s2superf.simulate.stac import series_box, write_catalog, write_scenes
from s2superf.sources import download
from s2superf.store.local import LocalStore

SEEDS = range(int(os.environ.get("S2SUPERF_TEST_SEEDS", 2)))
STEM = "Behind the old water mill and the long barn, "  # so that all ids give one file name
SAME_ON_ANY_PATH = ("date", "area_ha", "ndvi_mean", "ndvi_sharp_std", "zones", "patches_ha")


@pytest.fixture(scope="module")
def series():
    ground = draw_ground(200, 200, seed=3).reflectance
    growth = [np.reshape([1, 1, 1, 0.8 + 0.05 * date], (4, 1, 1)) for date in range(7)]
    return simulate_series([ground * own for own in growth], seed=5)


class Season:
    """A scheduled job, and everything that can happen to it."""

    def __init__(self, series, folder, seed):
        self.random, self.folder, self.numbers = random.Random(seed), folder, itertools.count()
        self.corner, self.output = series_box(series)[:2], folder / "out"
        self.coming = write_scenes(folder / "scenes", series)
        self.scenes = [self.coming.pop(0) for _ in range(4)]
        self.fields, self.once = {}, {}
        self.settings = {"id_field": "id", "end": END, "scale": 2, "products": "ndvi,reflectance"}
        for _ in range(2):
            self.add_field()

    def some_field(self):
        return self.random.choice(list(self.fields))

    def some_scene(self):
        return self.random.choice(self.scenes[-2:])

    def add_field(self):
        place = (self.random.randrange(2, 22) for _ in range(2))
        self.fields[f"{STEM}{next(self.numbers)}"] = Box(0, 0, 12, 14).moved(*place)

    def remove_field(self):
        del self.fields[self.some_field()]

    def rename_field(self):
        self.fields[f"{STEM}{next(self.numbers)}"] = self.fields.pop(self.some_field())

    def redraw_field(self):
        name = self.some_field()
        self.fields[name] = self.fields[name].padded(1, 0)

    def reorder_fields(self):
        self.fields = dict(reversed(self.fields.items()))

    def add_scene(self):
        self.scenes.append(self.coming.pop(0))

    def withdraw_scene(self):
        self.coming.insert(0, self.scenes.pop(self.scenes.index(self.some_scene())))

    def replace_a_scenes_file(self):
        with rasterio.open(
            self.some_scene().assets["nir"].href, "r+", IGNORE_COG_LAYOUT_BREAK="YES"
        ) as file:
            file.write((1.1 * file.read()).astype(np.uint16))

    def exclude_date(self):
        if not self.settings.pop("exclude_dates", None):
            self.settings["exclude_dates"] = self.some_scene().datetime.date()

    def change_zones(self):
        self.settings |= {
            "zones": self.random.choice([1, 2, 4]),
            "zone_margin": self.random.choice([0, 20]),
        }

    def change_dates_shown(self):
        self.settings["date"] = None if self.settings.get("date") else "all"

    def change_scale(self):
        self.settings["scale"], self.once = 5 - self.settings["scale"], {"overwrite": True}

    def lose_files(self):
        files = [p for p in sorted(self.output.rglob("*.*")) if p.is_file() and p.suffix != ".qgs"]
        files = [p for p in files if not {".s2superf", "s2superf-kept"} & set(p.parts)]
        for path in self.random.sample(files, 6):
            path.write_bytes(
                path.read_bytes()[:50]
            ) if self.random.random() < 0.5 else path.unlink()

    def run(self, output, **more):
        shapes = [lonlat(box.moved(*self.corner)) for box in self.fields.values()]
        aoi = write_geojson(self.folder / "farm.geojson", shapes, id=list(self.fields))
        catalog = write_catalog(self.folder / "catalog", self.scenes)
        return s2superf.superresolve(aoi, catalog=catalog, output=output, **self.settings | more)

    def run_and_perhaps_break_off(self):
        """At any of its first writes."""
        real, left = LocalStore.write, [self.random.randrange(1, 90)]

        def write(store, name, content):
            left[0] -= not name.endswith("lease")
            if left[0] <= 0:
                raise KeyboardInterrupt
            real(store, name, content)

        with pytest.MonkeyPatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(LocalStore, "write", write)
            self.run(self.output, **self.once)

    def check(self):
        self.run(self.output, **self.once)
        self.once = {}
        # A run that resumed kept to its own dates, so it may take one more.
        ours, fresh = self.run(self.output), self.run(self.folder / "fresh")
        assert latest_rasters(ours) == latest_rasters(fresh)
        assert zones_of(self.output) == zones_of(self.folder / "fresh")
        ours, theirs = table_of(self.output), table_of(self.folder / "fresh")
        days = {str(scene.datetime.date()) for scene in self.scenes}
        days -= {str(self.settings.get("exclude_dates"))}
        assert ours.keys() == theirs.keys()
        for field, rows in theirs.items():
            assert rows.keys() <= ours[field].keys() <= days
            last, expected = (own[max(own)] for own in (ours[field], rows))
            assert all(last[column] == expected[column] for column in SAME_ON_ANY_PATH)
            for day, row in rows.items():  # earlier dates were made from fewer scenes
                assert float(ours[field][day]["ndvi_mean"]) == pytest.approx(
                    float(row["ndvi_mean"]), abs=0.005
                )
        shutil.rmtree(self.folder / "fresh")


EDITS = [
    *(Season.add_field, Season.remove_field, Season.rename_field, Season.redraw_field),
    *(Season.reorder_fields, Season.add_scene, Season.add_scene, Season.withdraw_scene),
    *(Season.replace_a_scenes_file, Season.exclude_date, Season.exclude_date, Season.change_zones),
    *(Season.change_dates_shown, Season.change_scale, Season.lose_files, Season.lose_files),
]


def latest_rasters(result):
    latest = {item.field: item for item in result.items}
    return {
        (field, item.date, product): zlib.crc32(pixels(path))
        for field, item in latest.items()
        for product, path in item.assets.items()
    }


def zones_of(output):
    _, _, shapes, columns = pyogrio.raw.read(output / "s2superf-layers/zones.shp")
    return sorted(zip(*columns, shapely.to_wkt(shapely.from_wkb(shapes), 7), strict=True))


def table_of(output):
    fields = {}
    for row in csv.DictReader((output / "ndvi.csv").read_text("utf-8-sig").splitlines()):
        assert fields.setdefault(row["field"], {}).setdefault(row["date"], row) is row
    return fields


def follow(season, edits):
    season.run(season.output)
    for number, edit in enumerate(edits, 1):
        print(edit.__name__)  # which pytest shows after a failure
        edit(season)
        if number < len(edits) and season.random.random() < 0.4:
            season.run_and_perhaps_break_off()
        else:
            season.check()


@pytest.mark.parametrize("seed", SEEDS)
def test_any_sequence_ends_where_a_fresh_run_ends(series, tmp_path, seed):
    follow(Season(series, tmp_path, seed), random.Random(seed).sample(EDITS, len(EDITS)))


@pytest.mark.parametrize(
    ("edit", "owner", "name", "blind"),
    [
        (Season.replace_a_scenes_file, download, "state_of", lambda path: None),
        (Season.redraw_field, fields, "fingerprint", lambda outline: "any"),
        (Season.change_zones, Request, "differences", lambda *_: []),
    ],
)
def test_it_fails_when_an_input_is_left_out_of_a_fingerprint(
    series, tmp_path, monkeypatch, edit, owner, name, blind
):
    monkeypatch.setattr(owner, name, blind)
    with pytest.raises(AssertionError):
        follow(Season(series, tmp_path, 0), [edit])
