"""How much memory this process may use, and giving some back."""

import ctypes
import mmap
import os
import resource
from contextlib import suppress
from functools import cache
from pathlib import Path

from ..ir.layout import Array
from .cores import cgroups

_MEMBERSHIP, _ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@cache
def memory_limit(membership: Path = _MEMBERSHIP, root: Path = _ROOT) -> int:
    """Bytes: the least of the machine's memory, the limits of its cgroups in either version, and `ulimit -v`."""
    return min(memory_limits(membership, root).values())


def memory_limits(membership: Path = _MEMBERSHIP, root: Path = _ROOT) -> dict[str, int]:
    """Each of those, under a name that is the same for the processes of a host that share it."""
    limits = {
        "machine": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        f"process {os.getpid()}": resource.getrlimit(resource.RLIMIT_AS)[0],
    }
    for group in cgroups(membership):
        for path in (root / group / "memory.max", root / "memory" / group / "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # no such file, or "max"
                limits[f"cgroup {path.stat().st_ino}"] = int(path.read_text())
    return {name: limit for name, limit in limits.items() if limit > 0}


def release(array: Array) -> None:
    """Give the system the whole pages of a contiguous array. Each then holds what it did, or zeros."""
    skip = -array.ctypes.data % mmap.PAGESIZE
    if (size := (array.nbytes - skip) // mmap.PAGESIZE * mmap.PAGESIZE) > 0:
        ctypes.CDLL(None).madvise(ctypes.c_void_p(array.ctypes.data + skip), ctypes.c_size_t(size), mmap.MADV_DONTNEED)


def gigabytes(size: int) -> str:
    return f"{size / 1e9:.2g} GB" if size < 1e10 else f"{size / 1e9:,.0f} GB"
