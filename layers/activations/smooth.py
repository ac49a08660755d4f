"""Smooth forms of ReLU: GELU and Mish."""

import math

from ...kernels.ir.expr import Expr, exp, gelu, gelu_slope, minimum
from ...proto import caffe_pb2 as pb
from ..elementwise import Elementwise, clip, sigmoid
from ..node import Attribute, Exprs, register

_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR


@register("GELU")
class GELU(Elementwise):
    """y = x * (1 + erf(x / sqrt(2))) / 2 (Hendrycks and Gimpel, 2016).

    With `approximate: TANH`, y = x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2, which is slower here.
    """

    approximate = Attribute[int]("gelu_param.approximate")
    recomputes_top = True

    def formula(self, xs: Exprs) -> Expr:
        (x,) = xs
        return x * _gate(x) if self.approximate == pb.GELUParameter.TANH else gelu(x)

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        if self.approximate != pb.GELUParameter.TANH:
            return [dy * gelu_slope(xs[0])]
        x = clip(xs[0], -20, 20)  # The slope is constant beyond, and the cube could overflow.
        return [dy * (_gate(x) * (1 + (1 - _gate(x)) * x * (x * x * (3 * _CUBIC) + _LINEAR)))]


def _gate(x: Expr) -> Expr:
    """(1 + tanh(u)) / 2 is the sigmoid of 2u."""
    return sigmoid(x * (x * x * _CUBIC + _LINEAR))


@register("Mish")
class Mish(Elementwise):
    """y = x * tanh(log(1 + exp(x))) (Misra, 2019)."""

    def formula(self, xs: Exprs) -> Expr:
        _, _, n = self._parts(xs[0])
        return xs[0] * (n / (n + 2))

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        x, e, n = self._parts(xs[0])
        inverse = 1 / (n + 2)
        return [dy * (inverse * (n + 4 * x * e * (e + 1) * inverse))]

    @staticmethod
    def _parts(x: Expr) -> tuple[Expr, Expr, Expr]:
        """x held below overflow, its exponential, and the n for which the tanh is n / (n + 2)."""
        x = minimum(x, 20)
        return x, exp(x), exp(x) * (exp(x) + 2)
