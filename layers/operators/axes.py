"""Operators that reduce along axes, repeat along them, or drop and add axes of one."""

from math import prod

import numpy as np

from ...kernels.ir.axis_map import AxisMap
from ...kernels.ir.expr import Expr, broadcast, cast, equal, load, where
from ...kernels.ir.layout import Array, Shape
from ...kernels.ir.tensor import INT
from ...kernels.ops import broadcasting
from ...kernels.ops.along import as_rows, largest, running_sum
from ...kernels.ops.pooling import sum_to
from ...kernels.ops.views import View
from ...kernels.plan.builder import Builder
from ..axis_settings import distinct_axes
from ..dtypes import ANY, FLOATS, NUMBERS, alike
from ..elementwise import padded, summed_to
from ..node import Arrays, Attribute, Exprs, Fusion, Gradients, LoweredViews, Node, Port, Shapes, Views, register
from ..structure.reshape import Reshaping


class _Linear(Node):
    """A sum along axes, or a repetition along them. Each is the other's gradient."""

    signatures = alike(FLOATS)
    pure = True
    sums = False
    averages = False
    """Values are divided by the number that are summed, or by the number of their copies."""

    def as_broadcast(self, x: Shape) -> tuple[Shape, Shape]:
        """Shapes for the smaller and the larger of x and the top, such that the one broadcasts to the other."""
        raise NotImplementedError

    def forward(self, inputs: Arrays) -> list[Array]:
        (x,) = inputs
        return [self._apply(x, x.shape, sums=self.sums).reshape(self.reshape([x.shape])[0])]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        return [self._apply(top_diffs[0], inputs[0].shape, sums=not self.sums).reshape(inputs[0].shape)]

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews:
        (x,), (top,) = inputs, self.reshape([inputs[0].shape])
        small, large = self.as_broadcast(x.shape)
        factor = self._factor(small, large)
        whole = x.axes.reshaped(large).aligned() if self.sums else AxisMap.standard(large)

        def apply(values: View, shape: Shape, sums: bool) -> View:
            if sums:
                summed = broadcasting.reduce(p, values.to(p, whole), small)
                return summed.holding(summed.values * factor).reshaped(shape)
            repeated = broadcasting.repeat(p, values.holding(values.values * factor).reshaped(small), whole)
            return View(broadcast(repeated, whole.dims), whole).reshaped(shape)

        y = apply(x, top, self.sums)
        return LoweredViews([y], lambda dys: [apply(y.holding(dys[0]), x.shape, not self.sums)])

    def _apply(self, values: Array, x: Shape, *, sums: bool) -> Array:
        small, large = self.as_broadcast(x)
        if sums:
            return summed_to(values.reshape(large), small) * self._factor(small, large)
        return np.broadcast_to(values.reshape(small) * self._factor(small, large), large)

    def _factor(self, small: Shape, large: Shape) -> float:
        count = prod(extent for extent, kept in zip(large, small, strict=True) if kept == 1)
        return 1 / max(count, 1) if self.averages else 1


class _Reducing(Node):
    """A layer that makes one value of all those along some axes."""

    fusion = Fusion.REDUCE
    pure = True
    axis: Attribute[tuple[int, ...]]
    keep_dims: Attribute[bool]

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,), axes = bottoms, self.axes(bottoms[0])
        return [self.as_broadcast(x)[0] if self.keep_dims else tuple(n for axis, n in enumerate(x) if axis not in axes)]

    def axes(self, x: Shape) -> list[int]:
        return distinct_axes(self, self.axis or range(len(x)), x, type(self).axis.path)

    def as_broadcast(self, x: Shape) -> tuple[Shape, Shape]:
        axes = self.axes(x)
        return tuple(1 if axis in axes else extent for axis, extent in enumerate(x)), x


@register("ReduceSum")
class ReduceSum(_Reducing, _Linear):
    """The sum along each `axis`, or along all if none is given. With `keep_dims`, they remain as axes of 1."""

    sums = True
    axis = Attribute[tuple[int, ...]]("reduce_sum_param.axis")
    keep_dims = Attribute[bool]("reduce_sum_param.keep_dims")


