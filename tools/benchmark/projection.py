"""A training step on more threads than this machine has cores: planned for them, timed on one core, and replayed."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from ...kernels.codegen.kernel import Call
from ...kernels.ir.layout import Array
from ...kernels.runtime.loop import Loop
from ...kernels.runtime.team import Segment, set_threads, timing_tasks
from ...nets.engine.kernel_engine import KernelEngine
from ...nets.engine.sections import EngineSection
from ...nets.graph.steps import Step
from ...nets.inspect.inputs import with_inputs_for_data
from ...nets.net import Net
from ...proto import caffe_pb2 as pb
from ..printing import table
from .peak import peak_bandwidth
from .replay import Node, ReplayedCall, replay
from .workload import best_ms, timing_solver

_LEAST_SECONDS = 0.5
"""A round has as many steps as one thread makes in this time, and at least one."""
_MOST_LISTED = 10


@dataclass
class CallShare:
    """What a call adds to the projected step: its tasks' time over the number of threads, and what it loses."""

    layer: str
    part: str
    kernel: str
    tasks: int
    nbytes: int = 0
    work_ms: float = 0.0
    memory_ms: float = 0.0
    waiting_ms: float = 0.0


class Projection(NamedTuple):
    ms: float
    serial_ms: float
    """Of Python, NumPy and all else outside the kernels."""
    calls: list[CallShare]


class TimedSolver:
    """A solver whose kernels are planned for so many threads, and the times of their tasks in its steps so far."""

    def __init__(self, spec: pb.NetParameter, settings: pb.SolverParameter, threads: int) -> None:
        set_threads(threads)
        self.solver = timing_solver(spec, "kernels", settings)
        self._durations = defaultdict[Segment, list[Array]](list)
        self._serial: list[float] = []
        with timing_tasks():
            self.solver.step(1)  # It plans and compiles.

    def time_tasks(self) -> None:
        """Make one more step, with all its tasks on this thread."""
        with timing_tasks() as runs:
            ms = best_ms(self.solver.step, runs=1)
        for run in runs:
            self._durations[run.segment].append(run.durations)
        self._serial.append(ms - sum(int(run.durations.sum()) for run in runs) / 1e6)

    def project(self, node: Node) -> Projection:
        """Replay the step with each task's median time. A branch counts as often as it was taken."""
        ms = serial_ms = float(np.median(self._serial))
        shares: dict[Call, CallShare] = {}
        names = dict(self._names())
        for segment, runs in self._durations.items():
            turns, weight = list(_turns(segment)), len(runs) / len(self._serial)
            typical = np.quantile(runs, 0.5, axis=0, method="lower")  # An interrupted task would hold up all threads.
            seconds = np.split(typical / 1e9, np.cumsum([call.kernel.tasks for call, _ in turns]))
            calls = [
                ReplayedCall(tasks.tolist(), call.traffic, waits_for)
                for (call, waits_for), tasks in zip(turns, seconds, strict=False)
            ]
            ms += replay(calls, node) * weight * 1e3
            for (call, _), replayed in zip(turns, calls, strict=True):
                share = CallShare(*names.get(call, ("", "update")), call.kernel.title, call.kernel.tasks)
                share = shares.setdefault(call, share)
                share.nbytes += round(call.traffic * weight)
                share.work_ms += sum(replayed.tasks) / node.threads * weight * 1e3
                share.memory_ms += replayed.memory * weight * 1e3
                share.waiting_ms += replayed.waiting * weight * 1e3
        return Projection(ms, serial_ms, list(shares.values()))

    def _names(self) -> Iterator[tuple[Call, tuple[str, str]]]:
        """The layer and the pass of each of the net's calls."""
        for section in self.solver.net.partition.sections:
            if isinstance(section, EngineSection) and isinstance(section.engine, KernelEngine):
                program = section.engine.program
                for part, whole in (("forward", program.forward), ("backward", program.backward)):
                    for op in whole.ops:
                        layer = next(step.own.node.name for step in program.owners[op] if isinstance(step, Step))
                        calls = op.calls if isinstance(op, Loop) else [op] if isinstance(op, Call) else []
                        yield from ((call, (layer, part)) for call in calls)


