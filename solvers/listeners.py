"""The reports that a solver makes, the class that receives them, and the listener that logs them as Caffe does."""

import logging
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..common.errors import printable
from ..kernels.ir.layout import Array
from ..proto import caffe_pb2 as pb


@dataclass(frozen=True)
class Report:
    """A net's outputs after `iter` updates: of the last batch in training, or averaged over a test."""

    iter: int
    phase: Literal["train", "test"]
    outputs: dict[str, Array]
    loss: float
    """The weighted sum of the losses. In training, its mean over the last `average_loss` iterations."""
    rate: float | None = None
    """The learning rate of the last update, in training."""
    test_net: int = 0
    """Which of the solver's test nets this is about, in a test."""
    waited: float = 0.0
    """In training: the seconds that a rank waited for others in an iteration, on average since the last report."""


class Listener:
    """Receives a solver's reports. Override what you need, and assign an instance to `solver.listener`."""

    def on_step(self, iteration: int, loss: float) -> None:
        """Called after every update, so it should be quick. `loss` is that iteration's own."""

    def on_report(self, report: Report) -> None:
        """Called after every `display` iterations, and after every test."""

    def on_snapshot(self, state: Path) -> None:
        """Called after every snapshot. `state` is the .solverstate file."""


_LOG = logging.getLogger("demitasse")
_MOST_LISTED = 10


class LoggingListener(Listener):
    """Logs in the words of Caffe's log, to standard error unless the program's own logging takes INFO.

    `init_log(1)` silences it, as does GLOG_minloglevel.
    """

    def __init__(self, param: pb.SolverParameter) -> None:
        self._param = param

    def on_step(self, iteration: int, loss: float) -> None:
        if iteration == 1 and self._param.display > 1 and self._param.max_iter != 1:  # Caffe shows the first loss too.
            _log(f"Iteration 1, loss = {loss:g}")

    def on_report(self, report: Report) -> None:
        if report.phase == "train":
            _log(f"Iteration {report.iter}, loss = {report.loss:g}")
        else:
            _log(f"Iteration {report.iter}, Testing net (#{report.test_net})")
        for index, (name, output) in enumerate(report.outputs.items()):
            text = " ".join(f"{value:g}" for value in output.flat[:_MOST_LISTED])
            if output.size > _MOST_LISTED:
                text = f"{output.mean():g} (mean of {output.size:,})"
            _log(f"    {report.phase.capitalize()} net output #{index}: {name} = {text}")
        if report.rate is not None:
            _log(f"Iteration {report.iter}, lr = {report.rate:g}")

    def on_snapshot(self, state: Path) -> None:
        _log(f"Snapshotting solver state to {state}")


def _log(line: str) -> None:
    """Log a line. Unlike our other messages of the level INFO, it shows unless a level was chosen that hides it."""
    if _LOG.isEnabledFor(logging.INFO) and _LOG.hasHandlers():
        _LOG.info("%s", printable(line))
    elif _LOG.level <= logging.INFO and os.environ.get("GLOG_minloglevel", "0") == "0":  # noqa: SIM112
        with suppress(OSError):  # Losing the log must not cost the run.
            print(printable(line), file=sys.stderr)
