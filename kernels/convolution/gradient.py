"""The direct weight gradient: dw[tap, c][k] is the sum over pixels of x[pixel + tap][c] * dy[pixel][k]."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeVar

from ..access import Task, Writer
from ..bands import Bands, Sheet, Span, even_sizes, portion
from ..dsl import Index, Pointer, unravel
from ..expr import Expr
from ..kernel import Kernel, Machine
from ..layout import BLOCK, LINE, Dims, ceil_div, round_up
from ..prefetch import Prefetcher, prefetch_source
from ..window import Window
from . import cost
from .geometry import Geometry, Strips
from .mosaic import Mosaic
from .pairs import pair_pixels
from .tile import Drip, Step, Strip, Tile, tiles

T = TypeVar("T")


@dataclass(frozen=True)
class Share:
    """A task owns `chunk` blocks of one group's inputs by some strips, and sums over one of `parts` runs of bands."""

    geometry: Geometry
    bands: Bands
    strips: Strips
    chunk: int
    parts: int
    mosaic: Mosaic | None
    """Winograd's tiles, or None for the direct sum."""
    paired: bool
    """Neighbouring pixels go through the bfloat16 dot product together."""

    @staticmethod
    def options(
        geometry: Geometry, bands: Bands, machine: Machine, mosaic: Mosaic | None = None, *, paired: bool = False
    ) -> Iterator[Share]:
        wanted = [rounds * machine.threads for rounds in (1, 4, 8)]
        for chunk in _thinned(even_sizes(geometry.in_blocks)):
            chunks = geometry.groups * ceil_div(geometry.in_blocks, chunk)
            for strips in _thinned(Strips.for_tasks(geometry.outputs, chunks, machine)):
                for parts in sorted({min(ceil_div(tasks, chunks * strips.splits), bands.count) for tasks in wanted}):
                    yield Share(geometry, bands, strips, chunk, parts, mosaic, paired)

    @property
    def window(self) -> Window:
        """For pairs, rows have an even length: staging gives the extra pixel a gradient of zero."""
        down, across = window = self.geometry.window
        return Window(down, replace(across, outputs=round_up(across.outputs, 2))) if self.paired else window

    @property
    def chunks(self) -> int:
        return ceil_div(self.geometry.in_blocks, self.chunk)

    @property
    def channels(self) -> int:
        return min(self.chunk * BLOCK, self.geometry.inputs)

    @property
    def tasks(self) -> int:
        return self.parts * self.geometry.groups * self.chunks * self.strips.splits

    def elapsed(self, per_band: float, per_task: float, machine: Machine) -> float:
        """Cycles in all, with handing over each task's sums and adding up the parts."""
        lines = self.geometry.window.taps * self.channels * self.strips.blocks
        per_task += ceil_div(self.bands.count, self.parts) * per_band + lines * cost.STAGE
        per_task += lines * 2 * cost.MEMORY if self.parts > 1 else 0
        return cost.elapsed(self.tasks, per_task, machine)


def _thinned(options: list[T]) -> list[T]:
    """Neighbours among the finer cuts differ little, and the search is over a product of lists."""
    return options[:4] + options[5:-1:2] + options[4:][-1:]


@dataclass(frozen=True)
class Gradient(Kernel):
    """A weight gradient, as one image of partial sums for each part."""

    x: Expr
    dy: Expr
    share: Share

    @property
    def dims(self) -> Dims:
        return self.share.geometry.weight_dims._replace(n=self.share.parts)

    @property
    def tasks(self) -> int:
        return self.share.tasks

    @property
    def operations(self) -> int:
        return (self.share.mosaic or self.share.geometry).operations

    def locate(self, task: Index) -> list[Index]:
        """Part, group, chunk and split."""
        return unravel(task, self.share.geometry.groups, self.share.chunks, self.share.strips.splits)

    def hand_over(self, k: Task, task: Index, out: Writer, block: Index, sums: Pointer) -> None:
        """Give `out` one block of the task's sums, which lie as [tap][channel][16]."""
        g, (part, group, chunk, _) = self.share.geometry, self.locate(task)
        first, channels = portion(chunk, self.share.channels, g.inputs)
        used = k.lanes_below(g.outputs - block * BLOCK)
        with out.block(group * g.out_blocks + block, 0) as put:
            for tap in k.range(g.window.taps):
                for channel in k.range(channels):
                    value = (sums + (tap * self.share.channels + channel) * BLOCK).load()
                    put(part, tap * g.inputs + first + channel, used.pick(value, 0.0) if g.outputs % BLOCK else value)


