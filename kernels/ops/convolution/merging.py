"""Narrow groups that are not lane-wise, run as fewer and wider groups with block-diagonal weights.

Each group starts a block, so one of three channels would waste thirteen lanes in every pass through memory.
Multiplying some zeros costs far less.
"""

from dataclasses import replace

import numpy as np

from ...codegen.target import Target
from ...ir.layout import BLOCK, ceil_div, round_up
from ...ir.tensor import Tensor
from .geometry import Geometry
from .rearrange import Rearrange, places


def merged(g: Geometry, target: Target) -> Geometry:
    """The cheapest way to join neighbouring groups, which may be not to."""

    def cycles(wide: Geometry) -> float:
        products = g.window.taps * wide.inputs * round_up(wide.outputs, target.lanes) / BLOCK * target.block_cycles
        sides = [channels for channels in (wide.inputs, wide.outputs) if wide.groups > 1 and channels % BLOCK]
        return wide.groups * (
            products + sum(ceil_div(channels, BLOCK) for channels in sides) * 3 * target.processor.memory_cycles
        )

    counts = [count for count in range(1, g.groups + 1) if g.groups % count == 0]
    options = [replace(g, groups=g.groups // n, inputs=g.inputs * n, outputs=g.outputs * n) for n in counts]
    return g if g.lanewise else min((option for option in options if not option.lanewise), key=cycles)


def regrouping(weights: Tensor, old: Geometry, new: Geometry) -> Rearrange:
    """Weights or their gradients, from the groups of one geometry to those of the other."""
    narrow, wide = (old, new) if old.groups > new.groups else (new, old)
    count = narrow.groups // wide.groups
    squares = places(wide).reshape(wide.groups, count, narrow.outputs, count, narrow.inputs, -1)
    found = {narrow: places(narrow), wide: np.einsum("gikict->gikct", squares)}
    return Rearrange.of(weights, found[old], found[new], new.weight_dims)
