"""The matrix product of two blobs."""

from math import prod

import numpy as np

from ...kernels.ir.layout import Array, Shape
from ..elementwise import summed_to
from ..node import Arrays, Fusion, Gradients, Node, Port, Shapes, register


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

    def operations(self, top: Shape) -> int:
        return 2 * prod(top) * self.depth
