"""Element-wise operators of two bottoms, which broadcast as in NumPy."""

from collections.abc import Sequence

import numpy as np

from ...kernels.ir.expr import Expr
from ...kernels.ir.layout import Array, Shape
from ...kernels.ops import broadcasting
from ...kernels.ops.moves import reshape
from ...kernels.plan.builder import Builder
from ..declarations import Port
from ..dtypes import FLOATS, NUMBERS, DType, alike
from ..elementwise import Elementwise, padded, summed_to
from ..node import Arrays, Gradients, Lowered, Node
from ..registry import register


def broadcast_shape(node: Node, bottoms: Sequence[Shape]) -> Shape:
    rank = max(map(len, bottoms))
    axes = list(zip(*(padded(shape, rank) for shape in bottoms), strict=True))
    if any(a != b and 1 not in (a, b) for a, b in axes):
        expected = f'each axis, counted from the last, to be 1 or as in "{node.spec.bottom[0]}", {bottoms[0]}'
        raise node.shape_error("the bottoms do not broadcast", 1, bottoms[1], expected, "Reshape adds axes of 1")
    return tuple(b if a == 1 else a for a, b in axes)


class Binary(Elementwise):
    bottoms = (Port("a"), Port("b"))

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        return [broadcast_shape(self, bottoms)]

    def forward(self, inputs: Arrays) -> list[Array]:
        return super().forward(np.broadcast_arrays(*inputs))

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        gradients = super().backward(inputs, tops, top_diffs)
        return [each if each is None else summed_to(each, x.shape) for each, x in zip(gradients, inputs, strict=True)]

    def lower(self, p: Builder, inputs: Sequence[Expr], bottoms: Sequence[Shape]) -> Lowered:
        (top,) = self.reshape(bottoms)
        shapes = [padded(shape, len(top)) for shape in bottoms]
        repeated = [broadcasting.repeat(p, x, shape, top) for x, shape in zip(inputs, shapes, strict=True)]
        whole = super().lower(p, repeated, [top] * len(bottoms))

        def backward(dys: Sequence[Expr]) -> list[Expr | None]:
            return [
                None if gradient is None else reshape(p, broadcasting.reduce(p, gradient, top, shape), x.dims)
                for gradient, shape, x in zip(whole.backward(dys), shapes, inputs, strict=True)
            ]

        return Lowered(whole.tops, backward)


@register("Mul")
class Mul(Binary):
    """y = a * b. The shapes broadcast as in NumPy."""

    signatures = alike(FLOATS)

    def formula(self, xs: Sequence[Expr]) -> Expr:
        return xs[0] * xs[1]

    def gradients(self, xs: Sequence[Expr], y: Expr, dy: Expr) -> list[Expr]:
        return [dy * xs[1], dy * xs[0]]


class Predicate(Binary):
    bottoms = (Port("a", differentiable=False), Port("b", differentiable=False))
    tops = (Port("y", differentiable=False),)

    backward = Node.backward


@register("LessEqual")
class LessEqual(Predicate):
    """y = (a <= b), which is false where either is NaN. The shapes broadcast as in NumPy."""

    signatures = alike(NUMBERS, giving=DType.BOOL)

    def formula(self, xs: Sequence[Expr]) -> Expr:
        return xs[0] <= xs[1]


@register("LogicalAnd")
class LogicalAnd(Predicate):
    """y = a and b. The shapes broadcast as in NumPy."""

    signatures = alike([DType.BOOL])

    def formula(self, xs: Sequence[Expr]) -> Expr:
        return xs[0] & xs[1]
