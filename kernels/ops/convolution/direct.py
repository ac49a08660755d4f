"""Direct convolution: y[pixel][k] is the sum over taps and channels of x[pixel + tap][c] * w[tap, c][k]."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from math import gcd

from ...codegen.access import Epilogue, Task
from ...codegen.bands import Band, Bands, Span, StagingBuffer, portion
from ...codegen.dsl import Index, Pointer, Vec, known, least, unravel
from ...codegen.kernel import Machine
from ...codegen.prefetch import RegionPrefetch, prefetch_results, prefetch_source, share_of_blocks
from ...codegen.window import PlaneWindow
from ...gemm import choice
from ...gemm.microkernel import SLACK, Depth, Strip, WalkLoop
from ...gemm.packing import row_words, store_planes
from ...ir.expr import Expr
from ...ir.layout import BLOCK, LINE, ceil_div, round_up
from ...ir.tensor import FLOAT
from . import cost
from .geometry import Geometry, Strips
from .packed_weights import PackedWeights
from .tiling import TiledConvolution, Tiling


@dataclass(frozen=True)
class DirectTiling(Tiling):
    """A task stages `chunk` lines of each pixel at a time. A line is one block of float32, or two of bfloat16."""

    chunk: int

    @staticmethod
    def options(g: Geometry, machine: Machine) -> Iterator[DirectTiling]:
        across = g.window.across
        for micro, bands in product(choice.available(machine), g.bands()):
            words = micro.words(g.inputs)
            lines, pitch = ceil_div(words, BLOCK), words if g.in_blocks == 1 else BLOCK
            # The rest of the cache is for weights and what is prefetched.
            line = 4 * micro.planes * g.window.sheet(bands.images, bands.rows, pitch).size
            fitting = machine.processor.l2 * 2 // 5 // line
            if fitting or bands.images * bands.rows == 1:
                chunk = ceil_div(lines, ceil_div(lines, max(fitting, 1)))
                in_row = across.steps * (bands.images * bands.rows if g.window.is_linear else 1)
                taps_adjoin = words == pitch and across.dilation == 1 and not across.backward
                fitted = micro.fitted(in_row, words * across.kernel if taps_adjoin else words)
                for strips in Strips.for_tasks(g.outputs, bands.count * g.groups, micro, machine):
                    yield DirectTiling(g, bands, strips, fitted, chunk)

    @cached_property
    def words(self) -> int:
        """Of a pixel's inputs, staged or among the weights."""
        return self.micro.words(self.geometry.inputs)

    @cached_property
    def lines(self) -> int:
        return ceil_div(self.words, BLOCK)

    @cached_property
    def chunks(self) -> int:
        return ceil_div(self.lines, self.chunk)

    @cached_property
    def runs_across(self) -> int:
        return ceil_div(self.geometry.window.across.steps, self.micro.run)

    def runs(self, band: Band | Bands) -> Index:
        """The micro-kernel's runs of rows. They go on into the next row of pixels only if nothing lies between."""
        rows, window, run = band.images * band.rows, self.geometry.window, self.micro.run
        return (rows * window.across.steps + (run - 1)) // run if window.is_linear else rows * self.runs_across

    @cached_property
    def source(self) -> StagingBuffer:
        g = self.geometry
        return g.window.sheet(self.bands.images, self.bands.rows, self.words if g.in_blocks == 1 else BLOCK)

    @cached_property
    def results(self) -> StagingBuffer:
        down, across = window = self.geometry.window
        steps = across.steps if window.is_linear else round_up(across.steps, self.micro.run)
        return StagingBuffer(self.bands.images, self.bands.rows * down.period, steps * across.period)

    @cached_property
    def plane(self) -> int:
        """Words from one plane of the staged source to the next. The last tile may read on into the slack."""
        return self.chunk * self.source.spacing + SLACK * self.geometry.window.across.pace * BLOCK

    @property
    def reads_in_place(self) -> bool:
        """Whether a blocked float32 tensor already lies as the tiles want it, which spares the copy.

        Not if its blocks lie a power of two apart that exceeds the band: they would share few sets of the cache.
        """
        window, words_are_lanes = self.geometry.window, self.micro.packing == 1 and self.source.pitch == BLOCK
        crowded = gcd(window.down.steps * window.across.steps, 1024) > self.bands.rows * window.across.steps
        return window.is_pointwise and words_are_lanes and self.bands.images == 1 and not crowded

    def stages_once(self, machine: Machine) -> bool:
        """Whether it is rare that several threads stage the same band."""
        return self.strips.splits == 1 or (self.chunks == 1 and self.bands.count >= machine.threads)

    def cycles(self, machine: Machine) -> float:
        g, strips, cpu = self.geometry, self.strips, machine.processor
        depth, runs = g.window.taps * self.words, known(self.runs(self.bands))
        weights, panel = 4 * depth * strips.channels * self.micro.planes, 4 * self.results.size * strips.widest
        each = self.chunks * self.micro.cycles(runs, depth // self.chunks, strips.channels, strips.typical, cpu)
        staging = (
            self.source.size
            / self.source.pitch
            * g.in_blocks
            * cost.staging(machine)
            * (0.6 if self.reads_in_place else 1)
        )
        each += (
            staging
            * self.micro.planes**0.5
            * (cost.restaged(self.tasks, strips.splits, machine) if self.chunks == 1 else 1)
        )
        each += cost.streaming(weights * strips.splits * g.groups, machine) / (strips.splits * g.groups)
        each += (self.chunks - 1) * cost.streaming(2 * panel * strips.each, machine)
        each += cost.beyond_l1(panel, 1.5 * strips.each, machine)  # The results may leave it before they drain.
        staged = 4 * self.source.size * self.chunk * self.micro.planes
        moved = (staged * self.chunks + panel * strips.each) / LINE
        if self.micro.speed < 4:  # The more of the cache a band takes, the less of the next one's prefetching stays.
            each += moved * min(1, (staged + panel) / cpu.l2) * cpu.l3_cycles
        else:  # The arithmetic is too brief to hide the weights' way to the first-level cache.
            each += weights / LINE * cpu.l2_cycles
        if self.micro.speed > 1 and self.bands.rows < self.bands.h:  # Nor does it hide the start of each run in memory.
            each += (g.in_blocks + strips.blocks) * cost.LATENCY
        each += cost.spilling(1.5 * (staged + panel) / LINE, moved, machine)
        packed = weights * strips.splits * g.groups * (self.needs_packing and not self.packs_in_tasks(machine))
        return cost.elapsed(self.tasks, each, machine) + cost.preparing(packed * g.weight_dims.n, machine)


@dataclass(frozen=True)
class Direct(TiledConvolution[DirectTiling]):
    """A task stages its band with padding, so the tiles see neither edges nor strides between planes."""

    packing: bool = False
    """The weights are the layer's own, and a task packs those that it needs."""

    @property
    def operations(self) -> int:
        return self.tiling.geometry.operations

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        self._emit_band(k, task, out, lambda _: None)

    def _emit_band(self, k: Task, task: Index, out: Epilogue, also: Callable[[Strip], None]) -> None:
        """One of the tiling's tasks. `also` may make another use of what is staged."""
        t, g, micro = self.tiling, self.tiling.geometry, self.tiling.micro
        piece, group, split = unravel(task, g.groups, t.strips.splits)
        band, result_band = t.bands[piece], g.window.results(t.bands[piece])
        pitch = t.results.spacing + SLACK * BLOCK
        panels = k.scratch(pitch * (t.strips.blocks if t.chunks > 1 else t.strips.widest))
        tile_count = micro.tile_count(known(t.runs(t.bands)), t.strips.typical)
        tile_count *= g.window.down.period * g.window.across.period
        micro.begin(k)

        for chunk in k.range(t.chunks):
            lines, last = Span(*portion(chunk, t.chunk, t.lines)), chunk >= t.chunks - 1
            staged = self._stage(k, band, group, lines, task // t.strips.splits * t.chunks + chunk)
            also(staged)
            next_source = self._next_source(k, task * t.chunks + chunk + 1, tile_count * t.strips.each)
            for block, channels in t.strips.of(k, split):
                panel = Strip(panels + ((block - t.strips.first_block(split)) * pitch if t.chunks > 1 else 0), pitch)
                strip = Span(group * g.out_blocks + block, ceil_div(channels, BLOCK))
                results = prefetch_results(k, out, result_band, t.results, strip, tile_count)
                weights = self._weights(k, band.image, strip, lines)
                self._multiply(k, band, staged, weights, panel, channels, chunk, next_source, results)
                with k.when(last):
                    for i in k.range(strip.length):
                        t.results.drain(k, panel.start + i * pitch, out, strip.first + i, result_band, piece)

    @property
    def _multiplied(self) -> Expr:
        """What staging copies."""
        return self.source

    @property
    def _fetched(self) -> tuple[Expr, PlaneWindow]:
        """What staging reads from memory, and through which window."""
        return self.source, self.tiling.geometry.window

    @property
    def _as_stored(self) -> bool:
        x = self._multiplied
        return self.tiling.reads_in_place and x.op == "load" and x.data.dtype == FLOAT and not x.data.plain

    def _stage(self, k: Task, band: Band, group: Index, lines: Span, turn: Index) -> Strip:
        t = self.tiling
        if self._as_stored:
            first = band.image, group * t.geometry.in_blocks + lines.first, band.row * self.dims.w
            staged = Strip(k.address(self._multiplied.data, *first), self.dims.pixels * BLOCK)
        else:
            staged = Strip(k.scratch(t.plane * t.micro.planes), t.source.spacing)
        with k.unless_staged(turn):
            self._stage_lines(k, band, group, lines, staged)
        return staged

    def _stage_lines(self, k: Task, band: Band, group: Index, lines: Span, to: Strip) -> None:
        for line in k.range(0 if self._as_stored else lines.length):
            first = (lines.first + line) * self.tiling.micro.packing
            block = group * self.tiling.geometry.in_blocks + first
            self._fill(k, to.start + line * to.pitch, band, block, partial(self._store, first))

    @property
    def _blocks_in_line(self) -> int:
        return min(self.tiling.micro.packing, self.tiling.geometry.in_blocks)

    def _fill(
        self, k: Task, at: Pointer, band: Band, block: Index, store: Callable[[Pointer, list[Vec]], None]
    ) -> None:
        """Stage one line of each pixel, which begins with this block."""
        spans = self.tiling.geometry.window.spans(band)
        self.tiling.source.fill(k, at, self._multiplied, block, *spans, blocks=self._blocks_in_line, store=store)

    def _store(self, first: Index, to: Pointer, blocks: list[Vec]) -> None:
        """Store a line, of a group's blocks from `first` on. If it has no second block, it is filled up with zeros."""
        t, count = self.tiling, self.tiling.geometry.in_blocks
        if count % t.micro.packing:
            blocks = [blocks[0], (to.k.integer(first + 1) < count).pick(blocks[-1], 0.0)]
        store_planes(to, t.plane, row_words(t.micro, blocks), t.source.pitch)

    def _weights(self, k: Task, image: Index, strip: Span, lines: Span) -> Strip:
        if not self.packing:
            return Strip(
                k.address(self.weights, image, strip.first, lines.first * BLOCK), self.weights.dims.pixels * BLOCK
            )
        t = self.tiling
        plane, packer = t.chunk * BLOCK * BLOCK, PackedWeights(self.weights, t.geometry, t.micro)
        pitch = plane * t.micro.planes
        squares = k.scratch(known(strip.length) * pitch)
        for line in k.range(lines.length):
            for i in k.range(strip.length):
                to = Strip(squares + i * pitch + line * BLOCK * BLOCK, plane)
                packer.pack_square(k, image, strip.first + i, 0, lines.first + line, to)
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
        next_source: RegionPrefetch,
        results: RegionPrefetch,
    ) -> None:
        """Add a chunk's products to the panel of a strip."""
        t, g, micro = self.tiling, self.tiling.geometry, self.tiling.micro
        (down, across), source, linear = g.window, t.source, g.window.is_linear
        first, lines = portion(chunk, t.chunk, t.lines)
        (whole, odd), last, tap = divmod(t.words, BLOCK), chunk >= t.chunks - 1, t.words * BLOCK
        depth = Depth(staged.pitch, (least(lines, whole - first) if odd else lines) if whole else 0, odd, last)
        phases, blocks = down.period * across.period, ceil_div(channels, BLOCK)
        streamed = self.weights.nbytes // self.weights.dims.n > k.target.processor.l2 // 2 and not self.packing
        next_strip = filters.start + blocks * filters.pitch
        used = filters.pitch if g.window.taps * micro.planes > 1 else min(t.chunk * BLOCK * BLOCK, filters.pitch)
        runs = t.runs(band), known(t.runs(t.bands))
        tiles = micro.tile_count(runs[1], channels)

        for i, r, j, s in g.window.each_phase(k):
            weights = Strip(filters.start + (r.first * across.kernel + s.first) * tap, filters.pitch)
            taps = [
                WalkLoop(r.turns, r.advance * source.columns * source.pitch, r.step * across.kernel * tap),
                WalkLoop(s.turns, s.advance * source.pitch, s.step * tap),
            ]
            for number, members in micro.tiles(k, *runs, channels, overrun=linear and not self._as_stored):
                ranges = next_source.ranges() + results.ranges(last)
                if streamed:
                    part = (i * across.period + j) * tiles + number
                    ranges += share_of_blocks(next_strip, filters.pitch, blocks, used, part, tiles * phases)
                prefetch = micro.prefetch(k, ranges, ceil_div(g.window.taps, phases) * min(t.words, t.chunk * BLOCK))
                a, places = [], []
                for run in members:
                    image, row, column = (0, 0, run) if linear else t.bands.unravel(run, t.runs_across)
                    column *= micro.run
                    corner = source.offset(image, row * down.pace + r.offset, column * across.pace + s.offset)
                    a.append(staged.start + corner)
                    place = t.results.offset(image, row * down.period + i, column * across.period + j)
                    places.append(Strip(panel.start + place, panel.pitch))
                tile = micro.tile(k, places, channels, pitch=across.period * BLOCK).start(resume=chunk > 0)
                tile.with_planes(t.plane, filters.pitch // micro.planes)
                if r.turns * s.turns:
                    tile.add_lines(a, weights, taps, depth, prefetch, pitch=across.pace * source.pitch)
                tile.store()

    def _next_source(self, k: Task, turn: Index, steps: int) -> RegionPrefetch:
        """What this thread will most likely stage next; `turn` counts the chunks of all tasks."""
        t, g = self.tiling, self.tiling.geometry
        piece, group, _, chunk = unravel(turn, g.groups, t.strips.splits, t.chunks)
        blocks = min(t.chunk * t.micro.packing, g.in_blocks)
        return prefetch_source(
            k, *self._fetched, t.bands, piece, Span(group * g.in_blocks + chunk * blocks, blocks), steps
        )
