"""What a solver tells its listener."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..kernels.ir.layout import Array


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
    """Override what you need, and assign an instance to `solver.listener`."""

    def on_step(self, iteration: int, loss: float) -> None:
        """Follows every update, so it should be quick. `loss` is that iteration's own."""

    def on_report(self, report: Report) -> None:
        """Follows every `display` iterations, and every test."""

    def on_snapshot(self, state: Path) -> None:
        """Follows every snapshot. `state` is the .solverstate file."""
