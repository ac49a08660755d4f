"""StridedSlice and Pad, which take fixed places along each axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...kernels.ir.axis_map import AxisMap
from ...kernels.ir.expr import Expr, as_expr, double, rounded, where
from ...kernels.ir.layout import Array, Dims, Shape
from ...kernels.ir.tensor import INT
from ...kernels.ops.along import exactly
from ...kernels.ops.moves import take
from ...kernels.ops.resampling import SparseMatrix, multiplied, resample
from ...kernels.ops.selection import Pick
from ...kernels.ops.views import View
from ...kernels.plan.builder import Builder
from ...proto import caffe_pb2 as pb
from ..axis_settings import distinct_axes, spatial_axes
from ..dtypes import ANY, DType, alike
from ..node import Arrays, Attribute, Exprs, Gradients, LoweredViews, Node, Shapes, Views, register

_NUMPY_MODES: dict[int, Any] = {
    pb.PadParameter.REFLECT: "reflect",
    pb.PadParameter.EDGE: "edge",
    pb.PadParameter.WRAP: "wrap",
}


class _Picking(Node):
    """A layer whose top has, along each axis, some of the bottom's places, and `value` at any others."""

    signatures = alike(ANY)
    pure = True
    value: float | Attribute[float] = 0.0

    def picks(self, x: Shape) -> list[Pick]:
        """One for each axis."""
        raise NotImplementedError

    def forward(self, inputs: Arrays) -> list[Array]:
        (x,), matrices = inputs, self._matrices(inputs[0].shape)
        y = multiplied(x, matrices)
        return [np.where(multiplied(np.ones_like(x), matrices), y, self.value) if self.value else y]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        return [multiplied(top_diffs[0], self._matrices(inputs[0].shape), transposed=True)]

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews:
        shape = inputs[0].shape
        picks, (top,) = self.picks(shape), self.reshape([shape])
        roles = _whole_axes(inputs[0].axes.aligned(), top)
        x, axes = inputs[0].to(p, AxisMap.of(shape, *roles)), AxisMap.of(top, *roles)

        def taken(values: Expr, picks: list[Pick] = picks, dims: Dims = axes.dims) -> Expr:
            images, channels, rows, columns = ([picks[axis] for axis in role] for role in roles)
            return take(p, values, images, Pick.joined(channels), rows + columns, dims)

        def backward(dys: Exprs) -> list[View]:
            if all(np.bincount(pick.indices[pick.inside]).max() == 1 for pick in picks):
                return [x.holding(taken(dys[0], [pick.reversed() for pick in picks], x.values.dims))]
            dy = View(dys[0], axes).to_standard(p)
            return [View.standard(resample(p, dy, top, self._matrices(shape), transposed=True), shape)]

        y = exactly(p, x.values, taken)
        if self.value:  # Constants are float32, so a long int32 comes in two parts.
            low = self.value % 2**16 if x.values.dtype == INT else 0
            value = double(as_expr(self.value - low)) + low if low else self.value
            y = where(taken(x.holding(as_expr(1)).values), y, value)
        return LoweredViews([View(y, axes)], backward)

    def _matrices(self, x: Shape) -> dict[int, SparseMatrix]:
        return {axis: SparseMatrix.picking(pick) for axis, pick in enumerate(self.picks(x))}


def _whole_axes(axes: AxisMap, top: Shape) -> list[Sequence[int]]:
    """The logical axes of each role: as the map has them if it splits none, and else as in the standard layout."""
    places = {axis: axes.locate(axis) for axis, extent in enumerate(axes.shape) if extent * top[axis] > 1}
    found = sorted((place, axis) for axis, place in places.items() if place)
    if len(found) < len(places):
        every = range(len(top))
        return [every[:1], every[1:2], every[2:], []]
    return [[axis for (own, _, _), axis in found if own == role] for role in range(4)]


