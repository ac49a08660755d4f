"""Repeating and summing along any axes. Whole images, channels or pixels cost no copy; other axes cost one each.

`small` and `large` are logical shapes of one rank, which differ only where `small` has 1.
"""

from collections.abc import Iterator
from itertools import groupby
from math import prod

from ..ir.axis_map import AxisMap
from ..ir.expr import Expr, broadcast, cast
from ..ir.layout import Dims, Shape
from ..ir.tensor import INT
from ..plan.builder import Builder
from .moves import reshape
from .pooling import sum_to
from .views import View


def repeat(p: Builder, x: View, large: AxisMap) -> Expr:
    """`x` as a formula that broadcasts to the aligned map `large`. What formulas cannot repeat is repeated here."""
    if prod(x.shape) == prod(large.shape):
        return x.to(p, large).values
    if (covering := large.covering(x.shape)) != x.shape:
        values = x.to_standard(p)
        for before, after in _stages(x.shape, covering):
            values = broadcast(p.read_often(reshape(p, values, before)), after)
            values = cast(values, INT) if x.values.dtype == INT else values
        x = View.standard(reshape(p, values, Dims.of(covering)), covering)
    return p.read_often(x.to(p, large.resized(covering)).values)


def reduce(p: Builder, x: View, small: Shape) -> View:
    """The transpose of `repeat`: the sum of all the places that it would fill from each element."""
    if prod(x.shape) == prod(small):
        return x.reshaped(small)
    covering = x.axes.resized(x.axes.covering(small))
    if covering.shape != x.shape:
        x = View(p.read_often(broadcast(sum_to(p, x.values, covering.dims), covering.dims)), covering)
    if covering.shape == small:
        return x
    values = x.to_standard(p)
    for after, before in reversed(list(_stages(small, covering.shape))):
        values = p.read_often(broadcast(sum_to(p, reshape(p, values, before), after), after))
    return View.standard(reshape(p, values, Dims.of(small)), small)


def _stages(small: Shape, large: Shape) -> Iterator[tuple[Dims, Dims]]:
    """Broadcasts that formulas can state, and that lead from one shape to the other."""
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
