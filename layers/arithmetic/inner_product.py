"""The fully connected layer."""

from collections.abc import Callable
from math import prod

import numpy as np

from ...kernels.codegen.window import PlaneWindow
from ...kernels.ir.axis_map import AxisMap
from ...kernels.ir.expr import Expr, load
from ...kernels.ir.layout import Array, Matrix, Shape, round_up
from ...kernels.ops import moves
from ...kernels.ops.convolution.geometry import Geometry
from ...kernels.ops.convolution.passes import ConvolutionPasses
from ...kernels.ops.views import View
from ...kernels.plan.builder import Builder
from ...proto import caffe_pb2 as pb
from ..node import Arrays, Attribute, Exprs, Fusion, Gradients, LoweredViews, Node, Parameter, Shapes, Views, register
from ..normalization.sample_norms import to_unit_length

_TINY = 1e-12
"""Added to a squared length, so that weights of zero stay zero."""


@register("InnerProduct")
class InnerProduct(Node):
    """y = x W' + b, with the axes of x from `axis` on flattened into one.

    W is (num_output, inputs), or the reverse with `transpose`. With `normalize`, as in AM-Softmax, each output's
    weights are divided by their length first.
    """

    fusion = Fusion.CONVOLUTION
    weights_by_output = True
    num_output = Attribute[int]("inner_product_param.num_output", required=True, at_least=1)
    bias_term = Attribute[bool]("inner_product_param.bias_term")
    weight_filler = Attribute[pb.FillerParameter]("inner_product_param.weight_filler")
    bias_filler = Attribute[pb.FillerParameter]("inner_product_param.bias_filler")
    axis = Attribute[int]("inner_product_param.axis")
    transpose = Attribute[bool]("inner_product_param.transpose")
    normalize = Attribute[bool]("inner_product_param.normalize")

    def first_axis(self, x: Shape) -> int:
        """The first of the flattened axes."""
        return self.resolve_axis(self.axis, x, "inner_product_param.axis")

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        flattened = bottoms[0][self.first_axis(bottoms[0]) :]
        self.num_input, self.weights_by_output = prod(flattened), not self.normalize
        shape = (self.num_input, self.num_output) if self.transpose else (self.num_output, self.num_input)
        # Weights in the order of a blocked bottom spare a copy, unless its unused lanes would cost more than that.
        self.channels = flattened[0] if 3 * round_up(flattened[0]) <= 4 * flattened[0] else self.num_input
        layout = Matrix(shape, channels=self.channels, transposed=self.transpose)
        bias = Parameter("bias", (self.num_output,), self.bias_filler)
        return [Parameter("weights", layout, self.weight_filler)] + [bias] * self.bias_term

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,) = bottoms
        first = self.first_axis(x)
        if prod(x[first:]) != self.num_input:
            expected = f"{self.num_input} values from axis {first} on"
            fix = "change only the batch size, or pool globally before this layer"
            raise self.shape_error("the bottom no longer fits the weights", 0, x, expected, fix)
        return [(*x[:first], self.num_output)]

    def normalized(self, weights: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The weights at length 1, and the way from their gradient to that of the stored ones."""
        return to_unit_length(weights, lambda terms: terms.sum(int(not self.transpose), keepdims=True), _TINY)

    def forward(self, inputs: Arrays) -> list[Array]:
        x, weights, *bias = inputs
        weights = self.normalized(weights)[0] if self.normalize else weights
        y = x.reshape(-1, self.num_input) @ (weights if self.transpose else weights.T)
        return [(y + bias[0] if bias else y).reshape(self.reshape([x.shape])[0])]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        x, weights, *bias = inputs
        weights, to_stored = self.normalized(weights) if self.normalize else (weights, np.asarray)
        rows, dy = x.reshape(-1, self.num_input), top_diffs[0].reshape(-1, self.num_output)
        dx, dw = (dy @ weights.T, rows.T @ dy) if self.transpose else (dy @ weights, dy.T @ rows)
        return [dx.reshape(x.shape), to_stored(dw), *(dy.sum(axis=0) for _ in bias)]

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews:
        """Lower the layer as a 1x1 convolution. A row is a pixel or, where it comes from a feature map, an image."""
        x, (weights, *bias) = inputs[0], (each.values for each in inputs[1:])
        shape, first = x.shape, self.first_axis(x.shape)
        if self.channels == self.num_input:
            x = x.with_channels(p, range(first, len(shape)))
            rows, top = x.values, x.axes.replacing_channels(range(first, len(shape)), self.num_output)
        else:
            axes, last = range(len(shape)), max(first + 2, len(shape) - 1)
            x = x.to(p, AxisMap.of(shape, axes[:first], [first], axes[first + 1 : last], axes[last:]))
            rows, top = moves.flatten(p, x.values), AxisMap.of(self.reshape([shape])[0], axes[:first], [first])
        geometry = Geometry(rows.dims.n, 1, weights.dims.h, self.num_output, PlaneWindow.pointwise(rows.dims))
        if self.normalize:
            weights, to_stored = to_unit_length(weights, p.sum, _TINY)
        passes = ConvolutionPasses(p, geometry, p.store(weights))

        def backward(dys: Exprs) -> list[View | Expr]:
            dy = p.read_often(dys[0])
            db = [p.sum(dy) for _ in bias]
            dw, dx = passes.weight_gradient(rows, dy), moves.unflatten(p, passes.data_gradient(dy), x.axes.dims)
            return [x.holding(dx), to_stored(load(p.store(dw))) if self.normalize else dw, *db]

        return LoweredViews([View(sum(bias, passes.forward(rows)), top)], backward)

    def operations(self, top: Shape) -> int:
        return 2 * prod(top) * self.num_input
