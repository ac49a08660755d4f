"""Kernels chosen by timing. They round differently, so all ranks, and a resumed run, must make the same choices."""

from collections.abc import Iterable

from ...cluster import World
from ...kernels.plan.tuning import Tuning
from ...nets.net import Net
from ...proto import caffe_pb2 as pb


def tune(world: World, net: Net, param: pb.SolverParameter) -> int:
    """Let rank 0 time kernels for `tune_seconds`. Gives the number of choices that differ from the cost model's."""
    world.set_timeout(param.stall_timeout and param.stall_timeout + param.tune_seconds)
    changed, choices = world.first(lambda: (net.tune(param.tune_seconds), choices_of(net)))
    world.set_timeout(param.stall_timeout)
    adopt_choices(net, choices)
    return changed


def choices_of(net: Net) -> list[str]:
    return sorted(f"{problem}:{plan}" for problem, plan in (net.tuning.choices if net.tuning else {}).items())


def adopt_choices(net: Net, choices: Iterable[str]) -> None:
    if (choices := sorted(map(str, choices))) != choices_of(net):
        net.tuning = Tuning(dict(choice.partition(":")[::2] for choice in choices))
