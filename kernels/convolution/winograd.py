"""Winograd convolution in all three passes, for square kernels of 3 or 5 at stride 1.

A tile of m x m results costs (m + r - 1)^2 products for each pair of channels. Each of those *points* is a matrix
product over the tiles of a band.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ..access import Task, Writer
from ..bands import Band, Bands, Sheet, Span, portion
from ..dsl import Index, Pointer, least, unravel
from ..expr import Expr
from ..kernel import Kernel, Machine
from ..layout import BLOCK, Dims, ceil_div
from ..prefetch import Prefetcher, prefetch_source
from ..tensor import Tensor
from ..window import Axis, Window
from . import cost
from .geometry import Geometry, Strips
from .gradient import Gradient, Share
from .tile import SLACK, Step, Strip, Tile, tiles
from .transforms import Grid, Matrix, transform, transforms, transposed

TILE_SIZES = {3: (2, 3, 4, 5), 5: (2, 4)}
"""By kernel size. Larger tiles would cost more than a digit of float32's accuracy."""

TRANSFORM = 6.0
"""Cycles for one point of a tile's transform, where a block's multiply-add takes one."""


@dataclass(frozen=True)
class Mosaic:
    """A convolution's results, covered with tiles of m x m."""

    geometry: Geometry
    m: int

    @staticmethod
    def options(geometry: Geometry) -> list[Mosaic]:
        down, across = geometry.window
        plain = all(axis.stride == axis.dilation == 1 for axis in geometry.window) and down.kernel == across.kernel
        return [Mosaic(geometry, m) for m in TILE_SIZES.get(down.kernel, ()) if plain and not geometry.lanewise]

    @property
    def r(self) -> int:
        return self.geometry.window.down.kernel

    @property
    def side(self) -> int:
        return self.m + self.r - 1

    @property
    def points(self) -> int:
        return self.side**2

    @property
    def source(self) -> Window:
        """From tile to tile over the source."""
        m = self.m
        return Window(*(Axis(0, ceil_div(a.results, m), self.side, m, -a.lowest) for a in self.geometry.window))

    @property
    def results(self) -> Window:
        """From tile to tile over the results."""
        return Window(*(Axis(0, axis.outputs, self.m, self.m) for axis in self.source))

    @property
    def title(self) -> str:
        return f"winograd {self.m}x{self.m}"

    def tiles(self, bands: Bands) -> int:
        return bands.images * bands.rows * self.source.across.steps

    def bands(self) -> list[Bands]:
        """Those of a size worth trying."""
        options = list(Bands.options(self.geometry.n, self.source.down.steps))
        return [bands for bands in options if self.tiles(bands) <= 160] or options[-1:]

    def transforming(self, bands: Bands, blocks: int, machine: Machine) -> float:
        """Cycles to take so many blocks of a band to the points, or back."""
        each = self.points * TRANSFORM * machine.target.block_cycles + self.m**2 * cost.STAGE
        return self.tiles(bands) * blocks * each


def _each_tile(k: Task, window: Window, band: Band, sheet: Sheet, at: Pointer) -> Iterator[tuple[Index, Grid]]:
    """Loop over the tiles of a staged band, giving the number and the pixels of each."""
    down, across = window
    for image in k.range(band.images):
        for row in k.range(band.rows):
            for column in k.range(across.steps):
                corner = at + sheet.offset(image, row * down.pace, column * across.pace)
                yield (image * band.rows + row) * across.steps + column, Grid(corner, sheet.columns * BLOCK, BLOCK)


@dataclass(frozen=True)
class _Points:
    """Scratch for transformed tiles, as [point][block][tile][16]."""

    start: Pointer
    side: int
    block_pitch: int
    point_pitch: int

    @staticmethod
    def of(k: Task, mosaic: Mosaic, blocks: int, count: int) -> _Points:
        """Pitches are odd numbers of lines, or the points of a tile would compete for one set of the cache."""
        block_pitch = (count | 1) * BLOCK
        point_pitch = (blocks * block_pitch) | BLOCK
        return _Points(k.scratch(mosaic.points * point_pitch + SLACK * BLOCK), mosaic.side, block_pitch, point_pitch)

    def at(self, point: Index, block: Index = 0, tile: Index = 0) -> Pointer:
        return self.start + (point * self.point_pitch + block * self.block_pitch + tile * BLOCK)

    def grid(self, block: Index, tile: Index) -> Grid:
        return Grid(self.at(0, block, tile), self.side * self.point_pitch, self.point_pitch)

    def fill(
        self, k: Task, source: Expr, blocks: Span, window: Window, bands: Bands, band: Band, matrix: Matrix
    ) -> None:
        sheet = window.sheet(bands.images, bands.rows)
        staged = k.scratch(sheet.size)
        for block in k.range(blocks.count):
            sheet.fill(k, staged, source, blocks.first + block, *window.spans(band))
            for tile, pixels in _each_tile(k, window, band, sheet, staged):
                transform(k, matrix, pixels, self.grid(block, tile))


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
        points = _Points.of(k, mosaic, 1, inputs)
        for c in k.range(inputs):
            taps = Grid(k.address(self.weights, 0, task, c), r * inputs * BLOCK, inputs * BLOCK)
            transform(k, matrix, taps, points.grid(0, c))
        with out.block(task, 0) as put:
            for point in k.range(mosaic.points):
                for c in k.range(inputs):
                    put(0, point * inputs + c, points.at(point, 0, c).load())


