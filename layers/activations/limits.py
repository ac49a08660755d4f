"""Layers that compare each element with fixed limits."""

from collections.abc import Sequence

from ...kernels.ir.expr import Expr, as_expr, where
from ...kernels.ir.layout import Shape
from ..declarations import Attribute
from ..elementwise import Elementwise, clip
from ..node import Parameter
from ..registry import register


@register("Clip")
class Clip(Elementwise):
    """y = x, held between `min` and `max`. The gradient passes where min <= x <= max."""

    low = Attribute[float]("clip_param.min", required=True)
    high = Attribute[float]("clip_param.max", required=True)

    def setup(self, bottoms: Sequence[Shape]) -> list[Parameter]:
        if self.low > self.high:
            raise self.error("min is above max", "clip_param.min", found=f"min {self.low:g}, max {self.high:g}")
        return []

    def formula(self, xs: Sequence[Expr]) -> Expr:
        return clip(xs[0], self.low, self.high)

    def gradients(self, xs: Sequence[Expr], y: Expr, dy: Expr) -> list[Expr]:
        return [where((xs[0] >= self.low) & (xs[0] <= self.high), dy, 0)]


@register("Threshold")
class Threshold(Elementwise):
    """y = 1 where x > threshold, and 0 elsewhere. The gradient is 0; Caffe has none."""

    threshold = Attribute[float]("threshold_param.threshold")

    def formula(self, xs: Sequence[Expr]) -> Expr:
        return where(xs[0] > self.threshold, 1, 0)

    def gradients(self, xs: Sequence[Expr], y: Expr, dy: Expr) -> list[Expr]:
        return [as_expr(0)]
