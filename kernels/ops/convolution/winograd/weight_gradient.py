"""The weight gradient by Winograd's algorithm."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from ....codegen.access import Epilogue, Task
from ....codegen.bands import Span, portion
from ....codegen.dsl import Index
from ....codegen.kernel import Machine
from ....codegen.prefetch import prefetch_source
from ....gemm import choice
from ....gemm.microkernel import Strip, WalkLoop
from ....ir.layout import BLOCK, LINE, ceil_div
from .. import cost
from ..geometry import Geometry
from ..weight_gradient import GradientTiling, WeightGradient
from .tiles import Points, WinogradTiles
from .transforms import Grid, transform


@dataclass(frozen=True)
class WinogradGradient(WeightGradient):
    """dw = Gt [sum over tiles of (A dy At) * (Bt x B)] G: the forward pass, transposed."""

    @property
    def winograd(self) -> WinogradTiles:
        assert self.tiling.winograd
        return self.tiling.winograd

    @staticmethod
    def options(geometry: Geometry, machine: Machine) -> Iterator[GradientTiling]:
        for winograd in WinogradTiles.options(geometry):
            for bands in winograd.bands()[:6]:
                yield from GradientTiling.options(geometry, bands, choice.float32(machine.target), machine, winograd)

    @staticmethod
    def cycles(tiling: GradientTiling, machine: Machine) -> float:
        winograd = tiling.winograd
        assert winograd
        count, strips = winograd.tiles(tiling.bands), tiling.strips
        sums = 4 * winograd.points * tiling.channels * strips.channels
        each = winograd.points * tiling.micro.cycles(
            tiling.channels, count, strips.channels, strips.typical, machine.processor
        )
        each += winograd.transforming(tiling.bands, tiling.chunk + strips.blocks, machine) + cost.streaming(
            sums, machine
        )
        each += (strips.each / 4 + 1) * cost.streaming(winograd.points * count * tiling.chunk * LINE, machine)
        lines = count * (winograd.points + 2 * prod(winograd.size)) * (tiling.chunk + strips.widest)
        each += cost.spilling(lines, count * winograd.points * (tiling.chunk + strips.blocks), machine)
        return tiling.elapsed(each, sums / LINE * winograd.point_cycles, machine)

    @property
    def title(self) -> str:
        return f"{self.winograd.title} weight gradient"

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        tiling, winograd, g = self.tiling, self.winograd, self.tiling.geometry
        bands, strips, count, rows = tiling.bands, tiling.strips, winograd.tiles(tiling.bands), tiling.channels
        part, group, chunk, split = tiling.locate(task)
        first_block, blocks = portion(chunk, tiling.chunk, g.in_blocks)
        first_block += group * g.in_blocks
        micro, matrices, point_pitch = tiling.micro, winograd.matrices, (rows | 1) * BLOCK
        x, dy = Points.of(k, winograd, tiling.chunk, count), Points.of(k, winograd, strips.widest, count)
        pitch = winograd.points * point_pitch
        sums = k.scratch(strips.blocks * pitch) + strips.first_block(split) * -pitch

        first, stop = bands.run(part, tiling.parts)
        for piece in k.range(first, stop):
            band = bands[piece]
            x.fill(k, self.x, Span(first_block, blocks), winograd.source, bands, band, matrices.source)
            walk = [WalkLoop(winograd.tiles(band), BLOCK, BLOCK)]
            own = Span(first_block, tiling.chunk)
            next_x = prefetch_source(k, self.x, winograd.source, bands, piece + 1, own, winograd.points * strips.each)
            for block, channels in strips.of(k, split):
                strip = Span(group * g.out_blocks + block, ceil_div(channels, BLOCK))
                dy.fill(k, self.dy, strip, winograd.results, bands, band, matrices.results.transposed())
                following, later = strips.after(k, split, block)
                region = piece + later, Span(group * g.out_blocks + following, strips.widest)
                next_dy = prefetch_source(k, self.dy, winograd.results, bands, *region, winograd.points)
                for point in k.range(winograd.points):
                    prefetch = micro.prefetch(
                        k, next_x.ranges() + next_dy.ranges(), count * micro.tile_count(rows, channels)
                    )
                    at_point = sums + (block * pitch + point * point_pitch)
                    for _, members in micro.tiles(k, rows, rows, channels, overrun=False):
                        places = [Strip(at_point + c * BLOCK, pitch) for c in members]
                        tile = micro.tile(k, places, channels).start(resume=piece > first)
                        a = [(x.at(point, c // BLOCK) + c % BLOCK).opaque() for c in members]
                        tile.add(a, Strip(dy.at(point), dy.block_pitch), walk, prefetch)
                        tile.store()

        taps = k.scratch(g.window.taps * rows * BLOCK)
        for block in strips.blocks_of(k, split, g.out_blocks):
            for c in k.range(rows):
                points = Grid(sums + (block * pitch + c * BLOCK), winograd.sides[1] * point_pitch, point_pitch)
                weights = Grid(taps + c * BLOCK, winograd.kernel[1] * rows * BLOCK, rows * BLOCK)
                transform(k, matrices.weights.transposed(), points, weights)
            tiling.hand_over(k, task, out, block, taps)
