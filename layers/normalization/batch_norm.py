"""Batch normalisation (Ioffe and Szegedy, 2015): BatchNorm, whose learned part is a Scale, and its base."""

from collections.abc import Callable, Iterable
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from ...common.errors import locate, notice
from ...kernels.ir.axis_map import AxisMap
from ...kernels.ir.expr import Expr, Operand, broadcast, double, equal, load, maximum, sqrt, where
from ...kernels.ir.layout import Array, Shape, ceil_div
from ...kernels.ir.tensor import DOUBLE, FLOAT, Tensor
from ...kernels.ops.broadcasting import reduce, repeat
from ...kernels.ops.pooling import sum_to
from ...kernels.ops.views import View
from ...kernels.plan.builder import Builder, HostCall
from ..node import Arrays, Attribute, Exprs, Fusion, Gradients, Lowered, Node, Parameter, Shapes, register


class BatchStatistics(Node):
    """The base of BatchNorm and BN. In NumPy, x is (N, channels, the rest), and moments are float64 columns."""

    fusion = Fusion.REDUCE
    channels: int
    uses_batch: bool
    """Whether the moments are those of the batch."""
    sum_over_ranks: Callable[[Array], Array] | None = None
    """A solver sets this to make the batch that of all ranks."""

    @property
    def lacks_statistics(self) -> bool:
        """Whether the layer would now standardise by stored moments that nothing has gathered."""
        stores_moments = len(self.blobs) > 2  # The last blob is then zero until a batch has been seen.
        return stores_moments and not self.uses_batch and not self.blobs[-1].data_mirror.read().any()

    def reshape(self, bottoms: Shapes) -> list[Shape]:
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
        """The number of a channel's values in the batch, of which this rank has `own`."""
        return own * self.clock.ranks if self.sum_over_ranks else own

    def _mean(self, x: Array) -> Array:
        """The mean of each channel, in float64: it may dwarf the deviation."""
        mean: Array = x.sum(axis=(0, 2), dtype=np.float64)[:, None] / max(x.size // self.channels, 1)
        return self.sum_over_ranks(mean) / self.clock.ranks if self.sum_over_ranks else mean

    def _sums(self, p: Builder, terms: Exprs, dtype: DTypeLike) -> list[Expr]:
        """Each channel's sums over the batch. Those over all ranks are new tensors: Scale reuses this rank's own."""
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


@register("BatchNorm")
class BatchNorm(BatchStatistics):
    """y = (x - mean) / sqrt(variance + eps), for each channel of axis 1.

    Training takes both from the batch, and adds them to three decaying sums: of means, of unbiased variances, and
    of ones, which divides the other two. Testing uses those sums. `use_global_stats` overrides the choice.

    With `stats_batch_size`, as in Intel Caffe, each run of that many samples counts as a batch of its own.
    """

    use_global_stats = Attribute[bool | None]("batch_norm_param.use_global_stats", optional=True)
    moving_average_fraction = Attribute[float]("batch_norm_param.moving_average_fraction", at_least=0, at_most=1)
    eps = Attribute[float]("batch_norm_param.eps", at_least=0)
    stats_batch_size = Attribute[int]("batch_norm_param.stats_batch_size")

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        self.uses_batch = self.training if self.use_global_stats is None else not self.use_global_stats
        self.updates_statistics = self.uses_batch
        if self.uses_batch and not self.training:
            text = "use_global_stats: false makes test results depend on the batch, and testing change the statistics"
            self.warn(text, "batch_norm_param.use_global_stats")
        self.channels = prod(bottoms[0][1:2])
        sizes = {"mean": self.channels, "variance": self.channels, "weight": 1}
        return [Parameter(name, (size,), statistic=True) for name, size in sizes.items()]

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        if self._runs(bottoms[0]) > 1 and bottoms[0][0] % self.stats_batch_size:
            expected = f"a batch that is a multiple of {self.stats_batch_size}"
            raise self.shape_error("stats_batch_size does not divide the batch", 0, bottoms[0], expected)
        return super().reshape(bottoms)

    def forward(self, inputs: Arrays) -> list[Array]:
        x, *sums = inputs
        parts = []
        for part in self._split(x):
            mean, variance = self._moments(part, *sums)
            if self.uses_batch:
                count = self._count(part.size // self.channels)
                for total, term in zip(sums, (mean, variance * _unbiased(count), np.ones(1)), strict=True):
                    total[...] = total * self.moving_average_fraction + term.ravel()
            parts.append((part - mean) / np.sqrt(variance + self.eps))
        return [np.concatenate(parts, dtype=x.dtype).reshape(x.shape)]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        x, *sums = inputs
        parts = [
            self._through_moments(dy, y) / np.sqrt(self._moments(part, *sums)[1] + self.eps)
            for part, y, dy in zip(*map(self._split, (x, tops[0], top_diffs[0])), strict=True)
        ]
        return [np.concatenate(parts, dtype=x.dtype).reshape(x.shape), None, None, None]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        x, *sums = inputs
        if (runs := self._runs(bottoms[0])) > 1:
            return self._lower_runs(p, x, sums, runs)
        if self.uses_batch:
            mean, variance = self._lower_batch_moments(p, x)
            terms: list[Operand] = [mean, variance * _unbiased(self._count(x.dims.n * x.dims.pixels)), 1]
            for total, term in zip(sums, terms, strict=True):
                p.write({total.data: total * self.moving_average_fraction + term})
        else:
            mean, variance = _averages(*sums)
        gain, mean = load(p.store(1 / sqrt(variance + self.eps))), load(p.store(mean))
        y = (x - mean) * gain
        return Lowered([y], lambda dys: [self._lower_through_moments(p, dys[0], y) * gain, None, None, None])

    def channel_affine(self, parameters: Exprs, x: Shape) -> tuple[Expr, Operand] | None:
        if self.uses_batch:
            return None
        mean, variance = _averages(*parameters)
        gain = 1 / sqrt(variance + self.eps)
        return gain, -mean * gain

    def _lower_runs(self, p: Builder, x: Expr, sums: Exprs, runs: int) -> Lowered:
        """Lower a batch in runs of `stats_batch_size`. Moments are stored for each image, so that they broadcast."""
        size, count = self.stats_batch_size, self.stats_batch_size * x.dims.pixels
        images, each = AxisMap.standard(x.dims[:2]), AxisMap.standard((runs, size, self.channels))

        def average(terms: Expr) -> Expr:
            totals = reduce(p, View(sum_to(p, terms, images.dims), images).to(p, each), (runs, 1, self.channels))
            spread = View(broadcast(repeat(p, totals, each), each.dims), each)
            return load(p.store(spread.to(p, images).values * (1 / count)))

        mean = average(p.read_often(x))
        variance = average((x - mean) * (x - mean))
        decays = self.moving_average_fraction ** np.arange(runs)[::-1]
        shares = p.constant(decays.repeat(size) / size)
        terms: list[Operand] = [p.sum(mean * shares), p.sum(variance * shares) * _unbiased(count), float(decays.sum())]
        for total, term in zip(sums, terms, strict=True):
            p.write({total.data: total * self.moving_average_fraction**runs + term})
        gain = load(p.store(1 / sqrt(variance + self.eps)))
        y = (x - mean) * gain

        def backward(dys: Exprs) -> list[Expr | None]:
            dy = p.read_often(dys[0])
            return [(dy - average(dy) - y * average(dy * y)) * gain, None, None, None]

        return Lowered([y], backward)

    def _runs(self, x: Shape) -> int:
        """Into how many parts the batch falls, each with moments of its own."""
        if not (self.uses_batch and 0 < self.stats_batch_size < prod(x[:1])):
            return 1
        if self.sum_over_ranks:
            field = "batch_norm_param.stats_batch_size"
            raise self.error("stats_batch_size splits the batch, which sync_bn joins", field, fix="remove one of them")
        return ceil_div(x[0], self.stats_batch_size)

    def _split(self, x: Array) -> list[Array]:
        return np.split(self._by_channel(x), self._runs(x.shape))

    def _moments(self, x: Array, *sums: Array) -> tuple[Array, Array]:
        """The mean and variance to normalise by, as columns."""
        if self.uses_batch:
            return self._batch_moments(x)
        means, variances, weight = sums
        factor = 1 / weight[0] if weight[0] else 0
        return means[:, None] * factor, variances[:, None] * factor


def _unbiased(count: int) -> float:
    return count / max(count - 1, 1)


def _averages(means: Expr, variances: Expr, weight: Expr) -> tuple[Expr, Expr]:
    factor = where(equal(weight, 0), 0, 1 / weight)
    return means * factor, variances * factor
