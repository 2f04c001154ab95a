"""A dask cluster on this machine."""

import logging
import os
import subprocess
import sys
import sysconfig
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice
from pathlib import Path

import dask.config
from distributed import LocalCluster

from s2superf.core.errors import S2SuperFError
from s2superf.store.local import temporary_folder

log = logging.getLogger(__name__)

MOST_DEATHS = 5  # per worker, with no task finished in between
HELPER = "HELPER"  # the resource of those that read, mask and write beside the GPUs' workers
LONE_GPU_THREADS = 3  # where there is no room for those, its spare threads do their work


class Processes:
    """Plain `dask worker` commands. Unlike spawned workers, they never re-run the user's script.

    They have no nanny, which gives up on a worker that dies while it starts.
    """

    def __init__(
        self, address: str, solvers: int, helpers: int, gpus: list[str], folder: Path
    ) -> None:
        self.address, self.gpus, self.folder = address, gpus, folder
        self.solvers, self.helpers = solvers, helpers
        self.deaths = 0
        self.running: dict[str, tuple[subprocess.Popen[bytes], str]] = {}  # with its GPU, by name

    def replace_dead(self) -> None:
        for name, (process, gpu) in list(self.running.items()):
            if process.poll() is None:
                continue
            self.deaths += 1
            if self.deaths > MOST_DEATHS * (self.solvers + self.helpers):
                lines = (self.folder / "workers.log").read_text(errors="replace").splitlines()
                raise S2SuperFError(f"the workers keep stopping; their last message: {lines[-1:]}")
            log.warning("A worker stopped; starting another")
            del self.running[name]
            self.start(gpu)

    def kill(self, *names: str) -> None:
        for process, _ in (self.running[name] for name in names if name in self.running):
            process.kill()
            process.wait()

    def start(self, gpu: str) -> None:
        name = f"worker-{uuid.uuid4().hex}"
        threads = LONE_GPU_THREADS if gpu and not self.helpers else 1
        resource = "GPU" if gpu else HELPER
        command = [
            *(sys.executable, "-P", "-m", "distributed.cli.dask_worker", self.address),
            *("--no-nanny", f"--name={name}", f"--nthreads={threads}", "--death-timeout=60"),
            *("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"),
            "--memory-limit=0",  # tasks leave their arrays in the store, so nothing can be spilt
            f"--local-directory={self.folder}",
            *[f"--resources={resource}=1"] * bool(self.gpus),
        ]
        environment = os.environ | {
            **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")},
            "OPENCV_FOR_THREADS_NUM": "1",
            "CUDA_VISIBLE_DEVICES": gpu,
            "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
        }
        package_home = str(Path(__file__).parents[2])
        if package_home != sysconfig.get_path("purelib"):  # a checkout that is not installed
            search_path = filter(None, [os.environ.get("PYTHONPATH"), package_home])
            environment["PYTHONPATH"] = os.pathsep.join(search_path)
        with (self.folder / "workers.log").open("ab") as messages:
            process = subprocess.Popen(command, env=environment, stdout=messages, stderr=messages)
        self.running[name] = process, gpu


@contextmanager
def local_cluster(solvers: int, helpers: int, gpus: list[str]) -> Iterator[Processes]:
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.worker.profile.enabled": False}))
        folder = stack.enter_context(temporary_folder())
        scheduler = LocalCluster(
            n_workers=0,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=False,
        )
        address = stack.enter_context(scheduler).scheduler_address
        workers = Processes(address, solvers, helpers, gpus, folder)
        stack.callback(lambda: workers.kill(*workers.running))
        for gpu in [*islice(cycle(gpus or [""]), solvers), *[""] * helpers]:
            workers.start(gpu)
        yield workers
