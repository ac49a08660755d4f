"""Winograd convolution: the forward pass and, with a reversed geometry, the data gradient."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import prod

from ....codegen.access import Epilogue, Task
from ....codegen.bands import Band, Span, StagingBuffer, portion
from ....codegen.dsl import Index, Pointer, least, unravel
from ....codegen.kernel import Kernel, Machine, Precision
from ....codegen.prefetch import MemoryRange, SpreadPrefetch, prefetch_results, prefetch_source, share_of_blocks
from ....gemm import choice
from ....gemm.microkernel import SLACK, Depth, Strip
from ....gemm.panels import Panels
from ....ir.layout import BLOCK, LINE, Dims, ceil_div, round_up
from ....ir.tensor import Tensor
from .. import cost
from ..geometry import Geometry, Strips
from ..packed_weights import PackedWeights
from ..tiling import TiledConvolution, Tiling
from .tiles import Points, WinogradTiles, each_tile
from .transforms import Grid, transform

WORTH_PACKING = 128
"""Channels from which AMX can repay the packing of each point. From 256 on, Emerald Rapids gains a fifth."""
AT_ONCE = 64
"""Input channels whose filters are transformed together. Their points stay in the second-level cache."""


@dataclass(frozen=True)
class WinogradWeights(Kernel):
    """The filters at the points, as [K/16][point][C][16], from the forward pass's `weights`.

    For the data gradient it transposes them as it goes, since a transposed copy would be as large as they.
    """

    weights: Tensor
    winograd: WinogradTiles

    @property
    def title(self) -> str:
        return "winograd weights"

    @property
    def dims(self) -> Dims:
        g = self.winograd.geometry
        return g.weight_dims._replace(h=self.winograd.points * g.inputs)

    @property
    def tasks(self) -> int:
        return self.dims.blocks * self._chunks

    @property
    def _chunks(self) -> int:
        return ceil_div(self.winograd.geometry.inputs, AT_ONCE)

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        winograd, inputs = self.winograd, self.winograd.geometry.inputs
        points, (block, chunk) = Points.of(k, winograd, 1, min(inputs, AT_ONCE)), unravel(task, self._chunks)
        first, count = portion(chunk, AT_ONCE, inputs)
        start, tap = self._filters(k, block, first, count)
        for c in k.range(count):
            taps = Grid(start + c * BLOCK, winograd.kernel[1] * tap, tap)
            transform(k, winograd.matrices.weights, taps, points.grid(0, c), ahead=BLOCK)
        with out.block(block, 0) as put:
            for point in k.range(winograd.points):
                for c in k.range(count):
                    put(0, point * inputs + first + c, points.at(point, 0, c).load())

    def _filters(self, k: Task, block: Index, first: Index, count: Index) -> tuple[Pointer, int]:
        """Where the first tap of `count` inputs from `first` lies, and the distance to the next tap."""
        g = self.winograd.geometry
        if not g.backward:
            return k.address(self.weights, 0, block, first), g.inputs * BLOCK
        packer, pitch = PackedWeights(self.weights, g, choice.float32(k.target)), (AT_ONCE + 1) * BLOCK
        squares = k.scratch(g.window.taps * pitch)
        for tap in k.range(g.window.taps):
            for line in k.range((count + (BLOCK - 1)) // BLOCK):
                to = squares + tap * pitch + line * BLOCK * BLOCK
                packer.pack_square(k, 0, block, tap, first // BLOCK + line, Strip(to, 0))
        return squares, pitch


@dataclass(frozen=True)
class WinogradTiling(Tiling):
    winograd: WinogradTiles
    by_point: bool = False
    """Each point serves all of the task's strips before the next, so a band too large for the caches is read once."""

    @staticmethod
    def options(geometry: Geometry, machine: Machine) -> Iterator[WinogradTiling]:
        # The transforms would magnify the rounding of anything narrower than float32.
        exact = choice.available(machine._replace(precision=Precision.FP32))
        wide = min(geometry.inputs, geometry.outputs) >= WORTH_PACKING
        for winograd, micro in product(WinogradTiles.options(geometry), exact if wide else exact[-1:]):
            for bands in winograd.bands():
                for strips in Strips.for_tasks(geometry.outputs, bands.count * geometry.groups, micro, machine):
                    yield (tiling := WinogradTiling(geometry, bands, strips, micro, winograd, micro.packing > 1))
                    if (
                        not tiling.by_point
                        and strips.each > 1
                        and tiling._bytes(geometry.in_blocks) > 4 * machine.processor.l2
                    ):
                        yield replace(tiling, by_point=True)

    @property
    def held(self) -> int:
        """Blocks of sums that a task has at a time."""
        return self.strips.blocks if self.by_point else self.strips.widest

    def _bytes(self, blocks: int) -> int:
        """Of so many blocks of a band, at the points."""
        return self.winograd.points * self.winograd.tiles(self.bands) * blocks * LINE

    def cycles(self, machine: Machine) -> float:
        winograd, g, strips = self.winograd, self.geometry, self.strips
        count, shares = winograd.tiles(self.bands), strips.splits * g.groups
        weights = 4 * winograd.points * g.inputs * g.groups * g.out_blocks * BLOCK
        micro, cpu = self.micro, machine.processor
        runs, words = ceil_div(count, micro.run), micro.words(g.inputs)
        each = winograd.points * micro.cycles(runs, words, strips.channels, strips.typical, cpu)
        if micro.packing > 1:
            each += winograd.points * (count * g.in_blocks + g.inputs * strips.blocks) * 1.25 * cpu.stage_cycles
        staged = g.in_blocks * cost.restaged(self.tasks, strips.splits, machine)
        each += winograd.transforming(self.bands, staged + strips.blocks, machine)
        each += cost.streaming(weights, machine) / shares
        # The sums at the points and their transforms are written and read back, with the data competing for room.
        lines = count * ((winograd.points + 2 * prod(winograd.size)) * strips.widest + winograd.points * g.in_blocks)
        each += cost.spilling(lines, count * winograd.points * (g.in_blocks + strips.blocks), machine)
        if self.by_point:
            each += 2 * cost.streaming(self._bytes(g.in_blocks + strips.blocks), machine)
        else:
            each += (strips.each / 4 + 1) * cost.streaming(self._bytes(g.in_blocks), machine)
        return cost.elapsed(self.tasks, each, machine) + cost.preparing(weights, machine)


