"""Taking axes of extent 1 away, and putting them back."""

from collections.abc import Sequence
from typing import Any

from ...kernels.ir.expr import Expr
from ...kernels.ir.layout import Array, Dims, Shape
from ...kernels.ops.moves import reshape
from ...kernels.plan.builder import Builder
from ..declarations import Attribute, Port
from ..registry import register
from .gradient import Linear
from .reductions import distinct_axes


class SameValues(Linear):
    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        return [inputs[0].reshape(self.reshape([inputs[0].shape])[0])]

    def lower_top(self, p: Builder, x: Expr, shape: Shape) -> Expr:
        return reshape(p, x, Dims.of(self.reshape([shape])[0]))


@register("Squeeze")
class Squeeze(SameValues):
    """x without each `axis`, which must be 1; with none given, without every axis of 1. Its gradient is SqueezeGrad."""

    transpose = "SqueezeGrad"
    axis = Attribute[tuple[int, ...]]("squeeze_param.axis")

    def transpose_settings(self, x: Shape) -> dict[str, Any]:
        return {"x_shape": x or [1]}

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        (x,), axes = bottoms, distinct_axes(self, self.axis, bottoms[0], "squeeze_param.axis")
        for axis in axes:
            if x[axis] != 1:
                raise self.shape_error(f"cannot squeeze axis {axis}", 0, x, f"1 along axis {axis}")
        return [tuple(extent for axis, extent in enumerate(x) if axis not in axes) if axes else _squeezed(x)]


@register("SqueezeGrad")
class SqueezeGrad(SameValues):
    """dy in the shape `x_shape`, which differs from its own only by axes of 1: by each `axis`, if any are given."""

    bottoms = (Port("dy"),)
    tops = (Port("dx"),)
    transpose = "Squeeze"
    x_shape = Attribute[Shape]("squeeze_grad_param.x_shape", required=True, at_least=0)
    axis = Attribute[tuple[int, ...]]("squeeze_grad_param.axis")

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        if _squeezed(bottoms[0]) != _squeezed(self.x_shape):
            raise self.shape_error("dy does not fit x_shape", 0, bottoms[0], f"{self.x_shape}, but for axes of 1")
        if self.axis:
            rank, field = len(self.x_shape), "squeeze_grad_param.axis"
            axes = {axis % rank for axis in self.axis if -rank <= axis < rank and self.x_shape[axis] == 1}
            if len(axes) < len(self.axis):
                expected = f"different axes of 1 in {self.x_shape}"
                raise self.error("axis does not fit x_shape", field, found=f"{list(self.axis)}", expected=expected)
            kept = tuple(extent for axis, extent in enumerate(self.x_shape) if axis not in axes)
            if (bottoms[0] or (1,)) != (kept or (1,)):
                raise self.shape_error("dy does not fit x_shape and axis", 0, bottoms[0], f"{kept}")
        return [self.x_shape]


def _squeezed(x: Shape) -> Shape:
    return tuple(extent for extent in x if extent != 1)
