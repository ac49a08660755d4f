"""Averaging a net's outputs over its data."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from ...cluster import World
from ...common.errors import DemitasseError, notice
from ...kernels.ir.layout import Array, ceil_div
from ...layers.data.hdf5_output import assign_files
from ...layers.python import Python
from ...layers.sources import DataLayer
from ...nets.inspect.check import UnknownShapeError, check_net
from ...nets.net import Net
from ...proto import caffe_pb2 as pb
from .detection import MeanPrecision, judged_outputs


def read_outputs(net: Net) -> dict[str, Array]:
    """Copies of the outputs of the last pass."""
    return {name: net.blobs[name].data_mirror.read() for name in net.outputs}


class Scorer:
    """Tests a net on its next `batches` batches or, by default, on each of its samples once.

    The ranks take the batches in turn, so a test reads the same samples however many ranks there are. The top of a
    DetectionEvaluate is scored by its mean average precision, as the solver's `settings` ask.
    """

    def __init__(
        self, world: World, net: Net, batches: int | None = None, settings: pb.SolverParameter | None = None
    ) -> None:
        self._world, self._net, self._from_start = world, net, batches is None
        self._settings = settings or pb.SolverParameter()
        self._judged = judged_outputs(net, self._settings)
        feeds = list(net.feeds.values())
        self.batches = batches or max((ceil_div(feed.size, feed.batch_size) for feed in feeds), default=1)
        self._exact = batches is None and self._can_sweep()
        self.samples = 0
        """The samples that the last `score` saw, on all ranks."""
        if not self._exact:
            _warn_of_coverage(net, self.batches)
        if batches is None and not feeds:
            notice("the test net's data has no known length, so a test is one batch; test_iter sets another number")
        assign_files(net.graph.nodes, world.rank, world.ranks)

    def score(
        self, stopping: Callable[[], bool] = lambda: False, each_batch: Callable[[], object] = lambda: None
    ) -> tuple[dict[str, Array], float] | None:
        """The mean of each output and of the weighted loss, or None if `stopping` came true on the way.

        Batches count by their size. An output whose shape varies gives the mean of all its values. `each_batch` is
        called after each pass that this rank makes.
        """
        net, world, passes = self._net, self._world, self._net.clock.passes
        samples, loss, outputs = 0, _Mean(), {name: _Mean() for name in net.outputs}
        precisions = {name: MeanPrecision(name, self._settings) for name in self._judged}
        try:
            with self._sweep() if self._exact else self._whole_batches() as weights:
                for turn, weight in enumerate(weights):
                    if world.any(stopping()):
                        return None
                    with world.together():
                        if weight:
                            net.clock.passes = passes + turn * world.ranks + world.rank
                            loss.add(np.array(net.run_forward()), weight)
                            samples += weight if self._exact else _batch_size(net)
                            for name, output in read_outputs(net).items():
                                outputs[name].add(output, weight)
                                if name in precisions:
                                    precisions[name].add(output, turn * world.ranks + world.rank)
                            each_batch()
        finally:  # The net is left as one process leaves it.
            net.clock.passes = passes + self.batches
        self.samples = int(world.sum(samples))
        scores = {name: mean.over(world) for name, mean in outputs.items()}
        for precision in precisions.values():
            scores |= precision.over(world)
        return scores, float(loss.over(world))

    @contextmanager
    def _sweep(self) -> Iterator[list[int]]:
        """Gives the size of this rank's batch at each turn."""
        with ExitStack() as stack:
            sweeps = [feed.sweep(self._world.rank, self._world.ranks) for feed in self._net.feeds.values()]
            yield min(map(stack.enter_context, sweeps))

    @contextmanager
    def _whole_batches(self) -> Iterator[list[int]]:
        """Gives whether this rank has a batch at each turn."""
        rank, ranks = self._world.rank, self._world.ranks
        starts = {feed: 0 if self._from_start else feed.position for feed in self._net.feeds.values()}
        try:
            for feed, start in starts.items():
                feed.position, feed.rank, feed.ranks = start, rank, ranks
            yield [first + rank < self.batches for first in range(0, self.batches, ranks)]
        finally:
            for feed, start in starts.items():
                feed.position, feed.rank, feed.ranks = start + self.batches * feed.batch_size, 0, 1

    def _can_sweep(self) -> bool:
        """Whether the data layers keep step with each other, and the net takes their smaller last batch."""
        world, walks = self._world, []
        for feed in self._net.feeds.values():
            if not feed.size:
                return False
            with feed.sweep(world.rank, world.ranks) as counts:
                walks.append((feed.batch_size, len(counts), counts[-1]))
        full, _, last = walks[0] if walks else (0, 0, 0)
        return not world.any(len(set(walks)) != 1 or (0 < last < full and not _takes(self._net, last)))


def _batch_size(net: Net) -> int:
    """The size of the last batch, as the first data layer has it, which may be written in Python."""
    for feed in net.feeds.values():
        return feed.batch_size
    sources = [step for step in net.graph.steps if not step.bottoms and step.tops]
    first = next((step for step in sources if isinstance(step.node, Python)), sources[0] if sources else None)
    return (*first.tops[0].shape, 1)[0] if first else 1


def _warn_of_coverage(net: Net, batches: int) -> None:
    for node in (node for node in net.graph.nodes if isinstance(node, DataLayer)):
        feed = net.feeds[node.feed_name]
        if node.type != "DummyData" and feed.size and (read := batches * feed.batch_size) % feed.size:
            effect = "it leaves some out" if read < feed.size else "some count more often than others"
            node.warn(f"a test reads {read} samples ({batches} x {feed.batch_size}) of {feed.size}, so {effect}")


def _takes(net: Net, batch_size: int) -> bool:
    """Whether the net's shapes work out with another size of batch. A Reshape layer, say, may insist on its own."""
    steps = [step for step in net.graph.steps if not step.inserted]
    spec = pb.NetParameter(layer=[step.node.spec for step in steps])
    spec.state.phase = pb.TRAIN if net.phase == pb.TRAIN else pb.TEST
    for layer in spec.layer:
        del layer.include[:], layer.exclude[:]
    fed = [top for step in steps if isinstance(step.node, DataLayer) for top in step.tops]
    try:
        check_net(spec, {top.name: (batch_size, *top.shape[1:]) for top in fed})
    except DemitasseError as error:
        return isinstance(error, UnknownShapeError)  # Python layers reshape at every pass.
    return True


@dataclass
class _Mean:
    """A running weighted mean of arrays, whose shapes may vary."""

    total: Array | None = None
    weight: float = 0.0
    pooled: bool = False
    """Shapes have differed, so `total` is that of all values."""

    def add(self, array: Array, weight: float) -> None:
        if self.total is None:
            self.total = np.zeros(array.shape)
        if self.pooled or self.total.shape != array.shape:
            self._pool()
            array, weight = array.mean(dtype=np.float64) if array.size else np.zeros(()), weight * array.size
        self.total += array.astype(np.float64) * weight
        self.weight += weight

    def over(self, world: World) -> Array:
        """The mean of what all ranks have added."""
        kinds = set(world.gather(None if self.total is None else (self.pooled, self.total.shape))) - {None}
        pooled, shape = next(filter(None, kinds)) if len(kinds) == 1 else (True, ())
        if self.total is None:
            self.total = np.zeros(shape)
        if pooled:
            self._pool()
        return world.sum(self.total) / max(float(world.sum(self.weight)), 1)

    def _pool(self) -> None:
        if not self.pooled and self.total is not None:
            self.total, self.weight, self.pooled = np.array(self.total.sum()), self.weight * self.total.size, True
