"""Operands for the processor's bfloat16 dot product, which multiplies two pairs of numbers in each 32-bit lane.

Pairs are made from neighbours along the sum: input channels in the forward pass and the data gradient, and pixels in
the weight gradient. They lie in memory typed as floats, so that tiles walk over them as over any other operand.
"""

from __future__ import annotations

from dataclasses import dataclass

from ..access import Task, Writer
from ..dsl import I32, Index, Pointer, Vec
from ..formats import FORMATS
from ..kernel import Kernel
from ..layout import BLOCK, Dims, ceil_div
from ..tensor import Tensor
from .geometry import Geometry


def paired(first: Vec, second: Vec) -> Vec:
    low, high = (FORMATS["bfloat16"].encode(value).resized(I32) for value in (first, second))
    words: Vec = (low | (high << 16)).float_bits()
    return words


def pair_channels(words: int, block: Vec) -> list[Vec]:
    """The first so many pairs of neighbouring lanes."""
    return [FORMATS["bfloat16"].encode(block).shuffle(range(2 * words)).paired_bits()]


def pair_pixels(k: Task, sheet: Pointer, size: int, distance: int, step: int = BLOCK) -> None:
    """In place, join each value with the one `distance` further on. The scratch must reach that far."""
    for at in k.range(0, size, step):
        (sheet + at).store(paired((sheet + at).load(), (sheet + at + distance).load()))


@dataclass(frozen=True)
class PairedWeights(Kernel):
    """From [K/16][tap][C][16] to [K/16][tap][C/2][16 pairs]. An odd last channel is paired with zero."""

    weights: Tensor
    geometry: Geometry

    @property
    def title(self) -> str:
        return "paired weights"

    @property
    def dims(self) -> Dims:
        return self.weights.dims._replace(h=self.geometry.window.taps * ceil_div(self.geometry.inputs, 2))

    @property
    def tasks(self) -> int:
        return self.dims.blocks

    def emit(self, k: Task, task: Index, out: Writer) -> None:
        inputs, (whole, odd) = self.geometry.inputs, divmod(self.geometry.inputs, 2)
        with out.block(task, 0) as put:
            for tap in k.range(self.geometry.window.taps):
                rows, first = k.address(self.weights, 0, task, tap * inputs), tap * (whole + odd)
                for pair in k.range(whole):
                    at = rows + pair * 2 * BLOCK
                    put(0, first + pair, paired(at.load(), (at + BLOCK).load()))
                if odd:
                    put(0, first + whole, paired((rows + (inputs - 1) * BLOCK).load(), k.constant(0.0)))
