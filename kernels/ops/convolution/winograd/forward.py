"""Winograd convolution: the forward pass and, with a reversed geometry, the data gradient."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod

from ....codegen.access import Task, Writer
from ....codegen.bands import Band, Sheet, Span, portion
from ....codegen.dsl import Index, Pointer, least, unravel
from ....codegen.kernel import Kernel, Machine
from ....codegen.prefetch import MemoryRange, prefetch_results, prefetch_source, share_of_blocks
from ....gemm import choice
from ....gemm.microkernel import SLACK, Depth, Strip
from ....ir.layout import BLOCK, LINE, Dims, ceil_div
from ....ir.tensor import Tensor
from .. import cost
from ..geometry import Geometry, Strips
from ..tiling import Product, Tiling
from .tiles import Mosaic, Points, each_tile
from .transforms import Grid, transform

AT_ONCE = 64
"""Input channels whose filters are transformed together. Their points stay in the second-level cache."""


@dataclass(frozen=True)
class WinogradWeights(Kernel):
    """The filters at the points, as [K/16][point][C][16]."""

    weights: Tensor
    mosaic: Mosaic

    @property
    def title(self) -> str:
        return "winograd weights"

    @property
    def dims(self) -> Dims:
        return self.weights.dims._replace(h=self.mosaic.points * self.mosaic.geometry.inputs)

    @property
    def tasks(self) -> int:
        return self.dims.blocks

    def emit(self, k: Task, task: Index, out: Writer) -> None:
        mosaic, inputs = self.mosaic, self.mosaic.geometry.inputs
        points, tap = Points.of(k, mosaic, 1, min(inputs, AT_ONCE)), inputs * BLOCK
        for chunk in k.range(ceil_div(inputs, AT_ONCE)):
            first, count = portion(chunk, AT_ONCE, inputs)
            for c in k.range(count):
                taps = Grid(k.address(self.weights, 0, task, first + c), mosaic.kernel[1] * tap, tap)
                transform(k, mosaic.matrices.weights, taps, points.grid(0, c), ahead=BLOCK)
            with out.block(task, 0) as put:
                for point in k.range(mosaic.points):
                    for c in k.range(count):
                        put(0, point * inputs + first + c, points.at(point, 0, c).load())


@dataclass(frozen=True)
class WinogradTiling(Tiling):
    mosaic: Mosaic
    by_point: bool = False
    """Each point serves all of the task's strips before the next, so a band too large for the caches is read once."""

    @staticmethod
    def options(geometry: Geometry, machine: Machine) -> Iterator[WinogradTiling]:
        micro = choice.float32(machine.target)  # The transforms would magnify the rounding of anything narrower.
        for mosaic in Mosaic.options(geometry):
            for bands in mosaic.bands():
                for strips in Strips.for_tasks(geometry.outputs, bands.count * geometry.groups, micro, machine):
                    yield (tiling := WinogradTiling(geometry, bands, strips, micro, mosaic))
                    if strips.each > 1 and tiling._bytes(geometry.in_blocks) > 4 * machine.processor.l2:
                        yield replace(tiling, by_point=True)

    @property
    def held(self) -> int:
        """Blocks of sums that a task has at a time."""
        return self.strips.blocks if self.by_point else self.strips.widest

    def _bytes(self, blocks: int) -> int:
        """Of so many blocks of a band, at the points."""
        return self.mosaic.points * self.mosaic.tiles(self.bands) * blocks * LINE

    def cycles(self, machine: Machine) -> float:
        mosaic, g, strips = self.mosaic, self.geometry, self.strips
        count, shares = mosaic.tiles(self.bands), strips.splits * g.groups
        weights = 4 * mosaic.points * g.inputs * g.groups * g.out_blocks * BLOCK
        each = mosaic.points * self.micro.cycles(count, g.inputs, strips.channels, strips.typical, machine.processor)
        staged = g.in_blocks * cost.restaged(self.tasks, strips.splits, machine)
        each += mosaic.transforming(self.bands, staged + strips.blocks, machine)
        each += cost.streaming(weights, machine) / shares
        # The sums at the points and their transforms are written and read back, with the data competing for room.
        lines = count * ((mosaic.points + 2 * prod(mosaic.size)) * strips.widest + mosaic.points * g.in_blocks)
        each += cost.spilling(lines, count * mosaic.points * (g.in_blocks + strips.blocks), machine)
        if self.by_point:
            each += 2 * cost.streaming(self._bytes(g.in_blocks + strips.blocks), machine)
        else:
            each += (strips.each / 4 + 1) * cost.streaming(self._bytes(g.in_blocks), machine)
        return cost.elapsed(self.tasks, each, machine) + cost.preparing(weights, machine)


