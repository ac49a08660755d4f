"""The kernel that computes nothing itself: all its work is in the formulas of its call."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..codegen.access import Epilogue, Task
from ..codegen.bands import Bands, Span, pixels, streaming_bands
from ..codegen.dsl import Index, unravel
from ..codegen.kernel import Kernel, Machine
from ..codegen.prefetch import RegionPrefetch, prefetch_source
from ..codegen.window import PlaneWindow
from ..ir.expr import Expr
from ..ir.layout import Dims, ceil_div


@dataclass(frozen=True)
class Tiled(Kernel):
    """A kernel with one task for each block of each band of its results."""

    shape: Dims
    bands: Bands

    @property
    def dims(self) -> Dims:
        return self.shape

    @property
    def tasks(self) -> int:
        return self.bands.count * self.shape.blocks

    @property
    def pieces(self) -> int:
        return self.bands.count

    @property
    def pieces_within_images(self) -> bool:
        return self.bands.images == 1

    def locate(self, task: Index) -> tuple[Index, Index]:
        """The piece and the block of a task, in the order of memory."""
        bands_down = ceil_div(self.bands.h, self.bands.rows)
        across, block, down = unravel(task, self.shape.blocks, bands_down)
        return across * bands_down + down, block

    def next_source(self, k: Task, task: Index, source: Expr, window: PlaneWindow, steps: int) -> RegionPrefetch:
        """A prefetcher for what the next task, which this thread will most likely take, reads of `source`."""
        piece, block = self.locate(task + 1)
        return prefetch_source(k, source, window, self.bands, piece, Span(block, 1), steps)


class ElementwiseKernel(Tiled):
    @staticmethod
    def over(dims: Dims, machine: Machine, *, by_image: bool = False, terms: int = 1) -> ElementwiseKernel:
        """Each result may be the sum of so many `terms`, which makes a short run of them worth a task."""
        bands = streaming_bands(dims, machine.threads, tasks_each=dims.blocks, weight=min(terms, 64))
        return ElementwiseKernel(dims, replace(bands, images=1) if by_image else bands)

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        piece, block = self.locate(task)
        with out.block(block, piece) as put:
            for n, pixel, _ in pixels(k, self.bands[piece], self.shape.w):
                put(n, pixel)
