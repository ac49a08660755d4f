"""Element-wise operators: Cast, the activations of mobile nets, and those of two bottoms, which broadcast."""

from collections.abc import Sequence

from ...kernels.ir.expr import Expr, as_expr, cast, where
from ...kernels.ir.layout import Shape
from ..dtypes import ANY, FLOATS, NUMBERS, DType, Signature, alike
from ..elementwise import Elementwise, clip, padded
from ..node import Attribute, Exprs, Node, Port, Shapes, register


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
    axes = list(zip(*(padded(shape, rank) for shape in bottoms), strict=True))
    if any(a != b and 1 not in (a, b) for a, b in axes):
        expected = f'each axis, counted from the last, to be 1 or as in "{node.spec.bottom[0]}", {bottoms[0]}'
        raise node.shape_error("the bottoms do not broadcast", 1, bottoms[1], expected, "Reshape adds axes of 1")
    return tuple(b if a == 1 else a for a, b in axes)


class Binary(Elementwise):
    bottoms = (Port("a"), Port("b"))

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        return [broadcast_shape(self, bottoms)]


@register("Mul")
class Mul(Binary):
    """y = a * b. The shapes broadcast as in NumPy."""

    signatures = alike(FLOATS)

    def formula(self, xs: Exprs) -> Expr:
        return xs[0] * xs[1]

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [dy * xs[1], dy * xs[0]]


class Predicate(Binary):
    bottoms = (Port("a", differentiable=False), Port("b", differentiable=False))
    tops = (Port("y", differentiable=False),)

    backward = Node.backward


@register("LessEqual")
class LessEqual(Predicate):
    """y = (a <= b), which is false where either is NaN. The shapes broadcast as in NumPy."""

    signatures = alike(NUMBERS, giving=DType.BOOL)

    def formula(self, xs: Exprs) -> Expr:
        return xs[0] <= xs[1]


@register("LogicalAnd")
class LogicalAnd(Predicate):
    """y = a and b. The shapes broadcast as in NumPy."""

    signatures = alike([DType.BOOL])

    def formula(self, xs: Exprs) -> Expr:
        return xs[0] & xs[1]
