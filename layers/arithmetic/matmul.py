"""The matrix product of two blobs."""

from math import prod

import numpy as np

from ...kernels.ir.axis_map import AxisMap
from ...kernels.ir.expr import broadcast
from ...kernels.ir.layout import Array, Shape
from ...kernels.ops import broadcasting
from ...kernels.ops.matmul import BatchedProduct
from ...kernels.ops.views import View
from ...kernels.plan.builder import Builder
from ..elementwise import padded, summed_to
from ..node import Arrays, Exprs, Fusion, Gradients, LoweredViews, Node, Port, Shapes, Views, register


@register("MatMul")
class MatMul(Node):
    """y = a @ b, as in NumPy: (…, M, K) times (…, K, N) gives (…, M, N), and the axes in front broadcast.

    An `a` of one axis counts as a row and such a `b` as a column, and y lacks that axis. For a product with learned
    weights, InnerProduct with `axis: -1` is faster.
    """

    bottoms = (Port("a"), Port("b"))
    fusion = Fusion.CONVOLUTION
    pure = True

    def matrices(self, bottoms: Shapes) -> tuple[Shape, Shape, Shape]:
        """The shapes of a, b and y as stacks of matrices, with two axes or more, checked."""
        for index, shape in enumerate(bottoms):
            if not shape:
                raise self.shape_error("MatMul takes no scalar", index, shape, "one axis or more", "use Mul")
        a, b = bottoms
        a, b = a if a[1:] else (1, *a), b if b[1:] else (*b, 1)
        other = f'"{self.spec.bottom[0]}", {bottoms[0]}'
        if a[-1] != b[-2]:
            expected = f"{a[-1]} rows, for the columns of {other}"
            raise self.shape_error("the matrices do not fit", 1, bottoms[1], expected, "Permute transposes")
        try:
            return a, b, (*np.broadcast_shapes(a[:-2], b[:-2]), a[-2], b[-1])
        except ValueError:
            expected = f"each axis before the last two to be 1 or as in {other}"
            raise self.shape_error("the bottoms do not broadcast", 1, bottoms[1], expected) from None

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        a, _, (*stack, rows, columns) = self.matrices(bottoms)
        self.depth = a[-1]
        return [(*stack, *[rows] * (len(bottoms[0]) > 1), *[columns] * (len(bottoms[1]) > 1))]

    def forward(self, inputs: Arrays) -> list[Array]:
        return [np.asarray(inputs[0] @ inputs[1])]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        a, b, dy = map(np.reshape, (*inputs, *top_diffs), self.matrices([x.shape for x in inputs]))
        da, db = summed_to(dy @ b.mT, a.shape), summed_to(a.mT @ dy, b.shape)
        return [da.reshape(inputs[0].shape), db.reshape(inputs[1].shape)]

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews:
        """Each matrix is an image, with its rows as pixels. Where all share one `b`, they are one taller matrix."""
        a_shape, b_shape, y_shape = self.matrices([x.shape for x in inputs])
        rank, shared = len(y_shape), prod(b_shape[:-2]) == 1
        shapes, stack = [padded(shape, rank) for shape in (a_shape, b_shape)], range(rank - 2)

        def matrices(shape: Shape) -> AxisMap:
            whole = shape if shared else (*y_shape[:-2], *shape[-2:])
            return AxisMap.of(whole, [] if shared else stack, [rank - 1], [*stack, rank - 2] if shared else [rank - 2])

        a, b = (
            View(broadcast(broadcasting.repeat(p, x.reshaped(shape), axes), axes.dims), axes)
            for x, shape, axes in zip(inputs, shapes, map(matrices, shapes), strict=True)
        )
        product = BatchedProduct(p, a.values, b.values)

        def backward(dys: Exprs) -> list[View]:
            gradients = a.holding(product.gradient_of_a(dys[0])), b.holding(product.gradient_of_b(dys[0]))
            parts = zip(gradients, shapes, inputs, strict=True)
            return [broadcasting.reduce(p, dx, shape).reshaped(x.shape) for dx, shape, x in parts]

        y = View(product.forward(), matrices(y_shape))
        return LoweredViews([y.reshaped(self.reshape([x.shape for x in inputs])[0])], backward)

    def operations(self, top: Shape) -> int:
        return 2 * prod(top) * self.depth
