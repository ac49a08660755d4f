"""Winograd convolution: the forward pass and, with a reversed geometry, the data gradient."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from ..access import Task, Writer
from ..bands import Band, Sheet, Span, portion
from ..dsl import Index, Pointer, least, unravel
from ..kernel import Kernel, Machine
from ..layout import BLOCK, LINE, Dims, ceil_div
from ..prefetch import prefetch_results, prefetch_source
from ..tensor import Tensor
from . import cost
from .geometry import Geometry, Strips
from .mosaic import Mosaic, Points, each_tile
from .product import Product, Tiling
from .tile import SLACK, Drip, Inputs, Strip, Tile, tiles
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
        mosaic, inputs, (_, to_points, _) = self.mosaic, self.mosaic.geometry.inputs, self.mosaic.matrices
        points = Points.of(k, mosaic, 1, min(inputs, AT_ONCE))
        for chunk in k.range(ceil_div(inputs, AT_ONCE)):
            first, count = portion(chunk, AT_ONCE, inputs)
            for c in k.range(count):
                taps = Grid(
                    k.address(self.weights, 0, task, first + c), mosaic.kernel[1] * inputs * BLOCK, inputs * BLOCK
                )
                transform(k, to_points, taps, points.grid(0, c))
            with out.block(task, 0) as put:
                for point in k.range(mosaic.points):
                    for c in k.range(count):
                        put(0, point * inputs + first + c, points.at(point, 0, c).load())


@dataclass(frozen=True)
class WinogradTiling(Tiling):
    mosaic: Mosaic

    @staticmethod
    def options(geometry: Geometry, machine: Machine) -> Iterator[WinogradTiling]:
        for mosaic in Mosaic.options(geometry):
            for bands in mosaic.bands():
                for strips in Strips.for_tasks(geometry.outputs, bands.count * geometry.groups, machine):
                    yield WinogradTiling(geometry, bands, strips, mosaic)

    def cycles(self, machine: Machine) -> float:
        mosaic, g, strips = self.mosaic, self.geometry, self.strips
        count, shares = mosaic.tiles(self.bands), strips.splits * g.groups
        weights = 4 * mosaic.points * g.inputs * g.groups * g.out_blocks * BLOCK
        each = mosaic.points * cost.products(count, g.inputs, strips.channels, strips.typical, machine)
        staged = g.in_blocks * cost.restaged(self.tasks, strips.splits, machine)
        each += mosaic.transforming(self.bands, staged + strips.blocks, machine)
        each += cost.streaming(weights, machine) / shares
        # The sums at the points and their transforms are written and read back, with the data competing for room.
        lines = count * ((mosaic.points + 2 * prod(mosaic.size)) * strips.widest + mosaic.points * g.in_blocks)
        each += cost.spilling(lines, count * mosaic.points * (g.in_blocks + strips.blocks), machine)
        each += (strips.each / 4 + 1) * cost.streaming(mosaic.points * count * g.in_blocks * LINE, machine)
        return cost.elapsed(self.tasks, each, machine) + weights / LINE * 2 * cost.MEMORY / machine.threads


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
        mosaic, bands, strips = self.tiling.mosaic, self.tiling.bands, self.tiling.strips
        g, count, (to_points, _, _) = mosaic.geometry, mosaic.tiles(bands), mosaic.matrices
        piece, group, split = unravel(task, g.groups, strips.splits)
        band = bands[piece]
        data, sums = Points.of(k, mosaic, g.in_blocks, count), Points.of(k, mosaic, strips.widest, count + SLACK)
        sheet = mosaic.results.sheet(bands.images, bands.rows)
        filters = mosaic.points * g.inputs * BLOCK
        inputs = Inputs(data.block_pitch, *divmod(g.inputs, BLOCK))

        with k.unless_staged(task // strips.splits):
            data.fill(k, self.source, Span(group * g.in_blocks, g.in_blocks), mosaic.source, bands, band, to_points)
        next_piece, next_group, _ = unravel(task + 1, g.groups, strips.splits)
        region = next_piece, Span(next_group * g.in_blocks, g.in_blocks)
        next_source = prefetch_source(k, self.source, mosaic.source, bands, *region, mosaic.points * strips.each)
        for block, channels in strips.of(k, split):
            blocks = Span(group * g.out_blocks + block, ceil_div(channels, BLOCK))
            results = prefetch_results(k, out, self._results(band), sheet, blocks, mosaic.points)
            for point in k.range(mosaic.points):
                drip = Drip(k, next_source.runs() + results.runs(), g.inputs * ceil_div(count, k.target.rows(channels)))
                weights = k.address(self.weights, 0, blocks.first, point * g.inputs)
                here = band.images * band.rows * mosaic.source.across.steps
                for number, members in tiles(k, here, count, channels, overrun=True):
                    tile = Tile(k, [Strip(sums.at(point, 0, i), sums.block_pitch) for i in members], channels)
                    a, ahead = [data.at(point, 0, i) for i in members], (g.inputs + number % 4) * BLOCK
                    tile.add_inputs(a, Strip(weights, filters), [], inputs, ahead=ahead, drip=drip)
                    tile.store()
            for i in k.range(blocks.length):
                sheet.drain(k, self._pixels(k, sums, i, band, sheet), out, blocks.first + i, self._results(band), piece)

    def _results(self, band: Band) -> Band:
        """The rows that a band of tiles yields."""
        if self.tiling.mosaic.scatters:
            return band._replace(rows=self.dims.h)
        m = self.tiling.mosaic.size[0]
        return band._replace(row=band.row * m, rows=least(band.rows * m, self.dims.h - band.row * m))

    def _pixels(self, k: Task, sums: Points, block: Index, band: Band, sheet: Sheet) -> Pointer:
        """Take one block of sums from the points to a sheet, and give the place of its first result."""
        mosaic, panel = self.tiling.mosaic, k.scratch(sheet.size)
        (down, across), (_, _, from_points) = mosaic.geometry.window, mosaic.matrices
        for place in k.range(0, sheet.size if mosaic.scatters else 0, BLOCK):
            (panel + place).store(k.constant(0.0))
        for number, pixels in each_tile(k, mosaic.results, band, sheet, panel):
            transform(k, from_points, sums.grid(block, number), pixels, adding=mosaic.scatters)
        return panel + sheet.offset(0, down.pad, across.pad) if mosaic.scatters else panel
