"""Bilinear resizing, from the DeepLab and PSPNet forks."""

from collections.abc import Iterator

import numpy as np

from ...kernels.ir.layout import Array, Shape
from ...kernels.ops.resampling import SparseMatrix, resample
from ...kernels.plan.builder import Builder
from ..declarations import Attribute, Port
from ..node import Arrays, Exprs, Gradients, Lowered, Node, Parameter, Shapes, register

_BLOCK = 512
"""Pixels along a side of one matrix product. A matrix for a whole axis would grow with its square."""


@register("Interp")
class Interp(Node):
    """Resizes an (N, C, H, W) blob bilinearly, with the corner pixels of bottom and top aligned.

    The new size is `height` and `width`, or that of a second bottom, or (size - 1) // shrink_factor * zoom_factor + 1.
    Negative `pad_beg` and `pad_end` first cut that many pixels from the start and the end of both axes.
    """

    bottoms = (Port("x"), Port("like", optional=True, differentiable=False))
    height = Attribute[int | None]("interp_param.height", optional=True, at_least=1)
    width = Attribute[int | None]("interp_param.width", optional=True, at_least=1)
    zoom_factor = Attribute[int | None]("interp_param.zoom_factor", optional=True, at_least=1)
    shrink_factor = Attribute[int | None]("interp_param.shrink_factor", optional=True, at_least=1)
    pad_beg = Attribute[int]("interp_param.pad_beg", at_most=0)
    pad_end = Attribute[int]("interp_param.pad_end", at_most=0)

    def setup(self, bottoms: Shapes) -> list[Parameter]:
        ways = self.height or self.width, self.zoom_factor or self.shrink_factor, bottoms[1:]
        if sum(map(bool, ways)) != 1 or bool(self.height) != bool(self.width):
            expected = "either height and width, or zoom_factor and shrink_factor (one or both), or a second bottom"
            raise self.error("the new size must be given in exactly one way", "interp_param", expected=expected)
        return []

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        self.check_four_axes(bottoms)
        x = bottoms[0]
        kept = [size + self.pad_beg + self.pad_end for size in x[2:]]
        if min(kept) < 1:
            raise self.shape_error("pad_beg and pad_end leave nothing", 0, x, "a larger image")
        if self.height and self.width:
            return [(*x[:2], self.height, self.width)]
        scaled = ((size - 1) // (self.shrink_factor or 1) * (self.zoom_factor or 1) + 1 for size in kept)
        return [(*x[:2], *(bottoms[1][2:] if bottoms[1:] else scaled))]

    def forward(self, inputs: Arrays) -> list[Array]:
        x, (top,) = inputs[0], self.reshape([each.shape for each in inputs])
        for axis in _order(x.shape, top):
            y = np.empty((*x.shape[:axis], top[axis], *x.shape[axis + 1 :]), x.dtype)
            for new, old, shares in self._blocks(x.shape[axis], top[axis], x):
                y[_along(axis, new)] = _times(shares, x[_along(axis, old)], axis)
            x = y
        return [x]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        dy, bottom = top_diffs[0], inputs[0].shape
        for axis in _order(dy.shape, bottom):
            dx = np.zeros((*dy.shape[:axis], bottom[axis], *dy.shape[axis + 1 :]), dy.dtype)
            for new, old, shares in self._blocks(bottom[axis], dy.shape[axis], dy):
                dx[_along(axis, old)] += _times(shares.T, dy[_along(axis, new)], axis)
            dy = dx
        return [dy, *[None] * len(inputs[1:])]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        down, across = map(self._matrix, bottoms[0][2:], self.reshape(bottoms)[0][2:])
        return Lowered(
            [resample(p, inputs[0], down, across)],
            lambda dys: [resample(p, dys[0], down.transposed(), across.transposed()), *[None] * len(inputs[1:])],
        )

    def _places(self, old: int, new: int) -> Array:
        """Along one axis: where each new pixel lies among the old ones."""
        return np.linspace(-self.pad_beg, old - 1 + self.pad_end, new)

    def _matrix(self, old: int, new: int) -> SparseMatrix:
        """Along one axis: the shares of the two old pixels around each new one, unless they are zero."""
        fractions, before = np.modf(self._places(old, new))
        shares = np.stack([1 - fractions, fractions], 1)
        rows, sides = shares.nonzero()
        return SparseMatrix((new, old), rows, before.astype(int)[rows] + sides, shares[rows, sides])

    def _blocks(self, old: int, new: int, like: Array) -> Iterator[tuple[slice, slice, Array]]:
        """Along one axis: some new pixels, the old ones that they read, and the share of each in each."""
        places = self._places(old, new)
        count = max(min(_BLOCK * new // old, _BLOCK), 1)
        for first in range(0, new, count):
            own = places[first : first + count]
            start, stop = int(own[0]), min(int(own[-1]) + 2, old)
            shares = np.maximum(1 - np.abs(own[:, None] - np.arange(start, stop)), 0).astype(like.dtype)
            yield slice(first, first + count), slice(start, stop), shares


def _order(before: Shape, after: Shape) -> tuple[int, int]:
    """The axes, in the order that keeps the array between them small."""
    return (2, 3) if after[2] * before[3] <= before[2] * after[3] else (3, 2)


def _along(axis: int, part: slice) -> tuple[slice, ...]:
    return *[slice(None)] * axis, part


def _times(matrix: Array, x: Array, axis: int) -> Array:
    product: Array = matrix @ x if axis == 2 else x @ matrix.T
    return product