class DirectGradient(Gradient):
    """The band of x stays in the second-level cache, while strips of dy take turns in the first."""

    @staticmethod
    def options(geometry: Geometry, machine: Machine) -> Iterator[Share]:
        down, across = geometry.window
        most_rows = machine.target.l1 // 2 // LINE // across.steps
        sizes = [bands for bands in Bands.options(geometry.n, down.steps) if bands.images * bands.rows <= most_rows]
        for paired, bands in product(machine.pairings, sizes[:4] or [Bands(geometry.n, down.steps, 1, 1)]):
            yield from Share.options(geometry, bands, machine, paired=paired)

    @staticmethod
    def cycles(share: Share, machine: Machine) -> float:
        g, bands, strips = share.geometry, share.bands, share.strips
        rows, depth = g.window.taps * share.channels, bands.images * bands.rows * share.window.across.steps
        staged = g.window.sheet(bands.images, bands.rows, 1).size * share.chunk
        each = cost.products(rows, depth // (1 + share.paired), strips.channels, strips.typical, machine)
        each += (staged + 2 * depth * strips.blocks) * (cost.STAGE + share.paired * cost.PAIR)
        each += cost.streaming(4 * rows * strips.channels, machine) if bands.count > share.parts else 0
        each += strips.each * cost.streaming(staged * 4 * min(g.inputs, BLOCK), machine)
        return share.elapsed(each, 0, machine)

    @property
    def title(self) -> str:
        return "direct weight gradient"

    def emit(self, k: Task, task: Index, out: Writer) -> None:
        share, g = self.share, self.share.geometry
        window, bands, strips, stride = share.window, share.bands, share.strips, 1 + share.paired
        down, across = window
        part, group, chunk, split = self.locate(task)
        first_block, blocks = portion(chunk, share.chunk, g.in_blocks)
        first_block += group * g.in_blocks
        x = window.sheet(bands.images, bands.rows, min(g.inputs, BLOCK))
        dy, rows = Sheet(bands.images, bands.rows, across.steps), g.window.taps * share.channels
        staged_x = k.scratch(share.chunk * x.spacing + across.pace * x.pitch * share.paired)
        staged_dy = k.scratch(strips.widest * dy.spacing)
        lasting = bands.count > share.parts  # otherwise a strip is done after one band, and the next takes its place
        scratch = k.scratch((strips.blocks if lasting else strips.widest) * rows * BLOCK)
        tile_count = ceil_div(rows, k.target.rows(strips.typical))
        pointwise = Window.pointwise(self.dy.dims._replace(w=across.steps))

        def source(row: Index) -> Pointer:
            r, s, channel = unravel(row, across.kernel, share.channels)
            block, lane = unravel(channel, BLOCK)
            return staged_x + (block * x.spacing + x.offset(0, r * down.dilation, s * across.dilation) + lane)

        first, stop = bands.run(part, share.parts)
        for piece in k.range(first, stop):
            band = bands[piece]
            for block in k.range(blocks):
                x.fill(k, staged_x + block * x.spacing, self.x, first_block + block, *window.spans(band))
                if share.paired:
                    pair_pixels(k, staged_x + block * x.spacing, x.size, across.pace * x.pitch)
            walk = [
                Step(band.images, x.size // x.images, dy.size // dy.images),
                Step(band.rows, down.pace * x.columns * x.pitch, dy.columns * BLOCK),
                Step(across.steps // stride, stride * across.pace * x.pitch, stride * BLOCK),
            ]
            own = Span(first_block, share.chunk)
            next_x = prefetch_source(k, self.x, g.window, bands, piece + 1, own, tile_count * strips.each)
            for block, channels in strips.of(k, split):
                strip, last = Span(group * g.out_blocks + block, ceil_div(channels, BLOCK)), piece >= stop - 1
                sums = scratch + ((block - strips.first_block(split)) * rows * BLOCK if lasting else 0)
                for i in k.range(strip.length):
                    at = staged_dy + i * dy.spacing
                    dy.fill(k, at, self.dy, strip.first + i, *pointwise.spans(band))
                    if share.paired:
                        pair_pixels(k, at, dy.size, BLOCK, step=2 * BLOCK)
                following, later = strips.after(k, split, block)
                region = piece + later, Span(group * g.out_blocks + following, strips.widest)
                next_dy = prefetch_source(k, self.dy, pointwise, bands, *region, tile_count)
                written = Span(chunk * share.channels if g.window.taps == 1 else 0, rows)
                results = Prefetcher(k, out.streams, Span(part, 1), strip, written, tile_count)
                for _, members in tiles(k, rows, rows, channels, overrun=False):
                    drip = Drip(k, next_x.runs() + next_dy.runs() + results.runs(last), dy.size // BLOCK // stride)
                    places = [Strip(sums + row * BLOCK, rows * BLOCK) for row in members]
                    (places[0].start + len(places) * BLOCK).prefetch()
                    tile = Tile(k, places, channels, resume=piece > first, paired=share.paired)
                    tile.add([source(row).opaque() for row in members], Strip(staged_dy, dy.spacing), walk, drip=drip)
                    tile.store()
                with k.when(last):
                    for i in k.range(strip.length):
                        self.hand_over(k, task, out, block + i, sums + i * rows * BLOCK)
