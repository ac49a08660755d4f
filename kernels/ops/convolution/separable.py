"""A lane-wise convolution and the 1x1 convolution after it, as one kernel.

Alone, the first waits for memory. Here its source arrives while the second multiplies, and its results stay in scratch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from ...codegen.access import Task, reader
from ...codegen.bands import Band, StagingBuffer
from ...codegen.dsl import Index, Pointer, Vec, least
from ...codegen.prefetch import RegionPrefetch
from ...codegen.window import PlaneWindow
from ...ir.expr import Expr
from .direct import Direct
from .geometry import Geometry


class Producer(Protocol):
    """A lane-wise kernel."""

    @property
    def source(self) -> Expr: ...

    @property
    def geometry(self) -> Geometry: ...

    def convolve(
        self, k: Task, band: Band, block: Index, ahead: Sequence[RegionPrefetch]
    ) -> tuple[StagingBuffer, Pointer]: ...


@dataclass(frozen=True)
class Separable(Direct):
    """Its `source` is a formula of the results of `first`."""

    first: Producer = field(kw_only=True)

    @property
    def operations(self) -> int:
        return self.first.geometry.operations + super().operations

    @property
    def _fetched(self) -> tuple[Expr, PlaneWindow]:
        return self.first.source, self.first.geometry.window

    def _fill(
        self, k: Task, at: Pointer, band: Band, block: Index, store: Callable[[Pointer, list[Vec]], None]
    ) -> None:
        blocks = [least(block + i, self.source.dims.blocks - 1) for i in range(self._blocks_in_line)]
        convolved = [self.first.convolve(k, band, each, ahead=[]) for each in blocks]
        readers, width = [reader(k, self.source, each) for each in blocks], self.dims.w
        for image in k.range(band.images):
            for row in k.range(band.rows):
                for column in k.range(width):
                    raws = ((panel + results.offset(image, row, column)).load() for results, panel in convolved)
                    place = band.image + image, (band.row + row) * width + column
                    values = [read(*place, raw) for read, raw in zip(readers, raws, strict=True)]
                    store(at + self.tiling.source.offset(image, row, column), values)
