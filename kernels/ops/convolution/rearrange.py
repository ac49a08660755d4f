"""Moving weights, or their gradients, between two geometries of one convolution."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

import numpy as np

from ...codegen.access import Epilogue, Task
from ...codegen.dsl import I64, Index
from ...codegen.kernel import Kernel
from ...ir.layout import BLOCK, Array, Dims, Filters
from ...ir.tensor import WORD, Tensor
from .geometry import Geometry


def places(g: Geometry) -> Array:
    """Where each weight lies, as [group][output][input][tap]."""
    layout = Filters((g.groups * g.outputs, g.inputs, g.window.taps), g.groups)
    found = np.empty(layout.shape, WORD)
    layout.unpack(np.arange(prod(layout.stored), dtype=WORD).reshape(layout.stored), found)
    return found.reshape(g.groups, g.outputs, g.inputs, -1)


@dataclass(frozen=True)
class Rearrange(Kernel):
    source: Tensor
    table: Tensor
    """For each result, one more than where it lies in the source; or 0 for a zero."""

    @staticmethod
    def of(source: Tensor, old: Array, new: Array, dims: Dims) -> Rearrange:
        """What lies at the places `old` goes to the places `new`."""
        table = np.zeros(prod(dims), WORD)
        table[new.ravel()] = old.ravel() + 1
        return Rearrange(source, Tensor(dims, WORD, memory=table, constant=True))

    @property
    def dims(self) -> Dims:
        return self.table.dims

    @property
    def tasks(self) -> int:
        return self.dims.blocks

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        with out.block(task, 0) as put:
            for row in k.range(self.dims.h):
                entries, value = k.address(self.table, 0, task, row), k.constant(0.0)
                for lane in range(BLOCK):
                    place = (entries + lane).integer().resized(I64)
                    weight = (k.base[self.source] + (place > 0).pick(place - 1, 0)).scalar()
                    value = value.with_lane(lane, (place > 0).pick(weight, 0.0))
                put(0, row, value)
