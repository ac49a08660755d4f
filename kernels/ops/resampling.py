"""Linear maps that act on each axis apart, such as bilinear resizing and its gradient, on kernels and in NumPy."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..codegen.access import Epilogue, Task, reader
from ..codegen.bands import streaming_bands
from ..codegen.dsl import Index, Int, RunningSum, Vec
from ..ir.expr import Expr
from ..ir.layout import BLOCK, Array, Dims, Shape, ceil_div
from ..ir.tensor import FLOAT, Tensor
from ..plan.builder import Builder
from ..plan.elementwise import Tiled
from .along import as_rows
from .selection import Pick
from .views import View

_MOST_UNROLLED = 8
"""Entries in a row. Bilinear doubling has 2, and its gradient 4."""


class SparseMatrix(NamedTuple):
    """Along one axis, result `rows[i]` receives `values[i]` times the source at `columns[i]`."""

    shape: tuple[int, int]
    rows: Array
    columns: Array
    values: Array

    @staticmethod
    def picking(pick: Pick) -> SparseMatrix:
        rows = np.flatnonzero(pick.inside)
        return SparseMatrix((len(pick.indices), pick.size), rows, pick.indices[rows], np.ones(len(rows)))

    @property
    def is_identity(self) -> bool:
        diagonal = all(
            np.array_equal(places, np.arange(size)) for places, size in zip(self[1:3], self.shape, strict=True)
        )
        return diagonal and bool((self.values == 1).all())

    def transposed(self) -> SparseMatrix:
        return SparseMatrix(self.shape[::-1], self.columns, self.rows, self.values)

    def kronecker(self, inner: SparseMatrix) -> SparseMatrix:
        """The map of this axis and the next, taken as one."""
        (height, width), outer = inner.shape, np.add.outer
        places = outer(self.rows * height, inner.rows).ravel(), outer(self.columns * width, inner.columns).ravel()
        return SparseMatrix(
            (self.shape[0] * height, self.shape[1] * width), *places, np.kron(self.values, inner.values)
        )

    def compressed(self) -> Any:
        """In SciPy's form, where entries at one place are added up."""
        from scipy.sparse import csr_array  # Slow to import.

        return csr_array((self.values, (self.rows, self.columns)), self.shape)

    def equal_rows(self) -> tuple[Array, Array]:
        """The columns and values of each row, with zeros added to make all as long as the longest."""
        sparse = self.compressed()
        lengths = np.diff(sparse.indptr)
        ends = np.repeat(sparse.indptr[1:], lengths.max() - lengths)
        columns, values = np.insert(sparse.indices, ends, sparse.indices[ends - 1]), np.insert(sparse.data, ends, 0)
        return columns.reshape(len(lengths), -1), values.reshape(len(lengths), -1)


def multiplied(x: Array, matrices: Mapping[int, SparseMatrix], *, transposed: bool = False) -> Array:
    """`x` times a matrix, or its transpose, along each of some axes."""
    for axis, matrix in _in_turn(matrices, transposed).items():
        lines = np.moveaxis(x, axis, 0)
        product = matrix.compressed().astype(x.dtype) @ lines.reshape(len(lines), prod(lines.shape[1:]))
        x = np.moveaxis(product.reshape(len(product), *lines.shape[1:]), 0, axis)
    return x


def resample(
    p: Builder, x: Expr, shape: Shape, matrices: Mapping[int, SparseMatrix], *, transposed: bool = False
) -> Expr:
    """As `multiplied`, for a blob of `shape`. All the axes after the channels take one kernel."""
    matrices = _in_turn(matrices, transposed)
    for axis in sorted(matrices.keys() & {0, 1}):
        rows = View.standard(x, shape).to(p, as_rows(shape, [axis])).values
        shape = (*shape[:axis], matrices[axis].shape[0], *shape[axis + 1 :])
        x = View(_planes(p, rows, matrices[axis], _identity(1)), as_rows(shape, [axis])).to_standard(p)
    if matrices.keys() <= {0, 1}:
        return x
    plane = enumerate(shape[2:] if shape[3:] else (shape[2], 1), 2)
    *down, across = (matrices.get(axis) or _identity(extent) for axis, extent in plane)
    return _planes(p, x, reduce(SparseMatrix.kronecker, down), across)


