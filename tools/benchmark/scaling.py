"""The measurements of `demitasse scale`. Every rank makes each of them at the same time."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from statistics import median

import numpy as np
from mpi4py import MPI

from ...cluster import wire
from ...cluster.model import Bucket, Link, StepModel
from ...cluster.mpi_world import MpiWorld
from ...cluster.plan import BUCKET_BYTES, cut_buckets
from ...nets.graph.parameter_blob import ALIGNMENT
from ...nets.net import Net
from ...solvers.distributed.exchange import learning_spans

_LEAST_SECONDS = 0.2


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
    """Each rank sends to the one in its place on the next host or, on one host, to the next rank."""
    order = [rank for host in world.by_host for rank in host]
    place, shift = order.index(world.rank), len(world.by_host[0]) % world.ranks or 1
    after, before = order[(place + shift) % world.ranks], order[place - shift]

    sent, received = np.ones((2, 4 * BUCKET_BYTES), np.uint8)

    def swap(size: int, nap: float = 0) -> None:
        requests = [world.comm.Irecv(received[:size], before), world.comm.Isend(sent[:size], after)]
        while nap and not MPI.Request.Testall(requests):
            time.sleep(nap)
        world.watch.wait(lambda: MPI.Request.Testall(requests))

    def seconds(size: int, repeats: int) -> float:
        return float(world.mean(median(_timed(world, partial(swap, size), repeats) for _ in range(3))))

    latency, transfer = seconds(8, 200), seconds(sent.size, 1)
    start = time.thread_time()
    swap(sent.size, nap=0.001)  # Sleeping between polls leaves only the work on the processor's clock.
    return Link(latency, sent.size / transfer, float(world.mean(time.thread_time() - start)) / sent.size)


def measure_model(world: MpiWorld, net: Net, compute: float) -> StepModel:
    """`net` trains alone, with steps of `compute` seconds."""
    parameters, log = net.parameters, _Log()
    for _ in range(2):  # The first pass binds the kernels.
        net.run_forward()
        log.times.clear()
        net.run_backward(False, log)
    row_bytes, end = ALIGNMENT * parameters.gradients.itemsize, log.times[-1][1]
    buckets = []
    for span in cut_buckets(learning_spans(net), row_bytes):
        complete = next(when for offset, when in log.times if offset <= span.start * ALIGNMENT)
        buckets.append(Bucket((span.stop - span.start) * row_bytes, end - complete))
    adding = _timed(world, lambda: wire.add(parameters.gradients, [parameters.values], 0.5), 3)
    statistics = 8 * sum(blob.count for blob in parameters.blobs if blob.statistic)
    compute, rows, adding = world.broadcast((compute, buckets, adding))
    return StepModel(compute, [Bucket(*row) for row in rows], statistics, parameters.gradients.nbytes / adding)


class _Log:
    """When the gradients from each offset on were complete."""

    def __init__(self) -> None:
        self.times: list[tuple[int, float]] = []

    def advance(self, offset: int) -> None:
        self.times.append((offset, time.perf_counter()))

    def finish(self) -> None:
        self.advance(0)


def _timed(world: MpiWorld, action: Callable[[], object], repeats: int) -> float:
    world.any(False)  # All start together.
    start = time.perf_counter()
    for _ in range(repeats):
        action()
    return (time.perf_counter() - start) / repeats
