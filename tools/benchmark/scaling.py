"""The measurements of `demitasse scale`. Every rank makes each of them at the same time."""

import argparse
import gc
import os
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from statistics import median
from timeit import repeat
from typing import Any

import numpy as np
from mpi4py import MPI

from ...cluster import World, summing
from ...cluster.model import Bucket, Job, Link, StepModel, expected_maximum
from ...cluster.mpi_world import MpiWorld
from ...cluster.plan import BUCKET_BYTES, cut_buckets
from ...common.errors import DemitasseError
from ...kernels.ir.layout import Array
from ...nets.graph.parameter_blob import ALIGNMENT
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
_TCP_EFFORT = 0.8e-9  # Measured between network namespaces, on an AMD EPYC.
_NETWORKS = {
    "TCP, 1 Gbit/s, 50 us": Link(50e-6, 1e9 / 8, _TCP_EFFORT),
    "TCP, 10 Gbit/s, 20 us": Link(20e-6, 10e9 / 8, _TCP_EFFORT),
    "RDMA, 100 Gbit/s, 2 us": Link(2e-6, 100e9 / 8),
}
_NODES = (4, 16, 64, 256, 1024)
_STEPS = {"alone": "independent processes", "overlap": "ranks", "no_overlap": "ranks, without overlap"}


def step_times(world: MpiWorld, steps: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, Array]:
    """The seconds of each kind of step, by rank, round and repeat. They take turns, to meet the same disturbances."""
    for step in steps.values():
        step()  # The first one compiles.
    repeats = world.broadcast(1 + int(_LEAST_SECONDS / _timed(world, step, 1)[0]))
    times = np.array([[_timed(world, step, repeats) for step in steps.values()] for _ in range(rounds)])
    return dict(zip(steps, np.moveaxis(np.array(world.gather(times)), 2, 0), strict=True))


def typical_seconds(times: Array) -> float:
    """The step of the median round. Over the ranks the mean is harmonic, to give the sum of their throughputs."""
    return float(1 / np.mean(1 / np.median(times.mean(axis=2), axis=1)))


def spread_seconds(times: Array) -> float:
    """The standard deviation that explains how far the slowest rank is behind the mean, in the median round."""
    lag = times.max(axis=0) - times.mean(axis=0)
    return float(np.median(lag.mean(axis=1))) / expected_maximum(len(times))