@dataclass(frozen=True)
class WinogradTiling:
    mosaic: Mosaic
    bands: Bands
    strips: Strips

    @staticmethod
    def options(geometry: Geometry, machine: Machine) -> Iterator[WinogradTiling]:
        for mosaic in Mosaic.options(geometry):
            for bands in mosaic.bands():
                for strips in Strips.options(geometry.outputs, machine.target):
                    yield WinogradTiling(mosaic, bands, strips)

    @property
    def tasks(self) -> int:
        return self.bands.count * self.mosaic.geometry.groups * self.strips.splits

    def cycles(self, machine: Machine) -> float:
        mosaic, g, strips = self.mosaic, self.mosaic.geometry, self.strips
        count, shares = mosaic.tiles(self.bands), strips.splits * g.groups
        weights = 4 * mosaic.points * g.inputs * g.groups * g.out_blocks * BLOCK
        each = mosaic.points * cost.products(count, g.inputs, strips.channels, strips.typical, machine)
        each += mosaic.transforming(self.bands, g.in_blocks + strips.blocks, machine)
        each += cost.streaming(weights, machine) / shares
        each += (strips.each / 4 + 1) * cost.streaming(mosaic.points * count * g.in_blocks * cost.LINE, machine)
        return cost.elapsed(self.tasks, each, machine) + weights / cost.LINE * 2 * cost.MEMORY / machine.threads


@dataclass(frozen=True)
class Winograd(Kernel):
    """The forward pass or the data gradient, with `weights` from `WinogradWeights`."""

    source: Expr
    weights: Tensor
    tiling: WinogradTiling

    @property
    def title(self) -> str:
        return self.tiling.mosaic.title

    @property
    def dims(self) -> Dims:
        return self.tiling.mosaic.geometry.result_dims

    @property
    def tasks(self) -> int:
        return self.tiling.tasks

    @property
    def pieces(self) -> int:
        return self.tiling.bands.count

    def emit(self, k: Task, task: Index, out: Writer) -> None:
        mosaic, bands, strips = self.tiling.mosaic, self.tiling.bands, self.tiling.strips
        g, m, count = mosaic.geometry, mosaic.m, mosaic.tiles(bands)
        piece, group, split = unravel(task, g.groups, strips.splits)
        band, matrices = bands[piece], transforms(m, mosaic.r)
        result_band = band._replace(row=band.row * m, rows=least(band.rows * m, self.dims.h - band.row * m))
        data, sums = _Points.of(k, mosaic, g.in_blocks, count), _Points.of(k, mosaic, strips.widest, count + SLACK)
        sheet = mosaic.results.sheet(bands.images, bands.rows)
        panel, filters = k.scratch(sheet.size), mosaic.points * g.inputs * BLOCK
        whole, odd = divmod(g.inputs, BLOCK)

        data.fill(k, self.source, Span(group * g.in_blocks, g.in_blocks), mosaic.source, bands, band, matrices.data)
        next_piece, next_group, _ = unravel(task + 1, g.groups, strips.splits)
        region = next_piece, Span(next_group * g.in_blocks, g.in_blocks)
        next_source = prefetch_source(k, self.source, mosaic.source, bands, *region, mosaic.points * strips.each)
        for block, channels in strips.of(k, split):
            blocks = Span(group * g.out_blocks + block, ceil_div(channels, BLOCK))
            images, rows = Span(band.image, bands.images), Span(result_band.row, sheet.rows)
            results = Prefetcher(k, out.streams, images, blocks, rows, mosaic.points)
            for point in k.range(mosaic.points):
                next_source.step()
                results.step()
                weights = k.address(self.weights, 0, blocks.first, point * g.inputs)
                here = band.images * band.rows * mosaic.source.across.steps
                for number, members in tiles(k, here, count, channels, overrun=True):
                    tile = Tile(k, [Strip(sums.at(point, 0, i), sums.block_pitch) for i in members], channels)
                    a, ahead = [data.at(point, 0, i) for i in members], (g.inputs + number % 4) * BLOCK
                    if whole:
                        walk = [Step(whole, data.block_pitch, BLOCK * BLOCK), Step(BLOCK, 1, BLOCK)]
                        tile.add(a, Strip(weights, filters), walk, ahead=ahead)
                    if odd:
                        rest = Strip(weights + whole * BLOCK * BLOCK, filters)
                        tile.add([row + whole * data.block_pitch for row in a], rest, [Step(odd, 1, BLOCK)])
                    tile.store()
            for i in k.range(blocks.count):
                for number, pixels in _each_tile(k, mosaic.results, band, sheet, panel):
                    transform(k, matrices.result, sums.grid(i, number), pixels)
                sheet.drain(k, panel, out, blocks.first + i, result_band, piece)


