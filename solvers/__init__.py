"""Training a net: the loop, the update rules, rate schedules, tests and snapshots."""

from .classes import (
    AdaDeltaSolver,
    AdaGradSolver,
    AdamSolver,
    AdamWSolver,
    NesterovSolver,
    RMSPropSolver,
    SGDSolver,
    get_solver,
)
from .listeners import Listener, Report
from .solver import Solver

__all__ = [
    "AdaDeltaSolver",
    "AdaGradSolver",
    "AdamSolver",
    "AdamWSolver",
    "Listener",
    "NesterovSolver",
    "RMSPropSolver",
    "Report",
    "SGDSolver",
    "Solver",
    "get_solver",
]
