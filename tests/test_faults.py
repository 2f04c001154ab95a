"""Whatever stops a run, the same command ends with the undisturbed run's pixels."""

import datetime as dt
import errno
import json
import os
import posixpath
import resource
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import pytest
import rasterio
from faults import TILES, interrupted, last_run, running, solved
from rasterio.io import MemoryFile
from servers import gateway
from support import (
    COMMAND,
    END,
    area,
    arguments,
    lonlat,
    pixels,
    reflectance,
    wait_for,
    write_geojson,
)

import s2superf
from s2superf.core.settings import Settings
from s2superf.pipeline import publish
from s2superf.simulate.stac import EPSG, write_catalog
from s2superf.store.files import read_json
from s2superf.store.local import LocalStore
from s2superf.store.remote import RemoteStore

# The command, which kills itself when it is about to give a file or folder a name like that.
KILLING = """
import os, re, signal, sys
from s2superf.cli import main
pattern, left = sys.argv.pop(1), [int(sys.argv.pop(1))]
def watch(event, arguments):
    if event == "os.rename" and re.search(pattern, str(arguments[1])):
        left[0] -= 1
        if not left[0]:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(watch)
main()
"""


def killed(output, pattern, count=1, **settings):
    with running(output, [sys.executable, "-c", KILLING, pattern, count], **settings) as process:
        assert process.wait(120) == -signal.SIGKILL


@pytest.mark.parametrize(
    ("moment", "count", "reused"),
    [
        (r"burst\.npz$", 2, 0),
        (r"uncertainty\.npz$", TILES, 1),
        (r"_ndvi\.tif$", 1, TILES),
    ],
)
def test_sigkill(job, finish, tmp_path, moment, count, reused):
    killed(tmp_path, moment, count, **job)
    assert not list(tmp_path.glob("[!.]*/*"))
    result = finish()
    assert result.tiles_reused >= reused and result.tiles_solved + result.tiles_reused == TILES


def test_a_large_results_whole_rasters_are_not_written_again(job, finish, tmp_path, monkeypatch):
    monkeypatch.setattr(publish, "ONE_STEP", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(LocalStore, "install", Mock(side_effect=KeyboardInterrupt))
        s2superf.superresolve(**job, output=tmp_path)
    damaged, *whole = sorted(tmp_path.glob(".s2superf/*/*/area*.tif"))
    damaged.write_bytes(damaged.read_bytes()[:-9] + bytes(9))
    written = {path.name: path.stat().st_mtime_ns for path in whole}
    finish()
    assert all(next(tmp_path.rglob(name)).stat().st_mtime_ns == at for name, at in written.items())


def test_a_kill_while_a_result_is_replaced_loses_nothing(job, finish, tmp_path):
    folder = tmp_path / finish().items[0].id
    (folder / "notes.txt").write_text("mine")
    killed(tmp_path, f"{tmp_path.name}/area_", **job, overwrite=True)
    assert not folder.exists()
    assert finish().up_to_date and (folder / "notes.txt").read_text() == "mine"


def test_sigterm(job, finish, tmp_path):
    with running(tmp_path, **job) as process:
        wait_for(lambda: list(tmp_path.glob(".s2superf/*/*.burst.npz")))
        process.terminate()
        errors = process.communicate()[1]
    assert process.returncode == last_run(tmp_path)["exit_code"] == 143
    assert "Traceback" not in errors and not finish().up_to_date


def test_a_full_disk(job, finish, tmp_path):
    """A limit on file size makes writes fail part-way, as a full disk does."""
    done = subprocess.run(
        [*COMMAND, "run", *arguments(**job, output=tmp_path)],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)),
    )
    assert done.returncode == 75 and "disk space" in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "catalog.json").exists()
    finish()


def test_a_disk_that_fills_while_rasters_are_written(job, finish, tmp_path, monkeypatch):
    interrupted(monkeypatch, "Publication.finish", **job, output=tmp_path)
    done = subprocess.run(
        [*COMMAND, "run", *arguments(**job, output=tmp_path)],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000)),
    )
    assert done.returncode == 75 and "disk space" in done.stderr and "Traceback" not in done.stderr
    assert finish().tiles_reused == TILES


def test_damaged_files_are_made_again(job, finish, tmp_path, monkeypatch):
    interrupted(monkeypatch, "Publication.finish", **job, output=tmp_path)
    layers, burst = solved(tmp_path)[0], next(tmp_path.glob(".s2superf/*/*.burst.npz"))
    layers.write_bytes(layers.read_bytes()[:-100])
    content = burst.read_bytes()
    burst.write_bytes(content[:5000] + bytes(100) + content[5100:])
    assert finish().tiles_reused == TILES - 1


