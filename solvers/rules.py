"""The update rules, each as formulas that one kernel computes. The arithmetic is Caffe's, and zeros stay zeros."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from ..kernels.ir.expr import Expr, sqrt

T = TypeVar("T")


class Terms(NamedTuple, Generic[T]):
    """The settings of one update. Kernels read them from memory, so a change compiles nothing."""

    rate: T
    scale: T
    """The factor on the gradient: for clipping and iter_size."""
    weight_decay: T
    momentum: T
    last_momentum: T
    """The momentum of the update before."""
    momentum2: T
    rms_decay: T
    delta: T
    correction: T
    """Adam's correction for the bias of averages that start at zero."""


Change = tuple[Expr, list[Expr]]
"""What to take from the weights, and the new history."""


class Rule(NamedTuple):
    """An update rule, such as SGD or Adam."""

    change: Callable[[Expr, Sequence[Expr], Terms[Expr]], Change]
    """The formulas, as a function of the gradient, the history and the terms."""
    history: tuple[str, ...]
    """What each arena of history holds. Rules that agree in this can resume each other's snapshots."""
    fields: tuple[str, ...]
    """The settings that it reads, of those that only some rules do."""
    decoupled: bool = False
    """Weight decay acts on the weights directly, not through the gradient."""


def _sgd(gradient: Expr, history: Sequence[Expr], t: Terms[Expr]) -> Change:
    velocity = history[0] * t.momentum + gradient * t.rate
    return velocity, [velocity]


def _nesterov(gradient: Expr, history: Sequence[Expr], t: Terms[Expr]) -> Change:
    velocity, _ = _sgd(gradient, history, t)
    return velocity * (1 + t.momentum) - history[0] * t.last_momentum, [velocity]


def _adagrad(gradient: Expr, history: Sequence[Expr], t: Terms[Expr]) -> Change:
    squares = history[0] + gradient * gradient
    return gradient / (sqrt(squares) + t.delta) * t.rate, [squares]


def _rmsprop(gradient: Expr, history: Sequence[Expr], t: Terms[Expr]) -> Change:
    squares = _average(history[0], gradient * gradient, t.rms_decay)
    return gradient / (sqrt(squares) + t.delta) * t.rate, [squares]


def _adadelta(gradient: Expr, history: Sequence[Expr], t: Terms[Expr]) -> Change:
    squares = _average(history[0], gradient * gradient, t.momentum)
    change = gradient * sqrt((history[1] + t.delta) / (squares + t.delta))
    return change * t.rate, [squares, _average(history[1], change * change, t.momentum)]


def _adam(gradient: Expr, history: Sequence[Expr], t: Terms[Expr]) -> Change:
    mean, squares = _average(history[0], gradient, t.momentum), _average(history[1], gradient * gradient, t.momentum2)
    return mean / (sqrt(squares) + t.delta) * (t.rate * t.correction), [mean, squares]


def _average(old: Expr, new: Expr, kept: Expr) -> Expr:
    return old * kept + new * (1 - kept)


_ADAM = Rule(_adam, ("mean gradient", "mean square"), ("momentum", "momentum2", "delta"))
RULES = {
    "SGD": Rule(_sgd, ("velocity",), ("momentum", "momentum_correction")),
    "Nesterov": Rule(_nesterov, ("velocity",), ("momentum", "momentum_correction")),
    "AdaGrad": Rule(_adagrad, ("sum of squares",), ("delta",)),
    "RMSProp": Rule(_rmsprop, ("mean square",), ("rms_decay", "delta")),
    "AdaDelta": Rule(_adadelta, ("mean square", "mean square change"), ("momentum", "delta")),
    "Adam": _ADAM,
    "AdamW": _ADAM._replace(decoupled=True),
}
