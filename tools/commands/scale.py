"""`demitasse scale`."""

import argparse
import json
import os
import tempfile
from functools import partial
from typing import Any

from ...cluster import World, join
from ...cluster.model import Link, StepModel
from ...kernels.runtime.team import thread_count
from ...nets.engine.base import choose_engine
from ...nets.lookup import find_net
from ...proto import DemitasseError, set_field
from ...proto import caffe_pb2 as pb
from ...proto.text import parse
from ...solvers import SGDSolver
from ...solvers.timing import timing_solver
from ..benchmark.contest import Contest, Entry
from ..net_option import read_spec
from ..printing import placement, table
from ..runs.settings import exchange_settings

_TCP_EFFORT = 0.6e-9  # Measured between network namespaces, on an AMD EPYC.
_NETWORKS = {
    "TCP, 1 Gbit/s, 50 us": Link(50e-6, 1e9 / 8, _TCP_EFFORT),
    "TCP, 10 Gbit/s, 20 us": Link(20e-6, 10e9 / 8, _TCP_EFFORT),
    "RDMA, 100 Gbit/s, 2 us": Link(2e-6, 100e9 / 8),
}
_NODES = (4, 16, 64, 256, 1024)
_STEPS = {"alone": "independent processes", "overlap": "ranks", "no_overlap": "ranks, without overlap"}


def run(args: argparse.Namespace) -> int:
    world, path = join(), find_net(args.net, prefer="bench")
    if world.ranks == 1:
        raise DemitasseError("there is only one rank", fix=f"run: mpirun -n 2 demitasse scale --net {args.net}")
    contest = Contest(args.torch_python, ("nchw", "nhwc"), choose_engine(args.engine), thread_count(), 1, 0)
    if args.torch_python and world.hosts > 1:
        raise DemitasseError("PyTorch is compared only on one host", fix="leave out --torch-python")
    version = args.torch_python and contest.torch_version()
    entry = Entry.of(path.stem, read_spec(path, pb.TRAIN, args.batch_size))
    result = {"net": entry.name, "batch_size": entry.batch_size, "ranks": world.ranks, "hosts": world.hosts}
    result |= {"placement": placement(world, contest.engine), **_measure(args, world, entry)}
    if version:
        result |= {"torch_version": version, "torch_ms": _torch_ms(world, contest, entry, args.rounds)}
    print(json.dumps(result, indent=2) if args.json else _as_text(result))
    return 0


def _measure(args: argparse.Namespace, world: World, entry: Entry) -> dict[str, Any]:
    from ...cluster.mpi_world import MpiWorld
    from ..benchmark.scaling import measure_link, measure_model, step_times

    assert isinstance(world, MpiWorld)
    spec, settings = parse(entry.text, pb.NetParameter(), ""), pb.SolverParameter()
    for assignment in [*args.set, *exchange_settings(args)]:
        set_field(settings, assignment)
    if settings.iter_size != 1 or settings.HasField("layer_wise_reduce"):
        raise DemitasseError("scale chooses iter_size and layer_wise_reduce itself", fix="leave them out")
    alone, joined = (timing_solver(spec, args.engine, settings, alone=each) for each in (True, False))
    steps = alone.step, partial(_step, joined, overlap=True), partial(_step, joined, overlap=False)
    seconds = step_times(world, dict(zip(_STEPS, steps, strict=True)), args.rounds)
    model, link = measure_model(world, alone.net, seconds["alone"]), measure_link(world)
    sharing = world.ranks // world.hosts if settings.shared_memory and world.ranks % world.hosts == 0 else 1
    wire = 0.5 if settings.compress == "bf16" else 1
    predict = partial(model.seconds, link, world.ranks // sharing, sharing=sharing, wire=wire)
    return {
        "ms": {name: value * 1e3 for name, value in seconds.items()},
        "model_ms": {"overlap": predict() * 1e3, "no_overlap": predict(overlap=False) * 1e3},
        "gradient_bytes": sum(bucket.size for bucket in model.buckets),
        "latency_us": link.latency * 1e6,
        "gbit_per_second": link.bandwidth * 8e-9,
        "processor_seconds_per_gb": link.effort * 1e9,
        "projected_efficiency": _projection(model, wire),
    }


def _step(solver: SGDSolver, *, overlap: bool) -> None:
    solver.param.layer_wise_reduce = overlap
    solver.step()


def _projection(model: StepModel, wire: float) -> dict[str, dict[int, float]]:
    return {
        name: {nodes: model.compute / model.seconds(link, nodes, wire=wire) for nodes in _NODES}
        for name, link in _NETWORKS.items()
    }


def _torch_ms(world: World, contest: Contest, entry: Entry, steps: int) -> float:
    """The median step of the better mode. Each rank starts one of PyTorch's, which inherits its cores."""
    times = []
    for mode in contest.modes:
        with tempfile.TemporaryDirectory() as folder:
            group = {"rank": world.rank, "ranks": world.ranks, "store": world.broadcast(os.path.join(folder, "store"))}
            times.append(float(world.mean(contest.distributed(entry, mode, group, steps))))
    return min(times)


def _as_text(result: dict[str, Any]) -> str:
    ms, images = result["ms"], result["batch_size"] * result["ranks"]
    cases = [(label, ms[name], result["model_ms"].get(name)) for name, label in _STEPS.items()]
    if "torch_ms" in result:
        cases.append((f"PyTorch {result['torch_version']}, DistributedDataParallel", result["torch_ms"], None))
    rows = [["", "ms/step", "model", "images/s", "efficiency"]]
    for label, step, model in cases:
        figures = f"{step:,.1f}", f"{model:,.1f}" if model else "", f"{images / step * 1e3:,.1f}"
        rows.append([label, *figures, f"{ms['alone'] / step:.1%}"])
    link = f"messages take {result['latency_us']:.0f} us and carry {result['gbit_per_second']:.2f} Gbit/s"
    link += f", for {result['processor_seconds_per_gb']:.2f} s of processor time a GB"
    lines = [
        f"{result['net']}, batch {result['batch_size']} on each of {result['placement']}",
        f"{result['gradient_bytes'] / 1e6:.1f} MB of gradients; {link}\n",
        table(rows, "<>>>>"),
    ]
    exchange = ms["no_overlap"] - ms["alone"]
    if result["hosts"] > 1 and exchange > 0.1 * ms["alone"]:  # Any less is lost in the noise of the steps.
        lines.append(f"\nOverlap hides {(ms['no_overlap'] - ms['overlap']) / exchange:.0%} of {exchange:,.0f} ms.")
    rows = [["nodes", *(f"{nodes:,}" for nodes in _NODES)]]
    rows += [[name, *(f"{x:.0%}" for x in shares.values())] for name, shares in result["projected_efficiency"].items()]
    lines += ["\nA projection, not a measurement: efficiency with one such rank on each node", table(rows, "<>>>>>")]
    return "\n".join(lines)
