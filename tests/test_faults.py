"""Whatever stops a run, the same command ends with the undisturbed run's pixels."""

import contextlib
import datetime as dt
import json
import resource
import signal
import subprocess
from contextlib import contextmanager

import numpy as np
import psutil
import pystac
import pytest
from distributed import Client
from servers import gateway
from support import (
    COMMAND,
    END,
    area,
    arguments,
    cli,
    dask_scheduler,
    dask_worker,
    free_port,
    pixels,
    started,
    wait_for,
)

import s2superf
from s2superf.mosaic import cluster
from s2superf.settings import Settings
from s2superf.simulate.stac import write_catalog

TILES = 4


@pytest.fixture(scope="module")
def job(site):
    return area(site.part(16, 16, 64, 64)) | {
        "tile_size": 32,
        "catalog": site.catalog,
        "end": END,
        "device": "cpu",
    }


@pytest.fixture(scope="module")
def undisturbed(job, scheduler, tmp_path_factory):
    (item,) = s2superf.superresolve(
        **job, scheduler=scheduler, output=tmp_path_factory.mktemp("calm")
    ).items
    return {product: pixels(path) for product, path in item.assets.items()}


@pytest.fixture
def finish(job, scheduler, undisturbed, tmp_path):
    """Run the job to its end, and check it."""

    def finish(**changes):
        result = s2superf.superresolve(**job | changes, scheduler=scheduler, output=tmp_path)
        (item,) = pystac.Catalog.from_file(tmp_path / "catalog.json").get_items()
        for product, expected in undisturbed.items():
            assert np.array_equal(pixels(item.assets[product].get_absolute_href()), expected)
        assert not checkpoints(tmp_path) and not list(tmp_path.rglob("*.partial"))
        return result

    return finish


def checkpoints(output):
    return list(output.glob(".s2superf/*/*.npz"))


@contextmanager
def running(output, **settings):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with started(
        *COMMAND, "run", "--json", *arguments(**settings, output=output), **pipes
    ) as process:
        yield process


def assert_gone(processes):
    def gone(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    wait_for(lambda: all(map(gone, processes)), 60)


@pytest.mark.parametrize(
    ("moment", "reused"), [("*/run.json", 0), ("*/*.npz", 1), ("*/staging/*/*.partial", TILES)]
)
def test_sigkill(job, scheduler, finish, tmp_path, moment, reused):
    with running(tmp_path, **job, scheduler=scheduler) as process:
        # On a busy machine the last moment may pass unseen.
        wait_for(lambda: list(tmp_path.glob(f".s2superf/{moment}")) or process.poll() == 0)
        process.kill()
    visible = list(tmp_path.glob("[!.]*/*.tif"))
    assert len(visible) == 6 if reused == TILES and visible else not visible
    result = finish()
    assert result.up_to_date if visible else result.tiles_reused >= reused


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_worker_behind(job, finish, tmp_path, stop):
    with running(tmp_path, **job, workers=1) as process:
        wait_for(lambda: checkpoints(tmp_path))
        workers = psutil.Process(process.pid).children()
        process.send_signal(stop)
        errors = process.communicate()[1]
    assert workers and "Traceback" not in errors
    assert process.returncode == (143 if stop == signal.SIGTERM else -stop)
    assert_gone(workers)
    assert finish().tiles_reused >= 1


def test_a_killed_worker_is_replaced(job, finish, tmp_path):
    with running(tmp_path, **job, workers=1) as process:
        wait_for(lambda: checkpoints(tmp_path))
        (worker,) = psutil.Process(process.pid).children()
        worker.kill()
        errors = process.communicate()[1]
    assert process.returncode == 0 and "starting another" in errors
    assert finish().up_to_date


@pytest.mark.parametrize("limit", [200_000, 800_000], ids=["checkpoint", "raster"])
def test_a_full_disk(job, scheduler, finish, tmp_path, limit):
    """A limit on file size makes writes fail part-way, as a full disk does."""
    command = [*COMMAND, "run", *arguments(**job, scheduler=scheduler, output=tmp_path)]
    size = (limit, limit)
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, size),
    )
    assert done.returncode == 75 and "disk space" in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "catalog.json").exists()
    assert finish().tiles_reused == (TILES if limit > 200_000 else 0)


def test_a_truncated_checkpoint_is_solved_again(job, scheduler, finish, tmp_path):
    with running(tmp_path, **job, scheduler=scheduler):
        wait_for(lambda: len(checkpoints(tmp_path)) >= 2)
    saved = checkpoints(tmp_path)
    saved[0].write_bytes(saved[0].read_bytes()[:-100])
    assert finish().tiles_reused == len(saved) - 1


