"""The base of layers that standardise each channel by the moments of a batch, or by stored ones."""

from collections.abc import Callable, Iterable, Sequence
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from ...common.errors import locate, notice
from ...kernels.ir.expr import Expr, double, load, maximum
from ...kernels.ir.layout import Array, Shape
from ...kernels.ir.tensor import DOUBLE, FLOAT, Tensor
from ...kernels.plan.builder import Builder, HostCall
from ..declarations import Fusion
from ..node import Node


class BatchStatistics(Node):
    """In NumPy, x is (N, channels, the rest), and what belongs to a channel is a column of float64."""

    fusion = Fusion.REDUCE
    channels: int
    sum_over_ranks: Callable[[Array], Array] | None = None
    """A solver sets this to make the batch that of all ranks."""

    @property
    def uses_batch(self) -> bool:
        """Whether the moments are those of the batch."""
        raise NotImplementedError

    @property
    def lacks_statistics(self) -> bool:
        """Whether the layer would now standardise by stored moments that nothing has gathered."""
        raise NotImplementedError

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        (x,) = bottoms
        if prod(x[1:2]) != self.channels:
            raise self.shape_error("the bottom no longer fits the statistics", 0, x, f"{self.channels} channels")
        return [x]

    def _by_channel(self, x: Array) -> Array:
        return x.reshape(prod(x.shape[:1]), self.channels, prod(x.shape[2:]))

    def _batch_moments(self, x: Array) -> tuple[Array, Array]:
        """The mean and the biased variance."""
        mean = self._mean(self._by_channel(x))
        return mean, self._mean(np.square(self._by_channel(x) - mean))

    def _through_moments(self, dy: Array, y: Array) -> Array:
        """The gradient of a standardised `y`, less what the batch's moments take back."""
        return dy - self._mean(dy) - y * self._mean(dy * y) if self.uses_batch else dy

    def _lower_batch_moments(self, p: Builder, x: Expr) -> tuple[Expr, Expr]:
        # Sums in float64 keep the variance exact even when the mean dwarfs the deviation.
        wide, count = double(p.read_often(x)), self._count(x.dims.n * x.dims.pixels)
        linear, squares = self._sums(p, [wide, wide * wide], DOUBLE)
        mean = linear / count
        return mean, maximum(squares / count - mean * mean, 0)

    def _lower_through_moments(self, p: Builder, dy: Expr, y: Expr) -> Expr:
        if not self.uses_batch:
            return dy
        count = self._count(y.dims.n * y.dims.pixels)
        plain, weighted = self._sums(p, [p.read_often(dy), dy * y], FLOAT)
        return dy - plain * (1 / count) - y * (weighted * (1 / count))

    def _count(self, own: int) -> int:
        """Values of a channel in the batch, of which this rank has `own`."""
        return own * self.clock.ranks if self.sum_over_ranks else own

    def _mean(self, x: Array) -> Array:
        """Of each channel, in float64: the mean may dwarf the deviation."""
        mean: Array = x.sum(axis=(0, 2), dtype=np.float64)[:, None] / max(x.size // self.channels, 1)
        return self.sum_over_ranks(mean) / self.clock.ranks if self.sum_over_ranks else mean

    def _sums(self, p: Builder, terms: Sequence[Expr], dtype: DTypeLike) -> list[Expr]:
        """Of each channel, over the batch. Those of all ranks are new tensors, since Scale reuses this rank's own."""
        sums, add_up = [p.sum(term) for term in terms], self.sum_over_ranks
        if add_up is None:
            return sums
        own = [p.store(each, np.dtype(dtype)) for each in sums]
        totals = [Tensor(tensor.dims, tensor.dtype, tensor.plain) for tensor in own]

        def exchange() -> None:
            for tensor, total in zip(totals, add_up(np.stack([each.buffer for each in own])), strict=True):
                tensor.buffer[...] = total

        p.add(HostCall("sum over ranks", exchange, own, totals))
        return [load(tensor) for tensor in totals]


def warn_of_missing_statistics(layers: Iterable[Node]) -> None:
    """Name, in one line, the layers that are about to divide by the root of eps alone."""
    empty = [node for node in layers if isinstance(node, BatchStatistics) and node.lacks_statistics]
    if not empty:
        return
    others = ", ".join(f'"{node.name}"' for node in empty[1:4]) + (f" and {len(empty) - 4} more" if empty[4:] else "")
    text = "normalises by stored statistics, but has none: load weights, or train without use_global_stats: true"
    notice(locate(text + (f" (likewise {others})" if others else ""), at=empty[0].spec))
