"""Training a net: the loop, the update rule, rate schedules, tests and snapshots."""

from .reports import Listener, Report
from .solver import SGDSolver, get_solver

__all__ = ["Listener", "Report", "SGDSolver", "get_solver"]
