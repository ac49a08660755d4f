"""Fetching memory a few lines at a time while a kernel is busy with arithmetic."""

from __future__ import annotations

from collections.abc import Sequence

from .access import Task, streams
from .bands import Bands, Span
from .dsl import Index, Variable, unravel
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
        assert isinstance(images.count, int) and isinstance(blocks.count, int) and isinstance(rows.count, int)  # noqa: PT018
        dims = tensors[0].dims
        if rows.count >= dims.h:  # whole planes follow one another
            self.planes, run, first = 1, blocks.count * dims.pixels, 0
        else:
            self.planes, run, first = blocks.count, rows.count * dims.w, rows.first * dims.w
        runs = images.count * self.planes
        self.starts = [k.address(tensor, images.first, blocks.first, first) for tensor in tensors]
        self.images, self.lines = images.count, min(ceil_div(run, max(1, steps // runs)), MOST_LINES)
        self.steps_in_run = ceil_div(run, self.lines)

    def step(self) -> None:
        if not self.tensors:
            return
        plane, image, part = unravel(self.done.value, self.images, self.steps_in_run)
        self.done.value += 1
        with self.k.when(plane < self.planes):
            for tensor, start in zip(self.tensors, self.starts, strict=True):
                offset: Index = image * tensor.image_stride + (plane * tensor.dims.pixels + part * self.lines) * BLOCK
                at = start + offset
                for line in range(self.lines):
                    (at + line * BLOCK).prefetch()


def prefetch_source(
    k: Task, source: Expr, window: Window, bands: Bands, piece: Index, blocks: Span, steps: int
) -> Prefetcher:
    """A prefetcher for what staging some blocks of a band will read."""
    band = bands[piece]
    rows = window.down.span(band.row, bands.rows)
    tensors = streams(source.tensors, source.dims) if rows.step == 1 else []
    return Prefetcher(k, tensors, Span(band.image, bands.images), blocks, rows, steps)
