"""Deriving sums over images and pixels from those already computed, which spares memory passes.

Batch norm and its Scale ask for four sums in the backward pass, and a bias before them for a fifth. Two suffice.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from math import prod

from ..ir.expr import Expr, broadcast, double
from ..ir.layout import Dims


def _factors(x: Expr) -> list[Expr]:
    return [factor for arg in x.args for factor in _factors(arg)] if x.op == "multiply" else [x]


def _key(factors: Sequence[Expr], dims: Dims) -> Hashable:
    return frozenset(Counter(factors).items()), dims


def varying_part(x: Expr) -> Expr:
    """`x` without the factors that depend on the channel alone."""
    first, *rest = (factor for factor in _factors(x) if factor.varies)
    return broadcast(prod(rest, start=first), x.dims)


class KnownSums:
    def __init__(self) -> None:
        self._sums: dict[Hashable, Expr] = {}

    def add(self, term: Expr, total: Expr) -> None:
        self._sums[_key(_factors(term), term.dims)] = total

    def find(self, x: Expr, dims: Dims) -> Expr | None:
        """The sum of `x` over a tensor of `dims`, if linearity gives it."""
        if not x.varies:
            return x * (dims.n * dims.pixels)
        term, outside = varying_part(x), [factor for factor in _factors(x) if not factor.varies]
        for candidate in (broadcast(term, dims), double(term)):
            if (total := self._sums.get(_key(_factors(candidate), dims))) is not None:
                return prod(outside, start=total)
        if term.op in ("add", "subtract"):
            a, b = (self.find(arg, dims) for arg in term.args)
            if a is not None and b is not None:
                return prod(outside, start=Expr(term.op, a, b))
        return None
