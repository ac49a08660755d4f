"""Winograd's matrices, and their application to tiles.

F(m, r) gives m outputs of an r-tap filter with m + r - 1 products: y = At [(G g) * (Bt d)]. In two dimensions each
matrix is applied down and then across. See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks".
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from math import prod
from typing import NamedTuple

from ....codegen.access import Task
from ....codegen.dsl import Index, Pointer, Vec
from ....ir.layout import BLOCK

Matrix = tuple[tuple[Fraction, ...], ...]

POINTS = {
    1: "",
    4: "0 1 -1",
    5: "0 1 -1 1/2",
    6: "0 5/8 -5/8 3/2 -3/2",
    7: "1/4 -1/4 7/8 -7/8 7/4 -7/4",
    8: "0 1 -1 1/2 -1/2 2 -2",
    10: "0 3/8 -3/8 7/8 -7/8 5/4 -5/4 2 -2",
    12: "0 3/8 -3/8 3/4 -3/4 1 -1 5/4 -5/4 3 -3",
}
"""Where the polynomials are evaluated, besides infinity, by the number of products. Those for 6 or more are the
opposite eighths that magnify rounding errors least."""


class Transforms(NamedTuple):
    data: Matrix
    """Bt"""
    filter: Matrix
    """G"""
    result: Matrix
    """At"""


def transposed(matrix: Matrix) -> Matrix:
    return tuple(zip(*matrix, strict=True))


class TileTransform(NamedTuple):
    """Of a tile: down * tile * transpose(across), in every lane."""

    down: Matrix
    across: Matrix

    def transposed(self) -> TileTransform:
        return TileTransform(*map(transposed, self))

    def flipped(self) -> TileTransform:
        """For a tile that lies in reverse."""
        return TileTransform(*(tuple(row[::-1] for row in matrix) for matrix in self))


@cache
def transforms(m: int, r: int) -> Transforms:
    """The Toom-Cook construction, in exact arithmetic."""
    points, zero, one = [Fraction(p) for p in POINTS[m + r - 1].split()], Fraction(0), Fraction(1)

    def with_roots(roots: Sequence[Fraction]) -> tuple[Fraction, ...]:
        terms = [one, *[zero] * len(points)]
        for root in roots:
            terms = [lower - root * term for lower, term in zip([zero, *terms], terms, strict=False)]
        return tuple(terms)

    def powers(count: int, scales: Sequence[Fraction]) -> Matrix:
        finite = (tuple(p**i / scale for i in range(count)) for p, scale in zip(points, scales, strict=True))
        return (*finite, (*[zero] * (count - 1), one))

    data = (*(with_roots([q for q in points if q != p]) for p in points), with_roots(points))
    gaps = [prod((p - q for q in points if q != p), start=one) for p in points]
    return Transforms(data, powers(r, gaps), transposed(powers(m, [one] * len(points))))


class _Term(NamedTuple):
    factor: Fraction
    value: Vec


def _sum(terms: Sequence[_Term]) -> _Term:
    """One multiply-add for each term after the first, whose factor stays outside."""
    (factor, total), *rest = sorted((term for term in terms if term.factor), key=lambda term: term.factor != 1)
    for ratio, value in ((term.factor / factor, term.value) for term in rest):
        total = total + value if ratio == 1 else total - value if ratio == -1 else total + value * float(ratio)
    return _Term(factor, total)


def _scaled(term: _Term) -> Vec:
    return term.value if term.factor == 1 else term.value * float(term.factor)


def _mirrored(a: Sequence[Fraction], b: Sequence[Fraction]) -> bool:
    """Whether they belong to opposite points: equal but for some signs."""
    return list(map(abs, a)) == list(map(abs, b))


def apply(matrix: Matrix, values: Sequence[Vec]) -> list[Vec]:
    """The product with a vector. Opposite points share their even and odd parts, which halves the work."""
    columns, values = [list(column) for column in transposed(matrix)], list(values)
    for j in range(len(columns) - 1):
        if len(matrix) < len(columns) and _mirrored(columns[j], columns[j + 1]):
            pairs = list(zip(columns[j], columns[j + 1], strict=True))
            columns[j], columns[j + 1] = [(a + b) / 2 for a, b in pairs], [(a - b) / 2 for a, b in pairs]
            values[j], values[j + 1] = values[j] + values[j + 1], values[j] - values[j + 1]
    rows, results = list(zip(*columns, strict=True)), []
    while rows:
        row = rows.pop(0)
        if rows and _mirrored(row, rows[0]):
            entries = list(zip(row, rows.pop(0), values, strict=True))
            even = _sum([_Term((a + b) / 2, value) for a, b, value in entries])
            odd = _sum([_Term((a - b) / 2, value) for a, b, value in entries])
            results += [_scaled(_sum([even, _Term(sign * odd.factor, odd.value)])) for sign in (1, -1)]
        else:
            results.append(_scaled(_sum(list(map(_Term, row, values)))))
    return results


class Grid(NamedTuple):
    """A rectangle of blocks in memory."""

    start: Pointer
    down: int
    across: int

    def at(self, i: Index, j: Index) -> Pointer:
        return self.start + (i * self.down + j * self.across)

    def turned(self) -> Grid:
        return Grid(self.start, self.across, self.down)


def transform(k: Task, by: TileTransform, source: Grid, to: Grid, *, adding: bool = False, ahead: int = 0) -> None:
    """The lines `ahead` of the results are fetched, if they lie too far apart for the processor to guess."""
    rows, columns = len(by.down), len(by.across[0])
    if len(by.down[0]) == rows == 1:
        _each_row(k, by.across, 1, source, to, adding, ahead)
    elif len(by.across) == columns == 1:
        _each_row(k, by.down, 1, source.turned(), to.turned(), adding, ahead)
    else:
        halfway = Grid(k.scratch(rows * columns * BLOCK), columns * BLOCK, BLOCK)
        _each_row(k, by.down, columns, source.turned(), halfway.turned(), adding=False)
        _each_row(k, by.across, rows, halfway, to, adding, ahead)


def _each_row(k: Task, matrix: Matrix, rows: int, source: Grid, to: Grid, adding: bool, ahead: int = 0) -> None:
    lanes = k.target.lanes
    for i in k.range(rows):
        read, write = source.at(i, 0), to.at(i, 0)
        for lane in range(0, BLOCK, lanes):
            values = [(read + (j * source.across + lane)).load(lanes) for j in range(len(matrix[0]))]
            for j, value in enumerate(apply(matrix, values)):
                place = write + (j * to.across + lane)
                if ahead and not lane:
                    (place + ahead).prefetch(level=1)
                place.store(value + place.load(lanes) if adding else value)
