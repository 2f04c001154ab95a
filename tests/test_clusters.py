"""Real dask processes, which start late, die, freeze, or share no disk with the client."""

import contextlib
import json
import logging
import os
import shutil
import signal
import threading

import psutil
import pytest
import s3fs
from distributed import Client, LocalCluster
from distributed.comm import CommClosedError
from faults import running
from servers import s3_server
from support import dask_scheduler, dask_worker, free_port, wait_for

import s2superf
from s2superf.core.settings import ComputeSettings
from s2superf.engine import processes, watch
from s2superf.engine.start import open_engine
from s2superf.store.local import LocalStore


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_a_killed_run_leaves_no_worker_behind(job, finish, tmp_path):
    with running(tmp_path, **job, workers=1) as process:
        wait_for(lambda: list(tmp_path.glob(".s2superf/*/*.burst.npz")))
        workers = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    assert workers and wait_for(lambda: all(map(is_gone, workers)), 60)
    finish()


def test_a_killed_worker_and_then_a_frozen_one_are_replaced(tmp_path, monkeypatch, caplog):
    def mishap(order, work):
        if not work.has(str(order)):
            work.files.write(work.path(str(order)), b"")
            os.kill(os.getpid(), order)
        return os.getpid()

    monkeypatch.setattr(watch, "FROZEN", 5)
    monkeypatch.setattr(watch, "SILENT", 3)
    with open_engine(
        ComputeSettings(device="cpu", workers=1, cluster_wait=0),
        LocalStore(str(tmp_path)),
        "w",
        1,
        True,
    ) as engine:
        ((_, first),) = engine.map(mishap, [int(signal.SIGKILL)])
        assert "A worker stopped" in caplog.text
        ((_, second),) = engine.map(mishap, [int(signal.SIGSTOP)])
        assert first != second and "silent" in caplog.text
        worker = psutil.Process(second)
    assert wait_for(lambda: is_gone(worker))


def test_workers_that_die_while_they_start_are_replaced_but_not_for_ever(tmp_path, monkeypatch):
    compute, store = ComputeSettings(device="cpu", workers=1), LocalStore(str(tmp_path))
    with open_engine(compute, store, "w", 1, True) as engine:
        ((early, _),) = engine.watch.local.running.values()
        early.kill()
        assert dict(engine.map(lambda n, work: n * n, [3])) == {0: 9}
    monkeypatch.setattr(processes, "MOST_DEATHS", 1)
    monkeypatch.setattr("sys.executable", shutil.which("false"))
    with (
        open_engine(compute, store, "w", 1, True) as engine,
        pytest.raises(s2superf.S2SuperFError, match="keep stopping"),
    ):
        list(engine.map(lambda *_: None, [0]))


@pytest.mark.parametrize("breaks", [1, 99])
def test_an_answer_whose_connection_breaks_is_no_hang(scheduler, tmp_path, monkeypatch, breaks):
    real, left = Client._gather_remote, [breaks]

    async def breaking(*arguments):
        answer, left[0] = await real(*arguments), left[0] - 1
        if left[0] >= 0:
            raise CommClosedError
        return answer

    compute = ComputeSettings(device="cpu", scheduler=scheduler)
    lost = pytest.raises(s2superf.TransientError) if breaks > 1 else contextlib.nullcontext()
    with lost, open_engine(compute, LocalStore(str(tmp_path)), "w", 1, True) as engine:
        monkeypatch.setattr(Client, "_gather_remote", breaking)
        assert dict(engine.map(lambda n, work: n * n, [3])) == {0: 9}


def test_workers_may_come_late_die_and_join_with_the_output_on_s3(job, check, tmp_path):
    with s3_server() as keys, dask_scheduler() as address:
        s3 = s3fs.S3FileSystem(
            key="a", secret="b", endpoint_url=keys["AWS_ENDPOINT_URL"], use_listings_cache=False
        )
        s3.mkdir("results")
        environment = os.environ | keys
        with running("s3://results/a", env=environment, **job, scheduler=address) as run:
            next(line for line in run.stderr if "Waiting up to 600 s" in line)
            with (
                dask_worker(address, tmp_path, env=keys) as first,
                dask_worker(address, tmp_path, env=keys),
            ):
                wait_for(lambda: any("small" in name for name in s3.find("results")))
                first.kill()
                with dask_worker(address, tmp_path, env=keys):
                    summary, errors = run.communicate(timeout=120)
        assert json.loads(summary)["exit_code"] == 0 and "pass through" not in errors
        s3.get("results/a", str(tmp_path / "copy"), recursive=True)
    check(tmp_path / "copy")


def test_a_worker_that_shares_no_disk_goes_through_the_client(job, check, tmp_path, caplog):
    """The worker is told that every output lies in a folder of its own."""
    elsewhere, output = tmp_path / "elsewhere", tmp_path / "out"
    elsewhere.mkdir()
    preload = (
        "from s2superf.engine import relay, worker; relay.PIECE = 50_000; "
        "worker.open_store = lambda _, real=worker.open_store: real('.')"
    )
    with dask_scheduler() as address, dask_worker(address, elsewhere, "--preload", preload):
        s2superf.superresolve(**job, scheduler=address, output=output)
    check(output)
    assert "pass through this process" in caplog.text and not list(elsewhere.rglob("*.tif"))


