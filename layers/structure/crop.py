"""Cutting one blob down to the size of another."""

from collections.abc import Sequence

import numpy as np

from ...kernels.ir.expr import Expr
from ...kernels.ir.layout import Array, Shape
from ...kernels.ops import moves
from ...kernels.plan.builder import Builder
from ..declarations import Attribute, Port
from ..node import Arrays, Gradients, Lowered, Node
from ..registry import register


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
        axes, offsets = len(x) - first, self.offset or (0,)
        if len(offsets) not in (1, axes):
            expected = f"1, or one for each of the {axes} axes from axis {first} on"
            raise self.error("wrong number of offsets", "crop_param.offset", found=f"{len(offsets)}", expected=expected)
        return (0,) * first + offsets * (axes // len(offsets))

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
        x, reference = bottoms
        corner, first = self.corner(x), self.axis % len(x)
        if len(reference) < len(x):
            raise self.shape_error("too few axes", 1, reference, f'{len(x)}, like "{self.spec.bottom[0]}"')
        top = x[:first] + reference[first : len(x)]
        if np.greater(np.add(corner, top), x).any():
            raise self.shape_error(
                "the crop reaches past the bottom",
                0,
                x,
                expected=f"room for {top} at offset {corner}",
                fix="give the larger blob as the first bottom, or use a smaller offset",
            )
        return [top]

    def forward(self, inputs: Arrays) -> list[Array]:
        return [inputs[0][self._part(inputs)]]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        dx = np.zeros_like(inputs[0])
        dx[self._part(inputs)] = top_diffs[0]
        return [dx, None]

    def lower(self, p: Builder, inputs: Sequence[Expr], bottoms: Sequence[Shape]) -> Lowered:
        x, (top,), corner = bottoms[0], self.reshape(bottoms), self.corner(bottoms[0])
        y = moves.crop(p, inputs[0], x, corner, top)
        return Lowered([y], lambda dys: [moves.crop(p, dys[0], top, tuple(-start for start in corner), x), None])

    def _part(self, inputs: Arrays) -> tuple[slice, ...]:
        (top,) = self.reshape([x.shape for x in inputs])
        return tuple(slice(start, start + size) for start, size in zip(self.corner(inputs[0].shape), top, strict=True))