class _PointProduct:
    """Multiplies a band's data at one point by a strip of weights, both as they lie."""

    def __init__(self, k: Task, tiling: WinogradTiling, data: Points, band: Band) -> None:
        self.k, self.micro, self.data, self.inputs = k, tiling.micro, data, tiling.geometry.inputs
        self.count, self.here = tiling.winograd.tiles(tiling.bands), tiling.winograd.tiles(band)

    def begin(self, point: Index) -> None:
        """Called before a point's first strip, where the points are outermost."""

    def multiply(self, point: Index, weights: Strip, channels: int, sums: Strip, prefetch: SpreadPrefetch) -> None:
        depth = Depth(self.data.block_pitch, *divmod(self.inputs, BLOCK))
        for _, members in self.micro.tiles(self.k, self.here, self.count, channels, overrun=True):
            tile = self.micro.tile(self.k, [Strip(sums.start + i * BLOCK, sums.pitch) for i in members], channels)
            tile.start().add_lines([self.data.at(point, 0, i) for i in members], weights, [], depth, prefetch)
            tile.store()


class _PackedProduct(_PointProduct):
    """Packs both just before it multiplies them. Weights that were packed beforehand would be half as large again."""

    def __init__(self, k: Task, tiling: WinogradTiling, data: Points, band: Band) -> None:
        super().__init__(k, tiling, data, band)
        self.panels = Panels(k, self.micro)
        self.rows, self.depth = round_up(self.count), round_up(self.inputs, self.panels.line)
        self.a = self.panels.operand(self.rows, self.depth, left=True, right=False)
        self.b = self.panels.operand(self.depth, self.micro.widest, left=False, right=True)

    def begin(self, point: Index) -> None:
        self.panels.pack(self.a, Strip(self.data.at(point), self.data.block_pitch), self.count, self.inputs, self.rows)

    def multiply(self, point: Index, weights: Strip, channels: int, sums: Strip, prefetch: SpreadPrefetch) -> None:
        self.panels.pack(self.b, weights, self.inputs, channels, self.depth)
        extents = self.rows, self.depth, channels
        self.panels.multiply(self.a.left, self.b.right, sums, extents, self.rows, prefetch=prefetch)


