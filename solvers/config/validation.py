"""Checking a solver's settings before anything is built, and again when a script changes them."""

import copy
import math
from collections.abc import Callable, Collection

from ...common.errors import DemitasseError, locate, notice, suggestion
from ...data.boxes.precision import AP_VERSIONS
from ...proto import caffe_pb2 as pb
from ..rules import RULES
from ..schedule import POLICIES

_Range = tuple[Callable[[float], bool], str]
_NOT_NEGATIVE = """average_batches base_lr decay_iter display max_epochs max_iter min_improvement min_lr patience
    snapshot snapshot_epochs snapshot_keep snapshot_minutes stall_timeout start_epochs test_epochs test_interval
    test_offset tune_seconds warmup_epochs warmup_iter warmup_start_lr weight_decay"""
_RANGES: dict[str, _Range] = {
    **dict.fromkeys(_NOT_NEGATIVE.split(), (lambda x: x >= 0, "0 or more")),
    **dict.fromkeys(("average_loss", "epoch_iter", "iter_size"), (lambda x: x >= 1, "1 or more")),
    **dict.fromkeys(
        ("average_decay", "momentum", "momentum2", "rms_decay", "stochastic_depth"),
        (lambda x: 0 <= x < 1, "0 or more, and less than 1"),
    ),
    "first_lr_mult": (lambda x: x > 0, "more than 0, such as 0.1"),
    "local_gw_ratio": (lambda x: x > 0, "more than 0, such as 0.001"),
}
_LEAST_DELTA = 2e-38  # Kernels take anything much smaller for zero, and would then divide by it.
_CHOICES = {
    "ap_version": AP_VERSIONS,
    "compress": ("none", "bf16"),
    "eval_type": ("classification", "detection"),
    "monitor_goal": ("auto", "min", "max"),
    "precision": ("fp32", "bf16"),
    "regularization_type": ("L2", "L1"),
    "shard_update": ("auto", "on", "off"),
}
_DEPENDS_ON = {
    "average_batches": ("average_decay",),
    "local_gw_ratio": ("local_lr_auto",),
    "min_improvement": ("patience",),
    "monitor": ("patience", "keep_best"),
    "monitor_goal": ("patience", "keep_best"),
    "warmup_start_lr": ("warmup_iter",),
}


def check_type(param: pb.SolverParameter) -> None:
    if param.type not in RULES:
        raise _unknown_choice(param, "type", RULES, what="solver type")


def default_type(spec: pb.NetParameter) -> str:
    """The update rule that a net asks for, where there is no solver file."""
    if spec.default_solver not in RULES:
        raise _unknown_choice(spec, "default_solver", RULES, what="solver type")
    return spec.default_solver


def only_scores(param: pb.SolverParameter) -> bool:
    """Whether the solver is to make no update: Caffe's way to test some weights, or to save the initial ones."""
    return param.HasField("max_iter") and not param.max_iter


def check_numbers(param: pb.SolverParameter) -> None:
    """Refuse a number outside its range."""
    for spec, value in param.ListFields():
        if isinstance(value, float) and not math.isfinite(value):
            raise _bad_number(param, spec.name, value, "a finite number")
        if spec.name in _RANGES and not _RANGES[spec.name][0](value):
            raise _bad_number(param, spec.name, value, _RANGES[spec.name][1])
    for field in ("test_iter", "plateau_winsize", "stagelr"):
        hint = "; without test_iter, a test covers the whole set" * (field == "test_iter")
        for index, value in enumerate(getattr(param, field)):
            if not 0 <= value < math.inf:
                raise _bad_number(param, f"{field}[{index}]", value, f"0 or more{hint}")


def check_settings(param: pb.SolverParameter, kind: str) -> None:
    """Refuse what a solver of this kind cannot honour, and give notice of what has no effect."""
    check_numbers(param)
    if not only_scores(param):
        check_schedule(param)
    _check_rule(param, kind)
    for field, choices in _CHOICES.items():
        if getattr(param, field) not in choices:
            raise _unknown_choice(param, field, choices)
    for field, switches in _DEPENDS_ON.items():
        if field in _given(param) and not any(getattr(param, switch) for switch in switches):
            notice(locate(f"{field} has no effect without {' or '.join(switches)}", at=param, field=field))
    if param.solver_mode == pb.SolverParameter.GPU:
        mode = "solver_mode is GPU" if param.HasField("solver_mode") else "solver_mode defaults to GPU"
        notice(f"{mode}; running on the CPU")


def _check_rule(param: pb.SolverParameter, kind: str) -> None:
    if param.type != kind and param.HasField("type"):
        notice(locate(f'{kind}Solver runs {kind}, although type is "{param.type}"', at=param, field="type"))
    used = RULES[kind].fields
    if param.momentum and "momentum" not in used:
        raise DemitasseError(f"{kind} has no momentum", at=param, field="momentum", fix="remove it, or choose Adam")
    if "delta" in used and param.delta < _LEAST_DELTA:
        raise _bad_number(param, "delta", param.delta, "more than 0, such as 1e-8")
    for field in sorted({field for rule in RULES.values() for field in rule.fields}.difference(used) & _given(param)):
        if getattr(param, field):
            notice(locate(f"{field} has no effect on {kind}", at=param, field=field))


