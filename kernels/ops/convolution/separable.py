"""A lane-wise convolution and the 1x1 convolution after it, as one kernel.

Alone, the first waits for memory. Here its source arrives while the second multiplies, and its results stay in scratch.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from ...codegen.access import Task, reader
from ...codegen.bands import Band
from ...codegen.dsl import Index, Pointer
from ...codegen.kernel import Call, Machine
from ...codegen.window import PlaneWindow
from ...ir.expr import Expr, cast, load
from ...ir.layout import BLOCK
from ...ir.tensor import FLOAT
from .direct import Direct
from .lanewise import Lanewise


@dataclass(frozen=True)
class Separable(Direct):
    """Its `source` is a formula of the results of `first`."""

    first: Lanewise = field(kw_only=True)

    @property
    def operations(self) -> int:
        return self.first.operations + super().operations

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
                    (at + self.tiling.source.offset(image, row, column)).store(*self._as_words(value))


def separable(first: Call, second: Call, machine: Machine) -> Call | None:
    """One call for both, if they are such a pair. It does not store what `first` did."""
    a, b = first.kernel, second.kernel
    if not (isinstance(a, Lanewise) and type(b) is Direct and len(first.stores) == 1 and not first.sums):
        return None
    ((tensor, formula),), t = first.stores.items(), b.tiling
    fits = b.source is load(tensor) and t.geometry.window.is_pointwise and t.source.pitch == BLOCK
    # Tasks that share a band would each repeat the first convolution.
    once = t.strips.splits == 1 or (t.chunks == 1 and t.bands.count >= machine.threads)
    if not (fits and once) or a.geometry.window.down.backward:
        return None
    source = formula if tensor.dtype == FLOAT else cast(formula, tensor.dtype)
    kernel = Separable(source, b.weights, t, b.packing, first=replace(a, bands=t.bands))
    both = Call(kernel, second.stores, second.sums)
    overwrites = {each.root for each in first.reads} & {each.root for each in both.writes}
    return None if overwrites or tensor in both.reads else both
