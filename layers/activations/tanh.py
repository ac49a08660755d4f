"""The hyperbolic tangent."""

from collections.abc import Sequence

from ...kernels.ir.expr import Expr, tanh
from ..elementwise import Elementwise
from ..registry import register


@register("TanH")
class TanH(Elementwise):
    """y = tanh(x)."""

    def formula(self, xs: Sequence[Expr]) -> Expr:
        return tanh(xs[0])

    def gradients(self, xs: Sequence[Expr], y: Expr, dy: Expr) -> list[Expr]:
        return [dy * (1 - y * y)]
