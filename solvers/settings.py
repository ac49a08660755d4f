"""Checking a solver's settings before anything is built."""

import math

from ..proto import DemitasseError, did_you_mean, locate, notice
from ..proto import caffe_pb2 as pb
from .schedule import check_schedule

_CAFFE_TYPES = ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")
_LEAST = {
    "average_loss": 1,
    "base_lr": 0,
    "display": 0,
    "iter_size": 1,
    "max_iter": 0,
    "momentum": 0,
    "snapshot": 0,
    "stall_timeout": 0,
    "test_interval": 0,
    "warmup_iter": 0,
    "warmup_start_lr": 0,
    "weight_decay": 0,
}
_CHOICES = {"compress": ("none", "bf16"), "regularization_type": ("L2", "L1"), "shard_update": ("auto", "on", "off")}
_DEPENDS_ON = {"local_gw_ratio": "local_lr_auto", "warmup_start_lr": "warmup_iter"}


def check_type(param: pb.SolverParameter) -> None:
    """Refuse any solver but SGD."""
    if param.type == "SGD":
        return
    if param.type in _CAFFE_TYPES:
        raise DemitasseError(f"the {param.type} solver is not supported", at=param, field="type", expected='"SGD"')
    guess = did_you_mean(param.type, _CAFFE_TYPES)
    fix = guess and f'did you mean "{guess}"?'
    raise DemitasseError(f'unknown solver type "{param.type}"', at=param, field="type", expected='"SGD"', fix=fix)


def check_settings(param: pb.SolverParameter) -> None:
    """Refuse what cannot be honoured, and give notice of what has no effect."""
    if not param.HasField("base_lr"):
        raise DemitasseError("base_lr is missing", at=param, fix="add a learning rate, such as base_lr: 0.01")
    _check_numbers(param)
    check_schedule(param)
    for field, choices in _CHOICES.items():
        if (value := getattr(param, field)) not in choices:
            expected = " or ".join(f'"{choice}"' for choice in choices)
            raise DemitasseError(f'unknown {field} "{value}"', at=param, field=field, expected=expected)
    for field, switch in _DEPENDS_ON.items():
        if field in {spec.name for spec, _ in param.ListFields()} and not getattr(param, switch):
            notice(locate(f"{field} has no effect without {switch}", at=param, field=field))
    if param.snapshot_format == pb.SolverParameter.HDF5:
        raise DemitasseError("HDF5 snapshots are not supported", at=param, field="snapshot_format", fix="remove it")
    if param.solver_mode == pb.SolverParameter.GPU:
        mode = "solver_mode is GPU" if param.HasField("solver_mode") else "solver_mode defaults to GPU"
        notice(f"{mode}; running on the CPU")
    if param.debug_info:
        notice(locate("debug_info has no effect", at=param, field="debug_info"))


def _check_numbers(param: pb.SolverParameter) -> None:
    def refuse(field: str, value: float, expected: str) -> DemitasseError:
        return DemitasseError(f"{field.partition('[')[0]} is {value:g}", at=param, field=field, expected=expected)

    for spec, value in param.ListFields():
        if isinstance(value, float) and not math.isfinite(value):
            raise refuse(spec.name, value, "a finite number")
        if spec.name in _LEAST and value < _LEAST[spec.name]:
            raise refuse(spec.name, value, f"{_LEAST[spec.name]} or more")
    if param.momentum >= 1:
        raise refuse("momentum", param.momentum, "less than 1, such as 0.9")
    if param.local_gw_ratio <= 0:
        raise refuse("local_gw_ratio", param.local_gw_ratio, "more than 0, such as 0.001")
    for index, count in enumerate(param.test_iter):
        if count < 1:
            raise refuse(f"test_iter[{index}]", count, "1 or more; without test_iter, a test covers the whole set")
