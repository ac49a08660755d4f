"""Cutting one blob down to the size of another."""

import numpy as np

from ...kernels.ir.layout import Array, Shape
from ...kernels.ops import moves
from ...kernels.plan.builder import Builder
from ..node import Arrays, Attribute, Exprs, Gradients, Lowered, Node, Port, Shapes, register


@register("Crop")
class Crop(Node):
    """The part of x that starts at `offset` and, from `axis` on, has the shape of the second bottom.

    There is one offset for all those axes, or one for each.
    """

    bottoms = (Port("x"), Port("reference", differentiable=False))
    axis = Attribute[int]("crop_param.axis")
    offset = Attribute[tuple[int, ...]]("crop_param.offset")

    def corner(self, x: Shape) -> Shape:
        """Where the part starts, on every axis."""
        first = self.resolve_axis(self.axis, x, "crop_param.axis")
        axes, offsets = f"axes from axis {first} on", self.offset or (0,)
        return (0,) * first + self.one_for_each("offsets", "crop_param.offset", offsets, len(x) - first, axes)

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        x, reference = bottoms
        corner, first = self.corner(x), self.axis % len(x)
        if len(reference) < len(x):
            raise self.shape_error("too few axes", 1, reference, f'{len(x)}, like "{self.spec.bottom[0]}"')
        top = x[:first] + reference[first : len(x)]
        if np.greater(np.add(corner, top), x).any():
            fix = "give the larger blob as the first bottom, or use a smaller offset"
            raise self.shape_error("the crop reaches past the bottom", 0, x, f"room for {top} at offset {corner}", fix)
        return [top]

    def forward(self, inputs: Arrays) -> list[Array]:
        return [inputs[0][self._part(inputs)]]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        dx = np.zeros_like(inputs[0])
        dx[self._part(inputs)] = top_diffs[0]
        return [dx, None]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        x, (top,), corner = bottoms[0], self.reshape(bottoms), self.corner(bottoms[0])
        y = moves.crop(p, inputs[0], x, corner, top)
        return Lowered([y], lambda dys: [moves.crop(p, dys[0], top, tuple(-start for start in corner), x), None])

    def _part(self, inputs: Arrays) -> tuple[slice, ...]:
        (top,) = self.reshape([x.shape for x in inputs])
        return tuple(slice(start, start + size) for start, size in zip(self.corner(inputs[0].shape), top, strict=True))
