"""Sums and means along axes."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ...kernels.ir.expr import Expr
from ...kernels.ir.layout import Array, Dims, Shape
from ...kernels.ops import broadcasting
from ...kernels.ops.moves import reshape
from ...kernels.plan.builder import Builder
from ..declarations import Attribute, Fusion, Port
from ..dtypes import FLOATS, alike
from ..node import Lowered, Node
from ..registry import register
from .gradient import Linear
from .repeats import summed_to


def distinct_axes(node: Node, axes: Sequence[int], x: Shape, field: str) -> set[int]:
    resolved = {node.resolve_axis(axis, x, field) for axis in axes}
    if len(resolved) < len(axes):
        raise node.error("an axis is given twice", field, found=f'{list(axes)}, and "{node.spec.bottom[0]}" is {x}')
    return resolved


@register("ReduceSum")
class ReduceSum(Node):
    """The sum along each `axis`, or along all if none is given. With `keep_dims`, they remain as axes of 1."""

    fusion = Fusion.REDUCE
    signatures = alike(FLOATS)
    pure = True
    axis = Attribute[tuple[int, ...]]("reduce_sum_param.axis")
    keep_dims = Attribute[bool]("reduce_sum_param.keep_dims")

    def factor(self, x: Shape) -> float:
        return 1

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        (x,), axes = bottoms, self._axes(bottoms[0])
        return [self._kept(x) if self.keep_dims else tuple(n for axis, n in enumerate(x) if axis not in axes)]

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        (x,) = inputs
        return [(summed_to(x, self._kept(x.shape)) * self.factor(x.shape)).reshape(self.reshape([x.shape])[0])]

    def backward(
        self, inputs: Sequence[Array], tops: Sequence[Array], top_diffs: Sequence[Array]
    ) -> list[Array | None]:
        x = inputs[0].shape
        return [np.broadcast_to(top_diffs[0].reshape(self._kept(x)) * self.factor(x), x)]

    def lower(self, p: Builder, inputs: Sequence[Expr], bottoms: Sequence[Shape]) -> Lowered:
        (x,), (top,) = bottoms, self.reshape(bottoms)
        kept, factor = self._kept(x), self.factor(x)
        y = reshape(p, broadcasting.reduce(p, inputs[0], x, kept), Dims.of(top)) * factor
        return Lowered([y], lambda dys: [broadcasting.repeat(p, dys[0] * factor, kept, x)])

    def _axes(self, x: Shape) -> set[int]:
        return distinct_axes(self, self.axis or range(len(x)), x, type(self).axis.path)

    def _kept(self, x: Shape) -> Shape:
        axes = self._axes(x)
        return tuple(1 if axis in axes else extent for axis, extent in enumerate(x))


@register("ReduceMean")
class ReduceMean(ReduceSum):
    """The mean along each `axis`, or along all if none is given. With `keep_dims`, they remain as axes of 1."""

    axis = Attribute[tuple[int, ...]]("reduce_mean_param.axis")
    keep_dims = Attribute[bool]("reduce_mean_param.keep_dims")

    def factor(self, x: Shape) -> float:
        return 1 / max(1, prod(x[axis] for axis in self._axes(x)))


@register("SimpleMean")
class SimpleMean(Linear):
    """The mean over H and W: (N, C, H, W) becomes (N, C, 1, 1). Its gradient is SimpleMeanGrad."""

    fusion = Fusion.REDUCE
    transpose = "SimpleMeanGrad"

    def transpose_settings(self, x: Shape) -> dict[str, Any]:
        return {"input_shape": x}

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        (x,) = bottoms
        if len(x) != 4:
            raise self.shape_error("wrong number of axes", 0, x, "4 axes (N, C, H, W)", "ReduceMean takes any axes")
        return [(*x[:2], 1, 1)]

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        (x,) = inputs
        return [summed_to(x, (*x.shape[:2], 1, 1)) / prod(x.shape[2:])]

    def lower_top(self, p: Builder, x: Expr, shape: Shape) -> Expr:
        return broadcasting.reduce(p, x, shape, (*shape[:2], 1, 1)) * (1 / prod(shape[2:]))


@register("SimpleMeanGrad")
class SimpleMeanGrad(Linear):
    """dy / (H * W) at every pixel of `input_shape`, which is (N, C, H, W). dy is (N, C, 1, 1) or (N, C)."""

    bottoms = (Port("dy"),)
    tops = (Port("dx"),)
    fusion = Fusion.ELEMENTWISE
    transpose = "SimpleMean"
    input_shape = Attribute[Shape]("simple_mean_grad_param.input_shape", required=True, at_least=0)

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        x, field = self.input_shape, "simple_mean_grad_param.input_shape"
        if len(x) != 4 or 0 in x:
            raise self.error(f"{field} is not a shape of images", field, found=f"{x}", expected="(N, C, H, W)")
        if bottoms[0] not in (x[:2], (*x[:2], 1, 1)):
            raise self.shape_error("dy does not fit input_shape", 0, bottoms[0], f"{(*x[:2], 1, 1)} or {x[:2]}")
        return [x]

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        x = self.input_shape
        return [np.broadcast_to(inputs[0].reshape(*x[:2], 1, 1) / prod(x[2:]), x)]

    def lower_top(self, p: Builder, x: Expr, shape: Shape) -> Expr:
        whole = self.input_shape
        return broadcasting.repeat(p, x * (1 / prod(whole[2:])), (*whole[:2], 1, 1), whole)