@register("StridedSlice")
class StridedSlice(_Picking):
    """x[start:stop:step] along each `axis`, as in Python: negative places count from the end, and a step may be too.

    `start`, `stop` and `step` each have one value for all the axes, or one for each, or none to leave that part out.
    """

    axis = Attribute[tuple[int, ...]]("strided_slice_param.axis", required=True)
    start = Attribute[tuple[int, ...]]("strided_slice_param.start")
    stop = Attribute[tuple[int, ...]]("strided_slice_param.stop")
    step = Attribute[tuple[int, ...]]("strided_slice_param.step")

    def slices(self, x: Shape) -> list[slice]:
        """One for each axis of x."""
        if 0 in self.step:
            raise self.error("a step is 0", "strided_slice_param.step", fix="use 1 to take every place")
        axes = distinct_axes(self, self.axis, x, "strided_slice_param.axis")
        parts = [
            self.one_for_each(f"values for {name}", f"strided_slice_param.{name}", values or [None], len(axes), "axes")
            for name, values in (("start", self.start), ("stop", self.stop), ("step", self.step))
        ]
        given = dict(zip(axes, map(slice, *parts), strict=True))
        return [given.get(axis, slice(None)) for axis in range(len(x))]

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,) = bottoms
        top = tuple(len(range(extent)[part]) for extent, part in zip(x, self.slices(x), strict=True))
        if 0 in top and 0 not in x:
            found = f'{top} of "{self.spec.bottom[0]}", which is {x}'
            raise self.error("the slice is empty", "strided_slice_param", found=found, fix="check start and stop")
        return [top]

    def picks(self, x: Shape) -> list[Pick]:
        return [Pick(extent, np.arange(extent)[part]) for extent, part in zip(x, self.slices(x), strict=True)]


@register("Pad")
class Pad(_Picking):
    """x with `pad` more places before each `axis`, and `pad_end` after it. By default they are equal.

    Each has one value for all the axes, or one for each. Without `axis`, those are all after the channels. A negative
    number first cuts that many places off. Around 1 2 3, the modes give:
    CONSTANT, `value`; REFLECT, 3 2 1 2 3 2 1; EDGE, 1 1 1 2 3 3 3; WRAP, 2 3 1 2 3 1 2.
    """

    axis = Attribute[tuple[int, ...]]("pad_param.axis")
    pad = Attribute[tuple[int, ...]]("pad_param.pad")
    pad_end = Attribute[tuple[int, ...]]("pad_param.pad_end")
    mode = Attribute[int]("pad_param.mode")
    value = Attribute[float]("pad_param.value", finite=False)

    def setup(self, bottoms: Shapes) -> None:
        if not (self.pad or self.pad_end):
            raise self.error("pad_param.pad is missing", "pad_param.pad")
        if self.value and self.mode in _NUMPY_MODES:
            raise self.error("only the mode CONSTANT takes a value", "pad_param.value")

    def margins(self, x: Shape) -> list[tuple[int, int]]:
        """The padding before and after each axis of x."""
        axes = spatial_axes(self, self.axis, x, "pad_param.axis")
        before = self.one_for_each("values for pad", "pad_param.pad", self.pad or [0], len(axes), "axes")
        after = self.one_for_each("values for pad_end", "pad_param.pad_end", self.pad_end or before, len(axes), "axes")
        given = dict(zip(axes, zip(before, after, strict=True), strict=True))
        return [given.get(axis, (0, 0)) for axis in range(len(x))]

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,), margins = bottoms, self.margins(bottoms[0])
        for axis, (before, after) in enumerate(margins):
            if (cut := -min(before, 0) - min(after, 0)) >= max(x[axis], 1):
                raise self.shape_error("a negative pad leaves nothing", 0, x, f"more than {cut} along axis {axis}")
        return [tuple(extent + sum(margin) for extent, margin in zip(x, margins, strict=True))]

    def top_types(self, bottoms: Sequence[DType]) -> list[DType]:
        if not bottoms[0].is_float and rounded(np.array(self.value), bottoms[0].numpy) != self.value:
            raise self.error(f"the value is no {bottoms[0]}", "pad_param.value", found=f"{self.value:.12g}")
        return super().top_types(bottoms)

    def picks(self, x: Shape) -> list[Pick]:
        picks = []
        for extent, (before, after) in zip(x, self.margins(x), strict=True):
            if self.mode in _NUMPY_MODES:
                kept = np.arange(-min(before, 0), extent + min(after, 0))
                picks.append(Pick(extent, np.pad(kept, (max(before, 0), max(after, 0)), _NUMPY_MODES[self.mode])))
            else:
                picks.append(Pick.run(extent, -before, before + extent + after))
        return picks
