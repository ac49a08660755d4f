"""The cores that this process may use, and how they lie. As Linux does, it counts each hardware thread as a core."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

Cores = frozenset[int]

_SYSTEM = Path("/sys/devices/system")


def allowed_cores() -> Cores:
    """The cores that this process is bound to; all, if it is not."""
    return frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def available_cores() -> int:
    """The cores that affinity and the cgroup's quota allow."""
    return min([len(allowed_cores()), *cpu_quotas()])


def cgroups(membership: Path = Path("/proc/self/cgroup")) -> set[Path]:
    """This process's cgroups and their ancestors, as relative paths."""
    groups = {Path()}
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            group = Path(line.split(":", 2)[-1].lstrip("/"))
            groups |= {group, *group.parents}
    return groups


@cache
def cpu_quotas(membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> list[int]:
    """The quotas, in whole cores, of this process's cgroups, in either version of cgroups. They are read once."""
    quotas = []
    for group in cgroups(membership):
        for folder, names in ((root, ["cpu.max"]), (root / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"])):
            with suppress(OSError, ValueError):  # no such file, or "max"
                quota, period = map(int, " ".join((folder / group / name).read_text() for name in names).split())
                quotas += [math.ceil(quota / period)] if quota > 0 else []
    return quotas


def numa_nodes(root: Path = _SYSTEM / "node") -> list[Cores]:
    """The cores of each node, or nothing where the system does not say."""
    nodes = [frozenset(int(core.name[3:]) for core in node.glob("cpu[0-9]*")) for node in root.glob("node[0-9]*")]
    return sorted(filter(None, nodes), key=min)


def spans_nodes() -> bool:
    """Whether the allowed cores lie in several NUMA nodes."""
    return sum(not node.isdisjoint(allowed_cores()) for node in numa_nodes()) > 1


def thread_homes(threads: int, allowed: Cores, root: Path = _SYSTEM) -> list[Cores]:
    """The physical core for each of a team's threads, or nothing if the system may as well place them.

    Neighbours in the team share operands, so they get one physical core or neighbouring ones, node after node. Only
    a team that fills the `allowed` cores, or their physical ones, is bound: a smaller one may be sharing the machine.
    """
    nodes, physical = [node & allowed for node in numa_nodes(root / "node") if node & allowed], {}
    for core in allowed:
        with suppress(OSError):
            mask = int((root / f"cpu/cpu{core}/topology/thread_siblings").read_text().replace(",", ""), 16)
            physical[core] = frozenset(other for other in allowed if mask >> other & 1)
    homes = [home for node in nodes for home in sorted((physical[core] for core in node if core in physical), key=min)]
    distinct = list(dict.fromkeys(homes))
    if len(nodes) < 2 and len(distinct) == len(homes):
        return []
    return next((each for each in (homes, distinct) if len(each) == threads), [])
