"""Winograd convolution: the forward pass and, with a reversed geometry, the data gradient."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ..access import Task, Writer
from ..bands import Span
from ..dsl import Index, least, unravel
from ..kernel import Kernel, Machine
from ..layout import BLOCK, LINE, Dims, ceil_div
from ..prefetch import prefetch_results, prefetch_source
from ..tensor import Tensor
from . import cost
from .geometry import Geometry, Strips
from .mosaic import Mosaic, Points, each_tile
from .product import Product, Tiling
from .tile import SLACK, Drip, Inputs, Strip, Tile, tiles
from .transforms import Grid, transform, transforms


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
        mosaic, inputs, r = self.mosaic, self.mosaic.geometry.inputs, self.mosaic.r
        matrix = transforms(mosaic.m, r).filter
        if mosaic.geometry.window.down.backward:  # the data gradient meets the taps in reverse
            matrix = tuple(row[::-1] for row in matrix)
        points = Points.of(k, mosaic, 1, inputs)
        for c in k.range(inputs):
            taps = Grid(k.address(self.weights, 0, task, c), r * inputs * BLOCK, inputs * BLOCK)
            transform(k, matrix, taps, points.grid(0, c))
        with out.block(task, 0) as put:
            for point in k.range(mosaic.points):
                for c in k.range(inputs):
                    put(0, point * inputs + c, points.at(point, 0, c).load())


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
        lines = count * ((mosaic.points + 2 * mosaic.m**2) * strips.widest + mosaic.points * g.in_blocks)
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
        g, m, count = mosaic.geometry, mosaic.m, mosaic.tiles(bands)
        piece, group, split = unravel(task, g.groups, strips.splits)
        band, matrices = bands[piece], transforms(m, mosaic.r)
        result_band = band._replace(row=band.row * m, rows=least(band.rows * m, self.dims.h - band.row * m))
        data, sums = Points.of(k, mosaic, g.in_blocks, count), Points.of(k, mosaic, strips.widest, count + SLACK)
        sheet = mosaic.results.sheet(bands.images, bands.rows)
        panel, filters = k.scratch(sheet.size), mosaic.points * g.inputs * BLOCK
        inputs = Inputs(data.block_pitch, *divmod(g.inputs, BLOCK))

        with k.unless_staged(task // strips.splits):
            data.fill(k, self.source, Span(group * g.in_blocks, g.in_blocks), mosaic.source, bands, band, matrices.data)
        next_piece, next_group, _ = unravel(task + 1, g.groups, strips.splits)
        region = next_piece, Span(next_group * g.in_blocks, g.in_blocks)
        next_source = prefetch_source(k, self.source, mosaic.source, bands, *region, mosaic.points * strips.each)
        for block, channels in strips.of(k, split):
            blocks = Span(group * g.out_blocks + block, ceil_div(channels, BLOCK))
            results = prefetch_results(k, out, result_band, sheet, blocks, mosaic.points)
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
                for number, pixels in each_tile(k, mosaic.results, band, sheet, panel):
                    transform(k, matrices.result, sums.grid(i, number), pixels)
                sheet.drain(k, panel, out, blocks.first + i, result_band, piece)