def test_an_asset_that_fails_for_a_while(site, job, finish, tmp_path, impatient):
    with gateway(site.catalog.parent) as server:
        remote = {"catalog": f"{server.url}/files/catalog.json"}
        server.fault = lambda request: 503 * request.path.endswith("0616T1030_L2A/nir.tif")
        with pytest.raises(s2superf.TransientError, match="nir asset"):
            s2superf.superresolve(**job | remote, output=tmp_path)
        assert last_run(tmp_path)["exit_code"] == 75
        server.fault = lambda request: None
        finish(**remote)


def test_two_runs_on_one_output(job, finish, tmp_path):
    with running(tmp_path, **job) as first:
        wait_for(lambda: list(tmp_path.glob(".s2superf/*/run.json")))
        with pytest.raises(s2superf.TransientError, match="another run"):
            finish()
        assert json.loads(first.communicate()[0])["tiles_reused"] == 0
    assert finish().up_to_date


@pytest.fixture
def today_is(monkeypatch):
    def today_is(day):
        monkeypatch.setattr(Settings, "period", lambda *_: (day - dt.timedelta(days=90), day))

    return today_is


def test_a_resume_after_midnight_is_the_same_job(job, finish, tmp_path, monkeypatch, today_is):
    today_is(dt.date(2025, 8, 30))
    interrupted(monkeypatch, "Publication.finish", **job | {"end": None}, output=tmp_path)
    today_is(dt.date(2025, 8, 31))  # by which the first scene has left the window
    result = finish(end=None)
    assert (result.period[1], result.tiles_reused) == (dt.date(2025, 8, 30), TILES)


def test_an_unexpected_error_is_recorded_and_pins_no_dates(site, tmp_path, monkeypatch, today_is):
    rolling = area(site.box) | {"catalog": site.catalog, "scale": 2, "output": tmp_path}
    today_is(dt.date(2025, 6, 6))
    s2superf.superresolve(**rolling)
    today_is(dt.date(2025, 6, 16))
    interrupted(monkeypatch, "survey_fields", ZeroDivisionError, **rolling)
    assert last_run(tmp_path)["exit_code"] == 1 and "ZeroDivision" in last_run(tmp_path)["error"]
    today_is(dt.date(2025, 6, 21))
    assert s2superf.superresolve(**rolling).items[0].date == dt.date(2025, 6, 21)
    with pytest.raises(s2superf.UsageError):
        s2superf.superresolve(**rolling | {"catalog": tmp_path / "gone"})
    assert last_run(tmp_path)["exit_code"] == 2


def test_changed_inputs_are_not_taken_from_checkpoints(site, job, tmp_path, monkeypatch):
    items = [item.clone() for item in site.items]
    catalog = write_catalog(tmp_path / "in", items)
    settings = job | {"catalog": catalog, "output": tmp_path / "out", "tile_size": 160}
    interrupted(monkeypatch, "Publication.finish", **settings)
    items[0].properties["s2:generation_time"] = "2026-01-01T00:00:00Z"  # reprocessed, same id
    write_catalog(tmp_path / "in", items)
    assert s2superf.superresolve(**settings).tiles_reused == 0


def test_a_resumed_run_with_another_band_order_reuses_no_tile(site, tmp_path, monkeypatch):
    for time_, frame in zip(site.series.times[:2], site.series.frames, strict=False):
        place = {"crs": EPSG, "transform": site.box.geobox(EPSG).transform, "dtype": "float32"}
        with rasterio.open(tmp_path / f"{time_:%F}.tif", "w", "GTiff", 112, 96, 4, **place) as file:
            file.write(frame)
    settings = {"catalog": tmp_path, "offset": 0, "scale": 2, "output": tmp_path / "out"}
    interrupted(monkeypatch, "Publication.finish", **settings, band_order="B2,B3,B4,B8")
    result = s2superf.superresolve(**settings, band_order="B4,B3,B2,B8")
    assert result.tiles_reused == 0
    means = reflectance(result.items[0]).mean((1, 2))
    assert means == pytest.approx(site.series.frames[1].mean((1, 2)), abs=0.001)


@pytest.mark.parametrize("successor", ["is at work", "has finished"])
def test_a_run_that_lost_its_lease_installs_nothing(job, tmp_path, monkeypatch, successor):
    def suspended(*arguments):
        lease = tmp_path / ".s2superf/lease"
        lease.write_text('{"owner": "another"}') if successor == "is at work" else lease.unlink()
        return publish.Publication(*arguments)

    monkeypatch.setattr("s2superf.commands.run.Publication", suspended)
    with pytest.raises(s2superf.TransientError, match="another run"):
        s2superf.superresolve(**job, output=tmp_path)
    assert not list(tmp_path.glob("[!.]*"))


