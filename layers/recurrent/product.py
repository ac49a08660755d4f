"""The matrix products of recurrent layers, on kernels."""

from ...kernels.codegen.window import PlaneWindow
from ...kernels.ir.expr import Expr
from ...kernels.ir.layout import Dims
from ...kernels.ops.convolution.geometry import Geometry
from ...kernels.ops.convolution.passes import ConvolutionPasses
from ...kernels.plan.builder import Builder


class Product:
    """y = x W', for any number of rows. W lies as `layout.Filters` has it."""

    def __init__(self, p: Builder, weights: Expr, outputs: int) -> None:
        self.p, self.weights, self.inputs, self.outputs = p, p.store(weights), weights.dims.h, outputs
        self._by_rows: dict[int, ConvolutionPasses] = {}

    def forward(self, x: Expr) -> Expr:
        return self._passes(x.dims.n).forward(x)

    def data_gradient(self, dy: Expr) -> Expr:
        return self._passes(dy.dims.n).data_gradient(dy)

    def weight_gradient(self, x: Expr, dy: Expr) -> Expr:
        return self._passes(x.dims.n).weight_gradient(x, dy)

    def _passes(self, rows: int) -> ConvolutionPasses:
        if rows not in self._by_rows:
            geometry = Geometry(rows, 1, self.inputs, self.outputs, PlaneWindow.pointwise(Dims()))
            self._by_rows[rows] = ConvolutionPasses(self.p, geometry, self.weights, reused=True)
        return self._by_rows[rows]
