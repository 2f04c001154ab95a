"""First contact with machines that are not like the developers'."""

import errno
import os
import re
import shutil
import sqlite3
import ssl
import subprocess
import sys
import threading

import pytest
import torch
import trustme
import yaml
from filelock import FileLock
from servers import Gateway
from support import END, ROOT, area, cli

import s2superf
from s2superf.commands.jobfile import read_jobs
from s2superf.core.errors import BusyError
from s2superf.engine import machine
from s2superf.simulate.stac import write_catalog
from s2superf.sources import choice
from s2superf.store import lease
from s2superf.store.lease import Lease
from s2superf.store.opening import locked, open_store


@pytest.fixture
def small(site):
    return area(site.part(9, 9, 9, 9)) | {"scale": 2, "products": "ndvi", "start": "2025-06-20"}


@pytest.mark.skipif(torch.cuda.is_available(), reason="has a GPU that works")
def test_a_gpu_that_is_visible_but_unusable(run, small, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert run(**small).device == "cpu" and "visible but cannot be used" in caplog.text
    with pytest.raises(s2superf.UsageError, match="cannot be used"):
        machine.visible_gpus("cuda")


def test_another_programs_proj_data(site, small, tmp_path):
    with sqlite3.connect(tmp_path / "proj.db") as old:
        old.execute("CREATE TABLE metadata (key, value)")
    environment = os.environ | dict.fromkeys(("PROJ_LIB", "PROJ_DATA", "GDAL_DATA"), str(tmp_path))
    done = cli(
        "run", **small, catalog=site.catalog, end=END, output=tmp_path / "out", env=environment
    )
    assert (done.returncode, done.stderr) == (0, "")


def test_a_companys_certificates_serve_the_search_and_the_pixels(
    site, run, small, tmp_path, monkeypatch
):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "company.pem")
    with Gateway(site.catalog.parent) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        catalog = f"https://127.0.0.1:{server.server_port}/files/catalog.json"
        monkeypatch.setattr("s2superf.sources.stac.search.RETRY", 0)
        with pytest.raises(s2superf.UsageError, match="REQUESTS_CA_BUNDLE"):
            run(**small, catalog=catalog)
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "company.pem"))
        assert run(**small, catalog=catalog).items
        server.shutdown()


def test_lightgbm_that_cannot_load_matters_only_where_it_is_asked_for(
    site,
    run,
    l1c_items,
    tmp_path,
    monkeypatch,
    caplog,
):
    monkeypatch.setitem(sys.modules, "s2cloudless", None)
    monkeypatch.setattr(choice, "_why_s2cloudless_fails", choice._why_s2cloudless_fails.__wrapped__)
    l1c = write_catalog(tmp_path / "l1c", l1c_items, "sentinel-2-l1c")
    settings = area(site.box) | {"l1c_catalog": l1c, "scale": 2, "end": "2025-06-07"}
    assert run(**settings).items and "libomp" in caplog.text
    with pytest.raises(s2superf.UsageError, match="libomp"):
        run(**settings, cloud_mask="s2cloudless")


@pytest.fixture(params=["folder", "bucket"])
def store(request, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "BEAT", 0.05)
    monkeypatch.setattr(lease, "DEAD", 1)
    (tmp_path / ".s2superf").mkdir()
    return open_store(str(tmp_path) if request.param == "folder" else f"memory://{tmp_path.name}")


def test_a_run_on_another_machine_keeps_the_output(store):
    with Lease(store, "elsewhere").held(), pytest.raises(BusyError), locked(store):
        pass
    with locked(store) as ours:
        ours.check()
    assert not store.exists(lease.NAME)


def test_a_dead_machines_lease_is_taken_over_and_its_run_learns_of_it(store):
    suspended = Lease(store, "elsewhere")
    suspended._acquire()
    with locked(store), pytest.raises(BusyError):
        suspended.check()


def test_a_file_system_without_locks(store, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(FileLock, "acquire", refuse)
    with locked(store), pytest.raises(BusyError), locked(store):
        pass


@pytest.mark.parametrize(
    ("system", "gpus", "has_build", "last"),
    [
        ("Linux x86_64", ["580.65.06, 9.0"], True, "torch==2.13.0$"),
        ("Linux x86_64", ["570.86.10, 8.6"], True, r"2\.13\.0\+cu126$"),
        ("Linux x86_64", ["580.65.06, 8.6", "580.65.06, 6.1"], False, "--torch-backend cu126"),
        ("Linux x86_64", ["570.86.10, 12.0"], True, r"(?s)No CUDA build.*\+cpu$"),
        ("Linux x86_64", ["470.256.02, 7.5"], True, r"(?s)No CUDA build.*\+cpu$"),
        ("Linux x86_64", [], True, r"^-m pip .*2\.13\.0\+cpu$"),
        ("Linux x86_64", [], False, "--torch-backend cpu"),
        ("Darwin arm64", [], True, "torch==2.13.0$"),
        ("Darwin x86_64", [], True, "no build for Intel Macs.*$"),
    ],
)
@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell")
def test_the_torch_that_is_installed_can_run_here(tmp_path, system, gpus, has_build, last):
    scripts = {
        "uname": f'if [ "$1" = -s ]; then echo {system.split()[0]}; else echo {system}; fi',
        "nvidia-smi": "".join(f"echo {gpu}; " for gpu in gpus) + f"exit {int(not gpus)}",
        "python": f'echo "$*"; case "$*" in *+c*) exit {int(not has_build)};; esac',
    }
    for name, text in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    command = [shutil.which("sh"), ROOT / "docker/install-torch.sh", tmp_path / "python", "2.13.0"]
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(command, env=path, text=True, capture_output=True)
    assert re.search(last, done.stderr + done.stdout) and bool(done.returncode) == ("Intel" in last)


def test_the_examples_start_with_one_gpu_and_use_it():
    services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    always = {name: service for name, service in services.items() if "profiles" not in service}
    assert re.findall(r"device_ids': \[(.*?)\]", str(always)) == ["'0'"]
    assert set(services["job"]["depends_on"]) <= set(always)
    job = yaml.safe_load((ROOT / "pipelines/cronjob.yaml").read_text())["spec"]["jobTemplate"]
    (container,) = job["spec"]["template"]["spec"]["containers"]
    assert "--device cuda" in " ".join(container["command"])
    assert "cpu" in container["resources"]["limits"]
    jobs = read_jobs(ROOT / "pipelines/jobs.yaml", "cuda")
    assert {settings.device for settings in jobs.values()} == {"cuda"}


def test_the_recipes_agree():
    names = ("Makefile", ".ci/run", "README.md", "docker/Dockerfile.cpu", "docker/Dockerfile.cuda")
    lines = [line for name in names for line in (ROOT / name).read_text().splitlines()]
    pins = {
        pin
        for line in lines
        if re.search(r"(?i)torch", line) and not line.startswith("#")
        for pin in re.findall(r"2\.\d+\.\d+", line)
    }
    services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"].values()
    assert len(pins) == sum("build" in service for service in services) == 1
    assert "#SBATCH --mem=" in (ROOT / "pipelines/slurm.sh").read_text()
