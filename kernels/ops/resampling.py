"""Linear maps of an image that act on its rows and its columns apart, such as bilinear resizing and its gradient."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..codegen.access import Epilogue, Task, reader
from ..codegen.bands import streaming_bands
from ..codegen.dsl import Index, RunningSum, Vec
from ..ir.expr import Expr
from ..ir.layout import BLOCK, Array, Dims, ceil_div
from ..ir.tensor import FLOAT, Tensor
from ..plan.builder import Builder
from ..plan.elementwise import Tiled


class SparseMatrix(NamedTuple):
    """Along one axis, result `rows[i]` receives `values[i]` times the source at `columns[i]`."""

    shape: tuple[int, int]
    rows: Array
    columns: Array
    values: Array

    def transposed(self) -> SparseMatrix:
        return SparseMatrix(self.shape[::-1], self.columns, self.rows, self.values)


def resample(p: Builder, x: Expr, down: SparseMatrix, across: SparseMatrix) -> Expr:
    """down * x * transpose(across), for each channel of each image."""
    dims = x.dims._replace(h=down.shape[0], w=across.shape[0])
    weight = ceil_div(x.dims.pixels, dims.pixels)
    bands = streaming_bands(dims, p.machine.threads, tasks_each=dims.blocks, weight=weight)
    return p.run(Resample(dims, bands, p.read_often(x), _CompressedRows.of(down), _CompressedRows.of(across)))


class _CompressedRows(NamedTuple):
    """A matrix whose row i has the entries from `starts[i]` up to `starts[i + 1]`, and none more than `longest`."""

    starts: Tensor
    columns: Tensor
    values: Tensor
    longest: int

    @staticmethod
    def of(matrix: SparseMatrix) -> _CompressedRows:
        order, lengths = np.argsort(matrix.rows, kind="stable"), np.bincount(matrix.rows, minlength=matrix.shape[0])
        starts, columns = Tensor.table(np.append(0, lengths.cumsum())), Tensor.table(matrix.columns[order])
        values = Tensor(Dims(), plain=True, memory=matrix.values[order].astype(FLOAT), constant=True)
        return _CompressedRows(starts, columns, values, int(lengths.max()))

    def product(self, k: Task, row: Index, read: Callable[[Index], Vec]) -> Vec:
        """One row times the vector that `read` gives."""
        total = RunningSum(k, self.longest)
        for i in k.range(k.entry(self.starts, row), k.entry(self.starts, row + 1)):
            total.add(read(k.entry(self.columns, i)) * (k.base[self.values] + i).scalar().spread())
        return total.value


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

        def mix_rows(n: Index, row: Index, column: Index) -> Vec:
            return self.down.product(k, row, lambda old: read(n, old * width + column))

        with out.block(block, piece) as put:
            for n in k.range(band.image, band.image + band.images):
                for row in k.range(band.row, band.row + band.rows):
                    for column in k.range(width):
                        (line + column * BLOCK).store(mix_rows(n, row, column))
                    for column in k.range(self.shape.w):
                        value = self.across.product(k, column, lambda old: (line + old * BLOCK).load())
                        put(n, row * self.shape.w + column, value)
