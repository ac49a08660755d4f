"""Small matrices in a thread's scratch memory, and their products, for kernels that chain several."""

from collections.abc import Sequence
from typing import NamedTuple

from ..codegen.access import Task
from ..codegen.dsl import Index, Pointer, Vec, least, unravel
from ..ir.layout import BLOCK, LINE, ceil_div, round_up
from .microkernel import Depth, MicroKernel, Strip
from .packing import pair_blocks, pair_lanes, transpose_square


class Operand(NamedTuple):
    """A matrix in the forms that a micro-kernel takes. In float32 they are the same memory."""

    left: Strip | None
    """As [line of columns][row][16 words], for a sum over its columns."""
    right: Strip | None
    """As [block of columns][word of rows][16], for a sum over its rows."""


class Panels:
    """Makes and multiplies such matrices. Along a sum, their extents are whole lines of `line` numbers."""

    def __init__(self, k: Task, micro: MicroKernel) -> None:
        self.k, self.micro, self.line = k, micro, BLOCK * micro.packing
        micro.begin(k)

    def floats(self, rows: int, columns: int) -> Strip:
        """As [block of columns][row][16]. Blocks lie an odd number of lines apart, on different sets of the cache."""
        pitch = (round_up(rows) | 1) * BLOCK
        with self.k.builder.goto_entry_block():  # It may be filled under a condition, and used after that.
            return Strip(self.k.scratch(ceil_div(columns, BLOCK) * pitch), pitch)

    def left(self, rows: int, columns: int) -> Strip:
        return self.floats(rows, ceil_div(columns, self.micro.packing))

    def right(self, rows: int, columns: int) -> Strip:
        return self.floats(ceil_div(rows, self.micro.packing), round_up(columns, self.line))

    def operand(self, rows: int, columns: int, *, left: bool, right: bool, over: Strip | None = None) -> Operand:
        """With the forms that are asked for. If it is made from the floats `over`, it may take their place."""
        if self.micro.packing == 1:
            return Operand(*[over or self.floats(rows, columns)] * 2)
        return Operand(self.left(rows, columns) if left else None, self.right(rows, columns) if right else None)

    def put(self, operand: Operand, row: Index, block: Index, values: Sequence[Vec]) -> None:
        """Set one block of some consecutive rows, which begin and end with a word."""
        left, right = operand
        if self.micro.packing == 1:
            for i, value in enumerate(values if left else ()):
                at(left, row + i, block).store(value)
            return
        for i, value in enumerate(values if left else ()):
            line, half = unravel(block, 2)
            (at(left, row + i, line) + half * (BLOCK // 2)).store(pair_lanes(value))
        for i in range(0, len(values) if right else 0, 2):
            at(right, (row + i) // 2, block).store(pair_blocks(values[i], values[i + 1]))

    def transpose(self, source: Strip | None, to: Strip, groups: Index, rows: Index) -> None:
        """Exchange the rows of 32-bit words with their columns. Either form becomes the other of the transpose."""
        assert source
        for group in self.k.range(groups):
            for square in self.k.range(rows // BLOCK):
                transpose_square(self.k, at(source, square * BLOCK, group), BLOCK, at(to, group * BLOCK, square))

    def multiply(
        self,
        a: Strip | None,
        b: Strip | None,
        sums: Strip,
        extents: tuple[Index, Index, int],
        most_rows: int,
        *,
        resume: bool = False,
    ) -> None:
        """sums = a b, for `extents` of rows, depth and columns. The depth goes in parts that keep b in the cache."""
        assert a
        assert b
        k, micro, (rows, depth, columns) = self.k, self.micro, extents
        lines, (whole, tail) = depth // self.line, divmod(columns, micro.strip)
        if whole and 0 < tail <= micro.widest - micro.strip:
            whole, tail = whole - 1, tail + micro.strip
        part = max(4, k.target.processor.l1 * 2 // 3 // (micro.strip * LINE))
        short = isinstance(lines, int) and lines <= part
        for first, count, width in (0, whole, micro.strip), (whole * micro.strip, int(tail > 0), tail):
            for strip in k.range(count):
                block = (first + strip * width) // BLOCK
                for line in k.range(0, lines, part):
                    for _, runs in micro.tiles(k, rows // micro.run, most_rows // micro.run, width, overrun=False):
                        places = [Strip(at(sums, run * micro.run, block), sums.pitch) for run in runs]
                        tile = micro.tile(k, places, width).start(resume or line > 0)
                        tile.add_lines(
                            [at(a, run * micro.run, line) for run in runs],
                            Strip(at(b, line * BLOCK, block), b.pitch),
                            [],
                            Depth(a.pitch, lines if short else least(lines - line, part), 0),
                            micro.prefetch(k, [], BLOCK),
                        )
                        tile.store()


def at(panel: Strip | None, row: Index, group: Index) -> Pointer:
    """Sixteen words of a row."""
    assert panel
    return panel.start + (group * panel.pitch + row * BLOCK)
