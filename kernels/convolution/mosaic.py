"""What the three passes of Winograd convolution share, for square kernels of 3, 5 or 7 at stride 1.

A tile of m x m results costs (m + r - 1)^2 products for each pair of channels. Each of those *points* is a matrix
product over the tiles of a band.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ..access import Task
from ..bands import Band, Bands, Sheet, Span
from ..dsl import Index, Pointer
from ..expr import Expr
from ..kernel import Machine
from ..layout import BLOCK, ceil_div
from ..window import Axis, Window
from . import cost
from .geometry import Geometry
from .tile import SLACK
from .transforms import Grid, Matrix, transform

TILE_SIZES = {3: (2, 3, 4, 5), 5: (2, 4), 7: (2,)}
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

    @cached_property
    def r(self) -> int:
        return self.geometry.window.down.kernel

    @cached_property
    def side(self) -> int:
        return self.m + self.r - 1

    @cached_property
    def points(self) -> int:
        return self.side**2

    @cached_property
    def source(self) -> Window:
        """From tile to tile over the source."""
        m = self.m
        return Window(*(Axis(0, ceil_div(a.results, m), self.side, m, -a.lowest) for a in self.geometry.window))

    @cached_property
    def results(self) -> Window:
        """From tile to tile over the results."""
        return Window(*(Axis(0, axis.outputs, self.m, self.m) for axis in self.source))

    @property
    def title(self) -> str:
        return f"winograd {self.m}x{self.m}"

    @property
    def operations(self) -> int:
        g, (down, across) = self.geometry, self.source
        return 2 * g.n * g.groups * g.inputs * g.outputs * self.points * down.steps * across.steps

    def tiles(self, bands: Bands) -> int:
        return bands.images * bands.rows * self.source.across.steps

    def bands(self) -> list[Bands]:
        """Those of a size worth trying."""
        options = list(Bands.options(self.geometry.n, self.source.down.steps))
        return [bands for bands in options if self.tiles(bands) <= 160] or options[-1:]

    def transforming(self, bands: Bands, blocks: float, machine: Machine) -> float:
        """Cycles to take so many blocks of a band to the points, or back."""
        each = self.points * TRANSFORM * machine.target.block_cycles + self.m**2 * cost.STAGE
        return self.tiles(bands) * blocks * each


def each_tile(k: Task, window: Window, band: Band, sheet: Sheet, at: Pointer) -> Iterator[tuple[Index, Grid]]:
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
    side: int
    block_pitch: int
    point_pitch: int

    @staticmethod
    def of(k: Task, mosaic: Mosaic, blocks: int, count: int) -> Points:
        """Pitches are odd numbers of lines, or the points of a tile would compete for one set of the cache."""
        block_pitch = (count | 1) * BLOCK
        point_pitch = (blocks * block_pitch) | BLOCK
        return Points(k.scratch(mosaic.points * point_pitch + SLACK * BLOCK), mosaic.side, block_pitch, point_pitch)

    def at(self, point: Index, block: Index = 0, tile: Index = 0) -> Pointer:
        return self.start + (point * self.point_pitch + block * self.block_pitch + tile * BLOCK)

    def grid(self, block: Index, tile: Index) -> Grid:
        return Grid(self.at(0, block, tile), self.side * self.point_pitch, self.point_pitch)

    def fill(
        self, k: Task, source: Expr, blocks: Span, window: Window, bands: Bands, band: Band, matrix: Matrix
    ) -> None:
        sheet = window.sheet(bands.images, bands.rows)
        staged = k.scratch(sheet.size)
        for block in k.range(blocks.length):
            sheet.fill(k, staged, source, blocks.first + block, *window.spans(band))
            for tile, pixels in each_tile(k, window, band, sheet, staged):
                transform(k, matrix, pixels, self.grid(block, tile))
