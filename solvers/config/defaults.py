"""Settings for a net that comes without a solver."""

import math

from ...nets.graph.phases import in_state
from ...nets.inspect.inputs import data_layers
from ...proto import caffe_pb2 as pb
from .epochs import epoch_length, iterations
from .net_specs import read_train_net, train_spec
from .settings import check_type

EPOCHS = 20
LEAST_ITERATIONS = 500  # A small data set still needs this many updates.
MOST_TESTS, MOST_SNAPSHOTS = 100, 5
_FOR_TYPE = {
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
    """Fill in what is not set. The rate falls linearly to zero, so the schedule stretches with `max_iter`."""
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
    check_type(param)
    defaults.MergeFrom(_FOR_TYPE[param.type])
    defaults.MergeFrom(param)
    param.CopyFrom(defaults)


def _has_test_data(param: pb.SolverParameter) -> bool:
    """Whether the TEST phase has data of its own. Scores on the training data would only mislead."""
    training = data_layers(train_spec(param))
    testing = in_state(read_train_net(param), pb.TEST, own_phase_wins=True)
    return any(layer not in training for layer in data_layers(testing))


def _multiple(step: int, *, at_least: float) -> int:
    return step * max(1, math.ceil(at_least / step))
