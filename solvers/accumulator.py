"""The forward and backward passes of one iteration, which leave the gradient for its update."""

import math

import numpy as np

from ..nets.engine.trace import first_non_finite
from ..nets.graph.parameter_blob import ParameterBlob
from ..nets.net import Net
from ..proto import caffe_pb2 as pb
from .distributed.exchange import Exchange
from .divergence import AllDiverged, Diverged, NonFiniteSource, diverged, in_arena
from .snapshots.positions import RewindPoint


class GradientAccumulator:
    """Runs the passes of an iteration, and finds the layer at fault when they give an infinity or NaN."""

    def __init__(self, net: Net, param: pb.SolverParameter, exchange: Exchange) -> None:
        self._net, self._param, self._exchange = net, param, exchange

    def run(self, iteration: int) -> tuple[float, set[ParameterBlob]]:
        """Sum the gradients of `iter_size` batches. Gives their mean loss, and the parameters that no rank used."""
        net, count = self._net, self._param.iter_size
        total, skipped = 0.0, set[ParameterBlob]()
        for index in range(count):
            loss = self._exchange.forward()
            if not math.isfinite(loss):
                raise diverged(f"the loss is {loss}", iteration, first_non_finite(net.partition, backward=False))
            self._exchange.backward(accumulate=index > 0, last=index == count - 1)
            total += loss
            skipped = skipped.intersection(net.skipped_parameters()) if index else set(net.skipped_parameters())
        loss, skipped = self._exchange.average_results(total / count, skipped)
        return float(np.float32(loss)), skipped  # As a snapshot would store it.

    def adopt(self) -> set[ParameterBlob]:
        """Take the gradients that a script's own passes have left, and give the parameters that those skipped."""
        with self._net.parameters.updating():
            skipped = {blob for blob in self._net.skipped_parameters() if not blob.gradients.any()}
            self._exchange.finish()
        return self._exchange.average_results(0, skipped)[1]

    def diagnose(self, iteration: int, start: RewindPoint | None) -> Diverged:
        """The error for a gradient that is not finite, after the passes from `start`. Every rank must call this."""
        net, world = self._net, self._exchange.world
        stored = in_arena(net, net.parameters.gradients, "the gradient of ", backward=True)
        culprits = self._replay(start) if start else None, stored
        errors = [culprit and diverged("the gradient is not finite", iteration, culprit) for culprit in culprits]
        if world.ranks == 1:
            return next(filter(None, errors))
        # The exchange has spread the value to all ranks, but only the replay on one of them may have met it.
        texts = [text for error in errors for text in world.gather(f"rank {world.rank}: {error}" if error else "")]
        return AllDiverged(next(filter(None, texts)))

    def _replay(self, start: RewindPoint) -> NonFiniteSource | None:
        last, first = first_non_finite(self._net.partition, backward=True), None
        start.rewind()
        for _ in range(self._param.iter_size - 1):  # All of them on every rank, since a pass may involve all.
            self._net.run_forward()
            first = first or first_non_finite(self._net.partition, backward=True)
        return first or last
