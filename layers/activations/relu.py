"""The rectifier."""

from collections.abc import Sequence

from ...kernels.expr import Expr, maximum, where
from ..declarations import Attribute
from ..elementwise import Elementwise
from ..registry import register


@register("ReLU")
class ReLU(Elementwise):
    """y = x where x > 0, and negative_slope * x elsewhere."""

    negative_slope = Attribute[float]("relu_param.negative_slope")

    def formula(self, xs: Sequence[Expr]) -> Expr:
        (x,) = xs
        return where(x > 0, x, x * self.negative_slope) if self.negative_slope else maximum(x, 0)

    def gradients(self, xs: Sequence[Expr], y: Expr, dy: Expr) -> list[Expr]:
        positive = (y if self.negative_slope >= 0 else xs[0]) > 0
        return [where(positive, dy, dy * self.negative_slope if self.negative_slope else 0)]
