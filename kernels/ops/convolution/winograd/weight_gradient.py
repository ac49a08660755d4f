"""The weight gradient by Winograd's algorithm."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from ....codegen.access import Task, Writer
from ....codegen.bands import Span, portion
from ....codegen.dsl import Index
from ....codegen.kernel import Machine
from ....codegen.prefetch import prefetch_source
from ....gemm import choice
from ....gemm.microkernel import Loop, Strip
from ....ir.layout import BLOCK, LINE, ceil_div
from .. import cost
from ..geometry import Geometry
from ..weight_gradient import Gradient, Share
from .tiles import Mosaic, Points
from .transforms import Grid, transform


@dataclass(frozen=True)
class WinogradGradient(Gradient):
    """dw = Gt [sum over tiles of (A dy At) * (Bt x B)] G: the forward pass, transposed."""

    @property
    def mosaic(self) -> Mosaic:
        assert self.share.mosaic
        return self.share.mosaic

    @staticmethod
    def options(geometry: Geometry, machine: Machine) -> Iterator[Share]:
        for mosaic in Mosaic.options(geometry):
            for bands in mosaic.bands()[:6]:
                yield from Share.options(geometry, bands, choice.float32(machine.target), machine, mosaic)

    @staticmethod
    def cycles(share: Share, machine: Machine) -> float:
        mosaic = share.mosaic
        assert mosaic
        count, strips = mosaic.tiles(share.bands), share.strips
        sums = 4 * mosaic.points * share.channels * strips.channels
        each = mosaic.points * share.micro.cycles(
            share.channels, count, strips.channels, strips.typical, machine.processor
        )
        each += mosaic.transforming(share.bands, share.chunk + strips.blocks, machine) + cost.streaming(sums, machine)
        each += (strips.each / 4 + 1) * cost.streaming(mosaic.points * count * share.chunk * LINE, machine)
        lines = count * (mosaic.points + 2 * prod(mosaic.size)) * (share.chunk + strips.widest)
        each += cost.spilling(lines, count * mosaic.points * (share.chunk + strips.blocks), machine)
        return share.elapsed(each, sums / LINE * mosaic.point_cycles, machine)

    @property
    def title(self) -> str:
        return f"{self.mosaic.title} weight gradient"

    def emit(self, k: Task, task: Index, out: Writer) -> None:
        share, mosaic, g = self.share, self.mosaic, self.share.geometry
        bands, strips, count, rows = share.bands, share.strips, mosaic.tiles(share.bands), share.channels
        part, group, chunk, split = self.locate(task)
        first_block, blocks = portion(chunk, share.chunk, g.in_blocks)
        first_block += group * g.in_blocks
        micro, matrices, point_pitch = share.micro, mosaic.matrices, (rows | 1) * BLOCK
        x, dy = Points.of(k, mosaic, share.chunk, count), Points.of(k, mosaic, strips.widest, count)
        pitch = mosaic.points * point_pitch
        sums = k.scratch(strips.blocks * pitch) + strips.first_block(split) * -pitch

        first, stop = bands.run(part, share.parts)
        for piece in k.range(first, stop):
            band = bands[piece]
            x.fill(k, self.x, Span(first_block, blocks), mosaic.source, bands, band, matrices.source)
            walk = [Loop(band.images * band.rows * mosaic.source.across.steps, BLOCK, BLOCK)]
            own = Span(first_block, share.chunk)
            next_x = prefetch_source(k, self.x, mosaic.source, bands, piece + 1, own, mosaic.points * strips.each)
            for block, channels in strips.of(k, split):
                strip = Span(group * g.out_blocks + block, ceil_div(channels, BLOCK))
                dy.fill(k, self.dy, strip, mosaic.results, bands, band, matrices.results.transposed())
                following, later = strips.after(k, split, block)
                region = piece + later, Span(group * g.out_blocks + following, strips.widest)
                next_dy = prefetch_source(k, self.dy, mosaic.results, bands, *region, mosaic.points)
                for point in k.range(mosaic.points):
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
                points = Grid(sums + (block * pitch + c * BLOCK), mosaic.sides[1] * point_pitch, point_pitch)
                weights = Grid(taps + c * BLOCK, mosaic.kernel[1] * rows * BLOCK, rows * BLOCK)
                transform(k, matrices.weights.transposed(), points, weights)
            self.hand_over(k, task, out, block, taps)
