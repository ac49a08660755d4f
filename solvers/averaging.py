"""An exponential moving average of the weights (Polyak averaging), with batch-norm statistics of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from ..common.errors import DemitasseError
from ..kernels.ir.layout import Array, aligned_zeros
from ..kernels.plan.builder import Builder
from ..kernels.plan.program import Pass
from ..layers.normalization.batch_norm import BatchNorm
from ..nets.net import Net
from ..proto import caffe_pb2 as pb
from .distributed.exchange import Exchange
from .snapshots.positions import RewindPoint
from .update import as_pieces, compile_spans, load_pieces

_FADED = 2.0**-20
"""A factor on BatchNorm's three sums. New batches then outweigh them, but a layer that sees none keeps its moments."""


class WeightAverage:
    """Follows a net's weights if `average_decay` is set. Every rank holds all of the average."""

    def __init__(self, net: Net, param: pb.SolverParameter, exchange: Exchange) -> None:
        self._net, self._param, self._exchange = net, param, exchange
        self._arena = aligned_zeros(net.parameters.values.size if param.average_decay else 0)
        self._share = np.zeros(1, np.float32)
        self._begun = self._in_use = False

    @property
    def arenas(self) -> list[Array]:
        """The average, laid out like the weights, if there is one yet."""
        return [self._arena] if self._begun else []

    def resume(self, arenas: list[Array]) -> None:
        """Take over a snapshot's `arenas`. Without any, the average begins at the next update."""
        self._begun = bool(arenas and self._arena.size)
        self._arena[:] = arenas[0] if self._begun else 0

    def update(self, iteration: int) -> None:
        """Take in the weights that this iteration has left. Early ones are soon forgotten, since they are poor."""
        if not self._arena.size:
            return
        self._share[0] = 1 - min(self._param.average_decay, (1 + iteration) / (10 + iteration)) * self._begun
        self._begun = True
        if self._net.engine_name == "kernels":
            self._kernels()
        else:
            self._arena += (self._net.parameters.values - self._arena) * self._share

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Put the average in the place of the weights for a while. Every rank must do so."""
        if not self._begun or self._in_use:
            yield
            return
        parameters = self._net.parameters
        parameters.value_mirrors.pack()
        trained = parameters.values.copy()
        try:
            self._in_use = True
            with parameters.updating():
                parameters.values[:] = self._arena
            self._measure_statistics()
            yield
        finally:
            with parameters.updating():
                parameters.values[:] = trained
            self._in_use = False

    def check_not_in_use(self) -> None:
        if self._in_use:
            fix = "do it after the block of solver.averaged()"
            raise DemitasseError("cannot train, snapshot or restore while the net holds the average", fix=fix)

    def _measure_statistics(self) -> None:
        """Gather batch norm's statistics on the next training batches, which are then put back.

        The average of the statistics would not do: averaged weights are shorter than those that they come from.
        """
        net, exchange = self._net, self._exchange
        if not (exchange.statistics.size and self._param.average_batches and net.feeds) or net.inputs:
            return
        start = RewindPoint(net)
        gathering = [step for step in net.graph.steps if isinstance(step.node, BatchNorm) and step.node.uses_batch]
        with net.parameters.updating():
            for blob in {blob for step in gathering for blob in step.parameters}:
                blob.values *= _FADED
        try:
            for _ in range(self._param.average_batches):
                exchange.forward()
            exchange.average_results(0, set())
        finally:
            start.rewind()

    @cached_property
    def _kernels(self) -> Pass:
        average, weights = as_pieces(self._arena), as_pieces(self._net.parameters.values)

        def add(p: Builder, span: slice, _: int) -> None:
            old = load_pieces(average[span])
            p.write({old.data: old + (load_pieces(weights[span]) - old) * p.constant(self._share)})

        return compile_spans([slice(0, len(average))], add)
