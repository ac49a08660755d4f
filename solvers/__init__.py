"""Training a net: the loop, the update rules, rate schedules, tests and snapshots."""

from .classes import *  # noqa: F403
from .listeners import Listener as Listener
from .listeners import Report as Report
from .solver import Solver as Solver