@dataclass(frozen=True)
class WinogradGradient(Gradient):
    """dw = Gt [sum over tiles of (A dy At) * (Bt x B)] G: the forward pass, transposed."""

    mosaic: Mosaic

    @staticmethod
    def options(geometry: Geometry, machine: Machine) -> Iterator[tuple[Share, Mosaic]]:
        for mosaic in Mosaic.options(geometry):
            for bands in mosaic.bands()[:6]:
                yield from ((share, mosaic) for share in Share.options(geometry, bands, machine))

    @staticmethod
    def cycles(share: Share, mosaic: Mosaic, machine: Machine) -> float:
        count, strips = mosaic.tiles(share.bands), share.strips
        sums = 4 * mosaic.points * share.channels * strips.channels
        each = mosaic.points * cost.products(share.channels, count, strips.channels, strips.typical, machine)
        each += mosaic.transforming(share.bands, share.chunk + strips.blocks, machine) + cost.streaming(sums, machine)
        each += (strips.each / 4 + 1) * cost.streaming(mosaic.points * count * share.chunk * cost.LINE, machine)
        return share.elapsed(each, sums / cost.LINE * TRANSFORM, machine)

    @property
    def title(self) -> str:
        return f"{self.mosaic.title} weight gradient"

    def emit(self, k: Task, task: Index, out: Writer) -> None:
        share, mosaic, g = self.share, self.mosaic, self.share.geometry
        bands, strips, count, rows = share.bands, share.strips, mosaic.tiles(share.bands), share.channels
        part, group, chunk, split = self.locate(task)
        first_block, blocks = portion(chunk, share.chunk, g.in_blocks)
        first_block += group * g.in_blocks
        matrices, point_pitch = transforms(mosaic.m, mosaic.r), (rows | 1) * BLOCK
        x, dy = _Points.of(k, mosaic, share.chunk, count), _Points.of(k, mosaic, strips.widest, count)
        pitch = mosaic.points * point_pitch
        sums = k.scratch(strips.blocks * pitch) + strips.first_block(split) * -pitch

        first, stop = self.run(part)
        for piece in k.range(first, stop):
            band = bands[piece]
            x.fill(k, self.x, Span(first_block, blocks), mosaic.source, bands, band, matrices.data)
            own, walk = (
                Span(first_block, share.chunk),
                [Step(band.images * band.rows * mosaic.source.across.steps, BLOCK, BLOCK)],
            )
            next_x = prefetch_source(k, self.x, mosaic.source, bands, piece + 1, own, mosaic.points * strips.each)
            for block, channels in strips.of(k, split):
                strip = Span(group * g.out_blocks + block, ceil_div(channels, BLOCK))
                dy.fill(k, self.dy, strip, mosaic.results, bands, band, transposed(matrices.result))
                following, later = strips.after(k, split, block)
                region = piece + later, Span(group * g.out_blocks + following, strips.widest)
                next_dy = prefetch_source(k, self.dy, mosaic.results, bands, *region, mosaic.points)
                for point in k.range(mosaic.points):
                    next_x.step()
                    next_dy.step()
                    for _, members in tiles(k, rows, rows, channels, overrun=False):
                        places = [
                            Strip(sums + (block * pitch + point * point_pitch + c * BLOCK), pitch) for c in members
                        ]
                        tile = Tile(k, places, channels, resume=piece > first)
                        a = [(x.at(point, c // BLOCK) + c % BLOCK).opaque() for c in members]
                        tile.add(a, Strip(dy.at(point), dy.block_pitch), walk)
                        tile.store()

        taps = k.scratch(g.window.taps * rows * BLOCK)
        for block in strips.blocks_of(k, split, g.out_blocks):
            for c in k.range(rows):
                points = Grid(sums + (block * pitch + c * BLOCK), mosaic.side * point_pitch, point_pitch)
                transform(
                    k,
                    transposed(matrices.filter),
                    points,
                    Grid(taps + c * BLOCK, mosaic.r * rows * BLOCK, rows * BLOCK),
                )
            self.hand_over(k, task, out, block, taps)
