"""Keeping the ranks' copies of a net identical: each trains on its share of the batch, and all take the same step."""

from contextlib import nullcontext
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ...cluster import World
from ...cluster.allreduce import AllReduce, SharedArena, shared_copy
from ...cluster.mpi_world import MpiWorld
from ...common.errors import notice
from ...kernels.ir.layout import Array, ceil_div
from ...layers.normalization.batch_norm import BatchStatistics
from ...layers.python import Python
from ...nets.graph.parameter_blob import ALIGNMENT, ParameterBlob
from ...nets.net import Net
from ...proto import caffe_pb2 as pb
from .exchange import Exchange


class MpiExchange(Exchange):
    """The exchange of gradients over MPI. It may move the net's arenas, so it must be made before the net runs."""

    def __init__(self, world: World, net: Net, param: pb.SolverParameter, *, diffs_readable: bool) -> None:
        assert isinstance(world, MpiWorld)
        super().__init__(world, net)
        self._param = param
        net.clock.rank, net.clock.ranks = world.rank, world.ranks
        for feed in net.feeds.values():
            feed.rank, feed.ranks = world.rank, world.ranks
        for node in net.graph.nodes:
            if param.sync_bn and isinstance(node, BatchStatistics):
                node.sum_over_ranks = partial(_sum_unless_failed, world)
        # Only a Python layer can. With sync_bn, the others may be waiting for sums that a failed rank cannot give.
        self._backward_may_fail = not param.sync_bn and any(isinstance(node, Python) for node in net.graph.nodes)
        self._differing = np.zeros(0, int) if param.sync_bn else self.statistics

        self._values, gradients = _arenas(world, net, param.shared_memory)
        net.parameters.place(self._values.own.reshape(-1), gradients.own.reshape(-1))
        sharing = bool(gradients.neighbours)
        if param.compress != "none" and sharing and world.hosts == 1:
            notice("compress has no effect: the ranks share memory, so no gradients are sent")
        # Between hosts, gradients return during the backward pass, whereas new weights could only follow the update.
        sharded = {"on": None, "off": 0, "auto": int(sharing and not diffs_readable)}[param.shard_update]
        self._allreduce = AllReduce(world, gradients, self.updated, sharded=sharded, compress=param.compress != "none")
        self.counted = self._allreduce.summed
        if sharded != 0:
            self.updated = [span for span in self._allreduce.held if span.stop > span.start]
        # In float64, a statistic that is alike on all ranks keeps its value.
        self._statistics = np.zeros((self._differing.size, 1))
        self._statistics_allreduce = AllReduce(
            world,
            SharedArena(self._statistics, {}),
            [slice(0, self._differing.size)],
            first_tag=self._allreduce.next_tag,
        )
        self._statistics_averaged = False

    def share_weights(self) -> None:
        with self._net.parameters.updating():
            self.world.overwrite(self._net.parameters.values)

    def backward(self, *, accumulate: bool, last: bool) -> None:
        if last:  # The forward pass has completed them, so they can travel behind this one.
            self._take_statistics()
        with self.world.together() if self._backward_may_fail else nullcontext():
            try:
                self._net.run_backward(accumulate, self if last else None)
            except Exception:
                if last and self._backward_may_fail:
                    self.finish()  # The others are waiting for this rank's gradients, whatever those are worth.
                raise
        self._statistics_averaged = last

    def advance(self, offset: int) -> None:
        if self._param.layer_wise_reduce:
            self._statistics_allreduce.advance(0)
            self._allreduce.advance(ceil_div(offset, ALIGNMENT))

    def finish(self) -> None:
        self._statistics_allreduce.advance(0)
        self._allreduce.finish()
        self._statistics_allreduce.finish()

    def average_results(self, loss: float, skipped: set[ParameterBlob]) -> tuple[float, set[ParameterBlob]]:
        parameters = self._net.parameters
        blobs = parameters.blobs if self._net.branches else []
        with parameters.updating():
            if not self._statistics_averaged:
                self._take_statistics()
                self._statistics_allreduce.finish()
            parameters.values[self._differing], self._statistics_averaged = self._statistics[:, 0], False
        loss, *ran = self.world.mean([loss, *(blob not in skipped for blob in blobs)]).tolist()
        return loss, {blob for blob, share in zip(blobs, ran, strict=True) if not share}

    def complete(self, arena: Array) -> None:
        known = arena is self._net.parameters.values
        self._allreduce.complete(self._values if known else SharedArena(arena.reshape(-1, ALIGNMENT), {}))

    def _take_statistics(self) -> None:
        self._statistics[:, 0] = self._net.parameters.values[self._differing]


def _sum_unless_failed(world: World, values: ArrayLike) -> Array:
    """Sum batch norm's values over the ranks, unless one of them has left the pass with an error."""
    with world.together():
        pass
    return world.sum(values)


def _arenas(world: MpiWorld, net: Net, share: bool) -> list[SharedArena]:
    """Give the arenas of values and gradients: in shared memory, if the hosts have equally many ranks and allow it."""
    arenas = net.parameters.values, net.parameters.gradients
    private = [SharedArena(flat.reshape(-1, ALIGNMENT), {}) for flat in arenas]
    if not share or world.hosts == world.ranks or not net.parameters.blobs:
        return private
    if len(set(map(len, world.by_host))) > 1:
        notice("the hosts have different numbers of ranks, so gradients go by messages within a host too")
        return private
    shared = [copy for arena in private if (copy := shared_copy(world, arena.own)) is not None]
    if len(shared) < len(private):
        notice("the ranks on a host cannot share memory, so gradients go by messages there too")
        return private
    return shared
