"""Batch normalisation (Ioffe and Szegedy, 2015), without the learned part: a Scale layer adds that."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from ...kernels.builder import Builder, HostCall
from ...kernels.expr import Expr, Operand, double, equal, load, maximum, sqrt, where
from ...kernels.layout import Array, Layout, Shape
from ...kernels.tensor import DOUBLE, FLOAT, Tensor
from ..declarations import Attribute, Fusion
from ..node import Lowered, Node, Parameter
from ..registry import register


@register("BatchNorm")
class BatchNorm(Node):
    """y = (x - mean) / sqrt(variance + eps), for each channel of axis 1.

    Training takes both from the batch, and adds them to three decaying sums: of means, of unbiased variances, and
    of ones, which divides the other two. Testing uses those sums. `use_global_stats` overrides the choice.
    """

    fusion = Fusion.REDUCE
    use_global_stats = Attribute[bool | None]("batch_norm_param.use_global_stats", optional=True)
    moving_average_fraction = Attribute[float]("batch_norm_param.moving_average_fraction", at_least=0, at_most=1)
    eps = Attribute[float]("batch_norm_param.eps", at_least=0)
    sum_over_ranks: Callable[[Array], Array] | None = None
    """A solver sets this to make the batch that of all ranks."""

    @property
    def updates_statistics(self) -> bool:
        return self.training if self.use_global_stats is None else not self.use_global_stats

    def setup(self, bottoms: Sequence[Shape]) -> list[Parameter]:
        if self.updates_statistics and not self.training:
            text = "use_global_stats: false makes test results depend on the batch, and testing change the statistics"
            self.warn(text, "batch_norm_param.use_global_stats")
        self.channels = prod(bottoms[0][1:2])
        sizes = {"mean": self.channels, "variance": self.channels, "weight": 1}
        return [Parameter(name, Layout((size,)), statistic=True) for name, size in sizes.items()]

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        (x,) = bottoms
        if prod(x[1:2]) != self.channels:
            raise self.shape_error("the bottom no longer fits the statistics", 0, x, f"{self.channels} channels")
        return [x]

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        x, *sums = inputs
        mean, variance = self._moments(inputs)
        if self.updates_statistics:
            count = x.size // self.channels * self._ranks
            for total, term in zip(sums, (mean, variance * count / max(count - 1, 1), np.ones(1)), strict=True):
                total[...] = total * self.moving_average_fraction + term.ravel()
        y = (self._by_channel(x) - mean) / np.sqrt(variance + self.eps)
        return [y.astype(x.dtype).reshape(x.shape)]

    def backward(
        self, inputs: Sequence[Array], tops: Sequence[Array], top_diffs: Sequence[Array]
    ) -> list[Array | None]:
        x, y, dy = inputs[0], self._by_channel(tops[0]), self._by_channel(top_diffs[0])
        if self.updates_statistics:
            dy = dy - self._mean(dy) - y * self._mean(dy * y)
        dx = dy / np.sqrt(self._moments(inputs)[1] + self.eps)
        return [dx.astype(x.dtype).reshape(x.shape), None, None, None]

    def lower(self, p: Builder, inputs: Sequence[Expr], bottoms: Sequence[Shape]) -> Lowered:
        x, means, variances, weight = inputs
        count = x.dims.n * x.dims.pixels * self._ranks
        if self.updates_statistics:
            # Sums in float64 keep the variance exact even when the mean dwarfs the deviation.
            wide = double(p.settle(x))
            linear, squares = self._sums(p, [wide, wide * wide], DOUBLE)
            mean = linear / count
            variance = maximum(squares / count - mean * mean, 0)
            terms = (means, mean), (variances, variance * (count / max(count - 1, 1))), (weight, 1)
            for total, term in terms:
                p.write({total.data: total * self.moving_average_fraction + term})
        else:
            mean, variance = _averages(means, variances, weight)
        gain, mean = load(p.store(1 / sqrt(variance + self.eps))), load(p.store(mean))
        y = (x - mean) * gain

        def backward(dys: Sequence[Expr]) -> list[Expr | None]:
            (dy,) = dys
            if self.updates_statistics:
                plain, weighted = self._sums(p, [p.settle(dy), dy * y], FLOAT)
                dy = dy - plain * (1 / count) - y * (weighted * (1 / count))
            return [dy * gain, None, None, None]

        return Lowered([y], backward)

    def channel_affine(self, parameters: Sequence[Expr], x: Shape) -> tuple[Expr, Operand] | None:
        if self.updates_statistics:
            return None
        mean, variance = _averages(*parameters)
        gain = 1 / sqrt(variance + self.eps)
        return gain, -mean * gain

    def _moments(self, inputs: Sequence[Array]) -> tuple[Array, Array]:
        """The mean and variance to normalise by, as columns."""
        x, means, variances, weight = inputs
        if not self.updates_statistics:
            factor = 1 / weight[0] if weight[0] else 0
            return means[:, None] * factor, variances[:, None] * factor
        mean = self._mean(self._by_channel(x))
        return mean, self._mean(np.square(self._by_channel(x) - mean))

    @property
    def _ranks(self) -> int:
        return self.clock.ranks if self.sum_over_ranks else 1

    def _mean(self, x: Array) -> Array:
        """Of each channel, in float64: the mean may dwarf the deviation."""
        mean: Array = x.mean(axis=(0, 2), dtype=np.float64)[:, None]
        return self.sum_over_ranks(mean) / self._ranks if self.sum_over_ranks else mean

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

    def _by_channel(self, x: Array) -> Array:
        return x.reshape(prod(x.shape[:1]), self.channels, -1)


def _averages(means: Expr, variances: Expr, weight: Expr) -> tuple[Expr, Expr]:
    factor = where(equal(weight, 0), 0, 1 / weight)
    return means * factor, variances * factor
