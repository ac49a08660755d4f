"""Direct convolution: y[pixel][k] is the sum over taps and channels of x[pixel + tap][c] * w[tap, c][k]."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

from ..access import Task, Writer
from ..bands import Band, Bands, Sheet, Span, portion
from ..dsl import Index, Pointer, known, least, unravel
from ..expr import Expr
from ..kernel import Machine
from ..layout import BLOCK, LINE, ceil_div
from ..prefetch import Prefetcher, prefetch_results, prefetch_source
from ..tensor import FLOAT
from ..window import Window
from . import cost
from .geometry import Geometry, Strips
from .pairs import pair_channels
from .product import Product, Tiling
from .tile import SLACK, Drip, Inputs, Step, Strip, Tile, tiles
from .transpose import transpose_square


@dataclass(frozen=True)
class DirectTiling(Tiling):
    """A task stages `chunk` blocks of its input at a time."""

    chunk: int
    paired: bool = False
    """Both operands are pairs of bfloat16, for the processor's dot product."""

    @staticmethod
    def options(geometry: Geometry, machine: Machine) -> Iterator[DirectTiling]:
        for paired, bands in product(machine.pairings, Bands.options(geometry.n, geometry.window.down.steps)):
            words = ceil_div(min(geometry.inputs, BLOCK), 1 + paired)
            block_bytes = 4 * geometry.window.sheet(bands.images, bands.rows, words).size
            fitting = machine.target.l2 * 2 // 5 // block_bytes  # the rest is for weights and what is prefetched
            if fitting or bands.images * bands.rows == 1:
                chunk = ceil_div(geometry.in_blocks, ceil_div(geometry.in_blocks, max(fitting, 1)))
                for strips in Strips.for_tasks(geometry.outputs, bands.count * geometry.groups, machine):
                    yield DirectTiling(geometry, bands, strips, chunk, paired)

    def words(self, channels: int) -> int:
        """The floats that so many input channels take, staged or among the weights."""
        return ceil_div(channels, 1 + self.paired)

    @property
    def chunks(self) -> int:
        return ceil_div(self.geometry.in_blocks, self.chunk)

    @property
    def steps(self) -> int:
        return self.bands.images * self.bands.rows * self.geometry.window.across.steps

    @property
    def source(self) -> Sheet:
        return self.geometry.window.sheet(
            self.bands.images, self.bands.rows, self.words(min(self.geometry.inputs, BLOCK))
        )

    @property
    def results(self) -> Sheet:
        down, across = self.geometry.window
        return Sheet(self.bands.images, self.bands.rows * down.period, across.steps * across.period)

    def cycles(self, machine: Machine) -> float:
        g, strips = self.geometry, self.strips
        depth = g.window.taps * self.words(g.inputs)
        weights, panel = 4 * depth * strips.channels, 4 * self.results.size * strips.widest
        each = self.chunks * cost.products(self.steps, depth // self.chunks, strips.channels, strips.typical, machine)
        staging = self.source.size / self.source.pitch * g.in_blocks * cost.STAGE
        each += staging * (cost.restaged(self.tasks, strips.splits, machine) if self.chunks == 1 else 1)
        each += cost.streaming(weights * strips.splits * g.groups, machine) / (strips.splits * g.groups)
        each += (self.chunks - 1) * cost.streaming(2 * panel * strips.each, machine)
        if panel > machine.target.l1 / 2 * strips.widest:  # the results leave the first-level cache before they drain
            each += panel * strips.each / LINE
        return cost.elapsed(self.tasks, each, machine)


@dataclass(frozen=True)
class Direct(Product[DirectTiling]):
    """A task stages its band with padding, so the tiles see neither edges nor strides between planes."""

    transposing: bool = False
    """The weights are those of the reverse 1x1 convolution. A task transposes its own, which spares a memory pass."""

    @property
    def operations(self) -> int:
        return self.tiling.geometry.operations

    def emit(self, k: Task, task: Index, out: Writer) -> None:
        t, g = self.tiling, self.tiling.geometry
        piece, group, split = unravel(task, g.groups, t.strips.splits)
        band, result_band = t.bands[piece], g.window.results(t.bands[piece])
        pitch = t.results.spacing + SLACK * BLOCK
        panels = k.scratch(pitch * (t.strips.blocks if t.chunks > 1 else t.strips.widest))
        tile_count = ceil_div(t.steps, k.target.rows(t.strips.typical)) * g.window.down.period * g.window.across.period

        for chunk in k.range(t.chunks):
            first, blocks = portion(chunk, t.chunk, g.in_blocks)
            turn = task // t.strips.splits * t.chunks + chunk
            staged = self._stage(k, band, Span(group * g.in_blocks + first, blocks), turn)
            next_source = self._next_source(k, task * t.chunks + chunk + 1, tile_count * t.strips.each)
            for block, channels in t.strips.of(k, split):
                out_block, last = group * g.out_blocks + block, chunk >= t.chunks - 1
                panel = Strip(panels + ((block - t.strips.first_block(split)) * pitch if t.chunks > 1 else 0), pitch)
                strip = Span(out_block, ceil_div(channels, BLOCK))
                results = prefetch_results(k, out, result_band, t.results, strip, tile_count)
                weights = self._weights(k, strip, Span(first, blocks))
                self._multiply(k, band, staged, weights, panel, channels, chunk, next_source, results)
                with k.when(last):
                    for i in k.range(strip.length):
                        t.results.drain(k, panel.start + i * pitch, out, out_block + i, result_band, piece)

    @property
    def _fetched(self) -> tuple[Expr, Window]:
        """What staging reads from memory, and through which window."""
        return self.source, self.tiling.geometry.window

    @property
    def _as_stored(self) -> bool:
        """Whether the source already lies as the tiles want it, which spares the copy."""
        t, x = self.tiling, self.source
        blocked = x.op == "load" and x.data.dtype == FLOAT and not x.data.plain
        return t.geometry.window.is_pointwise and blocked and t.source.pitch == BLOCK and t.bands.images == 1

    def _stage(self, k: Task, band: Band, blocks: Span, turn: Index) -> Strip:
        t = self.tiling
        if self._as_stored:
            start = k.address(self.source.data, band.image, blocks.first, band.row * self.dims.w)
            return Strip(start, self.dims.pixels * BLOCK)
        staged = Strip(k.scratch(t.chunk * t.source.spacing + SLACK * BLOCK), t.source.spacing)
        with k.unless_staged(turn):
            for block in k.range(blocks.length):
                self._fill(k, staged.start + block * staged.pitch, band, blocks.first + block)
        return staged

    def _fill(self, k: Task, at: Pointer, band: Band, block: Index) -> None:
        t = self.tiling
        arrange = partial(pair_channels, t.source.pitch) if t.paired else None
        t.source.fill(k, at, self.source, block, *t.geometry.window.spans(band), arrange=arrange)

    def _weights(self, k: Task, strip: Span, chunk: Span) -> Strip:
        g = self.tiling.geometry
        if not self.transposing:
            start = k.address(self.weights, 0, strip.first, chunk.first * self.tiling.words(BLOCK))
            return Strip(start, self.weights.dims.h * BLOCK)
        pitch, ahead = self.tiling.chunk * BLOCK * BLOCK, 2 * self.weights.dims.h * BLOCK
        squares = k.scratch(known(strip.length) * pitch)
        for block in k.range(chunk.length):
            for i in k.range(strip.length):
                first, rows = portion(strip.first + i, BLOCK, g.outputs)
                source = k.address(self.weights, 0, chunk.first + block, first)
                transpose_square(k, source, rows, squares + i * pitch + block * BLOCK * BLOCK, ahead)
        return Strip(squares, pitch)

    def _multiply(
        self,
        k: Task,
        band: Band,
        staged: Strip,
        filters: Strip,
        panel: Strip,
        channels: int,
        chunk: Index,
        next_source: Prefetcher,
        results: Prefetcher,
    ) -> None:
        """Add a chunk's products to the panel of a strip."""
        t, g = self.tiling, self.tiling.geometry
        (down, across), source = g.window, t.source
        first, blocks = portion(chunk, t.chunk, g.in_blocks)
        whole, odd = divmod(g.inputs, BLOCK)
        last, tap = chunk >= t.chunks - 1, t.words(g.inputs) * BLOCK
        inputs = Inputs(staged.pitch, (least(blocks, whole - first) if odd else blocks) if whole else 0, odd, last)
        linear = all(axis.extent == axis.period == 1 for axis in g.window)
        overrun = linear and not self._as_stored
        depth = ceil_div(g.window.taps, down.period * across.period) * t.words(min(g.inputs, t.chunk * BLOCK))
        streamed = self.weights.nbytes > k.target.l2 // 2 and not self.transposing

        for i, r, j, s in g.window.each_phase(k):
            weights = filters.start + (r.first * across.kernel + s.first) * tap
            taps = [
                Step(r.turns, r.advance * source.columns * source.pitch, r.step * across.kernel * tap),
                Step(s.turns, s.advance * source.pitch, s.step * tap),
            ]
            for number, steps in tiles(k, band.images * band.rows * across.steps, t.steps, channels, overrun=overrun):
                drip = Drip(k, next_source.runs() + results.runs(last), depth)
                a, places = [], []
                for step in steps:
                    image, row, column = (0, 0, step) if linear else t.bands.unravel(step, across.steps)
                    corner = source.offset(image, row * down.pace + r.offset, column * across.pace + s.offset)
                    a.append(staged.start + corner)
                    place = t.results.offset(image, row * down.period + i, column * across.period + j)
                    places.append(Strip(panel.start + place, panel.pitch))
                # Each of the first few tiles fetches its share of the next strip's weights.
                ahead = ceil_div(channels, BLOCK) * filters.pitch + number % 4 * BLOCK if streamed else None
                tile = Tile(k, places, channels, resume=chunk > 0, paired=t.paired)
                if r.turns * s.turns:
                    tile.add_inputs(a, Strip(weights, filters.pitch), taps, inputs, ahead=ahead, drip=drip)
                tile.store()

    def _next_source(self, k: Task, turn: Index, steps: int) -> Prefetcher:
        """What this thread will most likely stage next; `turn` counts the chunks of all tasks."""
        t, g = self.tiling, self.tiling.geometry
        piece, group, _, chunk = unravel(turn, g.groups, t.strips.splits, t.chunks)
        blocks = Span(group * g.in_blocks + chunk * t.chunk, t.chunk)
        return prefetch_source(k, *self._fetched, t.bands, piece, blocks, steps)