@dataclass(frozen=True)
class Winograd(Product[WinogradTiling]):
    """Its `weights` come from `WinogradWeights`."""

    @property
    def title(self) -> str:
        return self.tiling.mosaic.title

    @property
    def operations(self) -> int:
        return self.tiling.mosaic.operations

    def emit(self, k: Task, task: Index, out: Writer) -> None:
        t, mosaic, g = self.tiling, self.tiling.mosaic, self.tiling.geometry
        piece, group, split = unravel(task, g.groups, t.strips.splits)
        band, count, to_points = t.bands[piece], mosaic.tiles(t.bands), mosaic.matrices.source
        data, sums = Points.of(k, mosaic, g.in_blocks, count), Points.of(k, mosaic, t.held, count + SLACK)
        sheet, filters = mosaic.results.sheet(t.bands.images, t.bands.rows), mosaic.points * g.inputs * BLOCK

        with k.unless_staged(task // t.strips.splits):
            data.fill(k, self.source, Span(group * g.in_blocks, g.in_blocks), mosaic.source, t.bands, band, to_points)
        next_piece, next_group, _ = unravel(task + 1, g.groups, t.strips.splits)
        region = next_piece, Span(next_group * g.in_blocks, g.in_blocks)
        next_source = prefetch_source(k, self.source, mosaic.source, t.bands, *region, mosaic.points * t.strips.each)

        def multiply(point: Index, block: Index, channels: int, place: Index, ranges: list[MemoryRange]) -> None:
            """The sums of one strip at one point, into the blocks of `sums` from `place` on."""
            tiles, blocks = t.micro.tile_count(count, channels), ceil_div(channels, BLOCK)
            weights = Strip(k.address(self.weights, 0, group * g.out_blocks + block, point * g.inputs), filters)
            following = weights.start + (blocks * filters if t.by_point else g.inputs * BLOCK)
            if self.weights.nbytes > k.target.processor.l2 // 4:
                ranges = ranges + share_of_blocks(following, filters, blocks, g.inputs * BLOCK, 0, 1)
            prefetch = t.micro.prefetch(k, next_source.ranges() + ranges, g.inputs * tiles)
            depth = Depth(data.block_pitch, *divmod(g.inputs, BLOCK))
            here = band.images * band.rows * mosaic.source.across.steps
            for _, members in t.micro.tiles(k, here, count, channels, overrun=True):
                tile = t.micro.tile(k, [Strip(sums.at(point, place, i), sums.block_pitch) for i in members], channels)
                tile.start().add_lines([data.at(point, 0, i) for i in members], weights, [], depth, prefetch)
                tile.store()

        def drain(block: Index, place: Index) -> None:
            pixels = self._pixels(k, sums, place, band, sheet)
            sheet.drain(k, pixels, out, group * g.out_blocks + block, self._results(band), piece)

        if t.by_point:
            for point in k.range(mosaic.points):
                for block, channels in t.strips.of(k, split):
                    multiply(point, block, channels, block - t.strips.first_block(split), [])
            for block in t.strips.blocks_of(k, split, g.out_blocks):
                drain(block, block - t.strips.first_block(split))
        else:
            for block, channels in t.strips.of(k, split):
                strip = Span(group * g.out_blocks + block, ceil_div(channels, BLOCK))
                results = prefetch_results(k, out, self._results(band), sheet, strip, mosaic.points)
                for point in k.range(mosaic.points):
                    multiply(point, block, channels, 0, results.ranges())
                for i in k.range(strip.length):
                    drain(block + i, i)

    def _results(self, band: Band) -> Band:
        """The rows that a band of tiles yields."""
        if self.tiling.mosaic.scatters:
            return band._replace(rows=self.dims.h)
        m = self.tiling.mosaic.size[0]
        return band._replace(row=band.row * m, rows=least(band.rows * m, self.dims.h - band.row * m))

    def _pixels(self, k: Task, sums: Points, block: Index, band: Band, sheet: Sheet) -> Pointer:
        """Take one block of sums from the points to a sheet, and give the place of its first result."""
        mosaic, panel = self.tiling.mosaic, k.scratch(sheet.size)
        down, across = mosaic.geometry.window
        for place in k.range(0, sheet.size if mosaic.scatters else 0, BLOCK):
            (panel + place).store(k.constant(0.0))
        for number, pixels in each_tile(k, mosaic.results, band, sheet, panel):
            transform(k, mosaic.matrices.results, sums.grid(block, number), pixels, adding=mosaic.scatters)
        return panel + sheet.offset(0, down.pad, across.pad) if mosaic.scatters else panel
