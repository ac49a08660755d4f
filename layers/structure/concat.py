"""Joining blobs end to end."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod

import numpy as np

from ...kernels import moves
from ...kernels.builder import Builder
from ...kernels.expr import Expr
from ...kernels.layout import Array, Dims, Shape
from ..declarations import Attribute, Port
from ..node import Lowered, Node
from ..registry import register


@register("Concat")
class Concat(Node):
    """The bottoms, one after another along `axis`. They must agree on every other axis."""

    bottoms = (Port("x", repeated=True),)
    axis = Attribute[int]("concat_param.axis")
    concat_dim = Attribute[int | None]("concat_param.concat_dim", optional=True)

    def joined_axis(self, x: Shape) -> int:
        if self.concat_dim is None:
            return self.resolve_axis(self.axis, x, "concat_param.axis")
        if self.spec.concat_param.HasField("axis"):
            raise self.error("axis and concat_dim are both given", "concat_param.concat_dim", fix="keep only axis")
        return self.resolve_axis(self.concat_dim, x, "concat_param.concat_dim")

    def reshape(self, bottoms: Sequence[Shape]) -> list[Shape]:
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

    def forward(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.concatenate(inputs, self.joined_axis(inputs[0].shape))]

    def backward(
        self, inputs: Sequence[Array], tops: Sequence[Array], top_diffs: Sequence[Array]
    ) -> list[Array | None]:
        axis = self.joined_axis(inputs[0].shape)
        return [*np.split(top_diffs[0], np.cumsum([x.shape[axis] for x in inputs])[:-1], axis)]

    def lower(self, p: Builder, inputs: Sequence[Expr], bottoms: Sequence[Shape]) -> Lowered:
        """Along any axis but the channels, all that follows the axis is taken for channels."""
        axis = self.joined_axis(bottoms[0])
        seen = [Dims.of(shape) if axis == 1 else Dims(prod(shape[:axis]), prod(shape[axis:])) for shape in bottoms]
        y = moves.concatenate(p, [moves.reshape(p, x, dims) for x, dims in zip(inputs, seen, strict=True)])

        def backward(dys: Sequence[Expr]) -> list[Expr]:
            dy, ends = moves.reshape(p, dys[0], y.dims), accumulate(dims.c for dims in seen)
            parts = (moves.channels_of(p, dy, end - dims.c, dims.c) for dims, end in zip(seen, ends, strict=True))
            return [moves.reshape(p, part, x.dims) for part, x in zip(parts, inputs, strict=True)]

        return Lowered([moves.reshape(p, y, Dims.of(self.reshape(bottoms)[0]))], backward)
