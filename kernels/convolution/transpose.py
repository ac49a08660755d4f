"""Weights with inputs and outputs exchanged, which turn the data gradient into a forward pass."""

from __future__ import annotations

from dataclasses import dataclass

from ..access import Task, Writer
from ..bands import portion
from ..dsl import Index, Pointer, Vec, least, unravel
from ..kernel import Kernel
from ..layout import BLOCK, Dims
from ..tensor import Tensor
from .geometry import Geometry


def _exchange(rows: list[Vec]) -> list[Vec]:
    """Transpose squares of len(rows) lanes, by swapping one bit of row and lane at a time."""
    width, bit = rows[0].width, 1
    while bit < len(rows):
        low = [lane - bit + width if lane & bit else lane for lane in range(width)]
        high = [lane + width if lane & bit else lane + bit for lane in range(width)]
        rows = [rows[i & ~bit].shuffle(high if i & bit else low, rows[i | bit]) for i in range(len(rows))]
        bit *= 2
    return rows


def transpose_square(k: Task, source: Pointer, rows: Index, to: Pointer, ahead: int) -> None:
    """Sixteen blocks. Those past `rows` repeat the last, and become lanes that no result keeps."""
    lanes = k.target.lanes
    for line in range(BLOCK):
        (source + (ahead + line * BLOCK)).prefetch()
    for row in k.range(0, BLOCK, lanes):
        places = [source + (row + i if rows == BLOCK else least(row + i, rows - 1)) * BLOCK for i in range(lanes)]
        for lane in k.range(0, BLOCK, lanes):
            for i, column in enumerate(_exchange([(place + lane).load(lanes) for place in places])):
                (to + ((lane + i) * BLOCK + row)).store(column)


@dataclass(frozen=True)
class Transpose(Kernel):
    """From [K/16][tap][C][16] to [C/16][tap][K][16], in each group."""

    weights: Tensor
    geometry: Geometry

    @property
    def dims(self) -> Dims:
        return self.geometry.reversed().weight_dims

    @property
    def tasks(self) -> int:
        return self.dims.blocks

    def emit(self, k: Task, task: Index, out: Writer) -> None:
        g, square = self.geometry, k.scratch(BLOCK * BLOCK)
        group, in_block = unravel(task, g.in_blocks)
        first, inputs = portion(in_block, BLOCK, g.inputs)
        with out.block(task, 0) as put:
            for tap in k.range(g.window.taps):
                for out_block in k.range(g.out_blocks):
                    start = k.address(self.weights, 0, group * g.out_blocks + out_block, tap * g.inputs + first)
                    transpose_square(k, start, inputs, square, ahead=2 * self.weights.dims.h * BLOCK)
                    first_output, outputs = portion(out_block, BLOCK, g.outputs)
                    for i in k.range(outputs):
                        put(0, tap * g.outputs + first_output + i, (square + i * BLOCK).load())


class LaneTranspose(Transpose):
    """The same for lane-wise weights, where each group is a small square inside a block."""

    def emit(self, k: Task, task: Index, out: Writer) -> None:
        width = self.geometry.inputs
        with out.block(task, 0) as put:
            for tap in k.range(self.geometry.window.taps):
                rows = [k.address(self.weights, 0, task, tap * width + i).load() for i in range(width)]
                for i, row in enumerate(_exchange(rows)):
                    put(0, tap * width + i, row)
