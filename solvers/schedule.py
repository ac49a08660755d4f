"""The learning rate. It depends on the iteration alone, except under the policy "plateau"."""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from ..common.errors import DemitasseError
from ..proto import caffe_pb2 as pb


class Policy(NamedTuple):
    """A learning-rate policy: the solver fields that it needs, and its formula."""

    needs: tuple[str, ...]
    factor: Callable[[pb.SolverParameter, int], float]
    """What multiplies base_lr at an iteration; or the rate itself, if the policy has no use for base_lr."""
    ends: bool = False
    """It comes down to min_lr at decay_iter, or else at max_iter."""
    uses_base: bool = True


POLICIES = {
    "fixed": Policy((), lambda p, i: 1.0),
    "step": Policy(("gamma", "stepsize"), lambda p, i: p.gamma ** steps_down(p, i)),
    "multistep": Policy(("gamma", "stepvalue"), lambda p, i: p.gamma ** steps_down(p, i)),
    "exp": Policy(("gamma",), lambda p, i: p.gamma**i),
    "inv": Policy(("gamma", "power"), lambda p, i: math.pow(1 + p.gamma * i, -p.power)),
    "poly": Policy(("power",), lambda p, i: math.pow(1 - _share_done(p, i), p.power), ends=True),
    "cosine": Policy((), lambda p, i: (1 + math.cos(math.pi * _share_done(p, i))) / 2, ends=True),
    "sigmoid": Policy(("gamma", "stepsize"), lambda p, i: (1 + math.tanh(p.gamma * (i - p.stepsize) / 2)) / 2),
    "plateau": Policy(("gamma", "plateau_winsize"), lambda p, i: 1.0),
    "multifixed": Policy(("stagelr", "stageiter"), lambda p, i: _stage_rate(p, i), uses_base=False),
}


class Plateau:
    """Intel Caffe's policy that applies gamma when the average loss has had no new low for `plateau_winsize` updates.

    Each of those values serves for one of the `falls`. Under any other policy there are none.
    """

    def __init__(self, param: pb.SolverParameter) -> None:
        self._param, self._active = param, param.lr_policy == "plateau"
        self.falls, self._lowest, self._since = 0, math.inf, 0

    def reached(self, iteration: int, losses: Collection[float]) -> bool:
        """Take note of the recent losses, this iteration's included, and tell whether the rate falls now."""
        windows = self._param.plateau_winsize
        if not self._active or iteration < self._param.warmup_iter:
            return False
        if (loss := float(np.float32(math.fsum(losses) / len(losses)))) < self._lowest:  # As a snapshot stores it.
            self._lowest, self._since = loss, iteration
        if self.falls >= len(windows) or iteration < self._since + windows[self.falls]:
            return False
        self.falls, self._since = self.falls + 1, iteration
        return True

    def store(self, state: pb.SolverState) -> None:
        if self._active:
            state.current_step, state.minimum_loss, state.iter_last_event = self.falls, self._lowest, self._since

    def resume(self, state: pb.SolverState) -> None:
        if self._active:
            self.falls, self._since = max(state.current_step, 0), state.iter_last_event
            self._lowest = state.minimum_loss if state.HasField("minimum_loss") else math.inf


def learning_rate(param: pb.SolverParameter, iteration: int, falls: int = 0) -> float:
    """The rate of the update that follows `iteration` others. As in Intel Caffe, warm-up does not delay the policy."""
    if iteration < param.warmup_iter:
        return param.warmup_start_lr + (param.base_lr - param.warmup_start_lr) * iteration / param.warmup_iter
    policy = POLICIES[param.lr_policy]
    least, most = param.min_lr if policy.ends else 0, param.base_lr if policy.uses_base else 1
    try:
        return least + (most - least) * policy.factor(param, iteration) * param.gamma**falls
    except OverflowError:
        cause = f"the learning rate overflows at iteration {iteration}"
        raise DemitasseError(cause, at=param, field="gamma", fix="use a gamma of at most 1") from None


def momentum_at(param: pb.SolverParameter, iteration: int, back: int = 0) -> float:
    """The momentum of an update, or that of `back` updates earlier as it counts in this one.

    The history holds the rate, so it lags behind one that rises. momentum_correction makes up for that during warm-up
    (Goyal and others, 2017).
    """
    if not param.momentum_correction or not back < iteration < param.warmup_iter:
        return param.momentum
    before = learning_rate(param, iteration - back - 1)
    return param.momentum * (learning_rate(param, iteration - back) / before if before else 1)


def _share_done(param: pb.SolverParameter, iteration: int) -> float:
    return min(1, iteration / (param.decay_iter or param.max_iter))


def _stage_rate(param: pb.SolverParameter, iteration: int) -> float:
    stages = zip(param.stagelr, param.stageiter, strict=True)
    return next((rate for rate, last in stages if iteration <= last), param.stagelr[-1])


def steps_down(param: pb.SolverParameter, iteration: int) -> int:
    """How often the step or multistep policy has applied gamma."""
    if param.lr_policy == "step" and param.stepsize:
        return iteration // param.stepsize
    count, due = 0, -1
    if param.lr_policy == "multistep":
        for value in param.stepvalue:
            due = max(value, due + 1)  # As in Caffe, values take effect in order, and one to an iteration.
            count += due <= iteration
    return count
