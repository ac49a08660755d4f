"""The piecewise linear activations of mobile nets."""

from collections.abc import Sequence

from ...kernels.ir.expr import Expr, as_expr, where
from ..declarations import Port
from ..dtypes import FLOATS, alike
from ..elementwise import Elementwise, clip
from ..registry import register
from .gradient import gradient_node


@register("ReLU6")
class ReLU6(Elementwise):
    """y = clip(x, 0, 6). Its gradient is ReLU6Grad."""

    signatures = alike(FLOATS)

    def formula(self, xs: Sequence[Expr]) -> Expr:
        return clip(xs[0], 0, 6)

    def gradients(self, xs: Sequence[Expr], y: Expr, dy: Expr) -> list[Expr]:
        return [gradient_node(self, "ReLU6Grad").formula([dy, y])]  # y is inside (0, 6) exactly where x is


@register("ReLU6Grad")
class ReLU6Grad(Elementwise):
    """dx = dy where 0 < x < 6, and 0 elsewhere."""

    bottoms = (Port("dy"), Port("x"))
    tops = (Port("dx"),)
    signatures = alike(FLOATS)

    def formula(self, xs: Sequence[Expr]) -> Expr:
        dy, x = xs
        return where((x > 0) & (x < 6), dy, 0)

    def gradients(self, xs: Sequence[Expr], y: Expr, dy: Expr) -> list[Expr]:
        return [self.formula([dy, xs[1]]), as_expr(0)]


@register("HSigmoid")
class HSigmoid(Elementwise):
    """y = clip(x + 3, 0, 6) / 6."""

    signatures = alike(FLOATS)

    def formula(self, xs: Sequence[Expr]) -> Expr:
        return clip(xs[0] + 3, 0, 6) * (1 / 6)

    def gradients(self, xs: Sequence[Expr], y: Expr, dy: Expr) -> list[Expr]:
        return [where(xs[0] * xs[0] < 9, dy * (1 / 6), 0)]