def measure_projection(
    spec: pb.NetParameter, settings: pb.SolverParameter, node: Node, cores: int, rounds: int
) -> dict[str, Any]:
    """Project a step to the `node`, and check the model against real steps on one thread and on so many `cores`.

    All take turns, to meet the same disturbances.
    """
    with closing(Net(spec, pb.TRAIN, level=spec.state.level, keep=[], seed=0)) as net:
        spec = with_inputs_for_data(spec, net)
    solvers = {threads: TimedSolver(spec, settings, threads) for threads in sorted({1, cores, node.threads})}
    measured: dict[int, list[float]] = {1: [], cores: []}
    repeats = 1 + int(_LEAST_SECONDS * 1e3 / best_ms(solvers[1].solver.step, runs=1))
    for _ in range(rounds):
        for threads, timed in solvers.items():
            if threads in measured:
                measured[threads] += [best_ms(timed.solver.step, runs=1) for _ in range(repeats)]
            for _ in range(repeats):
                timed.time_tasks()
    one_core = peak_bandwidth(1) * 1e9
    checks = []
    for threads, times in measured.items():
        bandwidth = peak_bandwidth(threads) * 1e9 if threads > 1 else one_core
        model = solvers[threads].project(Node(threads, bandwidth, node.barrier, one_core))
        real = {"threads": threads, "gigabytes_a_second": bandwidth / 1e9, "measured_ms": float(np.median(times))}
        checks.append(real | {"model_ms": model.ms})
    projection = solvers[node.threads].project(node)
    return {
        "batch_size": next((blob.shape[0] for blob in solvers[1].solver.net.blobs.values() if blob.shape), 1),
        "checks": checks,
        "projection": {
            "threads": node.threads,
            "gigabytes_a_second": node.bandwidth / 1e9,
            "barrier_us": node.barrier * 1e6,
            "ms": projection.ms,
            "efficiency": checks[0]["measured_ms"] / node.threads / projection.ms,
            "serial_ms": projection.serial_ms,
            "calls": [asdict(call) for call in projection.calls],
        },
    }


def projection_as_text(result: dict[str, Any]) -> str:
    node, calls = result["projection"], [CallShare(**call) for call in result["projection"]["calls"]]
    checks = [["threads", "GB/s", "measured ms", "model ms", "error"]]
    for check in result["checks"]:
        threads, bandwidth, measured, model = check.values()
        checks.append(
            [f"{threads}", f"{bandwidth:.0f}", f"{measured:,.2f}", f"{model:,.2f}", f"{model / measured - 1:+.1%}"]
        )
    assumed = "{threads} cores like this one, {gigabytes_a_second:g} GB/s, {barrier_us:g} us a barrier".format(**node)
    ideal = node["ms"] * node["efficiency"]
    parts = {
        f"one thread's step over {node['threads']}": ideal,
        "more work in smaller tasks": sum(call.work_ms for call in calls) - ideal,
        "waiting for memory": sum(call.memory_ms for call in calls),
        "waiting for other calls": sum(call.waiting_ms for call in calls),
        "serial work, such as Python": node["serial_ms"],
    }
    limits = [["layer", "pass", "kernel", "tasks", "MB", "work ms", "memory ms", "waiting ms"]]
    for call in sorted(calls, key=lambda call: -call.memory_ms - call.waiting_ms)[:_MOST_LISTED]:
        times = (f"{ms:.3f}" for ms in (call.work_ms, call.memory_ms, call.waiting_ms))
        limits.append([call.layer, call.part, call.kernel, f"{call.tasks:,}", f"{call.nbytes / 1e6:,.1f}", *times])
    return "\n\n".join(
        [
            f"{result['net']} in batches of {result['batch_size']}, measured on this machine:",
            table(checks, ">>>>>"),
            f"PROJECTION, not a measurement: {assumed}.",
            f"A step would take {node['ms']:,.2f} ms, at an efficiency of {node['efficiency']:.1%}:",
            table([[name, f"{ms:,.2f} ms"] for name, ms in parts.items()], "<>"),
            "The calls that would lose most:",
            table(limits, "<<<>>>>>"),
        ]
    )


def _turns(segment: Segment) -> Iterator[tuple[Call, int]]:
    """Each turn of each call in order, with the number of those that it waits for."""
    ends, count = [0], 0  # After so many calls of the segment, so many turns have run.
    for loop in segment.loops:
        waits_for = ends[segment.waits_for[len(ends) - 1]]
        for call in loop.calls * loop.turns:
            yield call, waits_for
            waits_for = count = count + 1
        ends += [count] * len(loop.calls)
