"""Powers, exponentials and logarithms of scale * x + shift."""

import math

from ...kernels.ir.expr import Expr, as_expr, equal, exp, log, where
from ..elementwise import Elementwise, power
from ..node import Attribute, Exprs, Node, Shapes, register


@register("Power")
class Power(Elementwise):
    """y = (scale * x + shift) ^ power. A negative base needs a whole power, and otherwise gives NaN.

    With scale 0 or power 0, y is a constant whatever x holds, even inf or NaN. A root's gradient at a base of
    0 is 0, where Caffe's is NaN.
    """

    power = Attribute[float]("power_param.power")
    scale = Attribute[float]("power_param.scale")
    shift = Attribute[float]("power_param.shift")

    def formula(self, xs: Exprs) -> Expr:
        return power(self._base(xs[0]), self.power)

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        if not (factor := self.power * self.scale):
            return [as_expr(0)]
        if self.power == 1:
            return [dy * factor]
        base = self._base(xs[0])
        dx = dy * (power(base, self.power - 1) * factor)
        return [where(equal(base, 0), 0, dx) if 0 < self.power < 1 else dx]

    def _base(self, x: Expr) -> Expr:
        return x * self.scale + self.shift if self.scale else as_expr(self.shift)


@register("Exp")
class Exp(Elementwise):
    """y = base ^ (scale * x + shift). A base of -1 means e."""

    base = Attribute[float]("exp_param.base")
    scale = Attribute[float]("exp_param.scale")
    shift = Attribute[float]("exp_param.shift")

    def setup(self, bottoms: Shapes) -> None:
        self.log_base = _log_of_base(self, self.base, "exp_param.base")

    def formula(self, xs: Exprs) -> Expr:
        return exp(xs[0] * (self.scale * self.log_base) + self.shift * self.log_base)

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [dy * y * (self.scale * self.log_base)]


@register("Log")
class Log(Elementwise):
    """y = the logarithm of scale * x + shift to `base`. A base of -1 means e."""

    base = Attribute[float]("log_param.base")
    scale = Attribute[float]("log_param.scale")
    shift = Attribute[float]("log_param.shift")

    def setup(self, bottoms: Shapes) -> None:
        self.log_base = _log_of_base(self, self.base, "log_param.base")
        if self.base == 1:
            raise self.error("there is no logarithm to base 1", "log_param.base")

    def formula(self, xs: Exprs) -> Expr:
        return log(xs[0] * self.scale + self.shift) * (1 / self.log_base)

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [dy * (self.scale / self.log_base) / (xs[0] * self.scale + self.shift)]


def _log_of_base(node: Node, base: float, field: str) -> float:
    if base <= 0 and base != -1:
        raise node.error(f"{field} is out of range", field, found=f"{base:g}", expected="more than 0, or -1 for e")
    return 1.0 if base == -1 else math.log(base)
