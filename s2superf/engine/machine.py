"""This machine's GPUs, cores and memory."""

import logging
import os
import subprocess
import sys
from functools import cache

from dask.system import CPU_COUNT

from s2superf.core.errors import UsageError

log = logging.getLogger(__name__)

WORKER_BYTES, GPU_WORKER_BYTES = 1_500_000_000, 4_000_000_000  # of the host's memory


def visible_gpus(device: str) -> list[str]:
    """Their names for CUDA_VISIBLE_DEVICES."""
    if device == "cpu":
        return []
    import torch

    count = torch.cuda.device_count()
    if device == "cuda" and not count:
        raise UsageError(
            "--device cuda, but torch sees no GPU; install its CUDA build or use --device cpu"
        )
    if count and (reason := _why_unusable()):
        if device == "cuda":
            raise UsageError(f"--device cuda, but the GPU cannot be used ({reason})")
        log.warning(f"A GPU is visible but cannot be used, so the CPU does the work ({reason})")
        return []
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (named.split(",") if named else [str(number) for number in range(count)])[:count]


@cache
def _why_unusable() -> str | None:
    """Tried in a process of its own, which gives the GPU back for a worker that needs it alone."""
    trial = "import torch; torch.fft.rfft(torch.ones(8, device='cuda') * 2).cpu()"
    done = subprocess.run([sys.executable, "-P", "-c", trial], capture_output=True, text=True)
    errors = [line for line in done.stderr.splitlines() if "Error" in line] or ["it crashed"]
    return errors[-1][:200] if done.returncode else None


def cpu_workers(beside: int = 0) -> int:
    """As many as fit the CPU quota and the memory, `beside` so many workers that have a GPU."""
    from distributed.system import MEMORY_LIMIT

    room = (MEMORY_LIMIT - beside * GPU_WORKER_BYTES) // WORKER_BYTES
    return int(max(0 if beside else 1, min(CPU_COUNT - beside, room)))
