"""Averaging a net's outputs over its data."""

from collections.abc import Callable

import numpy as np

from ..kernels.layout import Array, ceil_div
from ..nets.net import Net
from ..proto import DemitasseError


def read_outputs(net: Net) -> dict[str, Array]:
    """Copies of the outputs of the last pass."""
    return {name: net.blobs[name].data_mirror.read() for name in net.outputs}


class Scorer:
    """Tests a net on its next `batches` batches, or by default on enough to cover its data, from the start."""

    def __init__(self, net: Net, batches: int | None = None) -> None:
        self._net, self._whole = net, batches is None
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
        if self._whole:
            for feed in self._net.feeds.values():
                feed.position = 0
        sums: dict[str, Array] = {}
        loss = 0.0
        for _ in range(self.batches):
            if stopping():
                return None
            loss += self._net.run_forward()
            for name, output in read_outputs(self._net).items():
                total = sums.setdefault(name, np.zeros(output.shape))
                if total.shape != output.shape:
                    cause = f'cannot average the output "{name}", whose shape changes from batch to batch'
                    raise DemitasseError(cause, found=f"{total.shape}, then {output.shape}")
                total += output
        return {name: total / self.batches for name, total in sums.items()}, loss / self.batches
