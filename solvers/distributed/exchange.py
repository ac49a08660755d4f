"""The points in a training step where ranks exchange values, in the form that a single process needs."""

import math

import numpy as np

from ...cluster import World
from ...kernels.ir.layout import Array
from ...nets.graph.parameter_blob import ALIGNMENT, ParameterBlob
from ...nets.net import Net


class Exchange:
    """The exchange of gradients between ranks, for a single process. Spans count in pieces of ALIGNMENT floats."""

    def __init__(self, world: World, net: Net) -> None:
        self.world, self._net = world, net
        self.updated = learning_spans(net)
        """The spans that this rank updates."""
        self.counted = self.updated
        """The updated spans that this rank counts towards norms. Each piece is in one rank's."""
        self.statistics = _statistics(net)
        """Where in the arena are the floats that a forward pass changes."""

    def share_weights(self) -> None:
        """Give every rank the weights of rank 0."""

    def forward(self) -> float:
        """Run the forward pass. If it fails on any rank, it raises on all, while they can still take a snapshot."""
        with self.world.together():
            return self._net.run_forward()

    def backward(self, *, accumulate: bool, last: bool) -> None:
        """Run the backward pass. The `last` of an iteration leaves the ranks' mean gradient in the `updated` spans."""
        self._net.run_backward(accumulate)

    def finish(self) -> None:
        """Average the gradients that have not yet left for the other ranks."""

    def average_results(self, loss: float, skipped: set[ParameterBlob]) -> tuple[float, set[ParameterBlob]]:
        """Average the batch-norm statistics over the ranks. Give their mean loss, and the blobs that all skipped."""
        return loss, skipped

    def complete(self, arena: Array) -> None:
        """Bring an arena up to date from the `updated` spans of all ranks."""


def _statistics(net: Net) -> Array:
    steps = (step for step in net.graph.steps if step.node.updates_statistics)
    blobs = dict.fromkeys(blob for step in steps for blob in step.parameters if blob.statistic)
    places = [blob.offset + np.arange(math.prod(blob.layout.stored)) for blob in blobs]
    return np.concatenate([np.zeros(0, int), *places])


def learning_spans(net: Net) -> list[slice]:
    """The runs of pieces that learn or get gradients. Short gaps, such as statistics, cost less to cover."""
    wanted = {blob for step in net.graph.steps for blob in step.learning}
    blobs = net.parameters.blobs
    learning = [bool(blob.lr_mult) or blob in wanted for blob in blobs]
    pieces = np.flatnonzero(np.repeat(learning, np.array([blob.size // ALIGNMENT for blob in blobs], int)))
    runs = np.split(pieces, np.flatnonzero(np.diff(pieces) > 64) + 1)
    return [slice(int(run[0]), int(run[-1]) + 1) for run in runs if run.size]
