"""Layers that put the same values in another order: Permute and Im2col."""

from math import prod

import numpy as np

from ...kernels.ir.layout import Array, Shape
from ...kernels.plan.builder import Builder
from ..declarations import Attribute
from ..node import Arrays, Gradients, LoweredViews, Node, Parameter, Shapes, Views, register
from ..vision.window import SlidingWindowLayer


@register("Permute")
class Permute(Node):
    """Axis i of the top is axis `order`[i] of the bottom. Axes that are not listed follow, in their own order."""

    order = Attribute[Shape]("permute_param.order")

    def axes(self, rank: int) -> Shape:
        """The whole permutation."""
        return (*self.order, *(axis for axis in range(rank) if axis not in self.order))

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,) = bottoms
        if sorted(self.axes(len(x))) != list(range(len(x))):
            expected = f'different axes of "{self.spec.bottom[0]}", which is {x}'
            raise self.error("order is no permutation", "permute_param.order", found=f"{self.order}", expected=expected)
        return [tuple(x[axis] for axis in self.axes(len(x)))]

    def forward(self, inputs: Arrays) -> list[Array]:
        return [inputs[0].transpose(self.axes(inputs[0].ndim))]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        return [top_diffs[0].transpose(np.argsort(self.axes(inputs[0].ndim)))]

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews:
        x = inputs[0].aligned(p)
        return LoweredViews([x.permuted(p, self.axes(len(x.shape)))], lambda dys: [x.holding(dys[0])])


@register("Im2col")
class Im2col(SlidingWindowLayer):
    """y[c * taps + t, o] = x[c, o * stride - pad + t * dilation]: each tap of a Convolution's window as a channel."""

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        self.read_window(bottoms[0])
        return []

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,), axis = bottoms, self.channel_axis
        if len(x) != (axes := axis + 1 + len(self.window.kernel)):
            raise self.shape_error("the number of axes has changed", 0, x, f"{axes} axes")
        return [(*x[:axis], x[axis] * prod(self.window.kernel), *self.top_size(x))]

    def forward(self, inputs: Arrays) -> list[Array]:
        (x,), axis = inputs, self.channel_axis
        (y,) = self.reshape([x.shape])
        return [self.window.gather(x.reshape(prod(y[:axis]), *x.shape[axis:]), y[axis + 1 :]).reshape(y)]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        x, dy, axis = inputs[0].shape, top_diffs[0], self.channel_axis
        taps = dy.reshape(prod(x[:axis]), x[axis], prod(self.window.kernel), *dy.shape[axis + 1 :])
        return [self.window.scatter(taps, x[axis + 1 :]).reshape(x)]
