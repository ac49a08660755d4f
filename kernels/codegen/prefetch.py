"""Fetching memory a few lines at a time while a kernel is busy with arithmetic."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..ir.expr import Expr
from ..ir.layout import BLOCK, LINE, ceil_div
from ..ir.tensor import Tensor
from .access import Epilogue, Task, streams
from .bands import Band, Bands, Span, StagingBuffer
from .dsl import I8, I16, Index, Int, Pointer, Variable, known, unravel
from .window import PlaneWindow

BURST = 4 * LINE
MOST_LINES = 48
"""Lines of one tensor at a time. A longer burst would only wait for the processor's miss buffers."""


class MemoryRange(NamedTuple):
    """Consecutive bytes."""

    start: Pointer
    size: int

    def fetch(self, part: Index = 0, parts: int = 1) -> None:
        size = ceil_div(self.size, parts)
        at = self.start + part * size
        for line in range(0, min(size, MOST_LINES * LINE), LINE):
            (at + line).prefetch()


class SpreadPrefetch:
    """Prefetch memory ranges in so many `parts` from an inner loop, so that no burst stalls the arithmetic.

    Fetched in a burst between tiles, they made 1x1 convolutions of few channels take up to 1.4 times as long. Only
    short ranges go that way, which spares the loop their instructions.
    """

    def __init__(self, k: Task, ranges: Sequence[MemoryRange], parts: int) -> None:
        self.ranges, self.parts, self.done = [], parts, Variable(k.integer(0))
        for memory in ranges:
            if memory.size > BURST:
                self.ranges.append(memory)
            else:
                memory.fetch()

    def advance(self, parts: int) -> None:
        for _ in range(parts if self.ranges else 0):
            for memory in self.ranges:
                memory.fetch(self.done.value, self.parts)
            self.done.value += 1


class RegionPrefetch:
    """Spreads the lines of a region of `tensors` over so many calls of `step`. The region's extents are constants."""

    def __init__(self, k: Task, tensors: Sequence[Tensor], images: Span, blocks: Span, rows: Span, steps: int) -> None:
        self.k, self.tensors, self.done = k, [] if k.read_ahead else tensors, Variable(k.integer(0))
        if not self.tensors:
            return
        self.images, planes, height = (known(span.length) for span in (images, blocks, rows))
        dims = tensors[0].dims
        whole = height >= dims.h  # whole planes follow one another, and make one run
        self.planes, run = (1, planes * dims.pixels) if whole else (planes, height * dims.w)
        self.starts = [k.address(t, images.first, blocks.first, 0 if whole else rows.first * dims.w) for t in tensors]
        self.lines = ceil_div(run, max(1, steps // (self.images * self.planes)))
        self.steps_in_run = ceil_div(run, self.lines)

    def ranges(self, wanted: Int | bool = True) -> list[MemoryRange]:
        """The next step's lines, for a loop to fetch little by little. Past the end, the first come again."""
        if not self.tensors:
            return []
        plane, image, part = unravel(self.done.value, self.images, self.steps_in_run)
        self.done.value += 1
        ranges, live = [], self.k.integer(plane) < self.planes
        for tensor, start in zip(self.tensors, self.starts, strict=True):
            at = image * self.k.image_stride[tensor] + (plane * tensor.dims.pixels + part * self.lines) * BLOCK
            first = start + (live if wanted is True else live & wanted).pick(self.k.integer(at), 0)
            ranges.append(MemoryRange(replace(first, element=I8), self.lines * BLOCK * tensor.dtype.itemsize))
        return ranges

    def step(self) -> None:
        for memory in self.ranges():
            memory.fetch()


def share_of_blocks(start: Pointer, pitch: int, blocks: int, floats: int, part: Index, parts: int) -> list[MemoryRange]:
    """One of so many parts of the first `floats` of each block, where blocks lie `pitch` apart."""
    size = 2 if start.element == I16 else 4
    if floats == pitch:
        blocks, floats = 1, blocks * floats
    share = ceil_div(floats, parts * BLOCK) * BLOCK
    return [MemoryRange(replace(start + part * share + i * pitch, element=I8), share * size) for i in range(blocks)]


def prefetch_results(
    k: Task, out: Epilogue, band: Band, sheet: StagingBuffer, blocks: Span, steps: int
) -> RegionPrefetch:
    """A prefetcher for what handing over some blocks of a band will read and write."""
    return RegionPrefetch(k, out.streams, Span(band.image, sheet.images), blocks, Span(band.row, sheet.rows), steps)


def prefetch_source(
    k: Task, source: Expr, window: PlaneWindow, bands: Bands, piece: Index, blocks: Span, steps: int
) -> RegionPrefetch:
    """A prefetcher for what staging some blocks of a band will read."""
    band = bands[piece]
    rows = window.down.span(band.row, bands.rows)
    tensors = streams(source.tensors, source.dims) if rows.step == 1 else []
    return RegionPrefetch(k, tensors, Span(band.image, bands.images), blocks, rows, steps)