@register("ReduceMean")
class ReduceMean(ReduceSum):
    """The mean along each `axis`, or along all if none is given. With `keep_dims`, they remain as axes of 1."""

    averages = True
    axis = Attribute[tuple[int, ...]]("reduce_mean_param.axis")
    keep_dims = Attribute[bool]("reduce_mean_param.keep_dims")


@register("ReduceMax")
class ReduceMax(_Reducing):
    """The largest value along each `axis`, or along all if none is given. With `keep_dims`, they remain as axes of 1.

    A NaN counts as the largest. Equal values share the gradient.
    """

    signatures = alike(ANY)
    sign = 1
    axis = Attribute[tuple[int, ...]]("reduce_max_param.axis")
    keep_dims = Attribute[bool]("reduce_max_param.keep_dims")

    def forward(self, inputs: Arrays) -> list[Array]:
        (x,) = inputs
        return [
            np.reshape(
                (x * self.sign).max(tuple(self.axes(x.shape)), initial=-np.inf) * self.sign, self.reshape([x.shape])[0]
            )
        ]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        (x,), (small, _) = inputs, self.as_broadcast(inputs[0].shape)
        hits = np.asarray(x == tops[0].reshape(small), x.dtype)
        return [np.where(hits, top_diffs[0].reshape(small) / summed_to(hits, small).clip(1), 0)]

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews:
        shape = inputs[0].shape
        values, axes = inputs[0].to(p, as_rows(shape, sorted(self.axes(shape))))
        x = load(p.store(values))  # Both passes must see it rounded alike.
        y = largest(p, cast(x * self.sign, INT) if x.dtype == INT else x * self.sign) * self.sign

        def backward(dys: Exprs) -> list[View]:
            hits = where(equal(x, y), 1, 0)
            share = p.read_often(dys[0] / sum_to(p, hits, y.dims))
            return [View(where(hits, share, 0), axes)]

        top = View(y, axes.resized(self.as_broadcast(shape)[0]))
        return LoweredViews([top.reshaped(self.reshape([shape])[0])], backward)


@register("ReduceMin")
class ReduceMin(ReduceMax):
    """The smallest value along each `axis`, or along all if none is given. With `keep_dims`, they remain as axes of 1.

    A NaN counts as the smallest. Equal values share the gradient.
    """

    sign = -1
    axis = Attribute[tuple[int, ...]]("reduce_min_param.axis")
    keep_dims = Attribute[bool]("reduce_min_param.keep_dims")


@register("CumSum")
class CumSum(Node):
    """y[i] = x[0] + ... + x[i] along `axis`. `exclusive` leaves out x[i], and `reverse` sums from the other end."""

    signatures = alike(NUMBERS)
    pure = True
    axis = Attribute[int]("cum_sum_param.axis", required=True)
    exclusive = Attribute[bool]("cum_sum_param.exclusive")
    reverse = Attribute[bool]("cum_sum_param.reverse")

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        self.resolve_axis(self.axis, bottoms[0], "cum_sum_param.axis")
        return [bottoms[0]]

    def forward(self, inputs: Arrays) -> list[Array]:
        return [self._sums(inputs[0], -1 if self.reverse else 1)]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        return [self._sums(top_diffs[0], 1 if self.reverse else -1)]

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews:
        x = inputs[0].to(p, as_rows(inputs[0].shape, [self.axis % len(inputs[0].shape)]))

        def sums(values: Expr, reverse: bool) -> View:
            return x.holding(running_sum(p, values, exclusive=self.exclusive, reverse=reverse))

        return LoweredViews([sums(x.values, self.reverse)], lambda dys: [sums(dys[0], not self.reverse)])

    def _sums(self, x: Array, step: int) -> Array:
        lines = np.moveaxis(x, self.axis, 0)[::step]
        sums = np.insert(lines.cumsum(0, np.float64), 0, 0, axis=0).astype(x.dtype)
        return np.moveaxis((sums[:-1] if self.exclusive else sums[1:])[::step], 0, self.axis)