def test_an_asset_that_fails_for_a_while(site, job, scheduler, finish, tmp_path):
    with gateway(site.catalog.parent) as server:
        remote = {"catalog": f"{server.url}/files/catalog.json"}
        server.fault = lambda request: (
            503 if request.path.endswith("0616T1030_L2A/nir.tif") else None
        )
        with pytest.raises(s2superf.TransientError, match="nir asset"):
            s2superf.superresolve(**job | remote, scheduler=scheduler, output=tmp_path)
        assert json.loads((tmp_path / "last-run.json").read_text())["exit_code"] == 75
        server.fault = lambda request: None
        finish(**remote)


def test_two_runs_on_one_output(job, scheduler, finish, tmp_path):
    with running(tmp_path, **job, scheduler=scheduler) as first:
        wait_for(lambda: list(tmp_path.glob(".s2superf/*/run.json")))
        with pytest.raises(s2superf.TransientError, match="another run"):
            finish()
        assert json.loads(first.communicate()[0])["tiles_reused"] == 0
    assert finish().up_to_date


def test_a_resume_after_midnight_is_the_same_job(
    site, job, scheduler, finish, tmp_path, monkeypatch
):
    def today_is(day):
        monkeypatch.setattr(Settings, "period", lambda self: (day - dt.timedelta(days=90), day))

    rolling = job | {"end": None, "scheduler": scheduler, "output": tmp_path}
    today_is(dt.date(2025, 8, 30))
    with monkeypatch.context() as interrupted, pytest.raises(KeyboardInterrupt):
        interrupted.setattr(
            "s2superf.jobs.making.publish", lambda *_: signal.default_int_handler(2, None)
        )
        s2superf.superresolve(**rolling)
    today_is(dt.date(2025, 8, 31))  # by which the first scene has left the window
    result = finish(end=None)
    assert (result.period[1], result.tiles_reused) == (dt.date(2025, 8, 30), TILES)


def test_changed_inputs_are_not_taken_from_checkpoints(site, job, scheduler, tmp_path, monkeypatch):
    items = [item.clone() for item in site.items]
    settings = job | {
        "catalog": write_catalog(tmp_path / "in", items),
        "scheduler": scheduler,
        "output": tmp_path / "out",
        "tile_size": 64,
    }
    with monkeypatch.context() as interrupted, pytest.raises(KeyboardInterrupt):
        interrupted.setattr(
            "s2superf.jobs.making.publish", lambda *_: signal.default_int_handler(2, None)
        )
        s2superf.superresolve(**settings)
    items[0].properties["s2:generation_time"] = (
        "2026-01-01T00:00:00Z"  # reprocessed under the same id
    )
    write_catalog(tmp_path / "in", items)
    assert s2superf.superresolve(**settings).tiles_reused == 0


def test_a_cluster_that_cannot_run_tiles_is_an_error(job, scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE", 1)
    with dask_scheduler() as empty, pytest.raises(s2superf.UsageError, match="0 workers"):
        s2superf.superresolve(**job, scheduler=empty, output=tmp_path)
    with Client(scheduler, set_as_default=False) as client:
        has_gpu = any(client.run(lambda: __import__("torch").cuda.is_available()).values())
    if not has_gpu:
        with pytest.raises(s2superf.UsageError, match="a GPU"):
            s2superf.superresolve(**job | {"device": "cuda"}, scheduler=scheduler, output=tmp_path)
    done = cli("run", **job, scheduler=f"tcp://127.0.0.1:{free_port()}", output=tmp_path)
    assert done.returncode == 75 and len(done.stderr.splitlines()) == 1


def test_losing_the_scheduler_is_a_passing_fault(job, tmp_path):
    with contextlib.ExitStack() as scheduler:
        address = scheduler.enter_context(dask_scheduler())
        with dask_worker(address, tmp_path), running(tmp_path, **job, scheduler=address) as process:
            wait_for(lambda: checkpoints(tmp_path))
            scheduler.close()
            errors = process.communicate(timeout=120)[1]
    assert (
        process.returncode == 75 and "lost the dask cluster" in errors and "Traceback" not in errors
    )


def test_tiles_avoid_unfit_workers_and_losing_the_last_fit_one_is_no_hang(
    job, tmp_path, monkeypatch
):
    unfit, output = tmp_path / "unfit", tmp_path / "out"
    unfit.mkdir()
    (unfit / "s2superf.py").write_text("raise ImportError")
    monkeypatch.setattr(cluster, "PATIENCE", 3)
    with (
        dask_scheduler() as address,
        dask_worker(address, unfit),
        dask_worker(address, tmp_path) as fit,
    ):
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        assert (
            s2superf.superresolve(
                **job | {"tile_size": 64}, scheduler=address, output=output
            ).tiles_solved
            == 1
        )
        monkeypatch.setattr("s2superf.jobs.run.warn_if_slow", lambda *_: fit.kill())
        with pytest.raises(s2superf.TransientError, match="lost its workers"):
            s2superf.superresolve(**job, scheduler=address, output=output, overwrite=True)
