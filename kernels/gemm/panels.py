"""Small matrices in a thread's scratch memory, and their products, for kernels that chain several."""

from collections.abc import Sequence
from typing import NamedTuple

from ..codegen.access import Task
from ..codegen.dsl import Index, Pointer, Vec, least
from ..codegen.prefetch import SpreadPrefetch
from ..ir.layout import BLOCK, LINE, ceil_div, round_up
from .microkernel import Depth, MicroKernel, Strip
from .packing import column_words, row_words, store_planes, transpose_square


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

    def _plane(self, panel: Strip | None) -> int:
        assert panel
        return panel.pitch // (BLOCK * self.micro.planes) * BLOCK

    def floats(self, rows: int, columns: int) -> Strip:
        """As [block of columns][row][16]. Blocks lie an odd number of lines apart, on different sets of the cache."""
        pitch = (rows | 1) * BLOCK
        with self.k.builder.goto_entry_block():  # It may be filled under a condition, and used after that.
            return Strip(self.k.scratch(ceil_div(columns, BLOCK) * pitch), pitch)

    def left(self, rows: int, columns: int) -> Strip:
        return self._planes(rows, ceil_div(columns, self.micro.packing))

    def right(self, rows: int, columns: int) -> Strip:
        return self._planes(ceil_div(rows, self.micro.packing), round_up(columns, self.line))

    def _planes(self, rows: int, words: int) -> Strip:
        """Each group of sixteen words has its planes one after another."""
        return self.floats((round_up(rows) + 1) * self.micro.planes, words)

    def operand(self, rows: int, columns: int, *, left: bool, right: bool, over: Strip | None = None) -> Operand:
        """With the forms that are asked for. If it is made from the floats `over`, it may take their place."""
        if self.micro.packing == 1:
            return Operand(*[over or self.floats(rows, columns)] * 2)
        return Operand(self.left(rows, columns) if left else None, self.right(rows, columns) if right else None)

    def put(self, operand: Operand, row: Index, line: Index, values: Sequence[Sequence[Vec]]) -> None:
        """Set some consecutive rows, which begin and end with a word, in the blocks of one line."""
        (left, right), packing = operand, self.micro.packing
        for i, blocks in enumerate(values if left else ()):
            store_planes(at(left, row + i, line), self._plane(left), row_words(self.micro, blocks))
        for i in range(0, len(values) if right and right is not left else 0, packing):
            for block, rows in enumerate(zip(*values[i : i + packing], strict=True)):
                to = at(right, (row + i) // packing, line * packing + block)
                store_planes(to, self._plane(right), column_words(self.micro, rows))

    def pack(self, to: Operand, floats: Strip, rows: int, columns: int, padded: int) -> None:
        """From so many rows of blocked floats. What lies beyond them, up to `padded` rows and whole lines, is zero."""
        k, blocks, packing = self.k, ceil_div(columns, BLOCK), self.micro.packing

        def value(row: Index, block: Index) -> Vec:
            if rows == padded and blocks % packing == 0:
                return at(floats, row, block).load()
            inside = (k.integer(row) < rows) & (k.integer(block) < blocks)
            return inside.pick(at(floats, least(row, rows - 1), least(block, blocks - 1)).load(), 0.0)

        for line in k.range(ceil_div(blocks, packing)):
            for row in k.range(0, padded, 2):
                self.put(to, row, line, [[value(row + i, line * packing + j) for j in range(packing)] for i in (0, 1)])

    def transpose(self, source: Strip | None, to: Strip, groups: Index, rows: Index, planes: int = 1) -> None:
        """Exchange the rows of 32-bit words with their columns. Either form becomes the other of the transpose."""
        assert source
        for group in self.k.range(groups):
            for square in self.k.range(rows // BLOCK):
                for plane in self.k.range(planes):
                    old, new = at(source, square * BLOCK, group), at(to, group * BLOCK, square)
                    transpose_square(self.k, old + plane * self._plane(source), BLOCK, new + plane * self._plane(to))

    def multiply(
        self,
        a: Strip | None,
        b: Strip | None,
        sums: Strip,
        extents: tuple[Index, Index, int],
        most_rows: int,
        *,
        resume: bool = False,
        prefetch: SpreadPrefetch | None = None,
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
                        tile.with_planes(self._plane(a), self._plane(b)).add_lines(
                            [at(a, run * micro.run, line) for run in runs],
                            Strip(at(b, line * BLOCK, block), b.pitch),
                            [],
                            Depth(a.pitch, lines if short else least(lines - line, part), 0),
                            prefetch or micro.prefetch(k, [], BLOCK),
                        )
                        tile.store()


def at(panel: Strip | None, row: Index, group: Index) -> Pointer:
    """Sixteen words of a row."""
    assert panel
    return panel.start + (group * panel.pitch + row * BLOCK)
