"""Multiplication by a smaller blob."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ...kernels.builder import Builder
from ...kernels.channels import ChannelReduction
from ...kernels.expr import Expr, Operand
from ...kernels.layout import Array, Dims, Layout, Shape
from ...kernels.moves import reshape
from ...proto import caffe_pb2 as pb
from ..declarations import Attribute, Fusion, Port
from ..node import Lowered, Node, Parameter
from ..registry import register


@register("Scale")
class Scale(Node):
    """y = x * scale + bias, where scale and bias match the axes of x from `axis` on, and repeat along the others.

    The scale is the second bottom if there is one, and otherwise a parameter of `num_axes` axes that starts at 1.
    """

    bottoms = (Port("x"), Port("scale", optional=True))
    fusion = Fusion.ELEMENTWISE
    axis = Attribute[int]("scale_param.axis")
    num_axes = Attribute[int]("scale_param.num_axes", at_least=-1)
    filler = Attribute[pb.FillerParameter | None]("scale_param.filler", optional=True)
    bias_term = Attribute[bool]("scale_param.bias_term")
    bias_filler = Attribute[pb.FillerParameter]("scale_param.bias_filler")

    def setup(self, bottoms: Sequence[Shape]) -> list[Parameter]:
        self.scale_shape = bottoms[1] if len(bottoms) > 1 else self._learned_shape(bottoms[0])
        scale = Parameter("scale", Layout(self.scale_shape), self.filler or pb.FillerParameter(value=1))
        bias = Parameter("bias", Layout(self.scale_shape), self.bias_filler)
        return [scale] * (len(bottoms) == 1) + [bias] * self.bias_term

    def _learned_shape(self, x: Shape) -> Shape:
        if not self.num_axes:
            return ()
        rest = x[self.resolve_axis(self.axis, x, "scale_param.axis") :]
        if self.num_axes > len(rest):
            expected = f"{self.num_axes} axes from axis {self.axis} on"
            raise self.shape_error("num_axes reaches past the last axis", 0, x, expected)
        return rest if self.num_axes == -1 else rest[: self.num_axes]

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        x = bottoms[0]
        for shape in [*bottoms[1:], *[self.scale_shape] * (len(bottoms) == 1 or self.bias_term)]:
            first = self.first_axis(x, shape)
            if x[first : first + len(shape)] != shape:
                raise self.shape_error("the scale does not fit the bottom", 0, x, f"{shape} from axis {first} on")
        return [x]

    def first_axis(self, x: Shape, scale: Shape) -> int:
        """The axis of x that the scale's first lines up with."""
        return self.resolve_axis(self.axis, x, "scale_param.axis") if scale else 0

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        x, scale, *bias = inputs
        y = x * self._aligned(scale, x)
        return [y + self._aligned(bias[0], x) if bias else y]

    def backward(
        self, inputs: Sequence[Array], tops: Sequence[Array], top_diffs: Sequence[Array]
    ) -> list[Array | None]:
        (x, scale, *bias), (dy,) = inputs, top_diffs
        return [dy * self._aligned(scale, x), self._summed(dy * x, scale), *(self._summed(dy, b) for b in bias)]

    def lower(self, p: Builder, inputs: Sequence[Expr], bottoms: Sequence[Shape]) -> Lowered:
        """With the axes of the scale seen as the channels."""
        shape, small = bottoms[0], bottoms[1] if bottoms[1:] else self.scale_shape
        first, count, whole = self.first_axis(shape, small), prod(small), inputs[0].dims
        dims = Dims(prod(shape[:first]), count, prod(shape[first + len(small) :]))
        dims = whole if count == 1 or dims[:2] == whole[:2] else dims
        x = reshape(p, inputs[0], dims)
        scale, *bias = (reshape(p, each, Dims(c=count)) for each in inputs[1:])

        def summed(large: Expr, like: Expr) -> Expr:
            sums = p.sum(large)
            if sums.dims.c != count:  # one scale for all channels
                sums = p.run(ChannelReduction.over(sums, p.machine))
            return reshape(p, sums, like.dims)

        def backward(dys: Sequence[Expr]) -> list[Expr]:
            dy = p.settle(reshape(p, dys[0], dims))
            parameters = map(summed, [dy * x, dy], inputs[1:])
            return [reshape(p, dy * scale, whole), *parameters]

        return Lowered([reshape(p, sum(bias, x * scale), whole)], backward)

    def channel_affine(self, parameters: Sequence[Expr], x: Shape) -> tuple[Expr, Operand] | None:
        if len(self.spec.bottom) > 1 or self.scale_shape != x[1:2] or self.first_axis(x, self.scale_shape) != 1:
            return None
        return parameters[0], parameters[1] if self.bias_term else 0

    def _aligned(self, small: Array, x: Array) -> Array:
        return small.reshape(small.shape + (1,) * (x.ndim - small.ndim - self.first_axis(x.shape, small.shape)))

    def _summed(self, large: Array, like: Array) -> Array:
        first = self.first_axis(large.shape, like.shape)
        others = (*range(first), *range(first + like.ndim, large.ndim))
        return np.asarray(large.sum(others, np.float64), large.dtype)
