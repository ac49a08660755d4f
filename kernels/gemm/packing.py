"""Bringing operands into the words that a micro-kernel takes: pairing bfloat16 numbers, and transposing."""

from ..codegen.access import Task
from ..codegen.dsl import Index, Int, Pointer, Vec, least
from ..codegen.formats import FORMATS
from ..ir.layout import BLOCK


def pair_lanes(block: Vec) -> Vec:
    """Eight words, each with two neighbouring lanes."""
    halves: Int = FORMATS["bfloat16"].encode(block)
    return halves.paired_bits()


def interleave(words: Vec) -> Vec:
    """From two blocks of bfloat16 in a row to sixteen words, each with the same lane of both."""
    return words.half_bits().shuffle([lane + BLOCK * side for lane in range(BLOCK) for side in (0, 1)]).paired_bits()


def pair_blocks(first: Vec, second: Vec) -> Vec:
    """Sixteen words, each with the same lane of both."""
    return interleave(pair_lanes(first).shuffle(range(BLOCK), pair_lanes(second)))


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
