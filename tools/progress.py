"""Showing a run as it goes: a bar on a terminal, plain lines elsewhere, and metrics.jsonl in both cases."""

import math
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from ..solvers import Listener, Report
from .printing import outputs_as_json, outputs_as_text
from .run_folder import append_metrics

if TYPE_CHECKING:
    from rich.progress import Progress

_REDRAW_SECONDS = 0.2
_QUIET_SECONDS = 30  # Without a terminal, slow runs still show a sign of life this often.


class Monitor(Listener):
    def __init__(
        self, folder: Path, *, start: int, stop: int, images_per_step: int, test_nets: int, ranks: int
    ) -> None:
        self._ranks, self._waiting = ranks, ""
        self._folder, self._start, self._stop = folder, start, stop
        self._images_per_step, self._test_nets = images_per_step, test_nets
        self._bar: Progress | None = None
        self._losses: deque[float] = deque(maxlen=20)
        self._last_step = self._last_shown = time.perf_counter()
        self._steps, self._busy = 0, 0.0
        self._first_step = 0.0
        self._iteration = start
        self.last_snapshot: Path | None = None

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
        with bar:
            yield
        self._bar = None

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
                self._bar.update(self._bar.task_ids[0], completed=iteration, description=status, refresh=True)
            elif iteration != self._stop:
                self._say(f"{self._heading(iteration)}  train  {status}")

    def on_report(self, report: Report) -> None:
        record: dict[str, object] = {"iter": report.iter, "phase": report.phase}
        outputs = outputs_as_json(report.outputs)
        if report.phase == "train":
            extras: dict[str, object] = {"lr": float(f"{report.rate:.7g}"), "average_loss": float(f"{report.loss:.7g}")}
            others = {name: value for name, value in report.outputs.items() if name != "loss"}
            text = "  ".join(filter(None, [f"train  loss {report.loss:.4g}", outputs_as_text(others)]))
            if self._ranks > 1:
                extras["wait_ms"] = round(report.waited * 1e3, 3)
                self._waiting = f"  waiting {report.waited * 1e3:,.1f} ms/iter"
            if not self._bar:
                self._say(f"{self._heading(report.iter)}  {text}  lr {report.rate:.3g}{self._pace()}")
        else:
            extras = {"test_net": report.test_net} if self._test_nets > 1 else {}
            label = f"test {report.test_net}" if extras else "test "
            self._say(f"{self._heading(report.iter)}  {label}  {outputs_as_text(report.outputs)}")
        # A blob keeps its name unless a key of ours has it.
        outputs = {f"blob/{name}" if name in record | extras else name: value for name, value in outputs.items()}
        append_metrics(self._folder, record | outputs | extras)
        self._last_step = time.perf_counter()

    def on_snapshot(self, state: Path) -> None:
        self.last_snapshot = state
        self._say(f"{self._heading(self._iteration)}  saved  {state}")
        self._last_step = time.perf_counter()

    def _heading(self, iteration: int) -> str:
        return f"iter {iteration:>{len(str(self._stop))}}/{self._stop}"

    def _pace(self) -> str:
        """The speed leaves out tests and snapshots; the time left includes them."""
        if not self._steps:
            return self._waiting
        left = (self._stop - self._iteration) * (self._last_step - self._first_step) / self._steps
        speed = self._steps * self._images_per_step / self._busy
        return f"  {speed:,.{0 if speed >= 100 else 1}f} images/s{self._waiting}  {timedelta(seconds=round(left))} left"

    def _say(self, line: str) -> None:
        if self._bar:
            self._bar.console.print(line, markup=False, highlight=False, emoji=False, soft_wrap=True)
            return
        self._last_shown = time.perf_counter()
        with suppress(BrokenPipeError):  # Ctrl-C also ends a `| tee`, and must not cost us the snapshot.
            print(line, flush=True)
