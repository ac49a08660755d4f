"""Depthwise and narrow-group convolution, where a block of results needs only the same block of the source.

With groups of w channels, the weights of a tap are w vectors: the *diagonals* of each group's square. All three passes
are then lane-by-lane products, with a rotation inside the groups from one diagonal to the next. No lane
multiplies a zero.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ...codegen.access import Epilogue, Task
from ...codegen.bands import Band, Bands, Span, StagingBuffer, streaming_bands
from ...codegen.dsl import Index, Pointer, Variable, Vec, unravel
from ...codegen.kernel import Kernel, Machine
from ...codegen.prefetch import RegionPrefetch, prefetch_results, prefetch_source
from ...codegen.window import PlaneWindow, Taps
from ...gemm.microkernel import tile_height
from ...ir.expr import Expr, cast, load
from ...ir.layout import BLOCK, Dims, ceil_div, round_up
from ...ir.tensor import FLOAT, Tensor
from ...plan.elementwise import Tiled
from .direct import Direct
from .geometry import Geometry
from .separable import Separable

MOST_TAPS = 12
"""Of one row of a kernel, in one loop body."""


def _in_group(lane: int, place: int, width: int) -> int:
    """The lane at `place` in the group of `lane`, going round."""
    return lane // width * width + place % width


def _rotated(block: Vec, width: int, by: int) -> Vec:
    return block.shuffle([_in_group(lane, lane + by, width) for lane in range(BLOCK)])


def _gathered(rows: Sequence[Vec], source: Callable[[int, int], tuple[int, int]]) -> list[Vec]:
    """As many rows, where `source(row, lane)` gives the row and the lane in the group that each value comes from."""
    width, results = len(rows), []
    for row in range(width):
        places, value = [source(row, lane) for lane in range(BLOCK)], rows[0]
        for i, other in enumerate(rows):
            lanes = [BLOCK + _in_group(n, at, width) if of % width == i else n for n, (of, at) in enumerate(places)]
            value = value.shuffle(lanes, other)
        results.append(value)
    return results


@dataclass(frozen=True)
class Diagonals(Kernel):
    """The weights by diagonals: in number i, a lane's input goes to the output i + 1 places after it."""

    weights: Tensor
    geometry: Geometry

    @property
    def dims(self) -> Dims:
        return self.weights.dims

    @property
    def tasks(self) -> int:
        return self.dims.blocks

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        width, backward = self.geometry.inputs, self.geometry.backward
        with out.block(task, 0) as put:
            for tap in k.range(self.geometry.window.taps):
                rows = [k.address(self.weights, 0, task, tap * width + i).load() for i in range(width)]
                diagonals = _gathered(rows, lambda i, lane: (lane + i + 1, lane) if backward else (lane, lane + i + 1))
                for i, diagonal in enumerate(diagonals):
                    put(0, tap * width + i, diagonal)


def _bands(g: Geometry, machine: Machine) -> Bands:
    down, across = g.window
    steps = g.result_dims._replace(h=down.steps, w=across.steps)
    return streaming_bands(steps, machine.threads, tasks_each=steps.blocks, weight=down.stride * across.stride)


def _stage(k: Task, source: Expr, g: Geometry, bands: Bands, band: Band, block: Index) -> tuple[StagingBuffer, Pointer]:
    sheet = g.window.sheet(bands.images, bands.rows)
    staged = k.scratch(sheet.size + 8 * g.window.across.pace * sheet.pitch)  # a row's last tile overruns
    sheet.fill(k, staged, source, block, *g.window.spans(band))
    return sheet, staged


