"""This machine's GPUs, cores and memory."""

import ctypes
import logging
import os
import platform
import subprocess
import sys
from functools import cache

from dask.system import CPU_COUNT

from s2superf.core.errors import UsageError

log = logging.getLogger(__name__)

WORKER_BYTES = 1_500_000_000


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


def default_workers() -> int:
    """As many as fit the CPU quota and the memory."""
    from distributed.system import MEMORY_LIMIT

    return max(1, min(CPU_COUNT, MEMORY_LIMIT // WORKER_BYTES))


def keep_freed_memory() -> None:
    """Else glibc hands each large tensor back to the kernel, and page faults double the time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold, arena_max = -1, -2, -3, -8
        wanted = {
            trim_threshold: 128 << 20,
            top_pad: 32 << 20,
            mmap_threshold: 32 << 20,
            arena_max: 1,
        }
        for parameter, value in wanted.items():
            ctypes.CDLL(None).mallopt(parameter, value)


def return_freed_memory() -> None:
    """Between tasks, so that the holes which one stage leaves do not add to the next one's peak."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
