"""Softmax and LogSoftmax: from scores to probabilities, or to their logarithms."""

from math import prod

import numpy as np

from ...kernels.ir.expr import Expr, exp, load, log
from ...kernels.ir.layout import Array, Dims, Shape
from ...kernels.ops.channels import ChannelReduction
from ...kernels.ops.moves import reshape
from ...kernels.plan.builder import Builder
from ..node import Arrays, Attribute, Exprs, Fusion, Gradients, Lowered, Node, Shapes, register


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

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        (x,), (shape,) = inputs, bottoms
        y = lower_softmax(p, reshape(p, x, classes_as_channels(shape, self.class_axis(shape))))

        def backward(dys: Exprs) -> list[Expr]:
            dy = p.read_often(reshape(p, dys[0], y.dims))
            return [reshape(p, y * (dy - p.run(ChannelReduction.over(dy * y, p.machine))), x.dims)]

        return Lowered([reshape(p, y, x.dims)], backward)


@register("LogSoftmax")
class LogSoftmax(Softmax):
    """y = x - log(sum of exp(x) along `axis`). It stays finite where the logarithm of a Softmax would not."""

    def forward(self, inputs: Arrays) -> list[Array]:
        shifted = inputs[0] - inputs[0].max(self.axis, keepdims=True)
        return [shifted - np.log(np.exp(shifted).sum(self.axis, keepdims=True))]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        (y,), (dy,) = tops, top_diffs
        return [dy - np.exp(y) * dy.sum(self.axis, keepdims=True)]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        (x,), (shape,) = inputs, bottoms
        scores = p.read_often(reshape(p, x, classes_as_channels(shape, self.class_axis(shape))))
        shifted = scores - p.run(ChannelReduction.over(scores, p.machine, maximum=True))
        y = shifted - log(p.run(ChannelReduction.over(exp(shifted), p.machine)))

        def backward(dys: Exprs) -> list[Expr]:
            dy = p.read_often(reshape(p, dys[0], y.dims))
            return [reshape(p, dy - exp(y) * p.run(ChannelReduction.over(dy, p.machine)), x.dims)]

        return Lowered([reshape(p, y, x.dims)], backward)


def classes_as_channels(shape: Shape, axis: int) -> Dims:
    return Dims.of(shape) if axis == 1 else Dims(prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :]))


def lower_softmax(p: Builder, x: Expr) -> Expr:
    highest = p.run(ChannelReduction.over(p.read_often(x), p.machine, maximum=True))
    powers = load(p.store(exp(x - highest)))
    return powers / p.run(ChannelReduction.over(powers, p.machine))


def softmax(x: Array, axis: int) -> Array:
    powers: Array = np.exp(x - x.max(axis, keepdims=True))
    powers /= powers.sum(axis, keepdims=True)
    return powers
