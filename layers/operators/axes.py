"""Operators that sum along axes, repeat along them, or drop and add axes of one."""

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


def padded(shape: Shape, rank: int) -> Shape:
    """With axes of one in front, as broadcasting sees it."""
    return (1,) * (rank - len(shape)) + shape


def summed_to(x: Array, shape: Shape) -> Array:
    """The sum over the axes along which an array of `shape` is repeated to match `x`."""
    axes = tuple(axis for axis, extent in enumerate(padded(shape, x.ndim)) if extent != x.shape[axis])
    return np.asarray(x.sum(axes, np.float64), x.dtype).reshape(shape) if axes else x.reshape(shape)


@register("Tile")
class Tile(Node):
    """Copies of x end to end: `multiples[i]` of them along each axis i, or, as in Caffe, `tiles` along `axis`.

    As in NumPy, `multiples` lines up with the last axes, and any more than x has become new axes in front.
    """

    signatures = alike(FLOATS)
    pure = True
    multiples = Attribute[tuple[int, ...]]("tile_param.multiples", at_least=1)
    axis = Attribute[int]("tile_param.axis")
    tiles = Attribute[int | None]("tile_param.tiles", optional=True, at_least=1)

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        return [tuple(count * extent for count, extent in self._axes(bottoms[0]))]

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.tile(inputs[0], [count for count, _ in self._axes(inputs[0].shape)])]

    def backward(
        self, inputs: Sequence[Array], tops: Sequence[Array], top_diffs: Sequence[Array]
    ) -> list[Array | None]:
        small, large = self._as_broadcast(inputs[0].shape)
        return [summed_to(top_diffs[0].reshape(large), small).reshape(inputs[0].shape)]

    def lower(self, p: Builder, inputs: Sequence[Expr], bottoms: Sequence[Shape]) -> Lowered:
        (x,), (small, large) = inputs, self._as_broadcast(bottoms[0])
        y = reshape(p, broadcasting.repeat(p, x, small, large), Dims.of(self.reshape(bottoms)[0]))
        return Lowered([y], lambda dys: [reshape(p, broadcasting.reduce(p, dys[0], large, small), x.dims)])

    def _axes(self, x: Shape) -> list[tuple[int, int]]:
        """For each axis of the top, the number of copies and the extent of one."""
        if self.multiples:
            if self.tiles or self.spec.tile_param.HasField("axis"):
                raise self.error("multiples is given with axis or tiles", "tile_param", fix="keep one of the two forms")
            rank = max(len(x), len(self.multiples))
            return list(zip(padded(self.multiples, rank), padded(x, rank), strict=True))
        if not self.tiles:
            raise self.error("tile_param.multiples is missing", "tile_param", fix="give multiples, or axis and tiles")
        tiled = self.resolve_axis(self.axis, x, "tile_param.axis")
        return [(self.tiles if axis == tiled else 1, extent) for axis, extent in enumerate(x)]

    def _as_broadcast(self, x: Shape) -> tuple[Shape, Shape]:
        """Shapes for x and the top in which the copies have axes of their own."""
        small: list[int] = []
        large: list[int] = []
        for count, extent in self._axes(x):
            small += [extent] if 1 in (count, extent) else [1, extent]
            large += [count * extent] if 1 in (count, extent) else [count, extent]
        return tuple(small), tuple(large)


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
