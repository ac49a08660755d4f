"""The fully connected layer."""

from math import prod

from ...kernels.codegen.window import PlaneWindow
from ...kernels.ir.expr import Expr
from ...kernels.ir.layout import Array, Dims, Matrix, Shape, round_up
from ...kernels.ops import moves
from ...kernels.ops.convolution.geometry import Geometry
from ...kernels.ops.convolution.passes import ConvolutionPasses
from ...kernels.plan.builder import Builder
from ...proto import caffe_pb2 as pb
from ..node import Arrays, Attribute, Exprs, Fusion, Gradients, Lowered, Node, Parameter, Shapes, register


@register("InnerProduct")
class InnerProduct(Node):
    """y = x W' + b, with the axes of x from `axis` on flattened into one.

    W is (num_output, inputs), or the reverse with `transpose`.
    """

    fusion = Fusion.CONVOLUTION
    weights_by_output = True
    num_output = Attribute[int]("inner_product_param.num_output", required=True, at_least=1)
    bias_term = Attribute[bool]("inner_product_param.bias_term")
    weight_filler = Attribute[pb.FillerParameter]("inner_product_param.weight_filler")
    bias_filler = Attribute[pb.FillerParameter]("inner_product_param.bias_filler")
    axis = Attribute[int]("inner_product_param.axis")
    transpose = Attribute[bool]("inner_product_param.transpose")

    def first_axis(self, x: Shape) -> int:
        """The first of the flattened axes."""
        return self.resolve_axis(self.axis, x, "inner_product_param.axis")

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        flattened = bottoms[0][self.first_axis(bottoms[0]) :]
        self.num_input = prod(flattened)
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

    def forward(self, inputs: Arrays) -> list[Array]:
        x, weights, *bias = inputs
        y = x.reshape(-1, self.num_input) @ (weights if self.transpose else weights.T)
        return [(y + bias[0] if bias else y).reshape(self.reshape([x.shape])[0])]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        x, weights, *bias = inputs
        rows, dy = x.reshape(-1, self.num_input), top_diffs[0].reshape(-1, self.num_output)
        dx, dw = (dy @ weights.T, rows.T @ dy) if self.transpose else (dy @ weights, dy.T @ rows)
        return [dx.reshape(x.shape), dw, *(dy.sum(axis=0) for _ in bias)]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        """Lower the layer as a 1x1 convolution, with an image of one pixel for each row."""
        (x, weights, *bias), (shape,) = inputs, bottoms
        blocked = Dims(prod(shape) // self.num_input, self.channels, self.num_input // self.channels)
        if x.dims[:2] == blocked[:2]:
            blocked = x.dims
        geometry = Geometry(blocked.n, 1, weights.dims.h, self.num_output, PlaneWindow.pointwise(Dims()))
        passes, rows = ConvolutionPasses(p, geometry, p.store(weights)), moves.flatten(p, moves.reshape(p, x, blocked))
        y = sum(bias, passes.forward(rows))

        def backward(dys: Exprs) -> list[Expr]:
            dy = p.read_often(moves.reshape(p, dys[0], y.dims))
            parameters = [passes.weight_gradient(rows, dy), *(p.sum(dy) for _ in bias)]
            return [moves.reshape(p, moves.unflatten(p, passes.data_gradient(dy), blocked), x.dims), *parameters]

        return Lowered([moves.reshape(p, y, Dims.of(self.reshape(bottoms)[0]))], backward)

    def operations(self, top: Shape) -> int:
        return 2 * prod(top) * self.num_input