def _in_turn(matrices: Mapping[int, SparseMatrix], transposed: bool) -> dict[int, SparseMatrix]:
    """Those that change anything, in the order that keeps what lies between them small."""
    acting = [
        (axis, each.transposed() if transposed else each) for axis, each in matrices.items() if not each.is_identity
    ]
    return dict(sorted(acting, key=lambda pair: pair[1].shape[0] / pair[1].shape[1]))


def _identity(size: int) -> SparseMatrix:
    return SparseMatrix.picking(Pick.run(size))


def _planes(p: Builder, x: Expr, down: SparseMatrix, across: SparseMatrix) -> Expr:
    """down * x * transpose(across), for each channel of each image."""
    dims = x.dims._replace(h=down.shape[0], w=across.shape[0])
    weight = ceil_div(x.dims.pixels, dims.pixels)
    bands = streaming_bands(dims, p.machine.threads, tasks_each=dims.blocks, weight=weight)
    return p.run(Resample(dims, bands, p.read_often(x), _CompressedRows.of(down), _CompressedRows.of(across)))


class _CompressedRows(NamedTuple):
    """A matrix whose row i has the entries from `starts[i]` up to `starts[i + 1]`, and none more than `longest`.

    Short rows are all made that long instead, so that their loops can be unrolled.
    """

    starts: Tensor
    columns: Tensor
    values: Tensor
    longest: int

    @staticmethod
    def of(matrix: SparseMatrix) -> _CompressedRows:
        sparse = matrix.compressed()
        longest = int(np.diff(sparse.indptr).max())
        columns, values = matrix.equal_rows() if longest <= _MOST_UNROLLED else (sparse.indices, sparse.data)
        weights = Tensor(Dims(), plain=True, memory=values.astype(FLOAT), constant=True)
        return _CompressedRows(Tensor.table(sparse.indptr), Tensor.table(columns), weights, longest)

    def row(self, k: Task, row: Index) -> Callable[[Callable[[Index], Vec]], Vec]:
        """Gives the product of one row with the vector that a function reads."""

        def entry(i: Index) -> tuple[Int, Vec]:
            return k.entry(self.columns, i), (k.base[self.values] + i).scalar().spread()

        def looping(read: Callable[[Index], Vec]) -> Vec:
            total = RunningSum(k, self.longest)
            for i in k.range(k.entry(self.starts, row), k.entry(self.starts, row + 1)):
                column, weight = entry(i)
                total.add(read(column) * weight)
            return total.value

        def unrolled(read: Callable[[Index], Vec]) -> Vec:
            total = k.constant(0.0)
            for column, weight in entries:  # A zero must not turn an infinity into NaN.
                total = weight.nonzero().pick(total + read(column) * weight, total)
            return total

        if self.longest > _MOST_UNROLLED:
            return looping
        entries = [entry(row * self.longest + i) for i in range(self.longest)]
        return unrolled


@dataclass(frozen=True)
class Resample(Tiled):
    """For each row of the result, mixes rows of the source into one line of scratch, and then that line's pixels."""

    source: Expr
    down: _CompressedRows
    across: _CompressedRows

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        piece, block = self.locate(task)
        band, width = self.bands[piece], self.source.dims.w
        read, line = reader(k, self.source, block), k.scratch(width * BLOCK)

        def read_column(n: Index, column: Index, row: Index) -> Vec:
            return read(n, row * width + column)

        with out.block(block, piece) as put:
            for n in k.range(band.image, band.image + band.images):
                for row in k.range(band.row, band.row + band.rows):
                    mix_rows = self.down.row(k, row)
                    for column in k.range(width):
                        (line + column * BLOCK).store(mix_rows(partial(read_column, n, column)))
                    for column in k.range(self.shape.w):
                        value = self.across.row(k, column)(lambda old: (line + old * BLOCK).load())
                        put(n, row * self.shape.w + column, value)
