"""What the three passes of Winograd convolution share, at stride 1.

Under a kernel of r x r, a tile of m x m results costs (m + r - 1)^2 products for each pair of channels. Each of those
*points* is a matrix product over the tiles of a band.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple, overload

from ....codegen.access import Task
from ....codegen.bands import Band, Bands, Span, StagingBuffer
from ....codegen.dsl import Index, Pointer
from ....codegen.kernel import Machine
from ....codegen.window import Axis, PlaneWindow
from ....gemm.microkernel import SLACK
from ....ir.expr import Expr
from ....ir.layout import BLOCK, ceil_div
from ..geometry import Geometry
from .transforms import Grid, TileTransform, transform, transforms

SQUARE_TILES = {2: (3, 5), 3: (2, 3, 4, 5), 4: (2, 4), 5: (2, 4), 6: (3,), 7: (2,)}
"""By kernel size. Larger tiles would cost more than a digit of float32's accuracy."""
LINE_TILES = {3: (2, 4, 6), 5: (2, 4, 6), 7: (2, 4, 6)}
"""For kernels of one row or one column, whose errors are magnified only once."""

TRANSFORM = 3.0
"""Cycles for one point of a tile's transform along one axis, where a block's multiply-add takes one.

Wider vectors do not make it quicker, since the caches then set the pace.
"""


class Matrices(NamedTuple):
    """What takes the source and the weights to the points, and the points to the results."""

    source: TileTransform
    weights: TileTransform
    results: TileTransform


@dataclass(frozen=True)
class WinogradTiles:
    """A convolution's results, covered with tiles of `size`."""

    geometry: Geometry
    size: tuple[int, int]
    scatters: bool = False
    """For a data gradient: the tiles cover its source instead, and their overlapping results are added up.

    Without padding, the source is the smaller: the gradient of an 8x8 top needs four tiles, where its 12x12 bottom has
    nine. Bands are then whole images, so that no two tasks add to one pixel.
    """

    @staticmethod
    def options(geometry: Geometry) -> list[WinogradTiles]:
        down, across = window = geometry.window
        if geometry.lanewise or not all(axis.stride == axis.dilation == 1 for axis in window):
            return []
        sizes = [(m, m) for m in SQUARE_TILES.get(down.kernel, ()) if down.kernel == across.kernel]
        sizes += [(m, 1) for m in LINE_TILES.get(down.kernel, ()) if across.kernel == 1]
        sizes += [(1, m) for m in LINE_TILES.get(across.kernel, ()) if down.kernel == 1]
        gathering = [WinogradTiles(geometry, size) for size in sizes]
        pairs = [(each, replace(each, scatters=True)) for each in gathering if down.backward]
        return gathering + [new for old, new in pairs if new.operations < old.operations and new.bands()]

    @cached_property
    def kernel(self) -> tuple[int, int]:
        return self.geometry.window.down.kernel, self.geometry.window.across.kernel

    @cached_property
    def sides(self) -> list[int]:
        """Of a tile's points."""
        return [m + r - 1 for m, r in zip(self.size, self.kernel, strict=True)]

    @cached_property
    def points(self) -> int:
        return prod(self.sides)

    @cached_property
    def source(self) -> PlaneWindow:
        """From tile to tile over the source."""
        axes = zip(self.geometry.window, self.size, self.sides, strict=True)
        if self.scatters:
            return PlaneWindow(*(Axis(0, ceil_div(axis.outputs, m), m, m) for axis, m, _ in axes))
        return PlaneWindow(*(Axis(0, ceil_div(axis.results, m), side, m, -axis.lowest) for axis, m, side in axes))

    @cached_property
    def results(self) -> PlaneWindow:
        """From tile to tile over the results."""
        axes = zip(self.source, self.sides if self.scatters else self.size, self.size, strict=True)
        return PlaneWindow(*(Axis(0, axis.outputs, extent, m) for axis, extent, m in axes))

    @property
    def matrices(self) -> Matrices:
        data, weights, results = map(TileTransform, *map(transforms, self.size, self.kernel))
        if self.scatters:
            return Matrices(results.transposed(), weights, data.transposed())
        return Matrices(data, weights.flipped() if self.geometry.window.down.backward else weights, results)

    @property
    def title(self) -> str:
        return "winograd {}x{}".format(*self.size)

    @property
    def operations(self) -> int:
        g, (down, across) = self.geometry, self.source
        return 2 * g.n * g.groups * g.inputs * g.outputs * self.points * down.steps * across.steps

    @overload
    def tiles(self, bands: Bands) -> int: ...
    @overload
    def tiles(self, bands: Band) -> Index: ...
    def tiles(self, bands: Bands | Band) -> Index:
        return bands.images * bands.rows * self.source.across.steps

    def bands(self) -> list[Bands]:
        """Those of a size worth trying."""
        options = list(Bands.options(self.geometry.n, self.source.down.steps))
        small = [bands for bands in options if self.tiles(bands) <= 160]
        return [bands for bands in small if bands.rows == bands.h] if self.scatters else small or options[-1:]

    @property
    def point_cycles(self) -> float:
        return TRANSFORM * sum(side > 1 for side in self.sides)

    def transforming(self, bands: Bands, blocks: float, machine: Machine) -> float:
        """Cycles to take so many blocks of a band to the points, or back."""
        each = (
            self.points * self.point_cycles * max(machine.target.block_cycles, 1)
            + prod(self.size) * machine.processor.stage_cycles
        )
        return self.tiles(bands) * blocks * each


def each_tile(
    k: Task, window: PlaneWindow, band: Band, sheet: StagingBuffer, at: Pointer
) -> Iterator[tuple[Index, Grid]]:
    """Loop over the tiles of a staged band, giving the number and the pixels of each."""
    down, across = window
    for image in k.range(band.images):
        for row in k.range(band.rows):
            for column in k.range(across.steps):
                corner = at + sheet.offset(image, row * down.pace, column * across.pace)
                yield (image * band.rows + row) * across.steps + column, Grid(corner, sheet.columns * BLOCK, BLOCK)


@dataclass(frozen=True)
class Points:
    """Scratch for transformed tiles, as [point][block][tile][16]."""

    start: Pointer
    columns: int
    """Of a tile's points."""
    block_pitch: int
    point_pitch: int

    @staticmethod
    def of(k: Task, winograd: WinogradTiles, blocks: int, count: int) -> Points:
        """Pitches are odd numbers of lines, or the points of a tile would compete for one set of the cache."""
        block_pitch = (count | 1) * BLOCK
        point_pitch = (blocks * block_pitch) | BLOCK
        return Points(
            k.scratch(winograd.points * point_pitch + SLACK * BLOCK), winograd.sides[1], block_pitch, point_pitch
        )

    def at(self, point: Index, block: Index = 0, tile: Index = 0) -> Pointer:
        return self.start + (point * self.point_pitch + block * self.block_pitch + tile * BLOCK)

    def grid(self, block: Index, tile: Index) -> Grid:
        return Grid(self.at(0, block, tile), self.columns * self.point_pitch, self.point_pitch)

    def fill(
        self, k: Task, source: Expr, blocks: Span, window: PlaneWindow, bands: Bands, band: Band, by: TileTransform
    ) -> None:
        sheet = window.sheet(bands.images, bands.rows)
        staged = k.scratch(sheet.size)
        for block in k.range(blocks.length):
            sheet.fill(k, staged, source, blocks.first + block, *window.spans(band))
            for tile, pixels in each_tile(k, window, band, sheet, staged):
                transform(k, by, pixels, self.grid(block, tile), ahead=BLOCK)
