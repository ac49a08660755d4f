"""The reports that a solver makes, the class that receives them, and the listener that logs them as Caffe does."""

import logging
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..common.errors import printable
from ..kernels.ir.layout import Array
from ..nets.net import Net
from ..proto import caffe_pb2 as pb
from .schedule import learning_rate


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

    background_snapshots = False
    """Whether training may go on while a snapshot is written, so that `on_snapshot` comes some updates later."""

    def on_step(self, iteration: int, loss: float) -> None:
        """Called after every update, so it should be quick. `loss` is that iteration's own."""

    def on_report(self, report: Report) -> None:
        """Called after every `display` iterations, and after every test."""

    def on_snapshot(self, state: Path) -> None:
        """Called after every snapshot. `state` is the .solverstate file."""


_LOG = logging.getLogger("demitasse")
_MOST_LISTED = 1000


class LoggingListener(Listener):
    """Logs in the words of Caffe's log, to standard error unless the program's own logging takes INFO.

    `init_log(1)` silences it, as does GLOG_minloglevel.
    """

    background_snapshots = True

    def __init__(self, param: pb.SolverParameter, nets: Sequence[Net]) -> None:
        """`nets` are the training net and then the test nets."""
        self._param, self._name, self._announced = param, nets[0].name, False
        self._loss_weights = [dict(net.blob_loss_weights) for net in nets]

    def announce(self) -> None:
        """Log, once, the line from which Caffe's parsers count the time."""
        if not self._announced:
            self._announced = True
            log(f"Solving {self._name}")

    def on_step(self, iteration: int, loss: float) -> None:
        self.announce()
        if iteration == 1 and self._param.display > 1 and self._param.max_iter != 1:  # Caffe shows the first loss too.
            log(f"Iteration 1, loss = {loss:g}")
            log(f"Iteration 1, lr = {learning_rate(self._param, 0):g}")

    def on_report(self, report: Report) -> None:
        self.announce()
        if report.phase == "train":
            log(f"Iteration {report.iter}, loss = {report.loss:g}")
        else:
            log(f"Iteration {report.iter}, Testing net (#{report.test_net})")
        weights = self._loss_weights[0 if report.phase == "train" else 1 + report.test_net]
        for index, line in enumerate(output_lines(report.outputs, weights)):
            log(f"    {report.phase.capitalize()} net output #{index}: {line}")
        if report.rate is not None:
            log(f"Iteration {report.iter}, lr = {report.rate:g}")

    def on_snapshot(self, state: Path) -> None:
        kind = "HDF5" if state.suffix == ".h5" else "binary proto"
        log(f"Snapshotting to {kind} file {'.caffemodel'.join(str(state).rsplit('.solverstate', 1))}")
        log(f"Snapshotting solver state to {kind} file {state}")


def output_lines(outputs: Mapping[str, Array], loss_weights: Mapping[str, float]) -> Iterator[str]:
    """Give `name = value` for each value of each output, with its share of the loss. A large output gives its mean."""
    for name, output in outputs.items():
        if output.size > _MOST_LISTED:
            yield f"{name} = {output.mean():g} (mean of {output.size:,})"
            continue
        for value in output.flat:
            weight = loss_weights.get(name)
            yield f"{name} = {value:g}" + (f" (* {weight:g} = {weight * value:g} loss)" if weight else "")


def log(line: str) -> None:
    """Log a line. Unlike our other messages of the level INFO, it shows unless a level was chosen that hides it."""
    if _LOG.isEnabledFor(logging.INFO) and _LOG.hasHandlers():
        _LOG.info("%s", printable(line))
    elif _LOG.level <= logging.INFO and os.environ.get("GLOG_minloglevel", "0") == "0":  # noqa: SIM112
        with suppress(OSError):  # Losing the log must not cost the run.
            print(printable(line), file=sys.stderr)
