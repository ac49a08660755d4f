"""The points in a step where ranks exchange something, as one process passes them."""

import numpy as np

from ..cluster import World
from ..kernels.layout import Array
from ..nets.net import Net
from ..nets.parameters import ALIGNMENT
from ..proto import caffe_pb2 as pb


class Exchange:
    """Spans count in pieces of ALIGNMENT floats."""

    def __init__(self, world: World, net: Net) -> None:
        self.world, self._net = world, net
        self.updated = learning_spans(net)
        """The spans that this rank updates."""
        self.counted = self.updated
        """Those of them that it counts towards norms. Each piece is in one rank's."""

    def share_weights(self) -> None:
        """Give every rank the weights of rank 0."""

    def await_data(self) -> None:
        """If any rank cannot read its next batch, raise on all, while they can still take a snapshot."""

    def backward(self, *, accumulate: bool, last: bool) -> None:
        """Run the backward pass. The `last` of an iteration leaves the ranks' mean gradient in the `updated` spans."""
        self._net.run_backward(accumulate)

    def settle(self, loss: float) -> float:
        """Average the batch-norm statistics and the loss over the ranks."""
        return loss

    def complete(self, arena: Array) -> None:
        """Bring an arena up to date from the `updated` spans of all ranks."""


def exchange_for(world: World, net: Net, param: pb.SolverParameter, *, diffs_readable: bool) -> Exchange:
    if world.ranks == 1:
        return Exchange(world, net)
    from .mpi_exchange import MpiExchange

    return MpiExchange(world, net, param, diffs_readable=diffs_readable)


def learning_spans(net: Net) -> list[slice]:
    """The runs of pieces that learn or get gradients. Short gaps, such as statistics, cost less to cover."""
    inputs = ((step.parameters, step.wanted[len(step.bottoms) :]) for step in net.graph.steps)
    wanted = {blob for blobs, flags in inputs for blob, flag in zip(blobs, flags, strict=True) if flag}
    blobs = net.parameters.blobs
    learning = [bool(blob.lr_mult) or blob in wanted for blob in blobs]
    pieces = np.flatnonzero(np.repeat(learning, np.array([blob.size // ALIGNMENT for blob in blobs], int)))
    runs = np.split(pieces, np.flatnonzero(np.diff(pieces) > 64) + 1)
    return [slice(int(run[0]), int(run[-1]) + 1) for run in runs if run.size]
