"""The matrix products of recurrent layers, on kernels."""

from functools import cached_property

from ...kernels.builder import Builder
from ...kernels.convolution.geometry import Geometry
from ...kernels.convolution.passes import Passes
from ...kernels.convolution.transpose import Transpose
from ...kernels.expr import Expr
from ...kernels.layout import Dims
from ...kernels.tensor import FLOAT, Tensor
from ...kernels.window import Window

_POINT = Window.pointwise(Dims())


class Product:
    """y = x W', for any number of rows. W lies as `layout.Filters` has it."""

    def __init__(self, p: Builder, weights: Expr, outputs: int) -> None:
        self.p, self.weights, self.inputs, self.outputs = p, p.store(weights), weights.dims.h, outputs

    def forward(self, x: Expr) -> Expr:
        return self._passes(x).forward(x)

    def data_gradient(self, dy: Expr) -> Expr:
        return Passes(self.p, Geometry(dy.dims.n, 1, self.outputs, self.inputs, _POINT), self._transposed).forward(dy)

    def weight_gradient(self, x: Expr, dy: Expr) -> Expr:
        return self._passes(x).weight_gradient(x, dy)

    def _passes(self, x: Expr) -> Passes:
        return Passes(self.p, Geometry(x.dims.n, 1, self.inputs, self.outputs, _POINT), self.weights)

    @cached_property
    def _transposed(self) -> Tensor:
        """Made once, for all the steps."""
        kernel = Transpose(self.weights, Geometry(1, 1, self.inputs, self.outputs, _POINT))
        return self.p.store(self.p.run(kernel, FLOAT))
