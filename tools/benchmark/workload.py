"""Making any net into something to time: made-up labels and loss, random weights, and a solver."""

import time
from collections.abc import Callable

from ...layers.data.hdf5_output import discard_rows
from ...nets.deploy.deploy_form import deploy
from ...nets.graph.phases import included_layers
from ...nets.inspect.check import check_net
from ...nets.inspect.inputs import fill_inputs
from ...proto import caffe_pb2 as pb
from ...solvers.classes import SGDSolver, get_solver
from ...solvers.config.defaults import FOR_TYPE
from ...solvers.config.validation import default_type


def for_training(spec: pb.NetParameter) -> pb.NetParameter:
    """Give a deploy net a softmax loss on its last top, and batch norm that takes the batch's statistics."""
    report = check_net(_with_random_weights(spec))
    if report.graph.losses or not (last := included_layers(spec)[-1]).top:
        return spec
    for layer in spec.layer:
        if layer.type == "BatchNorm":
            layer.batch_norm_param.ClearField("use_global_stats")
    scores = last.top[0]
    if last.type == "Softmax":
        scores = last.bottom[0]
        spec.layer.remove(last)
    shape = report.blobs[scores]
    labels = spec.layer.add(name="made-up labels", type="Input", top=["made-up labels"])
    labels.input_param.shape.add(dim=shape[:1] + shape[2:])
    spec.layer.add(name="made-up loss", type="SoftmaxWithLoss", bottom=[scores, *labels.top], top=["made-up loss"])
    return spec


def for_inference(spec: pb.NetParameter) -> pb.NetParameter:
    return _with_random_weights(deploy(spec, batch_size=None).spec)


def _with_random_weights(spec: pb.NetParameter) -> pb.NetParameter:
    """Add the fillers that deploy nets lack, since a processor may be quicker on zeros."""
    for layer in spec.layer:
        for settings in (layer.convolution_param, layer.inner_product_param):
            if settings.num_output and not settings.HasField("weight_filler"):
                settings.weight_filler.type = "xavier"
    return spec


def timing_solver(
    spec: pb.NetParameter, engine: str | None, settings: pb.SolverParameter | None = None, *, alone: bool = True
) -> SGDSolver:
    """A solver as `train` would build it, with random values in any inputs. Its rate is too small to diverge."""
    rule = settings.type if settings and settings.HasField("type") else default_type(spec)
    param = pb.SolverParameter(
        train_net_param=spec,
        type=rule,
        base_lr=1e-6,
        momentum=FOR_TYPE.get(rule, FOR_TYPE["SGD"]).momentum,
        weight_decay=1e-4,
        lr_policy="fixed",
        random_seed=1,
        solver_mode=pb.SolverParameter.CPU,
    )
    param.MergeFrom(settings or pb.SolverParameter())
    solver = get_solver(param, keep=[], engine=engine, alone=alone)
    fill_inputs(solver.net)
    discard_rows(step.node for step in solver.net.graph.steps)
    return solver


def best_ms(action: Callable[[], object], *, runs: int, seconds: float = 0) -> float:
    """Time an action at least `runs` times and for at least `seconds`, and give its shortest run."""
    times: list[float] = []
    while len(times) < runs or sum(times) < seconds:
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times) * 1e3
