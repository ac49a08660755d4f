"""Tile, and the NumPy side of repeating values."""

from collections.abc import Sequence

import numpy as np

from ...kernels.ir.expr import Expr
from ...kernels.ir.layout import Array, Dims, Shape
from ...kernels.ops import broadcasting
from ...kernels.ops.moves import reshape
from ...kernels.plan.builder import Builder
from ..declarations import Attribute
from ..dtypes import FLOATS, alike
from ..node import Lowered, Node
from ..registry import register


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