@register("SimpleMean")
class SimpleMean(_Linear):
    """The mean over H and W: (N, C, H, W) becomes (N, C, 1, 1). Its gradient is SimpleMeanGrad."""

    fusion = Fusion.REDUCE
    sums = averages = True

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,) = bottoms
        if len(x) != 4:
            raise self.shape_error("wrong number of axes", 0, x, "4 axes (N, C, H, W)", "ReduceMean takes any axes")
        return [(*x[:2], 1, 1)]

    def as_broadcast(self, x: Shape) -> tuple[Shape, Shape]:
        return (*x[:2], 1, 1), x


@register("SimpleMeanGrad")
class SimpleMeanGrad(_Linear):
    """dy / (H * W) at every pixel of `input_shape`, which is (N, C, H, W). dy is (N, C, 1, 1) or (N, C)."""

    bottoms = (Port("dy"),)
    tops = (Port("dx"),)
    fusion = Fusion.ELEMENTWISE
    averages = True
    input_shape = Attribute[Shape]("simple_mean_grad_param.input_shape", required=True, at_least=0)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        x, field = self.input_shape, "simple_mean_grad_param.input_shape"
        if len(x) != 4 or 0 in x:
            raise self.error(f"{field} is not a shape of images", field, found=f"{x}", expected="(N, C, H, W)")
        if bottoms[0] not in (x[:2], (*x[:2], 1, 1)):
            raise self.shape_error("dy does not fit input_shape", 0, bottoms[0], f"{(*x[:2], 1, 1)} or {x[:2]}")
        return [x]

    def as_broadcast(self, x: Shape) -> tuple[Shape, Shape]:
        return (*self.input_shape[:2], 1, 1), self.input_shape


@register("Tile")
class Tile(_Linear):
    """Copies of x end to end: `multiples[i]` of them along each axis i, or, as in Caffe, `tiles` along `axis`.

    As in NumPy, `multiples` lines up with the last axes, and any more than x has become new axes in front.
    """

    signatures = alike(ANY)
    multiples = Attribute[tuple[int, ...]]("tile_param.multiples", at_least=1)
    axis = Attribute[int]("tile_param.axis")
    tiles = Attribute[int | None]("tile_param.tiles", optional=True, at_least=1)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        return [tuple(count * extent for count, extent in self._axes(bottoms[0]))]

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

    def as_broadcast(self, x: Shape) -> tuple[Shape, Shape]:
        small: list[int] = []
        large: list[int] = []
        for count, extent in self._axes(x):
            small += [extent] if 1 in (count, extent) else [1, extent]
            large += [count * extent] if 1 in (count, extent) else [count, extent]
        return tuple(small), tuple(large)


@register("Squeeze")
class Squeeze(Reshaping):
    """x without each `axis`, which must be 1; with none given, without every axis of 1. Its gradient is SqueezeGrad."""

    signatures = alike(FLOATS)
    axis = Attribute[tuple[int, ...]]("squeeze_param.axis")

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,), axes = bottoms, distinct_axes(self, self.axis, bottoms[0], "squeeze_param.axis")
        for axis in axes:
            if x[axis] != 1:
                raise self.shape_error(f"cannot squeeze axis {axis}", 0, x, f"1 along axis {axis}")
        return [tuple(extent for axis, extent in enumerate(x) if axis not in axes) if axes else _squeezed(x)]


@register("SqueezeGrad")
class SqueezeGrad(Reshaping):
    """dy in the shape `x_shape`, which differs from its own only by axes of 1: by each `axis`, if any are given."""

    bottoms = (Port("dy"),)
    tops = (Port("dx"),)
    signatures = alike(FLOATS)
    x_shape = Attribute[Shape]("squeeze_grad_param.x_shape", required=True, at_least=0)
    axis = Attribute[tuple[int, ...]]("squeeze_grad_param.axis")

    def reshape(self, bottoms: Shapes) -> list[Shape]:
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
