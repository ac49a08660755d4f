"""Noticing that a run has left the finite numbers, and saying where."""

from collections.abc import Sequence

import numpy as np

from ..cluster import SharedError
from ..common.errors import DemitasseError
from ..kernels.ir.layout import Array
from ..nets.graph.steps import Step
from ..nets.net import Net

NonFiniteSource = tuple[Step, str]
"""A step, and which of its arrays is not finite."""


class Diverged(DemitasseError):
    """Training met an infinity or a NaN. The solver's state is then not worth saving."""


class AllDiverged(Diverged, SharedError):
    """A divergence that is raised on every rank."""


def diverged(what: str, iteration: int, culprit: NonFiniteSource | None) -> Diverged:
    step, array = culprit or (None, None)
    return Diverged(
        f"training diverged at iteration {iteration}: {what}",
        at=step.node.spec if step else None,
        found=array and f"an infinity or NaN in {array}",
        fix="lower base_lr, set clip_gradients, or check the input and its scale; earlier snapshots are sound",
    )


def in_arena(net: Net, arena: Array, what: str = "", *, backward: bool = False) -> NonFiniteSource | None:
    """Find the first layer, in the order of a pass, with an infinity or NaN in its parameters' part of an arena."""
    for step in net.graph.steps[:: -1 if backward else 1]:
        for blob in step.parameters:
            if not np.isfinite(blob.stored_in(arena)).all():
                return step, f'{what}"{blob.name}"'
    return None


def check_weights(net: Net, iteration: int, history: Sequence[Array] = ()) -> None:
    """Refuse weights or history that are not finite, as an update may make them from a finite gradient."""
    net.parameters.value_mirrors.pack()
    if culprit := in_arena(net, net.parameters.values):
        raise diverged("the weights are not finite", iteration, culprit)
    for arena in history:
        if culprit := in_arena(net, arena, "the history of "):
            raise diverged("the solver's history is not finite", iteration, culprit)