def test_an_adaptive_cluster_grows_from_nothing(tmp_path):
    options = {"n_workers": 0, "processes": False, "protocol": "tcp", "host": "127.0.0.1"}
    with LocalCluster(**options, dashboard_address="127.0.0.1:0") as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=50)
        compute = ComputeSettings(
            device="cpu", scheduler=cluster.scheduler_address, cluster_wait=60
        )
        with open_engine(compute, LocalStore(str(tmp_path)), "w", 1, True) as engine:
            assert dict(engine.map(lambda n, work: n * n, range(3))) == {0: 0, 1: 1, 2: 4}


def test_a_workers_cpu_resource_says_how_many_tiles_it_solves_at_once(tmp_path):
    def meet(order, work):
        """Each waits until all three have begun."""
        work.files.write(work.path(f"begun/{order}"), b"")
        for _ in range(1000):
            if len(work.files.files(work.path("begun"))) == 3:
                return True
            threading.Event().wait(0.01)

    def count(order, work):
        from distributed import get_worker

        threading.Event().wait(0.1)
        return len(get_worker().active_threads)

    options = ("--nthreads=5", "--resources=CPU=3")
    with dask_scheduler() as address, dask_worker(address, tmp_path, *options):
        compute = ComputeSettings(device="cpu", scheduler=address, cluster_wait=60)
        with open_engine(compute, LocalStore(str(tmp_path)), "w", 1, True) as engine:
            assert all(met for _, met in engine.map(meet, range(3), "solving"))
            assert max(busy for _, busy in engine.map(count, range(8), "solving")) == 3
            assert max(busy for _, busy in engine.map(count, range(8), at_once=2)) == 2


def test_a_cluster_that_cannot_run_tiles_is_an_error(job, scheduler, tmp_path, caplog):
    settings = job | {"output": tmp_path, "cluster_wait": 1}
    with dask_scheduler() as empty, caplog.at_level(logging.INFO, "s2superf"):
        with pytest.raises(s2superf.TransientError, match="no fit worker for 1 s"):
            s2superf.superresolve(**settings, scheduler=empty)
        assert "Waiting up to 1 s" in caplog.text
    with Client(scheduler, set_as_default=False) as client:
        has_gpu = any(client.run(lambda: __import__("torch").cuda.is_available()).values())
    if not has_gpu:
        with pytest.raises(s2superf.UsageError, match="a GPU"):
            s2superf.superresolve(**settings | {"device": "cuda"}, scheduler=scheduler)
    with pytest.raises(s2superf.TransientError, match="check --scheduler"):
        s2superf.superresolve(**settings, scheduler=f"tcp://127.0.0.1:{free_port()}")


def test_losing_the_scheduler_is_a_passing_fault(job, tmp_path):
    with contextlib.ExitStack() as scheduler:
        address = scheduler.enter_context(dask_scheduler())
        with dask_worker(address, tmp_path), running(tmp_path, **job, scheduler=address) as process:
            wait_for(lambda: list(tmp_path.glob(".s2superf/*/*.burst.npz")))
            scheduler.close()
            errors = process.communicate(timeout=120)[1]
    assert process.returncode == 75 and "lost the dask" in errors and "Traceback" not in errors


def test_a_scheduler_that_is_lost_while_the_last_answer_travels(tmp_path):
    sending = tmp_path / "sending"

    class Slow:
        def __reduce__(self):
            sending.touch()
            threading.Event().wait(3)
            return int, ()

    with contextlib.ExitStack() as scheduler:
        address = scheduler.enter_context(dask_scheduler())
        threading.Thread(target=lambda: wait_for(sending.exists) and scheduler.close()).start()
        compute = ComputeSettings(device="cpu", scheduler=address, cluster_wait=30)
        with (
            dask_worker(address, tmp_path),
            pytest.raises(s2superf.TransientError, match="lost the dask"),
            open_engine(compute, LocalStore(str(tmp_path)), "w", 1, True) as engine,
        ):
            list(engine.map(lambda *_: Slow(), [0]))


def test_tasks_avoid_unfit_workers_and_losing_the_last_fit_one_is_no_hang(tmp_path):
    unfit = tmp_path / "unfit"
    unfit.mkdir()
    (unfit / "s2superf.py").write_text("raise ImportError")
    with (
        dask_scheduler() as address,
        dask_worker(address, unfit),
        dask_worker(address, tmp_path) as fit,
    ):
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        compute = ComputeSettings(device="cpu", scheduler=address, cluster_wait=1)
        with open_engine(compute, LocalStore(str(tmp_path)), "w", 1, True) as engine:
            assert {pid for _, pid in engine.map(lambda *_: os.getpid(), range(9))} == {fit.pid}
            fit.kill()
            with pytest.raises(s2superf.TransientError, match="no fit worker"):
                list(engine.map(lambda *_: None, [0]))