def _given(param: pb.SolverParameter) -> set[str]:
    return {spec.name for spec, _ in param.ListFields()}


def _bad_number(param: pb.SolverParameter, field: str, value: float, expected: str) -> DemitasseError:
    return DemitasseError(f"{field.partition('[')[0]} is {value:g}", at=param, field=field, expected=expected)


BUILD_ANEW = "build a new solver, from a SolverParameter with the change"

_ANY_TIME = """
    base_lr lr_policy gamma power stepsize stepvalue stagelr stageiter plateau_winsize min_lr decay_iter warmup_iter
    warmup_start_lr momentum momentum2 momentum_correction rms_decay delta weight_decay clip_gradients local_gw_ratio
    iter_size max_iter display debug_info test_interval test_offset test_initialization min_improvement snapshot
    snapshot_prefix snapshot_diff snapshot_format snapshot_keep snapshot_minutes snapshot_after_train layer_wise_reduce
"""
"""These are read each time that they are needed."""
_WITHOUT_EFFECT = "solver_mode device_id test_compute_loss origin"
_BEFORE_TRAINING = "regularization_type local_lr_auto tune_seconds"


class SettingsWatch:
    """Checks a script's changes to `param`: each is either valid and honoured, or else undone and refused."""

    def __init__(self, param: pb.SolverParameter, kind: str) -> None:
        self._param, self._kind, self._accepted = param, kind, copy.deepcopy(param)
        self._open = {*_ANY_TIME.split(), *_WITHOUT_EFFECT.split(), *_BEFORE_TRAINING.split()}

    def check(self) -> None:
        """Accept or refuse the changes since the last call. It comes before each update."""
        if self._param != self._accepted:
            try:
                self._check_changes()
            except DemitasseError:
                self._param.CopyFrom(self._accepted)
                raise
            self._accepted.CopyFrom(self._param)
        self._open.difference_update(_BEFORE_TRAINING.split())

    def _check_changes(self) -> None:
        new, old = self._param, self._accepted
        changed = [name for name in new.DESCRIPTOR.fields_by_name if getattr(new, name) != getattr(old, name)]
        fixed = set(changed) - self._open
        if "plateau" in (new.lr_policy, old.lr_policy):  # It has a state of its own.
            fixed |= {"lr_policy"}.intersection(changed)
        if fixed:
            fix = f"{BUILD_ANEW}; solver.param is now as it was"
            raise DemitasseError(f"cannot change {', '.join(sorted(fixed))} in a solver that is built", fix=fix)
        check_settings(new, self._kind)


def check_schedule(param: pb.SolverParameter) -> None:
    """Refuse a policy that is unknown or incomplete, where Caffe might quietly train at a rate of zero."""
    name, present = param.lr_policy, _given(param)
    needs_base = name not in POLICIES or POLICIES[name].uses_base or param.warmup_iter > 0
    if needs_base and "base_lr" not in present:
        raise DemitasseError("base_lr is missing", at=param, fix="add a learning rate, such as base_lr: 0.01")
    if name not in POLICIES:
        raise _unknown_choice(param, "lr_policy", POLICIES)
    policy, end = POLICIES[name], "decay_iter" if "decay_iter" in present else "max_iter"
    for field in policy.needs + (end,) * policy.ends:
        if field not in present:
            raise DemitasseError(f'lr_policy "{name}" needs {field}', at=param, field="lr_policy", fix=f"add {field}")
        if field in ("stepsize", end) and getattr(param, field) < 1:
            raise DemitasseError(f'lr_policy "{name}" needs a {field} of 1 or more', at=param, field=field)
    if name == "multifixed" and len(param.stagelr) != len(param.stageiter):
        found = f"{len(param.stagelr)} and {len(param.stageiter)}"
        raise DemitasseError("stagelr and stageiter do not pair up", at=param, field="stagelr", found=found)
    for field, used in {"base_lr": needs_base, "min_lr": policy.ends, "decay_iter": policy.ends}.items():
        if field in present and not used:
            notice(locate(f'{field} has no effect with lr_policy "{name}"', at=param, field=field))
    # A negative gamma makes the sigmoid fall, which is its usual use.
    for field in {"sigmoid": (), "inv": ("gamma",)}.get(name, policy.needs):
        if field in ("gamma", "power") and getattr(param, field) < 0:
            raise DemitasseError(f'lr_policy "{name}" needs a {field} of 0 or more', at=param, field=field)


def _unknown_choice(
    param: pb.SolverParameter | pb.NetParameter, field: str, choices: Collection[str], what: str = ""
) -> DemitasseError:
    value = getattr(param, field)
    expected = "one of " + ", ".join(choices) if len(choices) > 3 else " or ".join(f'"{each}"' for each in choices)
    cause = f'unknown {what or field} "{value}"' if value else f"{field} is missing"
    return DemitasseError(cause, at=param, field=field, expected=expected, fix=suggestion(value, choices))
