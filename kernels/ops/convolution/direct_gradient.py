"""The direct weight gradient: dw[tap, c][k] is the sum over pixels of x[pixel + tap][c] * dy[pixel][k]."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from ...codegen.access import Epilogue, Task
from ...codegen.bands import Band, Bands, Span, StagingBuffer, portion
from ...codegen.dsl import F32, I16, Index, Pointer, Vec, known, unravel
from ...codegen.kernel import Machine
from ...codegen.prefetch import RegionPrefetch, prefetch_source
from ...codegen.window import PlaneWindow
from ...gemm import choice
from ...gemm.microkernel import Strip, WalkLoop
from ...gemm.packing import column_words, store_planes, transpose_square
from ...ir.expr import Expr
from ...ir.layout import BLOCK, LINE, ceil_div, round_up
from . import cost
from .geometry import Geometry
from .weight_gradient import GradientTiling, WeightGradient

TRANSPOSE_CYCLES = 3.0
"""For each pixel of a block: the shuffles that pair it with its neighbour and transpose it."""


class _BlockedOperands:
    """A band of x and of dy in scratch, blocked as in memory. A word is one pixel of one channel."""

    def __init__(self, tiling: GradientTiling) -> None:
        g, bands = tiling.geometry, tiling.bands
        self.window, self.channels = g.window, min(g.inputs, BLOCK)
        self.x = g.window.sheet(bands.images, bands.rows, self.channels)
        self.dy = StagingBuffer(bands.images, bands.rows, g.window.across.steps)
        self.x_pitch, self.dy_pitch = self.x.spacing, self.dy.spacing
        """From block to block."""
        self.plane = 0
        """From plane to plane, in both."""
        self.row_pitch = 1
        """From one channel of x to the next."""
        self.words, self.x_pixels = self.dy.size // BLOCK, self.x.size // self.channels

    def stage_x(self, k: Task, at: Pointer, x: Expr, block: Index, band: Band) -> None:
        self.x.fill(k, at, x, block, *self.window.spans(band))

    def stage_dy(self, k: Task, at: Pointer, dy: Expr, block: Index, band: Band) -> None:
        self.dy.fill(k, at, dy, block, *PlaneWindow.pointwise(dy.dims).spans(band))

    def row(self, at: Pointer, r: Index, s: Index, lane: Index) -> Pointer:
        """Where one channel of a staged block of x begins, for a tap."""
        return at + (self.x.offset(0, r * self.window.down.dilation, s * self.window.across.dilation) + lane)

    def walk(self, band: Band) -> list[WalkLoop]:
        (down, across), x, dy = self.window, self.x, self.dy
        return [
            WalkLoop(band.images, x.size // x.images, dy.size // dy.images),
            WalkLoop(band.rows, down.pace * x.columns * x.pitch, dy.columns * BLOCK),
            WalkLoop(across.steps, across.pace * x.pitch, BLOCK),
        ]


class _PairedOperands(_BlockedOperands):
    """The same where a word is two neighbouring pixels: x as [phase][channel][pixel], and dy as [pixel / 2][16 words].

    Both have the same padded shape, in which dy is zero beyond its own pixels. So the sum is one run over the whole
    band, and a tap only shifts x. Each phase of a stride has its own copy of the pixels that it reads.
    """

    def __init__(self, tiling: GradientTiling) -> None:
        self.window, self.step, bands = tiling.geometry.window, tiling.micro.step, tiling.bands
        self.phases = [min(axis.pace, axis.extent) for axis in self.window]
        self.reach = [(axis.extent - 1) // axis.pace for axis in self.window]
        shape = bands.images, bands.rows + self.reach[0], self.window.across.steps + self.reach[1]
        self.x = self.dy = StagingBuffer(*shape)
        self.words = known(self._words(Band(0, bands.images, 0, bands.rows)))
        self.tail = self.reach[1] + 4 * BLOCK
        """Pixels of zeros after a band, for what shifts and whole steps read beyond it."""
        pixels = self.x.size // self.x.pitch
        self.x_pixels = pixels * self.phases[0] * self.phases[1]
        self.row_pitch = round_up(ceil_div(pixels + self.tail, 2)) | BLOCK
        self.micro, self.plane = tiling.micro, BLOCK * self.row_pitch
        self.dy_pitch = self.plane * self.micro.planes
        self.x_pitch = self.phases[0] * self.phases[1] * self.dy_pitch

    def _words(self, band: Band) -> Index:
        pixels = ((band.images - 1) * self.x.rows + band.rows) * self.x.columns
        return (pixels + (2 * self.step - 1)) // (2 * self.step) * self.step

    def _paired(self, k: Task, source: Expr, block: Index, *spans: Span) -> Callable[[Index], list[Vec]]:
        """Stage a block in float32, with the tail. Gives what makes a word of it in each plane."""
        sheet, (images, rows, _) = k.scratch(2 * self.plane + 2 * BLOCK), spans
        self.x.fill(k, sheet, source, block, *spans)
        end = sheet + self.x.offset(images.length - 1, rows.length)
        for pixel in k.range(self.tail):
            (end + pixel * BLOCK).store(k.constant(0.0))
        return lambda word: column_words(self.micro, [(sheet + (2 * word + i) * BLOCK).load() for i in (0, 1)])

    def stage_x(self, k: Task, at: Pointer, x: Expr, block: Index, band: Band) -> None:
        squares, square = k.scratch(self.micro.planes * BLOCK * BLOCK), BLOCK * BLOCK
        (images, *spans), sizes = self.window.spans(band), (band.rows + self.reach[0], self.x.columns)
        for phase in k.range(self.phases[0] * self.phases[1]):
            axes = zip(self.window, spans, unravel(phase, self.phases[1]), sizes, strict=True)
            own = [
                Span(span.first + i * span.step, size, span.step * axis.pace, span.inside and not any(self.reach))
                for axis, span, i, size in axes
            ]
            words = self._paired(k, x, block, images, *own)
            shifts = ceil_div(self.reach[0] * self.x.columns + self.reach[1], 2)
            for word in k.range(0, self._words(band) + shifts, BLOCK):
                for i in k.range(BLOCK):
                    store_planes(squares + i * BLOCK, square, words(word + i))
                for plane in k.range(self.micro.planes):
                    to = at + (phase * self.dy_pitch + plane * self.plane + word)
                    transpose_square(k, squares + plane * square, BLOCK, to, self.row_pitch)

    def stage_dy(self, k: Task, at: Pointer, dy: Expr, block: Index, band: Band) -> None:
        inside = not any(self.reach)
        rows = Span(band.row, self.dy.rows if self.dy.images > 1 else band.rows, inside=inside)
        words = self._paired(k, dy, block, Span(band.image, band.images), rows, Span(0, self.dy.columns, inside=inside))
        for word in k.range(self._words(band)):
            store_planes(at + word * BLOCK, self.plane, words(word))

    def row(self, at: Pointer, r: Index, s: Index, lane: Index) -> Pointer:
        (down, i), (across, j) = (unravel(tap * a.dilation, a.pace) for tap, a in zip((r, s), self.window, strict=True))
        start = at + ((i * self.phases[1] + j) * self.dy_pitch + lane * self.row_pitch)
        return replace(replace(start, element=I16) + (down * self.x.columns + across), element=F32)

    def walk(self, band: Band) -> list[WalkLoop]:
        return [WalkLoop(self._words(band), 1, BLOCK)]


def _operands(tiling: GradientTiling) -> _BlockedOperands:
    return (_BlockedOperands if tiling.micro.packing == 1 else _PairedOperands)(tiling)


class DirectGradient(WeightGradient):
    """The band of x stays in the second-level cache, while strips of dy take turns in the first."""

    @staticmethod
    def options(geometry: Geometry, machine: Machine) -> Iterator[GradientTiling]:
        down, across = geometry.window
        for micro in choice.available(machine):
            # Where an instruction takes many words, a tile needs a longer sum to pay for its start.
            most_rows = machine.processor.l1 // LINE * micro.packing * ceil_div(micro.step, 8) // across.steps
            sizes = [bands for bands in geometry.bands() if bands.images * bands.rows <= most_rows]
            for bands in sizes[:6] or [Bands(geometry.n, down.steps, 1, 1)]:
                yield from GradientTiling.options(
                    geometry, bands, micro.fitted(min(geometry.inputs, BLOCK), BLOCK), machine
                )

    @staticmethod
    def cycles(tiling: GradientTiling, machine: Machine) -> float:
        g, bands, strips, micro, cpu = tiling.geometry, tiling.bands, tiling.strips, tiling.micro, machine.processor
        operands, rows = _operands(tiling), g.window.taps * tiling.rows
        each = micro.cycles(rows // micro.run, operands.words, strips.channels, strips.typical, cpu)
        stage, transpose = (
            cost.staging(machine) * micro.planes**0.5,
            (micro.packing - 1) * micro.planes * TRANSPOSE_CYCLES,
        )
        each += operands.x_pixels * tiling.chunk * (stage + transpose)
        each += 2 * operands.words * micro.packing * strips.blocks * stage
        each += cost.streaming(4 * rows * strips.channels, machine) if bands.count > tiling.parts else 0
        staged = 4 * operands.x_pitch * tiling.chunk
        each += strips.each * cost.streaming(staged, machine) + cost.spilling(2 * staged / LINE, staged / LINE, machine)
        tiles = strips.each * micro.tile_count(rows // micro.run, strips.typical)
        each += cost.beyond_l1(4 * operands.dy_pitch * strips.widest, tiles, machine)
        return tiling.elapsed(each, 0, machine)

    @property
    def title(self) -> str:
        return "direct weight gradient"

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        tiling, g = self.tiling, self.tiling.geometry
        bands, strips, micro, operands = tiling.bands, tiling.strips, tiling.micro, _operands(tiling)
        part, group, chunk, split = tiling.locate(task)
        first_block, blocks = portion(chunk, tiling.chunk, g.in_blocks)
        first_block += group * g.in_blocks
        rows = g.window.taps * tiling.rows
        runs, pointwise = rows // micro.run, PlaneWindow.pointwise(self.dy.dims)
        staged_x = k.scratch(tiling.chunk * operands.x_pitch)
        staged_dy = Strip(k.scratch(strips.widest * operands.dy_pitch + BLOCK), operands.dy_pitch)
        lasting = bands.count > tiling.parts  # otherwise a strip is done after one band, and the next takes its place
        scratch = k.scratch((strips.blocks if lasting else strips.widest) * rows * BLOCK)
        tile_count = micro.tile_count(runs, strips.typical)

        def first_row(run: Index) -> Index:
            """Neighbours in a tile should share lines: single rows are next channels, and longer runs next taps."""
            if micro.run == 1:
                return run * micro.run
            number, tap = unravel(run, g.window.taps)
            return tap * tiling.rows + number * micro.run

        def source(row: Index) -> Pointer:
            r, s, channel = unravel(row, g.window.across.kernel, tiling.rows)
            block, lane = unravel(channel, BLOCK)
            return operands.row(staged_x + block * operands.x_pitch, r, s, lane).opaque()

        micro.begin(k)
        first, stop = bands.run(part, tiling.parts)
        for piece in k.range(first, stop):
            band = bands[piece]
            for block in k.range(blocks):
                operands.stage_x(k, staged_x + block * operands.x_pitch, self.x, first_block + block, band)
            own = Span(first_block, tiling.chunk)
            next_x = prefetch_source(k, self.x, g.window, bands, piece + 1, own, tile_count * strips.each)
            for block, channels in strips.of(k, split):
                strip, last = Span(group * g.out_blocks + block, ceil_div(channels, BLOCK)), piece >= stop - 1
                sums = scratch + ((block - strips.first_block(split)) * rows * BLOCK if lasting else 0)
                for i in k.range(strip.length):
                    operands.stage_dy(k, staged_dy.start + i * staged_dy.pitch, self.dy, strip.first + i, band)
                following, later = strips.after(k, split, block)
                region = piece + later, Span(group * g.out_blocks + following, strips.widest)
                next_dy = prefetch_source(k, self.dy, pointwise, bands, *region, tile_count)
                written = Span(chunk * tiling.channels if g.window.taps == 1 else 0, rows)
                results = RegionPrefetch(k, out.streams, Span(part, 1), strip, written, tile_count)
                for _, members in micro.tiles(k, runs, runs, channels, overrun=False):
                    prefetch = micro.prefetch(
                        k, next_x.ranges() + next_dy.ranges() + results.ranges(last), operands.words
                    )
                    members = list(map(first_row, members))
                    places = [Strip(sums + row * BLOCK, rows * BLOCK) for row in members]
                    (places[0].start + len(places) * BLOCK).prefetch()
                    tile = micro.tile(k, places, channels).start(resume=piece > first)
                    tile.with_planes(operands.plane, operands.plane)
                    tile.add(
                        list(map(source, members)), staged_dy, operands.walk(band), prefetch, pitch=operands.row_pitch
                    )
                    tile.store()
                with k.when(last):
                    for i in k.range(strip.length):
                        tiling.hand_over(k, task, out, block + i, sums + i * rows * BLOCK)
