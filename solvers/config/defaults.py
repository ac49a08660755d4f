"""Completing a solver's settings: epochs become iterations, and a net without a solver file gets defaults."""

import math

from ...common.errors import DemitasseError, locate, notice
from ...nets.graph.phases import in_state
from ...nets.inspect.inputs import data_layers, epoch_batches
from ...proto import caffe_pb2 as pb
from .net_specs import read_train_net, train_spec
from .validation import check_numbers, check_type, default_type

EPOCHS = 20
LEAST_ITERATIONS = 500  # A small data set still needs this many updates.
MOST_TESTS, MOST_SNAPSHOTS = 100, 5
FOR_TYPE = {
    "SGD": pb.SolverParameter(base_lr=0.01, momentum=0.9, weight_decay=0.0005),
    "Nesterov": pb.SolverParameter(base_lr=0.01, momentum=0.9, weight_decay=0.0005),
    "AdaGrad": pb.SolverParameter(base_lr=0.01, weight_decay=0.0005),
    "RMSProp": pb.SolverParameter(base_lr=0.001, weight_decay=0.0005),
    "AdaDelta": pb.SolverParameter(base_lr=1, momentum=0.95, delta=1e-6, weight_decay=0.0005),
    "Adam": pb.SolverParameter(base_lr=0.001, momentum=0.9),
    "AdamW": pb.SolverParameter(base_lr=0.001, momentum=0.9, weight_decay=0.01),
}


def set_epochs(param: pb.SolverParameter, epochs: float, ranks: int = 1) -> None:
    """Make the run so many passes over the training data long."""
    if param.HasField("max_epochs"):
        param.max_epochs = epochs
    else:
        param.max_iter = max(1, iterations(param, epochs, epoch_length(param, ranks)))


def add_defaults(param: pb.SolverParameter, ranks: int = 1) -> None:
    """Fill in the settings that are absent. The rate falls linearly to zero, so it stretches with `max_iter`."""
    epoch = epoch_length(param, ranks)
    total = param.max_iter if param.HasField("max_iter") else max(iterations(param, EPOCHS, epoch), LEAST_ITERATIONS)
    interval = _multiple(math.ceil(epoch or 100), at_least=total / MOST_TESTS)
    defaults = pb.SolverParameter(
        lr_policy="poly",
        max_iter=total,
        display=min(interval, 100),
        average_loss=min(interval, 100),
        snapshot=_multiple(interval, at_least=total / MOST_SNAPSHOTS),
        solver_mode=pb.SolverParameter.CPU,
    )
    if (param.lr_policy or defaults.lr_policy) == "poly":
        defaults.power = 1
    if param.test_iter or param.test_net or param.test_state or _has_test_data(param):
        defaults.test_interval, defaults.test_initialization = interval, False
    if not param.HasField("type") and (spec := train_spec(param)).HasField("default_solver"):
        param.type = default_type(spec)
    check_type(param)
    defaults.MergeFrom(FOR_TYPE[param.type])
    defaults.MergeFrom(param)
    param.CopyFrom(defaults)


def _has_test_data(param: pb.SolverParameter) -> bool:
    """Whether the TEST phase has data of its own. Scores on the training data would only mislead."""
    training = data_layers(train_spec(param))
    testing = in_state(read_train_net(param), pb.TEST, own_phase_wins=True)
    return any(layer not in training for layer in data_layers(testing))


def _multiple(step: int, *, at_least: float) -> int:
    return step * max(1, math.ceil(at_least / step))


IN_EPOCHS = {
    "max_iter": "max_epochs",
    "warmup_iter": "warmup_epochs",
    "test_interval": "test_epochs",
    "snapshot": "snapshot_epochs",
}


def epoch_length(param: pb.SolverParameter, ranks: int) -> float | None:
    """The updates that see the training data once, or None if the net reads no data."""
    if param.epoch_iter > 0:
        return param.epoch_iter
    batches = epoch_batches(train_spec(param), ranks)
    return batches and batches / max(param.iter_size, 1)


def count_iterations(param: pb.SolverParameter, ranks: int) -> None:
    """Replace the fields that count epochs by those that count iterations. Here, an epoch is whole updates."""
    given = {spec.name for spec, _ in param.ListFields()}
    if given.isdisjoint([*IN_EPOCHS.values(), "start_epochs"]):
        return
    check_numbers(param)
    param.epoch_iter = iterations(param, 1, epoch_length(param, ranks))
    for field, in_epochs in IN_EPOCHS.items():
        if in_epochs in given:
            if field in given:
                notice(locate(f"{field} has no effect beside {in_epochs}", at=param, field=field))
            setattr(param, field, iterations(param, getattr(param, in_epochs), param.epoch_iter))
            param.ClearField(in_epochs)


def iterations(param: pb.SolverParameter, epochs: float, length: float | None) -> int:
    """The updates in so many epochs of this length, rounded up."""
    if length is None:
        cause = "the net has no data layer in the TRAIN phase, so it has no epochs"
        fix = "add a data layer, or set epoch_iter; or give --max-iter, to try the net on random data"
        raise DemitasseError(cause, at=train_spec(param), fix=fix)
    if epochs * length >= 2**31:
        raise DemitasseError(f"{epochs:g} epochs are more iterations than max_iter can hold")
    return math.ceil(round(float(f"{epochs:.7g}") * length, 6))  # 0.1 as a float32 is a little more than 0.1.
