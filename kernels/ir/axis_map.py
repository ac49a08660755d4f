"""Which of a value's logical axes kernels see as its images, its channels, its rows and its columns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import chain, pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from .layout import Array, Dims, Shape

IMAGES, CHANNELS, ROWS, COLUMNS = range(4)


class Factor(NamedTuple):
    """`extent` elements that lie `stride` apart in the row-major order of the logical array."""

    extent: int
    stride: int


class _Piece(NamedTuple):
    """A factor that lies within one logical axis, and takes steps of `step` along it."""

    axis: int
    extent: int
    step: int = 1


@dataclass(frozen=True)
class AxisMap:
    """A logical `shape`, and the factors of it that make up each of the four `Dims`, outermost first.

    Factors count through the flattened array, so a reshape changes only the shape, and a permutation only the strides.
    Tokens of (B, T, D) with D as channels are ((B, T * D),), ((D, 1),), ((T, D),), ().
    """

    shape: Shape
    roles: tuple[tuple[Factor, ...], ...]

    @staticmethod
    def of(shape: Shape, *roles: Iterable[int]) -> AxisMap:
        """From the axes of the images, of the channels, of the rows and of the columns. Later ones may be left out."""
        pieces = [[_Piece(axis, shape[axis]) for axis in axes] for axes in (*roles, *[()] * (4 - len(roles)))]
        return AxisMap._assemble(shape, pieces)

    @staticmethod
    def standard(shape: Shape) -> AxisMap:
        """Caffe's order, in which axis 1 has the channels."""
        axes, last = range(len(shape)), max(3, len(shape) - 1)
        return AxisMap.of(shape, axes[:1], axes[1:2], axes[2:last], axes[last:])

    @cached_property
    def dims(self) -> Dims:
        return Dims(*(prod(factor.extent for factor in role) for role in self.roles))

    @cached_property
    def order(self) -> tuple[Factor, ...]:
        """Equal for maps whose tensors, read as NCHW, list the elements alike."""
        return merged(chain(*self.roles))

    def reshaped(self, shape: Shape) -> AxisMap:
        return replace(self, shape=shape)

    def aligned(self) -> AxisMap:
        """This map, unless a reshape has left factors that straddle the axes unevenly: then the standard one."""
        return self if self.nests([]) else AxisMap.standard(self.shape)

    def nests(self, others: Iterable[AxisMap]) -> bool:
        """Whether one set of factors refines this map and the `others` or, without any, this map and its shape."""
        maps = [self, *others]
        cuts = {edge for each in maps for extent, stride in chain(*each.roles) for edge in (stride, stride * extent)}
        edges = sorted(cuts.union(() if maps[1:] else _strides(self.shape)))
        return all(larger % smaller == 0 for smaller, larger in pairwise(edges))

    def permuted(self, order: Sequence[int]) -> AxisMap:
        """For a logical array whose axis i is axis `order[i]` of this one. The map must be aligned."""
        pieces = [[piece._replace(axis=order.index(piece.axis)) for piece in role] for role in self._pieces]
        return AxisMap._assemble(tuple(self.shape[axis] for axis in order), pieces)

    def with_channels(self, axes: range) -> AxisMap:
        """A map with just these axes as channels: this one if it has them, whatever it does with the others."""
        others = [axis for axis in range(len(self.shape)) if axis not in axes]
        last = max(2, len(others) - 1)
        usual = AxisMap.of(self.shape, others[:1], axes, others[1:last], others[last:])
        return self if self.roles[CHANNELS] == usual.roles[CHANNELS] and self.nests([]) else usual

    def replacing_channels(self, axes: range, extent: int) -> AxisMap:
        """With one axis of `extent` in place of these, which are the channels."""
        moved = [
            [piece._replace(axis=piece.axis + (1 - len(axes)) * (piece.axis >= axes.stop)) for piece in role]
            for role in self._pieces
        ]
        moved[CHANNELS] = [_Piece(axes.start, extent)]
        return AxisMap._assemble((*self.shape[: axes.start], extent, *self.shape[axes.stop :]), moved)

    def locate(self, axis: int) -> tuple[int, int, int] | None:
        """The one role that has the whole axis, if there is one, and its extents outside and inside the axis."""
        for role, pieces in enumerate(self._pieces):
            if (whole := _Piece(axis, self.shape[axis])) in pieces:
                extents, place = [piece.extent for piece in pieces], pieces.index(whole)
                return role, prod(extents[:place]), prod(extents[place + 1 :])
        return None

    def resized(self, shape: Shape) -> AxisMap:
        """For a shape of the same rank. An axis that differs either becomes 1, or is one that `locate` finds."""

        def fitted(piece: _Piece) -> _Piece:
            return piece if shape[piece.axis] == self.shape[piece.axis] else piece._replace(extent=shape[piece.axis])

        return AxisMap._assemble(shape, [list(map(fitted, role)) for role in self._pieces])

    def covering(self, small: Shape) -> Shape:
        """The least shape, from `small` to its own, that has all or one of the images, channels and pixels."""
        images, channels, rows, columns = ({piece.axis for piece in role} for role in self._pieces)
        whole = {axis for axis, extent in enumerate(small) if extent > 1}
        for axes in [images, channels, rows | columns] * 3:  # An axis in two roles fills both.
            whole |= axes if axes & whole else set()
        return tuple(extent if axis in whole else 1 for axis, extent in enumerate(self.shape))

    def positions(self, *roles: int) -> Array:
        """For each index of these roles, taken as one, how far it leads into the flattened logical array."""
        steps = (np.arange(extent) * stride for role in roles for extent, stride in self.roles[role])
        return np.ravel(reduce(np.add.outer, steps, np.zeros(1, np.int64)))

    def indices(self, positions: Array, *roles: int) -> Array:
        """The reverse of `positions`."""
        index = np.zeros_like(positions)
        for extent, stride in (factor for role in roles for factor in self.roles[role]):
            index = index * extent + positions // stride % extent
        return index

    @cached_property
    def _pieces(self) -> list[list[_Piece]]:
        return [[piece for factor in role for piece in self._cut(factor)] for role in self.roles]

    def _cut(self, factor: Factor) -> Iterator[_Piece]:
        for axis, stride in enumerate(_strides(self.shape)):
            low, high = max(stride, factor.stride), min(stride * self.shape[axis], factor.stride * factor.extent)
            if high > low:
                assert high % low == low % stride == 0, "the map is not aligned"
                yield _Piece(axis, high // low, low // stride)

    @staticmethod
    def _assemble(shape: Shape, roles: Sequence[Sequence[_Piece]]) -> AxisMap:
        strides = _strides(shape)
        factors = ((Factor(extent, step * strides[axis]) for axis, extent, step in role) for role in roles)
        return AxisMap(shape, tuple(map(merged, factors)))


def _strides(shape: Shape) -> list[int]:
    return [prod(shape[axis + 1 :]) for axis in range(len(shape))]


def merged(factors: Iterable[Factor]) -> tuple[Factor, ...]:
    """Without factors of 1, and with neighbours that continue each other as one."""
    runs: list[Factor] = []
    for extent, stride in factors:
        if runs and runs[-1].stride == extent * stride:
            runs[-1] = Factor(runs[-1].extent * extent, stride)
        elif extent != 1:
            runs.append(Factor(extent, stride))
    return tuple(runs)
