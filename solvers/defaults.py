"""Settings for a net that comes without a solver, and lengths in epochs."""

import math
from contextlib import closing

from ..data import open_feed
from ..nets.inputs import data_layers
from ..proto import DemitasseError
from ..proto import caffe_pb2 as pb
from .net_specs import in_state, read_train_net, train_spec

EPOCHS = 20
LEAST_ITERATIONS = 500  # A small data set still needs this many updates.
MOST_TESTS, MOST_SNAPSHOTS = 100, 5


def epoch_length(param: pb.SolverParameter, ranks: int) -> float | None:
    """The updates that see the training data once, or None if the net reads no data."""
    lengths = []
    for layer in data_layers(train_spec(param)):
        with closing(open_feed(layer, train=True, seed=0)) as feed:
            lengths.append(feed.size / (ranks * feed.batch_size * max(param.iter_size, 1)))
    return max(lengths, default=None)


def set_epochs(param: pb.SolverParameter, epochs: float, ranks: int = 1) -> None:
    """Set `max_iter` to so many passes over the training data."""
    param.max_iter = _iterations(param, epochs, epoch_length(param, ranks))


def add_defaults(param: pb.SolverParameter, ranks: int = 1) -> None:
    """Fill in what is not set. The rate falls linearly to zero, so the schedule stretches with `max_iter`."""
    epoch = epoch_length(param, ranks)
    total = param.max_iter if param.HasField("max_iter") else max(_iterations(param, EPOCHS, epoch), LEAST_ITERATIONS)
    interval = _multiple(math.ceil(epoch or 100), at_least=total / MOST_TESTS)
    defaults = pb.SolverParameter(
        base_lr=0.01,
        momentum=0.9,
        weight_decay=0.0005,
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
    defaults.MergeFrom(param)
    param.CopyFrom(defaults)


def _has_test_data(param: pb.SolverParameter) -> bool:
    """Whether the TEST phase has data of its own. Scores on the training data would only mislead."""
    training = data_layers(train_spec(param))
    return any(layer not in training for layer in data_layers(in_state(read_train_net(param), pb.TEST)))


def _iterations(param: pb.SolverParameter, epochs: float, length: float | None) -> int:
    if length is None:
        cause = "the net has no data layer in the TRAIN phase, so it has no epochs"
        fix = "add a Data, ImageData or IdxData layer; or give --max-iter, to try the net on random data"
        raise DemitasseError(cause, at=train_spec(param), fix=fix)
    if epochs * length >= 2**31:
        raise DemitasseError(f"{epochs:g} epochs are more iterations than max_iter can hold")
    return max(1, math.ceil(round(epochs * length, 6)))


def _multiple(step: int, *, at_least: float) -> int:
    return step * max(1, math.ceil(at_least / step))
