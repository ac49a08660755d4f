"""Element-wise operators: Cast, the activations of mobile nets, and those of several bottoms, which broadcast."""

import math
from collections.abc import Sequence
from typing import ClassVar

from ...kernels.ir.expr import Expr, as_expr, cast, equal, exp, floor, log, maximum, minimum, where
from ...kernels.ir.layout import Shape
from ..dtypes import ANY, FLOATS, NUMBERS, DType, Signature, alike
from ..elementwise import Elementwise, absolute, clip, padded
from ..node import Arrays, Attribute, Exprs, Gradients, Node, Port, Shapes, register


@register("Cast")
class Cast(Elementwise):
    """x in the type `dst_type`. The gradient passes unchanged between floats, and not at all otherwise.

    Floats round to the nearest. int32 rounds towards zero and stops at the ends of its range; NaN gives 0. bool is
    whether x differs from 0.
    """

    signatures = tuple(Signature((ANY,), (dtype,)) for dtype in DType)
    dst_type = Attribute[str]("cast_param.dst_type", required=True)

    @property
    def target(self) -> DType:
        return self.read_dtype(self.dst_type, "cast_param.dst_type")

    def top_types(self, bottoms: Sequence[DType]) -> list[DType]:
        if self.spec.HasField("dtype") and self.spec.dtype.lower() != self.target:
            raise self.error("dtype and dst_type differ", "dtype", fix="remove dtype")
        return [self.target]

    def formula(self, xs: Exprs) -> Expr:
        return cast(xs[0], self.target.numpy)

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [dy]


@register("ReLU6")
class ReLU6(Elementwise):
    """y = clip(x, 0, 6). Its gradient is ReLU6Grad."""

    signatures = alike(FLOATS)

    def formula(self, xs: Exprs) -> Expr:
        return clip(xs[0], 0, 6)

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [_relu6_gradient(dy, y)]  # y is inside (0, 6) exactly where x is


@register("ReLU6Grad")
class ReLU6Grad(Elementwise):
    """dx = dy where 0 < x < 6, and 0 elsewhere."""

    bottoms = (Port("dy"), Port("x"))
    tops = (Port("dx"),)
    signatures = alike(FLOATS)

    def formula(self, xs: Exprs) -> Expr:
        return _relu6_gradient(*xs)

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [_relu6_gradient(dy, xs[1]), as_expr(0)]


@register("HSigmoid")
class HSigmoid(Elementwise):
    """y = clip(x + 3, 0, 6) / 6."""

    signatures = alike(FLOATS)

    def formula(self, xs: Exprs) -> Expr:
        return clip(xs[0] + 3, 0, 6) * (1 / 6)

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [where(xs[0] * xs[0] < 9, dy * (1 / 6), 0)]


def _relu6_gradient(dy: Expr, x: Expr) -> Expr:
    return where((x > 0) & (x < 6), dy, 0)


def broadcast_shape(node: Node, bottoms: Shapes) -> Shape:
    rank = max(map(len, bottoms))
    top = padded(bottoms[0], rank)
    for index, shape in enumerate(bottoms):
        axes = list(zip(top, padded(shape, rank), strict=True))
        if any(a != b and 1 not in (a, b) for a, b in axes):
            others = ", and ".join(f'"{node.spec.bottom[other]}", {bottoms[other]}' for other in range(index))
            expected = f"each axis, counted from the last, to be 1 or as in {others}"
            raise node.shape_error("the bottoms do not broadcast", index, shape, expected, "Reshape adds axes of 1")
        top = tuple(b if a == 1 else a for a, b in axes)
    return top


class Binary(Elementwise):
    bottoms: ClassVar[tuple[Port, ...]] = (Port("a"), Port("b"))

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        return [broadcast_shape(self, bottoms)]


@register("Mul")
class Mul(Binary):
    """y = a * b. The shapes broadcast as in NumPy."""

    signatures = alike(NUMBERS)

    def formula(self, xs: Exprs) -> Expr:
        return xs[0] * xs[1]

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [dy * xs[1], dy * xs[0]]


@register("Add")
class Add(Binary):
    """y = a + b. The shapes broadcast as in NumPy."""

    signatures = alike(NUMBERS)

    def formula(self, xs: Exprs) -> Expr:
        return xs[0] + xs[1]

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [dy, dy]


