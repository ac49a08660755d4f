"""Fetching memory a few lines at a time while a kernel is busy with arithmetic."""

from __future__ import annotations

from collections.abc import Sequence

from .access import Task, Writer, streams
from .bands import Band, Bands, Sheet, Span
from .dsl import Index, Variable, known, unravel
from .expr import Expr
from .layout import BLOCK, ceil_div
from .tensor import Tensor
from .window import Window

MOST_LINES = 48
"""Lines of one tensor in a step. A longer burst would wait for the processor's miss buffers."""


class Prefetcher:
    """Spreads the lines of a region of `tensors` over so many calls of `step`. The region's extents are constants."""

    def __init__(self, k: Task, tensors: Sequence[Tensor], images: Span, blocks: Span, rows: Span, steps: int) -> None:
        self.k, self.tensors, self.done = k, tensors, Variable(k.integer(0))
        if not tensors:
            return
        self.images, planes, height = (known(span.length) for span in (images, blocks, rows))
        dims = tensors[0].dims
        whole = height >= dims.h  # whole planes follow one another, and make one run
        self.planes, run = (1, planes * dims.pixels) if whole else (planes, height * dims.w)
        self.starts = [k.address(t, images.first, blocks.first, 0 if whole else rows.first * dims.w) for t in tensors]
        self.lines = min(ceil_div(run, max(1, steps // (self.images * self.planes))), MOST_LINES)
        self.steps_in_run = ceil_div(run, self.lines)

    def step(self) -> None:
        if not self.tensors:
            return
        plane, image, part = unravel(self.done.value, self.images, self.steps_in_run)
        self.done.value += 1
        with self.k.when(plane < self.planes):
            for tensor, start in zip(self.tensors, self.starts, strict=True):
                at = start + image * tensor.image_stride + (plane * tensor.dims.pixels + part * self.lines) * BLOCK
                for line in range(0, self.lines, 2 if tensor.dtype.itemsize < 4 else 1):
                    (at + line * BLOCK).prefetch()


def prefetch_results(k: Task, out: Writer, band: Band, sheet: Sheet, blocks: Span, steps: int) -> Prefetcher:
    """A prefetcher for what handing over some blocks of a band will read and write."""
    return Prefetcher(k, out.streams, Span(band.image, sheet.images), blocks, Span(band.row, sheet.rows), steps)


def prefetch_source(
    k: Task, source: Expr, window: Window, bands: Bands, piece: Index, blocks: Span, steps: int
) -> Prefetcher:
    """A prefetcher for what staging some blocks of a band will read."""
    band = bands[piece]
    rows = window.down.span(band.row, bands.rows)
    tensors = streams(source.tensors, source.dims) if rows.step == 1 else []
    return Prefetcher(k, tensors, Span(band.image, bands.images), blocks, rows, steps)
