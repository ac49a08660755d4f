"""Bringing operands into the words that a micro-kernel takes: pairing bfloat16 numbers, and transposing."""

from collections.abc import Sequence

from ..codegen.access import Task
from ..codegen.dsl import Index, Int, Pointer, Vec, least
from ..codegen.formats import FORMATS
from ..ir.layout import BLOCK
from .microkernel import MicroKernel

UPPER_HALF = 0xFFFF0000


def row_words(micro: MicroKernel, blocks: Sequence[Vec]) -> list[Vec]:
    """For each plane, a line of `a` from as many blocks as that holds. A word has neighbouring lanes."""
    if micro.packing == 1:
        return [*blocks]
    if micro.planes == 1:
        return [_rounded(blocks, range(2 * BLOCK))]
    planes = zip(*map(micro.split, blocks), strict=True)
    return [low.half_bits().shuffle(range(1, 4 * BLOCK, 2), high.half_bits()).paired_bits() for low, high in planes]


def column_words(micro: MicroKernel, blocks: Sequence[Vec]) -> list[Vec]:
    """For each plane, a line of `b` from as many blocks as that holds. A word has the same lane of each."""
    if micro.packing == 1:
        return [*blocks]
    if micro.planes == 1:
        return [_rounded(blocks, [lane + BLOCK * side for lane in range(BLOCK) for side in (0, 1)])]
    planes = zip(*map(micro.split, blocks), strict=True)
    return [((low.bits() >> 16) | high.bits()).float_bits() for low, high in planes]


def store_planes(to: Pointer, pitch: int, lines: Sequence[Vec], words: int = BLOCK) -> None:
    """Store a line, or its first words, in each of the planes that lie `pitch` apart."""
    for plane, line in enumerate(lines):
        (to + plane * pitch).store(line.shuffle(range(words)) if words < BLOCK else line)


def _rounded(blocks: Sequence[Vec], order: Sequence[int]) -> Vec:
    """The lanes of two blocks as bfloat16, in this order."""
    low, high = map(FORMATS["bfloat16"].encode, blocks)
    halves: Int = low.shuffle(order, high)
    return halves.paired_bits()


def exchange(rows: list[Vec]) -> list[Vec]:
    """Transpose squares of len(rows) lanes, by swapping one bit of row and lane at a time."""
    width, bit = rows[0].width, 1
    while bit < len(rows):
        low = [lane - bit + width if lane & bit else lane for lane in range(width)]
        high = [lane + width if lane & bit else lane + bit for lane in range(width)]
        rows = [rows[i & ~bit].shuffle(high if i & bit else low, rows[i | bit]) for i in range(len(rows))]
        bit *= 2
    return rows


def transpose_square(k: Task, source: Pointer, rows: Index, to: Pointer, pitch: int = BLOCK) -> None:
    """Sixteen lines, to lines `pitch` apart. Those past `rows` repeat the last, and become lanes that nobody keeps."""
    lanes = k.target.lanes
    for row in k.range(0, BLOCK, lanes):
        places = [source + (row + i if rows == BLOCK else least(row + i, rows - 1)) * BLOCK for i in range(lanes)]
        for lane in k.range(0, BLOCK, lanes):
            for i, column in enumerate(exchange([(place + lane).load(lanes) for place in places])):
                (to + ((lane + i) * pitch + row)).store(column)
