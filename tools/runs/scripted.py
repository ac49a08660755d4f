"""Run folders for solvers that a script drives."""

import math
import weakref
from pathlib import Path

from ...common.errors import printable
from ...solvers import Listener, Report, Solver
from ...solvers.config.net_specs import portable, train_spec
from ...solvers.listeners import log
from ...solvers.snapshots.store import snapshot_prefix
from ...solvers.solver import NEW_SOLVER_HOOKS
from .folder import continued_run, new_run_folder, run_name, runs_folder
from .metrics import Recorder
from .startup import describe_run

_WINDOW = 20  # Without `display`, the mean loss of so many iterations is recorded.


def record_solvers() -> None:
    """Record every solver that is made from now on."""
    if _attach not in NEW_SOLVER_HOOKS:
        NEW_SOLVER_HOOKS.append(_attach)


def _attach(solver: Solver) -> None:
    if not solver.rank:
        solver.listener = ScriptRecorder(solver)


class ScriptRecorder(Listener):
    """Records a solver's reports, and passes them on to its earlier listener.

    The folder is chosen at the first report or step, since a script may restore a snapshot until then.
    """

    background_snapshots = True

    def __init__(self, solver: Solver) -> None:
        self._solver: Solver = weakref.proxy(solver)  # A solver that is dropped must free its memory at once.
        self._listener, self._runs = solver.listener, runs_folder().absolute()
        self._recorder: Recorder | None = None
        self._iteration = 0
        self._losses: list[float] = []

    def on_step(self, iteration: int, loss: float) -> None:
        recorder = self._recorder_at(iteration - 1, tested=self._solver.tests.tested_at == iteration - 1)
        self._iteration = iteration
        self._listener.on_step(iteration, loss)
        if not self._solver.param.display:
            self._losses.append(loss)
            if iteration % _WINDOW == 0 or iteration == self._solver.param.max_iter:
                mean, self._losses = math.fsum(self._losses) / len(self._losses), []
                recorder.on_report(Report(iteration, "train", {}, mean, self._solver.lr))

    def on_report(self, report: Report) -> None:
        self._recorder_at(report.iter, tested=False).on_report(report)
        self._listener.on_report(report)

    def on_snapshot(self, state: Path) -> None:
        if self._recorder:
            self._recorder.on_snapshot(state)
        self._listener.on_snapshot(state)

    def _recorder_at(self, iteration: int, *, tested: bool) -> Recorder:
        """The recorder, which begins anew if the solver has gone back."""
        if not self._recorder or iteration < self._iteration:
            solver, prefix = self._solver, snapshot_prefix(self._solver.param)
            spec = train_spec(solver.param)
            name = run_name(spec.name or Path(spec.origin.file).stem)
            folder = continued_run(self._runs, prefix, solver.net.clock.seed, iteration)
            folder = folder or new_run_folder(name, self._runs)
            settings = portable(solver.param)
            settings.random_seed = solver.net.clock.seed % 2**63
            run = describe_run(folder, name, prefix, solver, settings, iteration)
            self._recorder, self._losses = Recorder(run, solver, iteration, tested=tested), []
            log(f"Settings and results go to {printable(str(folder))}")
        self._iteration = iteration
        return self._recorder
