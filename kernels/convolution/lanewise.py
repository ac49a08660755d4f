"""Depthwise and narrow-group convolution, where a block of results needs only the same block of the source.

With groups of w channels, a pixel is staged as w vectors: vector i holds, in every lane, input i of that lane's group.
All three passes are then lane-by-lane products, and no lane multiplies a zero.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ..access import Task, Writer
from ..bands import Band, Bands, Sheet, Span, streaming_bands
from ..dsl import Index, Pointer, Variable, Vec, unravel
from ..elementwise import Tiled
from ..expr import Expr
from ..gemm.microkernel import tile_height
from ..kernel import Kernel, Machine
from ..layout import BLOCK, Dims, ceil_div, round_up
from ..prefetch import Prefetcher, prefetch_results, prefetch_source
from ..tensor import Tensor
from ..window import Window
from .geometry import Geometry


def _by_input(width: int, block: Vec) -> list[Vec]:
    return [block.shuffle([lane // width * width + i for lane in range(BLOCK)]) for i in range(width)]


def _bands(g: Geometry, machine: Machine) -> Bands:
    down, across = g.window
    steps = g.result_dims._replace(h=down.steps, w=across.steps)
    weight = g.inputs * down.stride * across.stride
    return streaming_bands(steps, machine.threads, tasks_each=steps.blocks, weight=weight)


def _stage(k: Task, source: Expr, g: Geometry, bands: Bands, band: Band, block: Index) -> tuple[Sheet, Pointer]:
    sheet = g.window.sheet(bands.images, bands.rows, g.inputs * BLOCK)
    staged = k.scratch(sheet.size + 8 * g.window.across.pace * sheet.pitch)  # a row's last tile overruns
    sheet.fill(k, staged, source, block, *g.window.spans(band), arrange=partial(_by_input, g.inputs))
    return sheet, staged


@dataclass(frozen=True)
class Lanewise(Tiled):
    """The forward pass, or the data gradient with weights from `LaneTranspose`."""

    source: Expr
    weights: Tensor
    geometry: Geometry

    @staticmethod
    def over(source: Expr, weights: Tensor, geometry: Geometry, machine: Machine) -> Lanewise:
        return Lanewise(geometry.result_dims, _bands(geometry, machine), source, weights, geometry)

    @property
    def operations(self) -> int:
        return self.geometry.operations

    def emit(self, k: Task, task: Index, out: Writer) -> None:
        piece, block = self.locate(task)
        window, band, (width, results) = self.geometry.window, self.bands[piece], self._tiles(k)
        count = results.images * self.bands.rows * ceil_div(window.across.steps, width)
        next_source = self.next_source(k, task, self.source, window, count)
        next_results = prefetch_results(k, out, window.results(band), results, Span(block, 1), count)
        _, panel = self.convolve(k, band, block, ahead=[next_source, next_results])
        results.drain(k, panel, out, block, window.results(band), piece)

    def _tiles(self, k: Task) -> tuple[int, Sheet]:
        """The steps in a tile, which has eight registers of sums, and room for a band's results in whole tiles."""
        bands, (down, across) = self.bands, self.geometry.window
        width = tile_height(across.steps, k.target.lanes // 2)
        return width, Sheet(bands.images, bands.rows * down.period, round_up(across.steps, width) * across.period)

    def convolve(self, k: Task, band: Band, block: Index, ahead: Sequence[Prefetcher]) -> tuple[Sheet, Pointer]:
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
                        for u in k.range(r.turns):
                            for lane in k.range(g.inputs):
                                x = corner + (sheet.offset(0, r.offset + u * r.advance, s.offset) + lane * BLOCK)
                                tap = (r.first + u * r.step) * across.kernel + s.first
                                filters = weights + (tap * g.inputs + lane) * BLOCK
                                for v in range(s.turns) if isinstance(s.turns, int) else k.range(s.turns):
                                    weight = (filters + v * s.step * g.inputs * BLOCK).load()
                                    for p, total in enumerate(sums):
                                        value = (x + sheet.offset(0, 0, p * across.pace + v * s.advance)).load()
                                        total.value = total.value.plus_product(value, weight)
                        for p, total in enumerate(sums):
                            (place + results.offset(0, i, p * across.period + j)).store(total.value)
        return results, panel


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

    def emit(self, k: Task, task: Index, out: Writer) -> None:
        part, block = unravel(task, self.dims.blocks)
        g, bands, (down, across) = self.geometry, self.bands, self.geometry.window
        dy, pointwise = Sheet(bands.images, bands.rows, across.steps), Window.pointwise(self.dy.dims)
        staged_dy, sums = k.scratch(dy.size), k.scratch(self.dims.h * BLOCK)
        for row in k.range(self.dims.h):
            (sums + row * BLOCK).store(k.constant(0.0))

        for piece in k.range(*bands.run(part, self.parts)):
            band = bands[piece]
            x, staged_x = _stage(k, self.x, g, bands, band, block)
            dy.fill(k, staged_dy, self.dy, block, *pointwise.spans(band))
            region = piece + 1, Span(block, 1), down.kernel * g.inputs * bands.images * bands.rows
            next_x = prefetch_source(k, self.x, g.window, bands, *region)
            next_dy = prefetch_source(k, self.dy, pointwise, bands, *region)
            for line in k.range(down.kernel * g.inputs):
                r, lane = unravel(line, g.inputs)
                totals = [Variable(k.constant(0.0)) for _ in range(across.kernel)]
                for image in k.range(band.images):
                    for row in k.range(band.rows):
                        next_x.step()
                        next_dy.step()
                        start = staged_x + (x.offset(image, row * down.pace + r * down.dilation) + lane * BLOCK)
                        for column in k.range(across.steps):
                            gradient = (staged_dy + dy.offset(image, row, column)).load()
                            for s, total in enumerate(totals):
                                value = (start + x.offset(0, 0, column * across.pace + s * across.dilation)).load()
                                total.value = total.value.plus_product(value, gradient)
                for s, total in enumerate(totals):
                    place = sums + ((r * across.kernel + s) * g.inputs + lane) * BLOCK
                    place.store(place.load() + total.value)
        with out.block(block, 0) as put:
            for row in k.range(self.dims.h):
                put(part, row, (sums + row * BLOCK).load())
