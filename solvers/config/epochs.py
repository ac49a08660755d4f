"""Lengths in epochs."""

import math

from ...common.errors import DemitasseError, locate, notice
from ...nets.inspect.inputs import epoch_batches
from ...proto import caffe_pb2 as pb
from .net_specs import train_spec
from .settings import check_numbers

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
