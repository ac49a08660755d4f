"""Concat and Slice: joining blobs end to end, and cutting one apart. Each is the other's gradient."""

from itertools import pairwise

import numpy as np

from ...kernels.ir.layout import Array, Shape
from ...kernels.ops import moves
from ...kernels.plan.builder import Builder
from ..declarations import Attribute, Port
from ..dtypes import MOVES
from ..node import Arrays, Exprs, Gradients, Lowered, Node, Shapes
from ..registry import register


@register("Concat")
class Concat(Node):
    """The bottoms, one after another along `axis`. They must agree on every other axis."""

    bottoms = (Port("x", repeated=True),)
    signatures = MOVES
    pure = True
    most_ports = 256
    axis = Attribute[int]("concat_param.axis")
    concat_dim = Attribute[int | None]("concat_param.concat_dim", optional=True)

    def joined_axis(self, x: Shape) -> int:
        return _axis(self, "concat", x)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        first, axis = bottoms[0], self.joined_axis(bottoms[0])
        before, after = first[:axis], first[axis + 1 :]
        for index, shape in enumerate(bottoms):
            if len(shape) != len(first) or (shape[:axis], shape[axis + 1 :]) != (before, after):
                raise self.shape_error(
                    "bottom shapes differ",
                    index,
                    shape,
                    expected=f'{first}, like "{self.spec.bottom[0]}", except along axis {axis}',
                    fix="check stride and pad of the layers that make them",
                )
        return [(*before, sum(shape[axis] for shape in bottoms), *after)]

    def forward(self, inputs: Arrays) -> list[Array]:
        return [np.concatenate(inputs, self.joined_axis(inputs[0].shape))]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        return [*_cut(top_diffs[0], [x.shape for x in inputs], self.joined_axis(inputs[0].shape))]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        axis = self.joined_axis(bottoms[0])
        return Lowered([moves.join(p, inputs, bottoms, axis)], lambda dys: moves.cut(p, dys[0], bottoms, axis))


@register("Slice")
class Slice(Node):
    """The bottom, cut along `axis` before each `slice_point`, or into equal parts if there is none."""

    tops = (Port("y", repeated=True),)
    signatures = MOVES
    pure = True
    most_ports = 256
    axis = Attribute[int]("slice_param.axis")
    slice_dim = Attribute[int | None]("slice_param.slice_dim", optional=True)
    slice_point = Attribute[tuple[int, ...]]("slice_param.slice_point")

    def cut_axis(self, x: Shape) -> int:
        return _axis(self, "slice", x)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        (x,), count, field = bottoms, len(self.spec.top), "slice_param.slice_point"
        axis = self.cut_axis(x)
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
        return _cut(x, self.reshape([x.shape]), self.cut_axis(x.shape))

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        return [np.concatenate(top_diffs, self.cut_axis(inputs[0].shape))]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        shapes, axis = self.reshape(bottoms), self.cut_axis(bottoms[0])
        return Lowered(moves.cut(p, inputs[0], shapes, axis), lambda dys: [moves.join(p, dys, shapes, axis)])


def _axis(node: Node, kind: str, x: Shape) -> int:
    """The axis of a Concat or a Slice, from `axis` or from its older name."""
    block, older = getattr(node.spec, f"{kind}_param"), f"{kind}_dim"
    if block.HasField("axis") and block.HasField(older):
        raise node.error(f"axis and {older} are both given", f"{kind}_param.{older}", fix="keep only axis")
    name = older if block.HasField(older) else "axis"
    return node.resolve_axis(getattr(block, name), x, f"{kind}_param.{name}")


def _cut(x: Array, shapes: Shapes, axis: int) -> list[Array]:
    return np.split(x, np.cumsum([shape[axis] for shape in shapes])[:-1], axis)
