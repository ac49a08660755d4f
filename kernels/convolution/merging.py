"""Narrow groups that are not lane-wise, run as fewer and wider groups with block-diagonal weights.

Each group starts a block, so one of three channels would waste thirteen lanes in every pass through memory.
Multiplying some zeros costs far less.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from ..access import Task, Writer
from ..dsl import I64, Index
from ..kernel import Kernel
from ..layout import BLOCK, Array, Dims, Filters, ceil_div, round_up
from ..target import Target
from ..tensor import WORD, Tensor
from . import cost
from .geometry import Geometry


def merged(g: Geometry, target: Target) -> Geometry:
    """The cheapest way to join neighbouring groups, which may be not to."""

    def cycles(wide: Geometry) -> float:
        products = g.window.taps * wide.inputs * round_up(wide.outputs, target.lanes) / BLOCK * target.block_cycles
        sides = [channels for channels in (wide.inputs, wide.outputs) if wide.groups > 1 and channels % BLOCK]
        return wide.groups * (products + sum(ceil_div(channels, BLOCK) for channels in sides) * 3 * cost.MEMORY)

    counts = [count for count in range(1, g.groups + 1) if g.groups % count == 0]
    options = [replace(g, groups=g.groups // n, inputs=g.inputs * n, outputs=g.outputs * n) for n in counts]
    return g if g.lanewise else min((option for option in options if not option.lanewise), key=cycles)


def _places(g: Geometry) -> Array:
    """Where each weight lies, as [group][output][input][tap]."""
    layout = Filters((g.groups * g.outputs, g.inputs, g.window.taps), g.groups)
    places = np.empty(layout.shape, WORD)
    layout.unpack(np.arange(prod(layout.stored), dtype=WORD).reshape(layout.stored), places)
    return places.reshape(g.groups, g.outputs, g.inputs, -1)


@dataclass(frozen=True)
class Rearrange(Kernel):
    """Weights or their gradients, from the groups of one geometry to those of the other."""

    source: Tensor
    places: Tensor
    """For each result, one more than where it lies in the source; or 0 for a zero."""

    @staticmethod
    def of(source: Tensor, old: Geometry, new: Geometry) -> Rearrange:
        narrow, wide = (old, new) if old.groups > new.groups else (new, old)
        count = narrow.groups // wide.groups
        squares = _places(wide).reshape(wide.groups, count, narrow.outputs, count, narrow.inputs, -1)
        places = {narrow: _places(narrow).ravel(), wide: np.einsum("gikict->gikct", squares).ravel()}
        table = np.zeros(prod(new.weight_dims), WORD)
        table[places[new]] = places[old] + 1
        return Rearrange(source, Tensor(new.weight_dims, WORD, memory=table))

    @property
    def dims(self) -> Dims:
        return self.places.dims

    @property
    def tasks(self) -> int:
        return self.dims.blocks

    def emit(self, k: Task, task: Index, out: Writer) -> None:
        with out.block(task, 0) as put:
            for row in k.range(self.dims.h):
                places, value = k.address(self.places, 0, task, row), k.constant(0.0)
                for lane in range(BLOCK):
                    place = (places + lane).integer().resized(I64)
                    weight = (k.base[self.source] + (place > 0).pick(place - 1, 0)).scalar()
                    value = value.with_lane(lane, (place > 0).pick(weight, 0.0))
                put(0, row, value)
