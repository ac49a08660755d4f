"""Timing whole steps."""

import time
from collections.abc import Callable

from ..layers.data.hdf5_output import discard_rows
from ..nets.inspect.inputs import fill_inputs
from ..proto import caffe_pb2 as pb
from .classes import SGDSolver


def timing_solver(
    spec: pb.NetParameter, engine: str | None, settings: pb.SolverParameter | None = None, *, alone: bool = True
) -> SGDSolver:
    """A solver as `train` would build it, with random values in any inputs. Its rate is too small to diverge."""
    param = pb.SolverParameter(
        train_net_param=spec,
        base_lr=1e-6,
        momentum=0.9,
        weight_decay=1e-4,
        lr_policy="fixed",
        random_seed=1,
        solver_mode=pb.SolverParameter.CPU,
    )
    param.MergeFrom(settings or pb.SolverParameter())
    solver = SGDSolver(param, keep=[], engine=engine, alone=alone)
    fill_inputs(solver.net)
    discard_rows(step.node for step in solver.net.graph.steps)
    return solver


def best_ms(action: Callable[[], object], *, runs: int, seconds: float = 0) -> float:
    """The shortest of at least so many runs, which together last at least so long."""
    times: list[float] = []
    while len(times) < runs or sum(times) < seconds:
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times) * 1e3
