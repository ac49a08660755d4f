"""Dividing a host's cores among its ranks."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction

from ..kernels.runtime.cores import Cores, cpu_quotas, numa_nodes
from ..kernels.runtime.team import set_share


def place(allowed: Sequence[Cores], index: int) -> None:
    """Set this process's default threads and its binding. `allowed` has the cores of each rank on the host."""
    set_share(fair_threads(allowed, index, min(cpu_quotas(), default=None)))
    if (cores := near_cores(allowed, index, numa_nodes())) != allowed[index]:
        with suppress(OSError):
            os.sched_setaffinity(0, cores)


def fair_threads(allowed: Sequence[Cores], index: int, quota: int | None) -> int:
    """Count a rank's threads. Each core, and the cgroup's quota, is shared equally by the ranks that may use it."""
    users = Counter(core for cores in allowed for core in cores)
    share = int(sum(Fraction(1, users[core]) for core in allowed[index]))
    return max(1, share if quota is None else min(share, quota // len(allowed)))


def near_cores(allowed: Sequence[Cores], index: int, nodes: Sequence[Cores]) -> Cores:
    """Choose a rank's cores: ranks that were given the same ones divide the NUMA nodes, if that comes out even.

    A rank then allocates its arenas in the memory next to its cores. Within a node, the system is left to choose.
    """
    own = allowed[index]
    parts = [node & own for node in nodes if node & own]
    ranks, before = allowed.count(own), allowed[:index].count(own)
    even = len(set(map(len, parts))) == 1 and not (ranks % len(parts) and len(parts) % ranks)
    if not even:
        return own
    first = before * len(parts) // ranks
    return frozenset().union(*parts[first : first + max(1, len(parts) // ranks)])
