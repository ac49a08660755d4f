"""The sum, product or maximum of several blobs."""

import operator
from functools import reduce
from itertools import accumulate

import numpy as np

from ...kernels.ir.expr import Expr, equal, maximum, where
from ...kernels.ir.layout import Array
from ...proto import caffe_pb2 as pb
from ..elementwise import Elementwise
from ..node import Arrays, Attribute, Exprs, Gradients, Port, Shapes, register

SUM, PROD, MAX = pb.EltwiseParameter.SUM, pb.EltwiseParameter.PROD, pb.EltwiseParameter.MAX


@register("Eltwise")
class Eltwise(Elementwise):
    """y = sum of coeff[i] * x[i], or the product or the maximum of bottoms of one shape.

    A product's gradient is always the product of the other factors, which is exact also where one is zero. A
    maximum passes a NaN on.
    """

    bottoms = (Port("a"), Port("b", repeated=True))
    most_ports = 256
    operation = Attribute[int]("eltwise_param.operation")
    coeff = Attribute[tuple[float, ...]]("eltwise_param.coeff")
    without_effect = ("eltwise_param.stable_prod_grad",)

    def setup(self, bottoms: Shapes) -> None:
        field = "eltwise_param.coeff"
        expected = f"none, or one for each of the {len(bottoms)} bottoms"
        self.check_count("coefficients", field, len(self.coeff), (0, len(bottoms)), expected)
        if self.coeff and self.operation == PROD:
            raise self.error("a product takes no coefficients", field, fix="remove coeff, or use operation: SUM")
        if self.coeff and self.operation == MAX:
            self.warn("coeff has no effect on a maximum", field)
        self.factors = self.coeff or (1.0,) * len(bottoms)

    def forward(self, inputs: Arrays) -> list[Array]:
        """Compute the top in plain NumPy: formulas of hundreds of bottoms are too deep to evaluate."""
        if self.operation == SUM:
            return [np.array(reduce(np.add, map(operator.mul, inputs, self.factors)))]
        return [np.array(reduce(np.multiply if self.operation == PROD else np.maximum, inputs))]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        dy = top_diffs[0]
        if self.operation == SUM:
            return [np.asarray(dy * factor) for factor in self.factors]
        if self.operation == PROD:
            before = accumulate(inputs[:-1], np.multiply, initial=dy)
            after = list(accumulate(inputs[:0:-1], np.multiply, initial=np.ones_like(dy)))
            return [np.asarray(a * b) for a, b in zip(before, after[::-1], strict=True)]
        gradients: Gradients = []
        y = reduce(np.maximum, inputs)
        for x in (inputs[1], inputs[0], *inputs[2:]):  # Ties are settled as in `gradients`.
            gradients.append(np.where(x == y, dy, 0))
            dy = np.where(x == y, 0, dy)
        return [gradients[1], gradients[0], *gradients[2:]]

    def formula(self, xs: Exprs) -> Expr:
        if self.operation == SUM:
            return reduce(operator.add, (x * factor for x, factor in zip(xs, self.factors, strict=True)))
        return reduce(operator.mul if self.operation == PROD else _larger, xs)

    def gradients(self, xs: Exprs, y: Expr, dy: Expr) -> list[Expr]:
        if self.operation == SUM:
            return [dy * factor for factor in self.factors]
        if self.operation == PROD:
            return [reduce(operator.mul, [*xs[:index], *xs[index + 1 :]], dy) for index in range(len(xs))]
        # As in Caffe, a tie goes to the second bottom, then to the first, then to the others in order.
        # Kernels may compute the bottoms again with other rounding, so they are compared with each other, not with y.
        gradients, y = [], reduce(maximum, reversed(xs))
        for x in (xs[1], xs[0], *xs[2:]):
            gradients.append(where(equal(x, y), dy, 0))
            dy = where(equal(x, y), 0, dy)
        return [gradients[1], gradients[0], *gradients[2:]]


def _larger(a: Expr, b: Expr) -> Expr:
    """The maximum of a and b, which is NaN if either is."""
    return where(equal(b, b), maximum(a, b), b)
