"""Showing a run as it goes: a bar on a terminal, plain lines elsewhere, or else Caffe's log."""

import errno
import math
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from ...cluster import join
from ...common.errors import notice
from ...nets.run_folder import METRICS, Run
from ...solvers import Report, Solver
from ...solvers.listeners import LoggingListener
from .. import glog
from ..printing import outputs_as_text
from ..process import STDOUT, silence
from .metrics import Recorder

if TYPE_CHECKING:
    from rich.progress import Progress

_REDRAW_SECONDS = 0.2
_QUIET_SECONDS = 30  # Without a terminal, slow runs still show a sign of life this often.


def say(line: str, file: TextIO | None = None) -> None:
    """Print a line or, under Caffe's program, log it."""
    if glog.is_started():
        if not join().rank:
            glog.LOG.info("%s", line)
        return
    with _showing_on(file or sys.stdout):
        print(line, file=file, flush=True)


@contextmanager
def _showing_on(file: TextIO) -> Iterator[None]:
    """Survive a failure to print: Ctrl-C also ends a `tee`, terminals hang up, and disks fill."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.EPIPE, errno.EIO):  # These are for good.
            silence(file)
        if file is not sys.stderr:
            notice(f"cannot write to {STDOUT}: {error.strerror}; training goes on, and {METRICS} has its reports")


class LogReporter(Recorder):
    """Logs a solver's reports in Caffe's words and records them, on rank 0."""

    def __init__(self, run: Run, solver: Solver, *, tensorboard: bool) -> None:
        super().__init__(
            run, solver, solver.iter, tested=solver.tests.tested_at == solver.iter, tensorboard=tensorboard
        )
        self._listener = LoggingListener(solver.param, [solver.net, *solver.test_nets])
        self._policy = solver.param.lr_policy

    @contextmanager
    def showing(self) -> Iterator[None]:
        self._listener.announce()
        say(f"Learning Rate Policy: {self._policy}")
        yield

    def on_step(self, iteration: int, loss: float) -> None:
        self._listener.on_step(iteration, loss)

    def on_report(self, report: Report) -> None:
        self._listener.on_report(report)
        super().on_report(report)

    def on_snapshot(self, state: Path) -> None:
        super().on_snapshot(state)
        self._listener.on_snapshot(state)

    def finish(self, iteration: int, *, out_of_patience: int) -> None:
        super().finish(iteration, out_of_patience=out_of_patience)
        say("Optimization Done.")


class ProgressReporter(Recorder):
    """Shows a solver's progress and logs its metrics, on rank 0."""

    def __init__(self, run: Run, solver: Solver, *, tensorboard: bool) -> None:
        super().__init__(
            run, solver, solver.iter, tested=solver.tests.tested_at == solver.iter, tensorboard=tensorboard
        )
        self._waiting, self._display = "", solver.param.display
        self._start, self._stop = solver.iter, solver.param.max_iter
        batch = next((blob.shape for blob in solver.net.blobs.values() if blob.shape), (1,))
        self._samples_per_step = batch[0] * solver.param.iter_size * solver.ranks
        self._unit = "images/s" if len(batch) == 4 else "samples/s"
        self._bar: Progress | None = None
        self._losses: deque[float] = deque(maxlen=20)
        self._last_step = self._last_shown = time.perf_counter()
        self._steps, self._busy, self._first_step = 0, 0.0, 0.0
        self._iteration = solver.iter

    @contextmanager
    def showing(self) -> Iterator[None]:
        if not sys.stdout.isatty() or self._ranks > 1:  # Open MPI gives ranks a terminal even if it has none itself.
            yield
            return
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

        # We redraw between steps: a thread of rich's own would take a core from the kernels.
        bar = Progress(BarColumn(20), MofNCompleteColumn(), TextColumn("{task.description}"), auto_refresh=False)
        bar.add_task("starting", total=self._stop, completed=self._start)
        self._bar = bar
        with _showing_on(sys.stdout):
            bar.start()
        try:
            yield
        finally:
            self._bar = None
            with _showing_on(sys.stdout):
                bar.stop()

    def on_step(self, iteration: int, loss: float) -> None:
        now = time.perf_counter()
        if self._first_step:
            self._steps, self._busy = self._steps + 1, self._busy + now - self._last_step
        else:
            self._first_step = now  # The first step compiles, so it does not count towards the speed.
        self._last_step, self._iteration = now, iteration
        self._losses.append(loss)
        if now - self._last_shown > (_REDRAW_SECONDS if self._bar else _QUIET_SECONDS) or iteration == self._stop:
            self._last_shown = now
            status = f"loss {math.fsum(self._losses) / len(self._losses):.4g}{self._pace()}"
            if self._bar:
                with _showing_on(sys.stdout):
                    self._bar.update(self._bar.task_ids[0], completed=iteration, description=status, refresh=True)
            elif iteration != self._stop and (not self._display or iteration % self._display):  # Else a report follows.
                self._say(f"{self._heading(iteration)}  train  {status}")

    def on_report(self, report: Report) -> None:
        if report.phase == "train":
            others = {name: value for name, value in report.outputs.items() if name != "loss"}
            text = "  ".join(filter(None, [f"train  loss {report.loss:.4g}", outputs_as_text(others)]))
            if self._ranks > 1:
                self._waiting = f"  waiting {report.waited * 1e3:,.1f} ms/iter"
            if not self._bar:
                self._say(f"{self._heading(report.iter)}  {text}  lr {report.rate:.3g}{self._pace()}")
        else:
            label = f"test {report.test_net}" if self._test_nets > 1 else "test "
            self._say(f"{self._heading(report.iter)}  {label}  {outputs_as_text(report.outputs)}")
        super().on_report(report)
        self._last_step = time.perf_counter()

    def on_snapshot(self, state: Path) -> None:
        super().on_snapshot(state)
        self._say(f"{self._heading(self._iteration)}  saved  {state}")
        self._last_step = time.perf_counter()

    def _heading(self, iteration: int) -> str:
        return f"iter {iteration:>{len(str(self._stop))}}/{self._stop}"

    def _pace(self) -> str:
        """Give the speed, which leaves out tests and snapshots, and the time left, which includes them."""
        if not self._steps:
            return self._waiting
        each = (self._last_step - self._first_step) / self._steps
        left = timedelta(seconds=round((self._stop - self._iteration) * each))
        speed = self._steps * self._samples_per_step / self._busy
        return f"  {speed:,.{0 if speed >= 100 else 1}f} {self._unit}{self._waiting}  {left} left"

    def _say(self, line: str) -> None:
        if self._bar:
            with _showing_on(sys.stdout):
                self._bar.console.print(line, markup=False, highlight=False, emoji=False, soft_wrap=True)
            return
        self._last_shown = time.perf_counter()
        say(line)
