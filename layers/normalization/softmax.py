"""Softmax and LogSoftmax: from scores to probabilities, or to their logarithms."""

import numpy as np

from ...kernels.ir.expr import Expr, exp, load, log
from ...kernels.ir.layout import Array, Shape
from ...kernels.ops.channels import ChannelReduction
from ...kernels.plan.builder import Builder
from ..node import Arrays, Attribute, Fusion, Gradients, LoweredViews, Node, Shapes, Views, register


@register("Softmax")
class Softmax(Node):
    """y = exp(x) / sum of exp(x) along `axis`."""

    fusion = Fusion.REDUCE
    axis = Attribute[int]("softmax_param.axis")

    def class_axis(self, x: Shape) -> int:
        return self.resolve_axis(self.axis, x, "softmax_param.axis")

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        self.class_axis(bottoms[0])
        return [bottoms[0]]

    def forward(self, inputs: Arrays) -> list[Array]:
        return [softmax(inputs[0], self.axis)]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        (y,), (dy,) = tops, top_diffs
        return [y * (dy - (dy * y).sum(self.axis, keepdims=True))]

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews:
        axis = self.class_axis(inputs[0].shape)
        x = inputs[0].with_channels(p, range(axis, axis + 1))
        y = self._formula(p, x.values)
        return LoweredViews([x.holding(y)], lambda dys: [x.holding(self._gradient(p, y, p.read_often(dys[0])))])

    def _formula(self, p: Builder, x: Expr) -> Expr:
        return lower_softmax(p, x)

    def _gradient(self, p: Builder, y: Expr, dy: Expr) -> Expr:
        return y * (dy - p.run(ChannelReduction.over(dy * y, p.machine)))


@register("LogSoftmax")
class LogSoftmax(Softmax):
    """y = x - log(sum of exp(x) along `axis`). It stays finite where the logarithm of a Softmax would not."""

    def forward(self, inputs: Arrays) -> list[Array]:
        shifted = inputs[0] - inputs[0].max(self.axis, keepdims=True)
        return [shifted - np.log(np.exp(shifted).sum(self.axis, keepdims=True))]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        (y,), (dy,) = tops, top_diffs
        return [dy - np.exp(y) * dy.sum(self.axis, keepdims=True)]

    def _formula(self, p: Builder, x: Expr) -> Expr:
        shifted = x - p.run(ChannelReduction.over(p.read_often(x), p.machine, maximum=True))
        return shifted - log(p.run(ChannelReduction.over(exp(shifted), p.machine)))

    def _gradient(self, p: Builder, y: Expr, dy: Expr) -> Expr:
        return dy - exp(y) * p.run(ChannelReduction.over(dy, p.machine))


def lower_softmax(p: Builder, x: Expr) -> Expr:
    highest = p.run(ChannelReduction.over(p.read_often(x), p.machine, maximum=True))
    powers = load(p.store(exp(x - highest)))
    return powers / p.run(ChannelReduction.over(powers, p.machine))


def softmax(x: Array, axis: int) -> Array:
    powers: Array = np.exp(x - x.max(axis, keepdims=True))
    powers /= powers.sum(axis, keepdims=True)
    return powers
