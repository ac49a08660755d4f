"""The batched product of two activations, in all three passes."""

from __future__ import annotations

from ..codegen.window import PlaneWindow
from ..ir.expr import Expr
from ..ir.tensor import FLOAT, Tensor
from ..plan.builder import Builder
from .convolution.geometry import Geometry
from .convolution.passes import ConvolutionPasses


class BatchedProduct:
    """y = a b for each image, where the rows of a matrix are pixels and its columns are channels.

    Blocked, `b` lies as the weights of a 1x1 convolution do. So this is that convolution, with weights for each image.
    """

    def __init__(self, p: Builder, a: Expr, b: Expr) -> None:
        assert (a.dims.n, a.dims.c) == (b.dims.n, b.dims.pixels)
        weights = p.store(b)
        if weights.plain:
            p.write({(weights := Tensor(b.dims)): b})
        geometry = Geometry(a.dims.n, 1, a.dims.c, b.dims.c, PlaneWindow.pointwise(a.dims), batched=True)
        self._p, self._a, self._b, self._passes = p, a, b, ConvolutionPasses(p, geometry, weights)

    def forward(self) -> Expr:
        return self._passes.forward(self._a)

    def gradient_of_a(self, dy: Expr) -> Expr:
        """dy b', which is also the way to multiply by a transpose."""
        return self._passes.data_gradient(dy)

    def gradient_of_b(self, dy: Expr) -> Expr:
        """a' dy."""
        sums = self._p.store(self._passes.weight_gradient(self._a, dy), FLOAT)
        self._p.pinned.add(sums)
        return self._p.view(Tensor(self._b.dims, parent=sums), of=[sums])
