"""The measurements of `demitasse scale`. Every rank makes each of them at the same time."""

import argparse
import gc
import os
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from statistics import median
from timeit import timeit
from typing import Any

import numpy as np
from mpi4py import MPI

from ...cluster import World, summing
from ...cluster.mpi_world import MpiWorld
from ...cluster.plan import BUCKET_BYTES, Bucket, Link, StepModel, cut_buckets
from ...common.errors import DemitasseError
from ...nets.graph.parameter_blob import ALIGNMENT
from ...nets.net import Net
from ...proto import caffe_pb2 as pb
from ...proto import set_field
from ...proto.parser import parse
from ...solvers import SGDSolver
from ...solvers.distributed.exchange import learning_spans
from ..printing import table
from ..runs.settings import assignments_of
from .comparison import BenchmarkNet, Comparison
from .workload import timing_solver

_LEAST_SECONDS = 0.2
_TCP_EFFORT = 0.6e-9  # Measured between network namespaces, on an AMD EPYC.
_NETWORKS = {
    "TCP, 1 Gbit/s, 50 us": Link(50e-6, 1e9 / 8, _TCP_EFFORT),
    "TCP, 10 Gbit/s, 20 us": Link(20e-6, 10e9 / 8, _TCP_EFFORT),
    "RDMA, 100 Gbit/s, 2 us": Link(2e-6, 100e9 / 8),
}
_NODES = (4, 16, 64, 256, 1024)
_STEPS = {"alone": "independent processes", "overlap": "ranks", "no_overlap": "ranks, without overlap"}


def step_times(world: MpiWorld, steps: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The median seconds of each kind of step. They take turns, so that all meet the same disturbances.

    Over the ranks the mean is harmonic, so that it gives the sum of their throughputs.
    """
    for step in steps.values():
        step()  # The first one compiles.
    repeats = world.broadcast(1 + int(_LEAST_SECONDS / _timed(world, step, 1)))
    times = [[_timed(world, step, repeats) for step in steps.values()] for _ in range(rounds)]
    return dict(zip(steps, (1 / world.mean(1 / np.median(times, axis=0))).tolist(), strict=True))


def measure_link(world: MpiWorld) -> Link:
    """Measure the network. Each rank sends to its counterpart on the next host or, on one host, to the next rank."""
    order = [rank for host in world.by_host for rank in host]
    place, shift = order.index(world.rank), len(world.by_host[0]) % world.ranks or 1
    after, before = order[(place + shift) % world.ranks], order[place - shift]

    sent, received = np.ones((2, 4 * BUCKET_BYTES), np.uint8)

    def swap(size: int, nap: float = 0) -> None:
        requests = [world.comm.Irecv(received[:size], before), world.comm.Isend(sent[:size], after)]
        while nap and not MPI.Request.Testall(requests):
            time.sleep(nap)
        world.supervisor.wait(lambda: MPI.Request.Testall(requests))

    def seconds(size: int, repeats: int) -> float:
        return float(world.mean(median(_timed(world, partial(swap, size), repeats) for _ in range(3))))

    latency, transfer = seconds(8, 200), seconds(sent.size, 1)
    start = time.thread_time()
    swap(sent.size, nap=0.001)  # Sleeping between polls leaves only the work on the processor's clock.
    return Link(latency, sent.size / transfer, float(world.mean(time.thread_time() - start)) / sent.size)


def measure_model(world: MpiWorld, net: Net, compute: float) -> StepModel:
    """Measure the inputs of the step model on `net`, which trains alone with steps of `compute` seconds."""
    parameters, log = net.parameters, _GradientTimes()
    for _ in range(2):  # The first pass binds the kernels.
        net.run_forward()
        log.clear()
        net.run_backward(False, log)
    row_bytes, end = ALIGNMENT * parameters.gradients.itemsize, log[-1][1]
    buckets = []
    for span in cut_buckets(learning_spans(net), row_bytes):
        complete = next(when for offset, when in log if offset <= span.start * ALIGNMENT)
        buckets.append(Bucket((span.stop - span.start) * row_bytes, end - complete))
    adding = _timed(world, lambda: summing.add(parameters.gradients, [parameters.values], 0.5), 3)
    statistics = 8 * sum(blob.count for blob in parameters.blobs if blob.statistic)
    compute, rows, adding = world.broadcast((compute, buckets, adding))
    return StepModel(compute, [Bucket(*row) for row in rows], statistics, parameters.gradients.nbytes / adding)


class _GradientTimes(list[tuple[int, float]]):
    """When the gradients from each offset on were complete."""

    def advance(self, offset: int) -> None:
        self.append((offset, time.perf_counter()))

    def finish(self) -> None:
        self.advance(0)


def _timed(world: MpiWorld, action: Callable[[], object], repeats: int) -> float:
    world.any(False)  # All start together.
    return timeit(action, gc.enable, number=repeats) / repeats


def measure_scaling(args: argparse.Namespace, world: World, case: BenchmarkNet) -> dict[str, Any]:
    assert isinstance(world, MpiWorld)
    spec, settings = parse(case.text, pb.NetParameter(), ""), pb.SolverParameter()
    for assignment in assignments_of(args):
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
    projected = {
        name: {nodes: model.compute / model.seconds(network, nodes, wire=wire) for nodes in _NODES}
        for name, network in _NETWORKS.items()
    }
    return {
        "ms": {name: value * 1e3 for name, value in seconds.items()},
        "model_ms": {"overlap": predict() * 1e3, "no_overlap": predict(overlap=False) * 1e3},
        "gradient_bytes": sum(bucket.size for bucket in model.buckets),
        "latency_us": link.latency * 1e6,
        "gbit_per_second": link.bandwidth * 8e-9,
        "processor_seconds_per_gb": link.effort * 1e9,
        "projected_efficiency": projected,
    }


def _step(solver: SGDSolver, *, overlap: bool) -> None:
    solver.param.layer_wise_reduce = overlap
    solver.step()


def torch_ms(world: World, comparison: Comparison, case: BenchmarkNet, steps: int) -> float:
    """Time DistributedDataParallel's median step, in its better mode. Each rank starts one, which gets its cores."""
    times = []
    for mode in comparison.modes:
        with tempfile.TemporaryDirectory() as folder:
            group = {"rank": world.rank, "ranks": world.ranks, "store": world.broadcast(os.path.join(folder, "store"))}
            times.append(float(world.mean(comparison.distributed(case, mode, group, steps))))
    return min(times)


def scaling_as_text(result: dict[str, Any]) -> str:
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
