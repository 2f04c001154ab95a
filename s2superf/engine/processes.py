"""A dask cluster on this machine."""

import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import dask.config
import psutil
from dask.system import CPU_COUNT
from distributed import LocalCluster

from s2superf.core.errors import S2SuperFError
from s2superf.store.local import temporary_folder

FROZEN = 60  # seconds without a heartbeat, after which the scheduler has a worker restarted


@dataclass(frozen=True)
class Processes:
    """Plain `dask worker` commands. Unlike spawned workers, they never re-run the user's script."""

    address: str
    count: int
    has_gpus: bool
    commands: list[psutil.Popen]
    log: Path

    def check(self) -> None:
        """Their nannies restart dead workers, so a command ends only if it cannot work at all."""
        if all(command.poll() is not None for command in self.commands):
            lines = self.log.read_text(errors="replace").splitlines()
            raise S2SuperFError(f"the workers stopped; their last message: {lines[-1:]}")


@contextmanager
def local_cluster(count: int, gpus: list[str]) -> Iterator[Processes]:
    options = {
        "distributed.scheduler.worker-ttl": f"{FROZEN}s",
        "distributed.worker.profile.enabled": False,
    }
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(options))
        folder = stack.enter_context(temporary_folder())
        scheduler = LocalCluster(
            n_workers=0,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=False,
        )
        address, commands = stack.enter_context(scheduler).scheduler_address, []
        # A GPU worker's spare threads read, mask and write while one solves.
        threads = max(3, CPU_COUNT // count) if gpus else 1
        for gpu in [gpus[slot % len(gpus)] for slot in range(count)] if gpus else [""]:
            commands.append(_started(address, 1 if gpus else count, threads, gpu, folder))
            stack.callback(_stop, commands[-1])
        yield Processes(address, count, bool(gpus), commands, folder / "workers.log")


def _started(address: str, workers: int, threads: int, gpu: str, folder: Path) -> psutil.Popen:
    command = [
        *(sys.executable, "-P", "-m", "distributed.cli.dask_worker", address),
        *(f"--nworkers={workers}", f"--nthreads={threads}", "--death-timeout=60"),
        *("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"),
        "--memory-limit=0",  # tasks leave their arrays in the store, so there is nothing to spill
        f"--local-directory={folder}",
        *["--resources=GPU=1"] * bool(gpu),
    ]
    environment = os.environ | {
        "CUDA_VISIBLE_DEVICES": gpu,
        "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    }
    package_home = str(Path(__file__).parents[2])
    if package_home != sysconfig.get_path("purelib"):  # a checkout that is not installed
        search_path = filter(None, [os.environ.get("PYTHONPATH"), package_home])
        environment["PYTHONPATH"] = os.pathsep.join(search_path)
    with (folder / "workers.log").open("ab") as messages:
        return psutil.Popen(command, env=environment, stdout=messages, stderr=messages)


def _stop(command: psutil.Popen) -> None:
    with suppress(psutil.NoSuchProcess):
        for process in [command, *command.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    command.wait()
