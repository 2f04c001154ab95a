"""How a process that is ours alone treats freed memory."""

import ctypes
import platform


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
