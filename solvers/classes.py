"""pycaffe's solver classes. Each runs its own rule, whatever `type` the settings have."""

from collections.abc import Iterable

from ..cluster import join
from ..common.files import StrPath
from ..proto import caffe_pb2 as pb
from .config.validation import check_type
from .solver import Solver, read_settings


class SGDSolver(Solver, rule="SGD"):
    """Stochastic gradient descent with momentum. As in Caffe, the other solvers derive from it."""


class NesterovSolver(SGDSolver, rule="Nesterov"):
    """Nesterov's accelerated gradient (Sutskever and others, 2013)."""


class AdaGradSolver(SGDSolver, rule="AdaGrad"):
    """Divides by the root of the sum of all squared gradients (Duchi, Hazan and Singer, 2011)."""


class RMSPropSolver(SGDSolver, rule="RMSProp"):
    """Divides by the root of the recent mean square of the gradient (Tieleman and Hinton, 2012)."""


class AdaDeltaSolver(SGDSolver, rule="AdaDelta"):
    """Scales by the ratio of recent changes to recent gradients (Zeiler, 2012)."""


class AdamSolver(SGDSolver, rule="Adam"):
    """Follows the recent mean of the gradient over the root of its mean square (Kingma and Ba, 2015)."""


class AdamWSolver(SGDSolver, rule="AdamW"):
    """Adam, with weight decay that acts on the weights directly (Loshchilov and Hutter, 2019)."""


_CLASSES = {"SGD": SGDSolver} | {kind._rule: kind for kind in SGDSolver.__subclasses__()}


def get_solver(
    source: StrPath | pb.SolverParameter,
    *,
    keep: Iterable[str] | None = None,
    engine: str | None = None,
    alone: bool = False,
) -> SGDSolver:
    """The solver that the settings ask for by their `type`. The arguments are as for `Solver`."""
    if not alone:
        join()  # First, so that a bad file gives one message, and not one from each rank.
    param = read_settings(source)
    check_type(param)
    return _CLASSES[param.type](param, keep=keep, engine=engine, alone=alone)