def measure_link(world: MpiWorld) -> Link:
    """Measure the network. Each rank sends to its counterpart on the next host or, on one host, to the next rank."""
    order = [rank for host in world.by_host for rank in host]
    place, shift = order.index(world.rank), len(world.by_host[0]) % world.ranks or 1
    after, before = order[(place + shift) % world.ranks], order[place - shift]
    sent, received = np.ones((2, 16, BUCKET_BYTES // 2), np.uint8)

    def start(part: tuple[slice, ...]) -> Callable[[], bool]:
        requests = [world.comm.Irecv(message, before) for message in received[part]]
        requests += [world.comm.Isend(message, after) for message in sent[part]]
        return partial(MPI.Request.Testall, requests)

    def seconds(part: tuple[slice, ...], repeats: int) -> float:
        return float(world.mean(median(_timed(world, lambda: world.supervisor.wait(start(part)), repeats))))

    latency, transfer = seconds(np.s_[:1, :8], 200), seconds(np.s_[:, :], 5)
    effort = median(_arithmetic_lost(world, partial(start, np.s_[:, :])) for _ in range(5))
    return Link(latency, sent.size / transfer, max(float(world.mean(effort)), 0) / sent.size)


def _arithmetic_lost(world: MpiWorld, start: Callable[[], Callable[[], bool]]) -> float:
    """The seconds that a transfer takes from arithmetic, between pieces of which it is advanced.

    No clock of the process shows that: much of the work on packets is done in interrupts.
    """
    angles = np.ones((64, 4096))
    arithmetic = partial(np.sin, angles, out=np.empty_like(angles))
    undisturbed = median(_timed(world, arithmetic, 20))
    world.any(False)
    began, pieces, done = time.perf_counter(), 0, start()

    def work_and_poll() -> bool:
        nonlocal pieces
        arithmetic()
        pieces += 1
        world.poller.drain(done)
        return done()

    world.supervisor.wait(work_and_poll)
    return time.perf_counter() - began - pieces * undisturbed


def measure_model(world: MpiWorld, solver: SGDSolver, times: Array) -> StepModel:
    """Measure the inputs of the step model on a solver that trains alone, whose steps have taken these `times`."""
    net, parameters, log = solver.net, solver.net.parameters, _GradientTimes()
    for _ in range(2):  # The first pass binds the kernels.
        net.run_forward()
        log.clear()
        net.run_backward(False, log)
    row_bytes, end = ALIGNMENT * parameters.gradients.itemsize, log[-1][1]
    buckets = []
    for span in cut_buckets(learning_spans(net), row_bytes):
        complete = next(when for offset, when in log if offset <= span.start * ALIGNMENT)
        buckets.append(Bucket((span.stop - span.start) * row_bytes, end - complete))
    update = median(_timed(world, solver.apply_update, 3))
    gradients, halves = parameters.gradients, np.empty(parameters.gradients.size, summing.BFLOAT16)
    actions = (
        partial(summing.add, gradients, [parameters.values], 0.5),
        partial(summing.narrow, gradients, halves),
        partial(summing.widen, halves, gradients),
    )
    costs = [median(_timed(world, action, 3)) / max(gradients.nbytes, 1) for action in actions]
    update, rows, costs = world.broadcast((update, buckets, costs))
    buckets = [Bucket(*row) for row in rows]
    return StepModel(typical_seconds(times), spread_seconds(times), update, buckets, *costs)


class _GradientTimes(list[tuple[int, float]]):
    """When the gradients from each offset on were complete."""

    def advance(self, offset: int) -> None:
        self.append((offset, time.perf_counter()))

    def finish(self) -> None:
        self.advance(0)


def _timed(world: MpiWorld, action: Callable[[], object], repeats: int) -> list[float]:
    world.any(False)  # All start together.
    return repeat(action, gc.enable, repeat=repeats, number=1)


def measure_scaling(args: argparse.Namespace, world: World, case: BenchmarkNet) -> dict[str, Any]:
    assert isinstance(world, MpiWorld)
    spec, settings = parse(case.text, pb.NetParameter(), ""), pb.SolverParameter()
    for assignment in assignments_of(args):
        set_field(settings, assignment)
    if settings.iter_size != 1 or settings.HasField("layer_wise_reduce"):
        raise DemitasseError("scale chooses iter_size and layer_wise_reduce itself", fix="leave them out")
    alone, joined = (timing_solver(spec, args.engine, settings, alone=each) for each in (True, False))
    steps = alone.step, partial(_step, joined, overlap=True), partial(_step, joined, overlap=False)
    times = step_times(world, dict(zip(_STEPS, steps, strict=True)), args.rounds)
    model, link = measure_model(world, alone, times["alone"]), measure_link(world)
    sharing = world.ranks // world.hosts if settings.shared_memory and world.ranks % world.hosts == 0 else 1
    job = Job(world.ranks // sharing, sharing, True, settings.compress == "bf16", settings.shard_update)
    jobs = {"overlap": job, "no_overlap": job._replace(overlap=False)}
    projected = {
        name: {nodes: model.compute / model.seconds(network, job._replace(hosts=nodes, sharing=1)) for nodes in _NODES}
        for name, network in _NETWORKS.items()
    }
    return {
        "ms": {name: typical_seconds(each) * 1e3 for name, each in times.items()},
        "model_ms": {name: model.seconds(link, each) * 1e3 for name, each in jobs.items()},
        "spread_ms": model.spread * 1e3,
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
        f"{result['gradient_bytes'] / 1e6:.1f} MB of gradients; {link}",
        f"The steps of independent processes differ by {result['spread_ms']:,.1f} ms (standard deviation)\n",
        table(rows, "<>>>>"),
    ]
    exchange = ms["no_overlap"] - ms["alone"]
    if result["hosts"] > 1 and exchange > 0.1 * ms["alone"]:  # Any less is lost in the noise of the steps.
        lines.append(f"\nOverlap hides {(ms['no_overlap'] - ms['overlap']) / exchange:.0%} of {exchange:,.0f} ms.")
    rows = [["nodes", *(f"{nodes:,}" for nodes in _NODES)]]
    rows += [[name, *(f"{x:.0%}" for x in shares.values())] for name, shares in result["projected_efficiency"].items()]
    lines += ["\nA projection, not a measurement: efficiency with one such rank on each node", table(rows, "<>>>>>")]
    return "\n".join(lines)