@dataclass(frozen=True)
class Lanewise(Tiled):
    """The forward pass or the data gradient. Its `weights` come from `Diagonals`."""

    source: Expr
    weights: Tensor
    geometry: Geometry

    @staticmethod
    def over(source: Expr, weights: Tensor, geometry: Geometry, machine: Machine) -> Lanewise:
        return Lanewise(geometry.result_dims, _bands(geometry, machine), source, weights, geometry)

    @property
    def operations(self) -> int:
        return self.geometry.operations

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        piece, block = self.locate(task)
        window, band, (width, results) = self.geometry.window, self.bands[piece], self._tiles(k)
        count = results.images * self.bands.rows * ceil_div(window.across.steps, width)
        next_source = self.next_source(k, task, self.source, window, count)
        next_results = prefetch_results(k, out, window.results(band), results, Span(block, 1), count)
        _, panel = self.convolve(k, band, block, ahead=[next_source, next_results])
        results.drain(k, panel, out, block, window.results(band), piece)

    def inside(self, consumer: Kernel, result: Tensor, formula: Expr, machine: Machine) -> Kernel | None:
        if not isinstance(consumer, Direct) or consumer.source is not load(result) or self.geometry.backward:
            return None
        t = consumer.tiling
        if not (t.stages_once(machine) and t.geometry.window.is_pointwise and t.source.pitch == BLOCK):
            return None
        source = formula if result.dtype == FLOAT else cast(formula, result.dtype)
        return Separable(source, consumer.weights, t, consumer.packing, first=replace(self, bands=t.bands))

    def _tiles(self, k: Task) -> tuple[int, StagingBuffer]:
        """The steps in a tile, which has eight registers of sums, and room for a band's results in whole tiles."""
        bands, (down, across) = self.bands, self.geometry.window
        width = tile_height(across.steps, k.target.lanes // 2)
        return width, StagingBuffer(
            bands.images, bands.rows * down.period, round_up(across.steps, width) * across.period
        )

    def convolve(
        self, k: Task, band: Band, block: Index, ahead: Sequence[RegionPrefetch]
    ) -> tuple[StagingBuffer, Pointer]:
        """One block of a band's results, in scratch. Each prefetcher takes a step for each tile."""
        g, (width, results) = self.geometry, self._tiles(k)
        (down, across), (sheet, staged) = g.window, _stage(k, self.source, g, self.bands, band, block)
        panel, weights = k.scratch(results.size), k.address(self.weights, 0, block, 0)
        for image in k.range(band.images):
            for row in k.range(band.rows):
                for column in k.range(0, across.steps, width):
                    for prefetcher in ahead:
                        prefetcher.step()
                    corner = staged + sheet.offset(image, row * down.pace, column * across.pace)
                    place = panel + results.offset(image, row * down.period, column * across.period)
                    for i, r, j, s in g.window.each_phase(k):
                        sums = [Variable(k.constant(0.0)) for _ in range(width)]
                        for diagonal in k.range(g.inputs):
                            for total in sums:
                                total.value = _rotated(total.value, g.inputs, 1)
                            self._add_taps(k, sums, sheet, corner, weights + diagonal * BLOCK, r, s)
                        for p, total in enumerate(sums):
                            (place + results.offset(0, i, p * across.period + j)).store(total.value)
        return results, panel

    def _add_taps(
        self,
        k: Task,
        sums: list[Variable[Vec]],
        sheet: StagingBuffer,
        corner: Pointer,
        weights: Pointer,
        r: Taps,
        s: Taps,
    ) -> None:
        """Add one diagonal's products to a tile."""
        across, tap = self.geometry.window.across, self.geometry.inputs * BLOCK
        for u in k.range(r.turns):
            x = corner + sheet.offset(0, r.offset + u * r.advance, s.offset)
            filters = weights + ((r.first + u * r.step) * across.kernel + s.first) * tap
            for v in range(s.turns) if isinstance(s.turns, int) and s.turns <= MOST_TAPS else k.range(s.turns):
                weight = (filters + v * s.step * tap).load()
                for p, total in enumerate(sums):
                    value = (x + sheet.offset(0, 0, p * across.pace + v * s.advance)).load()
                    total.value = total.value.plus_product(value, weight)


@dataclass(frozen=True)
class LanewiseGradient(Kernel):
    """The weight gradient, as one image of partial sums for each of `parts` runs of bands."""

    x: Expr
    dy: Expr
    geometry: Geometry
    bands: Bands
    parts: int

    @staticmethod
    def over(x: Expr, dy: Expr, geometry: Geometry, machine: Machine) -> LanewiseGradient:
        bands = _bands(geometry, machine)
        return LanewiseGradient(x, dy, geometry, bands, min(bands.count, ceil_div(16 * machine.threads, x.dims.blocks)))

    @property
    def title(self) -> str:
        return "lanewise weight gradient"

    @property
    def dims(self) -> Dims:
        return self.geometry.weight_dims._replace(n=self.parts)

    @property
    def tasks(self) -> int:
        return self.parts * self.dims.blocks

    @property
    def operations(self) -> int:
        return self.geometry.operations

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        part, block = unravel(task, self.dims.blocks)
        g, bands, (down, across) = self.geometry, self.bands, self.geometry.window
        dy, pointwise = StagingBuffer(bands.images, bands.rows, across.steps), PlaneWindow.pointwise(self.dy.dims)
        staged_dy, sums = k.scratch(dy.size), k.scratch(self.dims.h * BLOCK)
        # A sweep over the band takes as many taps as have room in the registers, so that no sum waits for the last.
        room = (k.target.registers - 2) * k.target.lanes // BLOCK
        wide = _largest_divisor(across.kernel, room)
        high = _largest_divisor(down.kernel, room // wide)
        sweeps = g.window.taps // (high * wide)
        for row in k.range(self.dims.h):
            (sums + row * BLOCK).store(k.constant(0.0))

        for piece in k.range(*bands.run(part, self.parts)):
            band = bands[piece]
            x, staged_x = _stage(k, self.x, g, bands, band, block)
            dy.fill(k, staged_dy, self.dy, block, *pointwise.spans(band))
            region = piece + 1, Span(block, 1), g.inputs * sweeps * bands.images * bands.rows
            ahead = [prefetch_source(k, self.x, g.window, bands, *region)]
            ahead.append(prefetch_source(k, self.dy, pointwise, bands, *region))
            for diagonal in k.range(g.inputs):
                for place in k.range(0, dy.size if g.inputs > 1 else 0, BLOCK):
                    (staged_dy + place).store(_rotated((staged_dy + place).load(), g.inputs, 1))
                for sweep in k.range(sweeps):
                    top, left = (
                        at * size for at, size in zip(unravel(sweep, across.kernel // wide), (high, wide), strict=True)
                    )
                    taps = [(top + r, left + s) for r in range(high) for s in range(wide)]
                    totals = self._sweep(k, band, x, staged_x, dy, staged_dy, taps, ahead)
                    for (r, s), total in zip(taps, totals, strict=True):
                        own = sums + ((r * across.kernel + s) * g.inputs + diagonal) * BLOCK
                        own.store(own.load() + total)
        with out.block(block, 0) as put:
            for first in k.range(0, self.dims.h, g.inputs):
                diagonals = [(sums + (first + i) * BLOCK).load() for i in range(g.inputs)]
                for i, weights in enumerate(_gathered(diagonals, lambda j, lane: (lane - j - 1, j))):
                    put(part, first + i, weights)

    def _sweep(
        self,
        k: Task,
        band: Band,
        x: StagingBuffer,
        staged_x: Pointer,
        dy: StagingBuffer,
        staged_dy: Pointer,
        taps: Sequence[tuple[Index, Index]],
        ahead: Sequence[RegionPrefetch],
    ) -> list[Vec]:
        """The sums over a band for some taps."""
        down, across = self.geometry.window
        starts = [staged_x + x.offset(0, r * down.dilation, s * across.dilation) for r, s in taps]
        totals = [Variable(k.constant(0.0)) for _ in taps]
        for image in k.range(band.images):
            for row in k.range(band.rows):
                for prefetcher in ahead:
                    prefetcher.step()
                for column in k.range(across.steps):
                    gradient = (staged_dy + dy.offset(image, row, column)).load()
                    corner = x.offset(image, row * down.pace, column * across.pace)
                    for start, total in zip(starts, totals, strict=True):
                        total.value = total.value.plus_product((start + corner).load(), gradient)
        return [total.value for total in totals]


def _largest_divisor(number: int, most: int) -> int:
    return next(size for size in range(max(most, 1), 0, -1) if number % size == 0)