@register("Sub")
class Sub(Binary):
    """y = a - b. The shapes broadcast as in NumPy."""

    signatures = alike(NUMBERS)

    def formula(self, xs: Exprs) -> Expr:
        return xs[0] - xs[1]

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [dy, -dy]


@register("Pow")
class Pow(Binary):
    """y = a ^ b. The shapes broadcast as in NumPy. A negative a needs a whole b, and otherwise gives NaN.

    It is computed as exp(b * log |a|). With a fixed exponent, Power is faster and more exact.
    """

    signatures = alike(FLOATS)

    def formula(self, xs: Exprs) -> Expr:
        a, b = xs
        size = where(equal(b, 0), 1, exp(b * log(absolute(a))))
        return where(a < 0, where(equal(floor(b * 0.5) * 2, b), size, where(equal(floor(b), b), -size, math.nan)), size)

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        a, b = xs
        slopes = where(equal(b, 0), 0, b * self.formula([a, b - 1])), where(equal(a, 0) & (b >= 0), 0, y * log(a))
        return [dy * slope for slope in slopes]


@register("Maximum")
class Maximum(Binary):
    """The larger of a and b, or NaN if either is. The shapes broadcast as in NumPy. Equals share the gradient."""

    signatures = alike(NUMBERS)

    def formula(self, xs: Exprs) -> Expr:
        a, b = xs
        return where(equal(b, b), maximum(a, b), b)

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [where(a < b, 0, where(equal(a, b), dy * 0.5, dy)) for a, b in (xs, xs[::-1])]


@register("Minimum")
class Minimum(Maximum):
    """The smaller of a and b, or NaN if either is. The shapes broadcast as in NumPy. Equals share the gradient."""

    def formula(self, xs: Exprs) -> Expr:
        a, b = xs
        return where(equal(b, b), minimum(a, b), b)

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return super().gradients(xs[::-1], y, dy)


@register("Where")
class Where(Binary):
    """y = a where the condition holds, and b elsewhere. The three shapes broadcast as in NumPy."""

    bottoms = (Port("condition", differentiable=False), Port("a"), Port("b"))
    signatures = tuple(Signature(((DType.BOOL,), (dtype,)), (dtype,)) for dtype in ANY)

    def formula(self, xs: Exprs) -> Expr:
        return where(*xs)

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [as_expr(0), where(xs[0], dy, 0), where(xs[0], 0, dy)]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        return [None, *super().backward(inputs, tops, top_diffs)[1:]]


class Predicate(Binary):
    bottoms: ClassVar[tuple[Port, ...]] = (Port("a", differentiable=False), Port("b", differentiable=False))
    tops = (Port("y", differentiable=False),)

    backward = Node.backward


@register("LessEqual")
class LessEqual(Predicate):
    """y = (a <= b), which is false where either is NaN. The shapes broadcast as in NumPy."""

    signatures = alike(NUMBERS, giving=DType.BOOL)

    def formula(self, xs: Exprs) -> Expr:
        return xs[0] <= xs[1]


@register("Less")
class Less(Predicate):
    """y = (a < b), which is false where either is NaN. The shapes broadcast as in NumPy."""

    signatures = alike(NUMBERS, giving=DType.BOOL)

    def formula(self, xs: Exprs) -> Expr:
        return xs[0] < xs[1]


@register("Equal")
class Equal(Predicate):
    """y = (a == b), which is false where either is NaN. The shapes broadcast as in NumPy."""

    signatures = alike(ANY, giving=DType.BOOL)

    def formula(self, xs: Exprs) -> Expr:
        return equal(*xs)


@register("LogicalAnd")
class LogicalAnd(Predicate):
    """y = a and b. The shapes broadcast as in NumPy."""

    signatures = alike([DType.BOOL])

    def formula(self, xs: Exprs) -> Expr:
        return xs[0] & xs[1]


@register("LogicalOr")
class LogicalOr(Predicate):
    """y = a or b. The shapes broadcast as in NumPy."""

    signatures = alike([DType.BOOL])

    def formula(self, xs: Exprs) -> Expr:
        return xs[0] + xs[1] > 0


@register("LogicalNot")
class LogicalNot(Predicate):
    """y = not x."""

    bottoms = (Port("x", differentiable=False),)
    signatures = alike([DType.BOOL])

    def formula(self, xs: Exprs) -> Expr:
        return equal(xs[0], 0)
