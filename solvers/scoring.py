"""Averaging a net's outputs over its data."""

from collections.abc import Callable

import numpy as np

from ..cluster import World
from ..kernels.layout import Array, ceil_div
from ..nets.net import Net
from ..proto import DemitasseError


def read_outputs(net: Net) -> dict[str, Array]:
    """Copies of the outputs of the last pass."""
    return {name: net.blobs[name].data_mirror.read() for name in net.outputs}


class Scorer:
    """Tests a net on its next `batches` batches, or by default on enough to cover its data, from the start.

    The ranks take the batches in turn, so a test reads the same batches however many ranks there are.
    """

    def __init__(self, world: World, net: Net, batches: int | None = None) -> None:
        self._world, self._net, self._whole = world, net, batches is None
        self.batches = batches or max((ceil_div(feed.size, feed.batch_size) for feed in net.feeds.values()), default=1)
        for name, feed in net.feeds.items():
            read = self.batches * feed.batch_size
            if read < feed.size or read % feed.size:
                effect = "it leaves some out" if read < feed.size else "some count more often than others"
                net.layer_dict[name].warn(
                    f"a test reads {read} samples ({self.batches} x {feed.batch_size}) of {feed.size}, so {effect}"
                )

    def score(self, stopping: Callable[[], bool] = lambda: False) -> tuple[dict[str, Array], float] | None:
        """The mean of each output and of the weighted loss, or None if `stopping` came true on the way."""
        net, world = self._net, self._world
        starts = {feed: 0 if self._whole else feed.position for feed in net.feeds.values()}
        passes, loss = net.clock.passes, 0.0
        sums: dict[str, Array] = {}
        try:
            for feed, start in starts.items():
                feed.position, feed.rank, feed.ranks = start, world.rank, world.ranks
            for first in range(0, self.batches, world.ranks):
                if world.any(stopping()):
                    return None
                with world.together():
                    if first + world.rank < self.batches:
                        net.clock.passes = passes + first + world.rank
                        loss += net.run_forward()
                        _add(sums, read_outputs(net))
        finally:  # The net is left as one process leaves it.
            net.clock.passes = passes + self.batches
            for feed, start in starts.items():
                feed.position, feed.rank, feed.ranks = start + self.batches * feed.batch_size, 0, 1
        shapes = world.broadcast({name: total.shape for name, total in sums.items()})
        totals = {name: np.zeros(shape) for name, shape in shapes.items()}
        with world.together():
            _add(totals, sums)
        means = {name: world.sum(total) / self.batches for name, total in totals.items()}
        return means, float(world.sum(loss)) / self.batches


def _add(sums: dict[str, Array], outputs: dict[str, Array]) -> None:
    for name, output in outputs.items():
        total = sums.setdefault(name, np.zeros(output.shape))
        if total.shape != output.shape:
            cause = f'cannot average the output "{name}", whose shape changes from batch to batch'
            raise DemitasseError(cause, found=f"{total.shape}, then {output.shape}")
        total += output