@dataclass(frozen=True)
class Winograd(TiledConvolution[WinogradTiling]):
    """Its `weights` come from `WinogradWeights`."""

    @property
    def title(self) -> str:
        return self.tiling.winograd.title

    @property
    def operations(self) -> int:
        return self.tiling.winograd.operations

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        t, winograd, g = self.tiling, self.tiling.winograd, self.tiling.geometry
        piece, group, split = unravel(task, g.groups, t.strips.splits)
        band, count, to_points = t.bands[piece], winograd.tiles(t.bands), winograd.matrices.source
        data, sums = Points.of(k, winograd, g.in_blocks, count), Points.of(k, winograd, t.held, count + SLACK)
        sheet, filters = winograd.results.sheet(t.bands.images, t.bands.rows), winograd.points * g.inputs * BLOCK

        with k.unless_staged(task // t.strips.splits):
            data.fill(k, self.source, Span(group * g.in_blocks, g.in_blocks), winograd.source, t.bands, band, to_points)
        next_piece, next_group, _ = unravel(task + 1, g.groups, t.strips.splits)
        region = next_piece, Span(next_group * g.in_blocks, g.in_blocks)
        next_source = prefetch_source(
            k, self.source, winograd.source, t.bands, *region, winograd.points * t.strips.each
        )

        products = (_PackedProduct if t.micro.packing > 1 else _PointProduct)(k, t, data, band)

        def multiply(point: Index, block: Index, channels: int, place: Index, ranges: list[MemoryRange]) -> None:
            """The sums of one strip at one point, into the blocks of `sums` from `place` on."""
            tiles, blocks = t.micro.tile_count(ceil_div(count, t.micro.run), channels), ceil_div(channels, BLOCK)
            weights = Strip(k.address(self.weights, 0, group * g.out_blocks + block, point * g.inputs), filters)
            following = weights.start + (blocks * filters if t.by_point else g.inputs * BLOCK)
            if self.weights.nbytes > k.target.processor.l2 // 4:
                ranges = ranges + share_of_blocks(following, filters, blocks, g.inputs * BLOCK, 0, 1)
            prefetch = t.micro.prefetch(k, next_source.ranges() + ranges, t.micro.words(g.inputs) * tiles)
            products.multiply(point, weights, channels, Strip(sums.at(point, place), sums.block_pitch), prefetch)

        def drain(block: Index, place: Index) -> None:
            pixels = self._pixels(k, sums, place, band, sheet)
            sheet.drain(k, pixels, out, group * g.out_blocks + block, self._results(band), piece)

        if t.by_point:
            for point in k.range(winograd.points):
                products.begin(point)
                for block, channels in t.strips.of(k, split):
                    multiply(point, block, channels, block - t.strips.first_block(split), [])
            for block in t.strips.blocks_of(k, split, g.out_blocks):
                drain(block, block - t.strips.first_block(split))
        else:
            for block, channels in t.strips.of(k, split):
                strip = Span(group * g.out_blocks + block, ceil_div(channels, BLOCK))
                results = prefetch_results(k, out, self._results(band), sheet, strip, winograd.points)
                for point in k.range(winograd.points):
                    multiply(point, block, channels, 0, results.ranges())
                for i in k.range(strip.length):
                    drain(block + i, i)

    def _results(self, band: Band) -> Band:
        """The rows that a band of tiles yields."""
        if self.tiling.winograd.scatters:
            return band._replace(rows=self.dims.h)
        m = self.tiling.winograd.size[0]
        return band._replace(row=band.row * m, rows=least(band.rows * m, self.dims.h - band.row * m))

    def _pixels(self, k: Task, sums: Points, block: Index, band: Band, sheet: StagingBuffer) -> Pointer:
        """Take one block of sums from the points to a sheet, and give the place of its first result."""
        winograd, panel = self.tiling.winograd, k.scratch(sheet.size)
        down, across = winograd.geometry.window
        for place in k.range(0, sheet.size if winograd.scatters else 0, BLOCK):
            (panel + place).store(k.constant(0.0))
        for number, pixels in each_tile(k, winograd.results, band, sheet, panel):
            transform(k, winograd.matrices.results, sums.grid(block, number), pixels, adding=winograd.scatters)
        return panel + sheet.offset(0, down.pad, across.pad) if winograd.scatters else panel
