"""Mathematical functions of one bottom."""

import math

from ...kernels.ir.expr import Expr, as_expr, cos, erf, exp, floor, sin
from ..dtypes import FLOATS, alike
from ..elementwise import Elementwise
from ..node import Exprs, register


@register("Erf")
class Erf(Elementwise):
    """y = the error function of x."""

    signatures = alike(FLOATS)

    def formula(self, xs: Exprs) -> Expr:
        return erf(xs[0])

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [dy * exp(-xs[0] * xs[0]) * (2 / math.sqrt(math.pi))]


@register("Sin")
class Sin(Elementwise):
    """y = sin(x), for x in radians. Kernels lose digits where |x| is above 1e8."""

    signatures = alike(FLOATS)

    def formula(self, xs: Exprs) -> Expr:
        return sin(xs[0])

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [dy * cos(xs[0])]


@register("Cos")
class Cos(Elementwise):
    """y = cos(x), for x in radians. Kernels lose digits where |x| is above 1e8."""

    signatures = alike(FLOATS)

    def formula(self, xs: Exprs) -> Expr:
        return cos(xs[0])

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [-dy * sin(xs[0])]


@register("Floor")
class Floor(Elementwise):
    """x rounded down to a whole number. The gradient is 0."""

    signatures = alike(FLOATS)

    def formula(self, xs: Exprs) -> Expr:
        return floor(xs[0])

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [as_expr(0)]


@register("Ceil")
class Ceil(Floor):
    """x rounded up to a whole number. The gradient is 0."""

    def formula(self, xs: Exprs) -> Expr:
        return 0 - floor(-xs[0])
