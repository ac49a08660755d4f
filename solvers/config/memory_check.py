"""Refusing nets that each fit in memory, but not all at once: a solver's, on all the ranks of a host."""

from collections import Counter
from collections.abc import Sequence

from ...cluster import World
from ...common.errors import DemitasseError
from ...kernels.runtime import capacity
from ...kernels.runtime.capacity import gigabytes
from ...nets.engine.budget import SPARE, batch_size
from ...nets.net import Net
from ...proto import caffe_pb2 as pb


def check_memory(world: World, param: pb.SolverParameter, nets: Sequence[Net]) -> None:
    """Every rank must call this, with its training net and then its test nets."""
    limit, ranks = _tightest_limit(world)
    if ranks == len(nets) == 1:  # A net checks itself.
        return
    fixed = sum(net.parameter_bytes() for net in nets)
    for planned in (False, True):
        blobs = [net.blob_bytes(planned=planned) for net in nets]
        if ranks * (fixed + sum(blobs)) <= limit:
            return
    scale = SPARE * (limit / ranks - fixed) / max(sum(blobs), 1)
    batches = [batch_size(net.graph) for net in nets]
    fitting = [int(scale * batch) for batch in batches]
    fix = f"batches of {_listed(fitting)} would fit, in place of {_listed(batches)}"
    raise DemitasseError(
        "the nets do not fit in memory together",
        at=param,
        found=f"{gigabytes(blobs[0])} for the training net's blobs, "
        + f"{gigabytes(sum(blobs[1:]))} for the test nets', " * (len(nets) > 1)
        + f"and {gigabytes(fixed)} for parameters, their gradients and history"
        + f", on each of {ranks} ranks" * (ranks > 1),
        expected=f"at most {gigabytes(limit)} in all, which is what the machine and its cgroup allow",
        fix=(fix if min(fitting) > 0 else "use smaller batches or inputs, or fewer parameters")
        + "; or start fewer ranks on each host" * (ranks > 1),
    )


def _tightest_limit(world: World) -> tuple[int, int]:
    """The limit that leaves this rank the least, and the number of ranks under it."""
    limits = capacity.memory_limits()
    names = world.gather(list(limits))
    users = Counter(name for rank in world.neighbours for name in names[rank])
    tightest = min(limits, key=lambda name: limits[name] / users[name])
    return limits[tightest], users[tightest]


def _listed(numbers: Sequence[int]) -> str:
    return " and ".join(map(str, numbers))
