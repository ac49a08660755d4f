"""How much memory this process may use."""

import os
import resource
from contextlib import suppress
from functools import cache
from pathlib import Path

from .team import cgroups


@cache
def memory_limit(membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> int:
    """Bytes: the least of the machine's memory, the limits of its cgroups in either version, and `ulimit -v`."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    for group in cgroups(membership):
        for path in (root / group / "memory.max", root / "memory" / group / "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # no such file, or "max"
                limits.append(int(path.read_text()))
    return min(limit for limit in limits if limit > 0)


def gigabytes(size: int) -> str:
    return f"{size / 1e9:.2g} GB" if size < 1e10 else f"{size / 1e9:,.0f} GB"
