"""Reduction: sums over the last axes."""

from math import prod

import numpy as np

from ...kernels.ir.expr import Expr, as_expr, broadcast, evaluate, given, sign
from ...kernels.ir.layout import Array, Dims, Shape
from ...kernels.ops.channels import ChannelReduction
from ...kernels.ops.moves import reshape
from ...kernels.plan.builder import Builder
from ...proto import caffe_pb2 as pb
from ..elementwise import absolute
from ..node import Arrays, Attribute, Exprs, Fusion, Gradients, Lowered, Node, Shapes, register


@register("Reduction")
class Reduction(Node):
    """y = coeff * the SUM, MEAN, sum of magnitudes (ASUM) or sum of squares (SUMSQ) over all axes from `axis` on."""

    fusion = Fusion.REDUCE
    operation = Attribute[int]("reduction_param.operation")
    axis = Attribute[int]("reduction_param.axis")
    coeff = Attribute[float]("reduction_param.coeff")

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,) = bottoms
        return [x[: self.resolve_axis(self.axis, x or (1,), "reduction_param.axis")]]

    def forward(self, inputs: Arrays) -> list[Array]:
        (x,) = inputs
        rows, factor = self._rows(x.shape)
        sums = evaluate(self._term(given(x))[0]).reshape(rows).sum(1) * factor
        return [sums.astype(x.dtype).reshape(self.reshape([x.shape])[0])]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        (x,) = inputs
        rows, factor = self._rows(x.shape)
        dx = evaluate(self._term(given(x.reshape(rows)))[1]) * (top_diffs[0].reshape(-1, 1) * factor)
        return [np.broadcast_to(dx, rows).astype(x.dtype).reshape(x.shape)]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        rows, factor = self._rows(bottoms[0])
        x = reshape(p, inputs[0], Dims(*rows))
        term, slope = self._term(x)
        y = p.run(ChannelReduction.over(term, p.machine)) * factor

        def backward(dys: Exprs) -> list[Expr]:
            return [reshape(p, broadcast(slope * (reshape(p, dys[0], y.dims) * factor), x.dims), inputs[0].dims)]

        return Lowered([reshape(p, y, Dims.of(self.reshape(bottoms)[0]))], backward)

    def _term(self, x: Expr) -> tuple[Expr, Expr]:
        """What is summed, and its derivative."""
        if self.operation == pb.ReductionParameter.ASUM:
            return absolute(x), sign(x)
        return (x * x, x * 2) if self.operation == pb.ReductionParameter.SUMSQ else (x, as_expr(1))

    def _rows(self, x: Shape) -> tuple[Shape, float]:
        """The bottom as one row for each result, and what a row's sum is multiplied by."""
        (kept,) = self.reshape([x])
        length = prod(x[len(kept) :])
        return (prod(kept), length), self.coeff / (length or 1 if self.operation == pb.ReductionParameter.MEAN else 1)
