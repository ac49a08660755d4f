"""Repeating and summing along any axes. Whole images, channels or pixels cost no copy; other axes cost one each.

`small` and `large` are logical shapes of one rank, which differ only where `small` has 1.
"""

from collections.abc import Iterator
from itertools import groupby
from math import prod

from ..ir.expr import Expr, broadcast
from ..ir.layout import Dims, Shape
from ..plan.builder import Builder
from .moves import reshape
from .pooling import sum_to


def repeat(p: Builder, x: Expr, small: Shape, large: Shape) -> Expr:
    """`x`, of the shape `small`, repeated to fill `large`."""
    for before, after in _stages(small, large):
        x = broadcast(p.read_often(reshape(p, x, before)), after)
    return reshape(p, x, Dims.of(large))


def reduce(p: Builder, x: Expr, large: Shape, small: Shape) -> Expr:
    """The transpose of `repeat`: the sum of all the places that it would fill from each element."""
    for after, before in reversed(list(_stages(small, large))):
        x = p.read_often(broadcast(sum_to(p, reshape(p, x, before), after), after))
    return reshape(p, x, Dims.of(small))


def _stages(small: Shape, large: Shape) -> Iterator[tuple[Dims, Dims]]:
    """Broadcasts that formulas can state, and that lead from one shape to the other."""
    if small == large:
        return
    if small[2:] == large[2:] or prod(small[2:]) == 1:
        yield Dims.of(small), Dims.of(large)
        return
    outer, inner = 1, prod(small)
    for repeated, run in groupby((axis for axis, n in enumerate(large) if n > 1), key=lambda axis: small[axis] == 1):
        extent = prod(large[axis] for axis in run)
        if not repeated:
            inner //= extent
        elif outer == 1:
            yield Dims(1, inner), Dims(extent, inner)
        else:
            yield Dims(outer, 1, inner), Dims(outer, extent, inner)
        outer *= extent
