"""MVN and Normalize, which normalise each sample by sums over its own channels, its own pixels, or both."""

from collections.abc import Callable
from math import prod
from typing import TypeVar

import numpy as np

from ...kernels.ir.expr import Expr
from ...kernels.ir.layout import Array, Dims, Shape
from ...kernels.ops.pooling import sum_to
from ...kernels.plan.builder import Builder
from ...proto import caffe_pb2 as pb
from ..node import Arrays, Attribute, Exprs, Fusion, Gradients, Lowered, Node, Parameter, Shapes, register

X = TypeVar("X", Array, Expr)
"""The mathematics is stated once, for arrays and for formulas."""

_TINY = 1e-30
"""Turns 0 / 0 into 0."""


@register("MVN")
class MVN(Node):
    """y = (x - mean) / (deviation + eps), over each channel of each sample, or with `across_channels` over each sample.

    Without `normalize_variance` only the mean is taken away. As in Caffe, the top has at least four axes. The
    gradient is exact, where Caffe's treats eps as negligible.
    """

    fusion = Fusion.REDUCE
    normalize_variance = Attribute[bool]("mvn_param.normalize_variance")
    across_channels = Attribute[bool]("mvn_param.across_channels")
    eps = Attribute[float]("mvn_param.eps", at_least=0)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,) = bottoms
        return [x if self.spec.top == self.spec.bottom else x + (1,) * (4 - len(x))]

    def forward(self, inputs: Arrays) -> list[Array]:
        (x,) = inputs
        return [self._normalized(_images(x), self._mean)[0].reshape(self.reshape([x.shape])[0])]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        _, gradient = self._normalized(_images(inputs[0]), self._mean)
        return [gradient(_images(top_diffs[0])).reshape(inputs[0].shape)]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        def mean(x: Expr) -> Expr:
            means = Dims(x.dims.n, 1 if self.across_channels else x.dims.c)
            return sum_to(p, x, means) * (prod(means) / prod(x.dims))

        y, gradient = self._normalized(p.read_often(inputs[0]), mean)
        return Lowered([y], lambda dys: [gradient(p.read_often(dys[0]))])

    def _normalized(self, x: X, mean: Callable[[X], X]) -> tuple[X, Callable[[X], X]]:
        centred = x - mean(x)
        if not self.normalize_variance:
            return centred, lambda dy: dy - mean(dy)
        deviation = mean(centred * centred) ** 0.5
        gain = 1 / (deviation + self.eps)
        y = centred * gain
        return y, lambda dy: (dy - mean(dy) - centred * (mean(dy * y) / (deviation + _TINY))) * gain

    def _mean(self, x: Array) -> Array:
        return np.asarray(x.mean((1, 2) if self.across_channels else 2, np.float64, keepdims=True), x.dtype)


@register("Normalize")
class Normalize(Node):
    """y = scale * x / sqrt(sum of x² + eps), from the SSD fork.

    The sum is over the channels of each pixel, or with `across_spatial` over the whole sample. The scale is learned,
    from 1: a single one if `channel_shared`, and otherwise one for each channel. Without `scale_term` there is none.
    """

    fusion = Fusion.REDUCE
    across_spatial = Attribute[bool]("norm_param.across_spatial")
    channel_shared = Attribute[bool]("norm_param.channel_shared")
    scale_filler = Attribute[pb.FillerParameter | None]("norm_param.scale_filler", optional=True)
    scale_term = Attribute[bool]("norm_param.scale_term")
    eps = Attribute[float]("norm_param.eps", at_least=0)

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        self.scale_shape = () if self.channel_shared else bottoms[0][1:2]
        return [Parameter("scale", self.scale_shape, self.scale_filler or {"value": 1})] * self.scale_term

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,) = bottoms
        if len(x) < 2:
            raise self.shape_error("Normalize needs channels", 0, x, "(N, C, …)")
        if self.scale_shape not in ((), x[1:2]):
            raise self.shape_error("the bottom no longer fits the scale", 0, x, f"{self.scale_shape[0]} channels")
        return [x]

    def forward(self, inputs: Arrays) -> list[Array]:
        x, scale = inputs[0], self._scale(inputs)
        return [(to_unit_length(_images(x), self._sum, self.eps)[0] * scale).reshape(x.shape)]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        x, dy = inputs[0], _images(top_diffs[0])
        unit, gradient = to_unit_length(_images(x), self._sum, self.eps)
        scale_gradient = np.asarray((dy * unit).sum(None if self.channel_shared else (0, 2)))
        return [gradient(dy * self._scale(inputs)).reshape(x.shape), *[scale_gradient] * self.scale_term]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        x, scale = inputs[0], inputs[1] if self.scale_term else 1
        norms = Dims(x.dims.n) if self.across_spatial else x.dims._replace(c=1)
        unit, gradient = to_unit_length(p.read_often(x), lambda terms: sum_to(p, terms, norms), self.eps)

        def backward(dys: Exprs) -> list[Expr]:
            dy = p.read_often(dys[0])
            return [gradient(dy * scale), *(sum_to(p, dy * unit, each.dims) for each in inputs[1:])]

        return Lowered([unit * scale], backward)

    def _scale(self, inputs: Arrays) -> Array | int:
        return inputs[1].reshape(-1, 1) if self.scale_term else 1

    def _sum(self, x: Array) -> Array:
        return np.asarray(x.sum((1, 2) if self.across_spatial else 1, keepdims=True))


def to_unit_length(x: X, total: Callable[[X], X], eps: float) -> tuple[X, Callable[[X], X]]:
    """x / sqrt(total(x²) + eps), and the function from its gradient to that of x."""
    gain = 1 / (total(x * x) + eps) ** 0.5
    unit = x * gain
    return unit, lambda dy: (dy - unit * total(dy * unit)) * gain


def _images(x: Array) -> Array:
    return x.reshape(prod(x.shape[:1]), prod(x.shape[1:2]), prod(x.shape[2:]))