@pytest.mark.parametrize(("action", "count"), [("remove", 3), ("copy", 2), ("copy", 12)])
def test_replacing_a_result_in_a_bucket_is_whole_or_nothing(
    site, tmp_path, monkeypatch, action, count
):
    small = area(site.part(9, 9, 9, 9)) | {
        "catalog": site.catalog,
        "end": END,
        "start": "2025-07-01",
    }
    store = RemoteStore(f"memory://{tmp_path.name}")
    (item,) = s2superf.superresolve(**small, scale=2, output=store.location).items
    real, left = getattr(RemoteStore, action), [count]

    def breaking(self, *names):
        left[0] -= names[-1].startswith(item.id)
        if left[0] <= 0:
            raise s2superf.TransientError("cannot reach it")
        return real(self, *names)

    def sides():
        """Of the rasters that the item links to, and of those in its folder."""
        assets = read_json(store, f"{item.id}/{item.id}.json")["assets"]
        linked = [posixpath.normpath(f"{item.id}/{assets[name]['href']}") for name in item.assets]
        present = [f"{item.id}/{name}" for name in store.files(item.id) if name.endswith(".tif")]
        files = ([n for n in names if "original" not in n] for names in (linked, present))
        return [{MemoryFile(store.read(name)).open().width for name in own} for own in files]

    with monkeypatch.context() as patch, pytest.raises(s2superf.TransientError):
        patch.setattr(RemoteStore, action, breaking)
        s2superf.superresolve(**small, scale=3, overwrite=True, output=store.location)
    linked, present = sides()
    assert linked == {27} and len(present) <= 1
    assert s2superf.superresolve(**small, scale=3, output=store.location).tiles_solved == 0
    assert sides() == [{27}, {27}] and not store.files("s2superf-kept")


def test_abandoned_work_is_removed(site, run, tmp_path, monkeypatch):
    small = area(site.part(9, 9, 9, 9)) | {"scale": 2, "products": "ndvi"}
    settings = small | {"catalog": site.catalog, "end": END, "output": tmp_path / "out"}

    def work():
        return set(tmp_path.glob(f"out/.s2superf/{'?' * 16}/*"))

    def unfinished(**changes):
        before = work()
        interrupted(monkeypatch, "calibrate_sites", **settings | changes)
        return work() - before

    old, recent, replaced = unfinished(name="old"), unfinished(name="other"), unfinished(scale=3)
    for path in old:
        os.utime(path, (time.time() - 15 * 86400,) * 2)
    run(**small)
    assert old and recent and replaced and work() == recent


@pytest.fixture
def held_open(monkeypatch):
    """As on Windows, where a file that a program holds open can be neither moved nor replaced."""
    held = set()

    def move(real, source, target):
        if any(path.is_relative_to(one) for path in held for one in (source, target)):
            raise PermissionError(errno.EACCES, "Access is denied")
        return real(source, target)

    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, partial(move, getattr(os, name)))
    return held


def test_a_result_that_is_open_stays_whole_and_ends_no_other(site, run, tmp_path, held_open):
    shapes = [lonlat(site.part(10 + 20 * n, 12, 9, 9)) for n in range(2)]
    aoi = write_geojson(tmp_path / "farm.geojson", shapes, id=["a", "b"])
    first, _ = run(aoi, id_field="id", scale=2).items
    path = Path(first.assets["ndvi"])
    before = {file: file.read_bytes() for file in path.parent.rglob("*.*")}
    held_open.add(path)
    result = run(aoi, id_field="id", scale=3, overwrite=True)
    assert "QGIS" in result.failures["a"] and "disk" not in result.failures["a"]
    assert result.exit_code == 4 and pixels(result.items[0].assets["ndvi"]).shape == (1, 27, 27)
    assert before == {file: file.read_bytes() for file in path.parent.rglob("*.*")}
    held_open.clear()
    assert run(aoi, id_field="id", scale=3, overwrite=True).tiles_solved == 0
    assert pixels(path).shape == (1, 27, 27)


def test_a_table_that_is_open_is_named_and_made_up_for(site, run, tmp_path, held_open):
    small, table = area(site.part(9, 9, 9, 9)) | {"scale": 2}, tmp_path / "out/ndvi.csv"
    run(**small, name="first")
    held_open.add(table)
    with pytest.raises(s2superf.TransientError, match=r"ndvi\.csv .*Excel"):
        run(**small, name="second")
    assert "second" in (tmp_path / "out/s2superf-layers/fields.geojson").read_text()
    held_open.clear()
    assert run(**small, name="second").up_to_date and "second" in table.read_text()


def test_other_write_errors_are_not_called_a_full_disk(tmp_path):
    (tmp_path / "report.html").mkdir()
    with pytest.raises(s2superf.TransientError, match="Is a directory") as error:
        LocalStore(str(tmp_path)).write("report.html", b"")
    assert "disk space" not in str(error.value)
