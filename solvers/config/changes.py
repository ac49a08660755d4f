"""What a script may change of a solver's settings once the solver is built."""

import copy

from ...common.errors import DemitasseError
from ...proto import caffe_pb2 as pb
from .settings import check_settings

BUILD_ANEW = "build a new solver, from a SolverParameter with the change"

_ANY_TIME = """
    base_lr lr_policy gamma power stepsize stepvalue stagelr stageiter plateau_winsize min_lr decay_iter warmup_iter
    warmup_start_lr momentum momentum2 momentum_correction rms_decay delta weight_decay clip_gradients local_gw_ratio
    iter_size max_iter display debug_info test_interval test_offset test_initialization min_improvement snapshot
    snapshot_prefix snapshot_diff snapshot_format snapshot_keep snapshot_after_train layer_wise_reduce
"""
"""These are read each time that they are needed."""
_WITHOUT_EFFECT = "solver_mode device_id test_compute_loss origin"
_BEFORE_TRAINING = "regularization_type local_lr_auto tune_seconds"


class SettingsWatch:
    """Sees to it that a change to `param` is either valid and honoured, or else undone and refused."""

    def __init__(self, param: pb.SolverParameter, kind: str) -> None:
        self._param, self._kind, self._accepted = param, kind, copy.deepcopy(param)
        self._open = {*_ANY_TIME.split(), *_WITHOUT_EFFECT.split(), *_BEFORE_TRAINING.split()}

    def check(self) -> None:
        """Call before each update."""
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
