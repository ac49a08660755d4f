"""Element-wise operators of one bottom: Cast, and the piecewise linear activations of mobile nets."""

from collections.abc import Sequence

from ...kernels.ir.expr import Expr, as_expr, cast, where
from ..declarations import Attribute, Port
from ..dtypes import ANY, FLOATS, DType, Signature, alike
from ..elementwise import Elementwise, clip
from ..registry import register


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

    def formula(self, xs: Sequence[Expr]) -> Expr:
        return cast(xs[0], self.target.numpy)

    def gradients(self, xs: Sequence[Expr], y: Expr, dy: Expr) -> list[Expr]:
        return [dy]


@register("ReLU6")
class ReLU6(Elementwise):
    """y = clip(x, 0, 6). Its gradient is ReLU6Grad."""

    signatures = alike(FLOATS)

    def formula(self, xs: Sequence[Expr]) -> Expr:
        return clip(xs[0], 0, 6)

    def gradients(self, xs: Sequence[Expr], y: Expr, dy: Expr) -> list[Expr]:
        return [_relu6_gradient(dy, y)]  # y is inside (0, 6) exactly where x is


@register("ReLU6Grad")
class ReLU6Grad(Elementwise):
    """dx = dy where 0 < x < 6, and 0 elsewhere."""

    bottoms = (Port("dy"), Port("x"))
    tops = (Port("dx"),)
    signatures = alike(FLOATS)

    def formula(self, xs: Sequence[Expr]) -> Expr:
        return _relu6_gradient(*xs)

    def gradients(self, xs: Sequence[Expr], y: Expr, dy: Expr) -> list[Expr]:
        return [_relu6_gradient(dy, xs[1]), as_expr(0)]


@register("HSigmoid")
class HSigmoid(Elementwise):
    """y = clip(x + 3, 0, 6) / 6."""

    signatures = alike(FLOATS)

    def formula(self, xs: Sequence[Expr]) -> Expr:
        return clip(xs[0] + 3, 0, 6) * (1 / 6)

    def gradients(self, xs: Sequence[Expr], y: Expr, dy: Expr) -> list[Expr]:
        return [where(xs[0] * xs[0] < 9, dy * (1 / 6), 0)]


def _relu6_gradient(dy: Expr, x: Expr) -> Expr:
    return where((x > 0) & (x < 6), dy, 0)
