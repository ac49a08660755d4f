"""A lane-wise convolution and the 1x1 convolution after it, as one kernel.

Alone, the first waits for memory. Here its source arrives while the second multiplies, and its results stay in scratch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from ...codegen.access import Task, reader
from ...codegen.bands import Band, StagingBuffer
from ...codegen.dsl import Index, Pointer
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

    def _fill(self, k: Task, at: Pointer, band: Band, block: Index) -> None:
        results, panel = self.first.convolve(k, band, block, ahead=[])
        read, width = reader(k, self.source, block), self.dims.w
        for image in k.range(band.images):
            for row in k.range(band.rows):
                for column in k.range(width):
                    raw = (panel + results.offset(image, row, column)).load()
                    value = read(band.image + image, (band.row + row) * width + column, raw)
                    (at + self.tiling.source.offset(image, row, column)).store(self._as_words(value))
