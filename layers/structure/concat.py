"""Concat and Slice: joining blobs end to end, and cutting one apart. Each is the other's gradient."""

from itertools import pairwise

import numpy as np

from ...kernels.ir.layout import Array, Shape
from ...kernels.ops import views
from ...kernels.plan.builder import Builder
from ..dtypes import MOVES
from ..node import Arrays, Attribute, Gradients, LoweredViews, Node, Port, Shapes, Views, register


class _AlongAxis(Node):
    signatures = MOVES
    pure = True
    most_ports = 256
    axis: Attribute[int]

    def resolved_axis(self, x: Shape) -> int:
        """The axis of x that `axis` names, or its older form: `concat_dim` or `slice_dim`."""
        block = type(self).axis.path.removesuffix(".axis")
        settings, older = getattr(self.spec, block), block.replace("_param", "_dim")
        if settings.HasField("axis") and settings.HasField(older):
            raise self.error(f"axis and {older} are both given", f"{block}.{older}", fix="keep only axis")
        name = older if settings.HasField(older) else "axis"
        return self.resolve_axis(getattr(settings, name), x, f"{block}.{name}")


@register("Concat")
class Concat(_AlongAxis):
    """The bottoms, one after another along `axis`. They must agree on every other axis."""

    bottoms = (Port("x", repeated=True),)
    axis = Attribute[int]("concat_param.axis")
    concat_dim = Attribute[int | None]("concat_param.concat_dim", optional=True)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        first, axis = bottoms[0], self.resolved_axis(bottoms[0])
        before, after = first[:axis], first[axis + 1 :]
        for index, shape in enumerate(bottoms):
            if len(shape) != len(first) or (shape[:axis], shape[axis + 1 :]) != (before, after):
                expected = f'{first}, like "{self.spec.bottom[0]}", except along axis {axis}'
                fix = "check stride and pad of the layers that make them"
                raise self.shape_error("bottom shapes differ", index, shape, expected, fix)
        return [(*before, sum(shape[axis] for shape in bottoms), *after)]

    def forward(self, inputs: Arrays) -> list[Array]:
        return [np.concatenate(inputs, self.resolved_axis(inputs[0].shape))]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        return [*_cut(top_diffs[0], [x.shape for x in inputs], self.resolved_axis(inputs[0].shape))]

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews:
        axis = self.resolved_axis(inputs[0].shape)
        y, sizes = views.join(p, inputs, axis), [x.shape[axis] for x in inputs]
        return LoweredViews([y], lambda dys: views.cut(p, y.holding(dys[0]), sizes, axis))


@register("Slice")
class Slice(_AlongAxis):
    """The bottom, cut along `axis` before each `slice_point`, or into equal parts if there is none."""

    tops = (Port("y", repeated=True),)
    axis = Attribute[int]("slice_param.axis")
    slice_dim = Attribute[int | None]("slice_param.slice_dim", optional=True)
    slice_point = Attribute[tuple[int, ...]]("slice_param.slice_point")

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,), count, field = bottoms, len(self.spec.top), "slice_param.slice_point"
        axis = self.resolved_axis(x)
        expected = f"none, or {count - 1} for {count} tops"
        self.check_count("slice points", field, len(self.slice_point), (0, count - 1), expected)
        if not self.slice_point and x[axis] % count:
            expected = f"a multiple of {count} along axis {axis}"
            raise self.shape_error("the bottom has no equal parts", 0, x, expected, fix="give slice_point")
        sizes = [stop - start for start, stop in pairwise((0, *self.slice_point, x[axis]))]
        if self.slice_point and min(sizes) < 1:
            expected = f'rising, above 0 and below {x[axis]}: "{self.spec.bottom[0]}" is {x}'
            raise self.error("a slice would be empty", field, found=f"{list(self.slice_point)}", expected=expected)
        return [(*x[:axis], size, *x[axis + 1 :]) for size in (sizes if sizes[1:] else [x[axis] // count] * count)]

    def forward(self, inputs: Arrays) -> list[Array]:
        (x,) = inputs
        return _cut(x, self.reshape([x.shape]), self.resolved_axis(x.shape))

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        return [np.concatenate(top_diffs, self.resolved_axis(inputs[0].shape))]

    def lower_views(self, p: Builder, inputs: Views) -> LoweredViews:
        (x,), axis = inputs, self.resolved_axis(inputs[0].shape)
        ys = views.cut(p, x, [shape[axis] for shape in self.reshape([x.shape])], axis)
        return LoweredViews(ys, lambda dys: [views.join(p, list(map(views.View.holding, ys, dys)), axis)])


def _cut(x: Array, shapes: Shapes, axis: int) -> list[Array]:
    return np.split(x, np.cumsum([shape[axis] for shape in shapes])[:-1], axis)
