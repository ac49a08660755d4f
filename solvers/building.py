"""Building a solver's nets, checking that they fit in memory together, and loading their first weights."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..cluster import World
from ..common.errors import DemitasseError, locate, notice
from ..common.files import resolve_path
from ..kernels.ir.layout import Array
from ..kernels.runtime import capacity
from ..kernels.runtime.capacity import gigabytes
from ..layers.normalization.batch_norm import BatchStatistics
from ..layers.python import Python
from ..nets.arguments import as_list
from ..nets.engine.budget import SPARE, batch_size
from ..nets.graph.lint import check_pairing
from ..nets.inspect.inputs import classes_of, data_layers
from ..nets.net import Net
from ..nets.weights.files import load_weights
from ..nets.weights.gxm_checkpoint import read_checkpoint
from ..proto import caffe_pb2 as pb
from .config.additions import with_additions
from .config.net_specs import specs_to_test, train_spec
from .distributed.exchange import Exchange


def build_nets(
    param: pb.SolverParameter, *, keep: Iterable[str] | None, engine: str | None, seed: int, spare_arenas: int
) -> list[Net]:
    """Build the training net, then the test nets."""
    specs = [with_additions(train_spec(param), param), *specs_to_test(param)]
    _check_classes(specs)
    tops = [{top for layer in spec.layer for top in layer.top} for spec in specs]
    names = None if keep is None else as_list(keep)
    nets: list[Net] = []
    for spec, own in zip(specs, tops, strict=True):
        # A name from one of the other nets is no mistake.
        kept = names and [name for name in names if name in own or not any(name in other for other in tops)]
        net = Net(
            spec,
            spec.state.phase,
            level=spec.state.level,
            keep=kept,
            engine=engine,
            seed=seed,
            share=nets[0] if nets else None,
            precision=param.precision,
            spare_arenas=0 if nets else spare_arenas,
        )
        # Else rounding would depend on which shapes came earlier, and so on resuming. But a Python layer may bring a
        # new shape at each step.
        net.always_compiles |= not any(isinstance(node, Python) for node in net.graph.nodes)
        nets.append(net)
    for net in nets:
        check_pairing(net.graph)
    if not nets[0].graph.losses:
        notice(locate("the net has no loss, so training gives it no gradients", at=specs[0]))
    for step in nets[0].branched:
        if param.sync_bn and isinstance(step.node, BatchStatistics) and step.node.uses_batch:
            fix = "leave out --sync-bn, or move the layer out of the branch"
            raise step.node.error("sync_bn cannot serve a layer in a branch, which some ranks may skip", fix=fix)
    return nets


def exchange_for(world: World, net: Net, param: pb.SolverParameter, *, diffs_readable: bool) -> Exchange:
    if world.ranks == 1:
        return Exchange(world, net)
    from .distributed.mpi_exchange import MpiExchange  # It loads MPI.

    return MpiExchange(world, net, param, diffs_readable=diffs_readable)


def _check_classes(specs: list[pb.NetParameter]) -> None:
    """Refuse test data that numbers the classes differently, as a folder that lacks one of them would."""
    trained = classes_of(specs[0])
    for spec in specs[1:] if trained else ():
        for index, (tested, name) in enumerate(zip(classes_of(spec) or (), trained or (), strict=False)):
            if tested != name:
                raise DemitasseError(
                    "the test data numbers its classes differently from the training data",
                    at=data_layers(spec)[0],
                    found=f'"{tested}" as class {index}',
                    expected=f'"{name}"',
                    fix="put the same labels.txt in both folders",
                )


def load_initial_weights(param: pb.SolverParameter, nets: list[Net], *, resuming: bool) -> None:
    """Load the solver's `weights`. A test net's own parameters are in no snapshot, so they load even in `resuming`."""
    if not resuming:
        load_weights(nets[0].parameters, _weights(param))
    for net in nets[1:]:
        if net.parameters.blobs:
            load_weights(net.parameters, _weights(param))


def load_initial_history(param: pb.SolverParameter, net: Net, history: Array) -> None:
    """Load the momentum of a GxM checkpoint folder, if the run counts on from it with `start_epochs`."""
    steps = net.parameters.steps
    for folder in filter(Path.is_dir, _weights(param) if param.start_epochs else ()):
        for name, arrays in read_checkpoint(folder, steps, history=True).items():
            for blob, array in zip(steps[name].parameters if arrays else (), arrays, strict=True):
                blob.layout.pack(array.reshape(blob.shape), blob.stored_in(history))


def _weights(param: pb.SolverParameter) -> list[Path]:
    return [resolve_path(path.strip(), param, "weights") for paths in param.weights for path in paths.split(",")]


def check_memory(world: World, param: pb.SolverParameter, nets: Sequence[Net]) -> None:
    """Refuse nets that do not fit in a host's memory together. Every rank must call this, training net first."""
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
    fix = f"batches of {' and '.join(map(str, fitting))} would fit, in place of {' and '.join(map(str, batches))}"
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
