"""Batch normalisation (Ioffe and Szegedy, 2015), without the learned part: a Scale layer adds that."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ...kernels.ir.expr import Expr, Operand, equal, load, sqrt, where
from ...kernels.ir.layout import Array, Dims, Shape, ceil_div
from ...kernels.ops.broadcasting import reduce, repeat
from ...kernels.ops.moves import reshape
from ...kernels.ops.pooling import sum_to
from ...kernels.plan.builder import Builder
from ..declarations import Attribute
from ..node import Arrays, Gradients, Lowered, Parameter
from ..registry import register
from .batch_statistics import BatchStatistics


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

    @property
    def uses_batch(self) -> bool:
        return self.training if self.use_global_stats is None else not self.use_global_stats

    @property
    def updates_statistics(self) -> bool:
        return self.uses_batch

    @property
    def lacks_statistics(self) -> bool:
        return not self.uses_batch and not self.blobs[2].data_mirror.read().any()

    def setup(self, bottoms: Sequence[Shape]) -> list[Parameter]:
        if self.uses_batch and not self.training:
            text = "use_global_stats: false makes test results depend on the batch, and testing change the statistics"
            self.warn(text, "batch_norm_param.use_global_stats")
        self.channels = prod(bottoms[0][1:2])
        sizes = {"mean": self.channels, "variance": self.channels, "weight": 1}
        return [Parameter(name, (size,), statistic=True) for name, size in sizes.items()]

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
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

    def lower(self, p: Builder, inputs: Sequence[Expr], bottoms: Sequence[Shape]) -> Lowered:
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

    def channel_affine(self, parameters: Sequence[Expr], x: Shape) -> tuple[Expr, Operand] | None:
        if self.uses_batch:
            return None
        mean, variance = _averages(*parameters)
        gain = 1 / sqrt(variance + self.eps)
        return gain, -mean * gain

    def _lower_runs(self, p: Builder, x: Expr, sums: Sequence[Expr], runs: int) -> Lowered:
        """A run's moments are stored for each of its images, so that formulas can broadcast them."""
        size, count = self.stats_batch_size, self.stats_batch_size * x.dims.pixels
        images, each, whole = Dims(*x.dims[:2]), (runs, size, self.channels), (runs, 1, self.channels)

        def average(terms: Expr) -> Expr:
            totals = reduce(p, sum_to(p, terms, images), each, whole)
            return load(p.store(reshape(p, repeat(p, totals, whole, each), images) * (1 / count)))

        mean = average(p.read_often(x))
        variance = average((x - mean) * (x - mean))
        decays = self.moving_average_fraction ** np.arange(runs)[::-1]
        shares = p.constant(decays.repeat(size) / size)
        terms: list[Operand] = [p.sum(mean * shares), p.sum(variance * shares) * _unbiased(count), float(decays.sum())]
        for total, term in zip(sums, terms, strict=True):
            p.write({total.data: total * self.moving_average_fraction**runs + term})
        gain = load(p.store(1 / sqrt(variance + self.eps)))
        y = (x - mean) * gain

        def backward(dys: Sequence[Expr]) -> list[Expr | None]:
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
