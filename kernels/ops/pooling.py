"""Pooling and its gradient, and sums over whole axes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..codegen.access import Epilogue, Task, reader
from ..codegen.bands import Span, StagingBuffer, streaming_bands
from ..codegen.dsl import Index, Int, Pointer, RunningSum, Variable, Vec, least, most
from ..codegen.kernel import Machine
from ..codegen.prefetch import prefetch_results
from ..codegen.window import PlaneWindow
from ..ir.expr import Expr, broadcast, total
from ..ir.layout import BLOCK, Dims, ceil_div
from ..plan.builder import Builder
from ..plan.elementwise import Tiled
from .channels import ChannelReduction

LOWEST = -(2.0**128 - 2.0**104)
"""The lowest float32, which pads a window for its maximum."""


def replaces_maximum(x: Vec, best: Vec) -> Int:
    """Where `x` takes the place of the largest value so far. Of equals the first stays, and so does the first NaN."""
    number = best.equals(best)
    return number ^ (number & (best >= x))


def _taps(k: Task, window: PlaneWindow) -> Iterator[tuple[Index, Index]]:
    """Loop over a window; a small one is unrolled."""
    count = range if window.taps <= 16 else k.range
    for r in count(window.down.kernel):
        for s in count(window.across.kernel):
            yield r, s


def _offset(sheet: StagingBuffer, window: PlaneWindow, r: Index, s: Index) -> Index:
    """From a window's corner to one of its taps."""
    return sheet.offset(0, r * window.down.dilation, s * window.across.dilation)


@dataclass(frozen=True)
class Pool(Tiled):
    """The sum of each window; or its maximum and, as a second result, the first tap that holds it."""

    source: Expr
    window: PlaneWindow
    maximum: bool

    @staticmethod
    def over(source: Expr, window: PlaneWindow, machine: Machine, *, maximum: bool) -> Pool:
        dims = source.dims._replace(h=window.down.outputs, w=window.across.outputs)
        weight = max(1, source.dims.pixels // dims.pixels)
        bands = streaming_bands(dims, machine.threads, tasks_each=dims.blocks, weight=weight)
        return Pool(dims, bands, source, window, maximum)

    @property
    def title(self) -> str:
        return "max pool" if self.maximum else "sum pool"

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        piece, block = self.locate(task)
        band, (down, across) = self.bands[piece], self.window
        sheet = self.window.sheet(self.bands.images, self.bands.rows)
        staged, empty = k.scratch(sheet.size), LOWEST if self.maximum else 0.0
        sheet.fill(k, staged, self.source, block, *self.window.spans(band), padding=empty)
        ahead = self.next_source(k, task, self.source, self.window, sheet.images * self.bands.rows * across.outputs)
        with out.block(block, piece) as put:
            for image in k.range(band.images):
                for row in k.range(band.rows):
                    for column in k.range(across.outputs):
                        ahead.step()
                        corner = staged + sheet.offset(image, row * down.pace, column * across.pace)
                        results = self._maximum(k, corner, sheet) if self.maximum else [self._sum(k, corner, sheet)]
                        put(band.image + image, (band.row + row) * across.outputs + column, *results)

    def _sum(self, k: Task, corner: Pointer, sheet: StagingBuffer) -> Vec:
        total = RunningSum(k, self.window.taps)
        for r, s in _taps(k, self.window):
            total.add((corner + _offset(sheet, self.window, r, s)).load())
        return total.value

    def _maximum(self, k: Task, corner: Pointer, sheet: StagingBuffer) -> list[Vec]:
        value, choice = Variable(corner.load()), Variable(k.constant(0.0))
        for r, s in _taps(k, self.window):
            x = (corner + _offset(sheet, self.window, r, s)).load()
            tap = k.integer(r * self.window.across.kernel + s).to_float().spread()
            better = replaces_maximum(x, value.value)
            value.value, choice.value = better.pick(x, value.value), better.pick(tap, choice.value)
        return [value.value, choice.value]


@dataclass(frozen=True)
class Unpool(Tiled):
    """Adds each value of `source` to all of its window, or to the tap that `choice` names."""

    source: Expr
    window: PlaneWindow
    choice: Expr | None

    @staticmethod
    def over(source: Expr, window: PlaneWindow, machine: Machine, choice: Expr | None = None) -> Unpool:
        dims = source.dims._replace(h=window.down.inputs, w=window.across.inputs)
        return Unpool(dims, streaming_bands(dims, machine.threads, tasks_each=dims.blocks), source, window, choice)

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        piece, block = self.locate(task)
        band, (down, across) = self.bands[piece], self.window
        # Windows that straddle the band's edges spill into margins, which are never read.
        margin, columns = down.reach - 1, (across.outputs - 1) * across.stride + across.reach
        sheet = StagingBuffer(self.bands.images, self.bands.rows + 2 * margin, max(columns, across.pad + across.inputs))
        sums, top = k.scratch(sheet.size), band.row + down.pad - margin
        first = (most(top, 0) + (down.stride - 1)) // down.stride
        stop = least((band.row + band.rows + (down.pad - 1)) // down.stride + 1, down.outputs)
        read, windows = reader(k, self.source, block), ceil_div(self.bands.rows, down.stride) * across.outputs
        results = replace(sheet, rows=self.bands.rows)
        ahead = prefetch_results(k, out, band, results, Span(block, 1), sheet.images * windows)
        read_choice = None if self.choice is None else reader(k, self.choice, block)
        for image in k.range(band.images):
            for place in k.range(band.rows * sheet.columns):
                (sums + sheet.offset(image, margin) + place * BLOCK).store(k.constant(0.0))
            for row in k.range(first, stop):
                for column in k.range(across.outputs):
                    ahead.step()
                    where = band.image + image, row * across.outputs + column
                    value, choice = read(*where), read_choice and read_choice(*where)
                    corner = sums + sheet.offset(image, row * down.stride - top, column * across.stride)
                    for r, s in _taps(k, self.window):
                        tap = k.integer(r * across.kernel + s).to_float().spread()
                        to = corner + _offset(sheet, self.window, r, s)
                        to.store(to.load() + (choice.equals(tap).pick(value, 0.0) if choice else value))
        sheet.drain(k, sums + sheet.offset(0, margin, across.pad), out, block, band, piece)


def sum_to(p: Builder, x: Expr, dims: Dims) -> Expr:
    """The sum of `x` over its images, its channels or its pixels: those of which `dims` has only one."""
    if dims.n == dims.pixels == 1:
        x = broadcast(p.sum(x), Dims(c=x.dims.c))
    if dims.pixels < x.dims.pixels:
        x = p.run(Pool.over(p.read_once(x), PlaneWindow.whole(x.dims), p.machine, maximum=False))
    if dims.c < x.dims.c:
        x = p.run(ChannelReduction.over(x, p.machine))
    return total(p.store(x)) if dims.n < x.dims.n else x
