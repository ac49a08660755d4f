"""Making sure that all ranks have the same job, and use the same kernels."""

import copy
import hashlib
from collections.abc import Iterable, Mapping, Sequence

from ...cluster import World
from ...common.errors import DemitasseError
from ...common.files import read_bytes
from ...kernels.plan.tuning import Tuning
from ...layers.registry import plugin_files
from ...nets.net import Net
from ...proto import caffe_pb2 as pb

# Nets are compared as they were built, wherever their files are.
_NOT_COMPARED = {"origin", "net", "net_param", "train_net", "train_net_param", "test_net", "test_net_param"}


def check_agreement(world: World, facts: Mapping[str, object]) -> None:
    """Refuse a rank whose `facts` differ from rank 0's."""
    first = world.broadcast(facts)
    with world.together():
        for name in [*first, *facts]:
            if first.get(name) != facts.get(name):
                shown = [each.get(name, "absent") for each in (facts, first)]
                raise DemitasseError(
                    f"{name} differs from rank 0's",
                    found=None if bytes in map(type, shown) else f"{shown[0]} here, and {shown[1]} there",
                    fix="give every rank the same command, and every host the same files",
                )


def job_fingerprint(param: pb.SolverParameter, nets: Sequence[Net]) -> dict[str, object]:
    """List all that decides what a rank computes, under names that users know."""
    facts: dict[str, object] = {"the engine": nets[0].engine_name}
    for index, net in enumerate(nets):
        where = f"test net {index - 1}" if index else "the net"
        for place, step in enumerate(net.graph.steps):
            name = f'layer "{step.node.name}" of {where}'  # Names may repeat, so each digest covers the earlier ones.
            facts[name] = _digest(step.node.spec, facts.get(name), place, step.wanted, [top.shape for top in step.tops])
        facts |= {f'the number of samples in "{name}" of {where}': feed.size for name, feed in net.feeds.items()}
    for kind, file in plugin_files(node.type for net in nets for node in net.graph.nodes).items():
        facts[f"the plugin for {kind}"] = hashlib.sha256(read_bytes(file, "plugin")).digest()
    for field in param.DESCRIPTOR.fields:
        if field.name not in _NOT_COMPARED:
            value = getattr(param, field.name)
            facts[f"the solver's {field.name}"] = f"{value:.7g}" if isinstance(value, float) else str(value).strip()
    return facts


def _digest(spec: pb.NodeParameter, *more: object) -> bytes:
    bare = copy.deepcopy(spec)
    bare.ClearField("origin")
    return hashlib.sha256(bare.SerializeToString(deterministic=True) + repr(more).encode()).digest()


def tune_kernels(world: World, net: Net, param: pb.SolverParameter) -> int:
    """Let rank 0 time kernels, which round differently, for all ranks. Gives the number of choices that changed."""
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
