"""The logistic function, the layers built on it, and the hyperbolic tangent."""

from ...kernels.ir.expr import Expr, equal, exp, log, maximum, tanh, where
from ..elementwise import Elementwise, absolute, sigmoid
from ..node import Attribute, Exprs, register


@register("Sigmoid")
class Sigmoid(Elementwise):
    """y = 1 / (1 + exp(-x))."""

    def formula(self, xs: Exprs) -> Expr:
        return sigmoid(xs[0])

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [dy * (y * (1 - y))]


@register("Swish")
class Swish(Elementwise):
    """y = x * sigmoid(beta * x) (Ramachandran et al., 2017)."""

    beta = Attribute[float]("swish_param.beta")

    def formula(self, xs: Exprs) -> Expr:
        return xs[0] * sigmoid(xs[0] * self.beta)

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        z = xs[0] * self.beta
        return [dy * (sigmoid(z) * (1 + z * (1 - sigmoid(z))))]


@register("BNLL")
class BNLL(Elementwise):
    """y = log(1 + exp(x)), also known as softplus."""

    def formula(self, xs: Exprs) -> Expr:
        small = exp(-absolute(xs[0]))
        rounded = 1 + small  # the last factor below makes up for the digits that this loses
        return maximum(xs[0], 0) + where(equal(rounded, 1), small, log(rounded) * (small / (rounded - 1)))

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [dy * sigmoid(xs[0])]


@register("TanH")
class TanH(Elementwise):
    """y = tanh(x)."""

    def formula(self, xs: Exprs) -> Expr:
        return tanh(xs[0])

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        return [dy * (1 - y * y)]
