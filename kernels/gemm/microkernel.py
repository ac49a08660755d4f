"""The interface of every matrix product's innermost loops: sums[row][channel] += a[row] * b[channel], along a walk.

Operands are counted in 32-bit *words*, each of which is one float32 or a pair of bfloat16 that are neighbours along
the sum. A word of `a` meets sixteen words of `b`, one for each channel of a block. Sums are always float32.
An operand may be the sum of several *planes*, which are laid out alike.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

from ..codegen.access import Task
from ..codegen.dsl import Index, Int, Pointer, Vec, least
from ..codegen.prefetch import MemoryRange, SpreadPrefetch
from ..codegen.processors import Processor
from ..ir.layout import BLOCK, ceil_div

SLACK = 48
"""The most rows that a tile has."""


class WalkLoop(NamedTuple):
    """One loop of a walk, and how many words each of its turns moves in a and in b."""

    turns: Index
    a: int
    b: int


class Strip(NamedTuple):
    """Channels in memory: `start` for the first sixteen, and `pitch` further for each next sixteen."""

    start: Pointer
    pitch: int

    def at(self, channel: int) -> Pointer:
        return self.start + (channel // BLOCK * self.pitch + channel % BLOCK)


class Depth(NamedTuple):
    """The words of a row of `a`: `whole` lines of sixteen, `pitch` apart, and then, if `with_odd`, `odd` words more."""

    pitch: int
    whole: Index
    odd: int
    with_odd: Int | bool = True


@dataclass(frozen=True)
class MicroKernel(ABC):
    """A way to multiply. It states its operands, its tile and its cost, so that a driver need not know which it has."""

    lanes: int
    """The fewest channels that it takes at once."""
    strip: int
    """The channels of a full tile."""
    run: int = 1
    """Evenly spaced rows that share one address. A tile is a few such runs."""
    step: int = 1
    """Words along the sum that one instruction takes. They must be neighbours in `a`."""

    packing: ClassVar[int] = 1
    """Numbers in a word."""
    planes: ClassVar[int] = 1
    speed: ClassVar[float] = 1.0
    """Its greatest rate, over that of float32's multiply-add."""

    @property
    def widest(self) -> int:
        """The most channels that a tile may have."""
        return self.strip

    def fitted(self, rows: int, words: int) -> Self:
        """With the best run and step where so many rows are evenly spaced, and so many words are neighbours."""
        return self

    @abstractmethod
    def height(self, channels: int) -> int:
        """The most runs that a tile of so many channels has."""

    @abstractmethod
    def tile_cycles(self, runs: int, words: int, channels: int, processor: Processor) -> float:
        """The estimate for one tile, from its start to its store."""

    @abstractmethod
    def tile(self, k: Task, places: Sequence[Strip], channels: int, *, pitch: int = BLOCK) -> RegisterTile:
        """Start sums, one run for each of `places`, whose rows lie `pitch` apart."""

    def split(self, block: Vec) -> list[Vec]:
        """What each plane holds of a block. If there are several, the operands' type holds each exactly."""
        return [block]

    @abstractmethod
    def prefetch(self, k: Task, ranges: Sequence[MemoryRange], words: int) -> SpreadPrefetch:
        """What fetches `ranges` while tiles walk over so many words in all."""

    def begin(self, k: Task) -> None:  # noqa: B027 (most need nothing)
        """Prepare the processor, at the start of a task."""

    def words(self, numbers: int) -> int:
        """What a row of so many numbers takes. Beyond one line it is whole steps, filled up with zeros."""
        words = ceil_div(numbers, self.packing)
        return words if words <= BLOCK else ceil_div(words, self.step) * self.step

    def cycles(self, runs: int, words: int, channels: float, width: int, processor: Processor) -> float:
        """The estimate for a matrix product, in whole tiles `width` channels wide."""
        height = tile_height(runs, self.height(width))
        return ceil_div(runs, height) * channels / width * self.tile_cycles(height, words, width, processor)

    def tile_count(self, runs: int, channels: int) -> int:
        """The tiles of a strip."""
        return ceil_div(runs, tile_height(runs, self.height(channels)))

    def tiles(
        self, k: Task, runs: Index, most_runs: int, channels: int, *, overrun: bool
    ) -> Iterator[tuple[Index, list[Index]]]:
        """Loop over the tiles of a strip, giving the number and the runs of each.

        The last tile either repeats the last run, or may `overrun` by up to `SLACK` rows into scratch that nothing
        reads, which lets its runs share one address register.
        """
        height = tile_height(most_runs, self.height(channels))
        exact = isinstance(runs, int) and runs % height == 0
        for number in k.range((runs + (height - 1)) // height):
            members = [number * height + i for i in range(height)]
            yield number, members if overrun or exact else [least(run, runs - 1) for run in members]


class RegisterTile(ABC):
    """Sums that stay in registers while products are added to them. They start at zero."""

    def __init__(self, k: Task, micro: MicroKernel, places: Sequence[Strip], channels: int, pitch: int) -> None:
        self.k, self.micro, self.places, self.pitch = k, micro, places, pitch
        self.columns = range(0, channels, micro.lanes)
        self.plane_pitches = 0, 0

    def with_planes(self, a: int, b: int) -> Self:
        """Say how many words lie between the planes of each operand."""
        self.plane_pitches = a, b
        return self

    @abstractmethod
    def start(self, resume: Int | bool = False) -> Self:
        """Begin the sums. If `resume`, they are to be added to what their places hold."""

    @abstractmethod
    def store(self) -> None:
        """Put the sums in their places."""

    @abstractmethod
    def _add_along(self, a: Sequence[Pointer], pitch: int, b: Strip, loop: WalkLoop, prefetch: SpreadPrefetch) -> None:
        """The innermost loop of `add`."""

    def add(
        self,
        a: Sequence[Pointer],
        b: Strip,
        walk: Sequence[WalkLoop],
        prefetch: SpreadPrefetch,
        *,
        pitch: int = BLOCK,
    ) -> None:
        """Add the products along `walk`, outermost loop first.

        `a` has the start of each run, whose rows lie `pitch` apart.
        """
        self._descend(a, pitch, b, _merged(walk), prefetch)

    def _descend(
        self, a: Sequence[Pointer], pitch: int, b: Strip, walk: Sequence[WalkLoop], prefetch: SpreadPrefetch
    ) -> None:
        loop, *inner = walk
        if not inner:
            self._add_along(a, pitch, b, loop, prefetch)
            return
        for turn in self.k.range(loop.turns):
            in_a = turn * loop.a
            self._descend([run + in_a for run in a], pitch, Strip(b.start + turn * loop.b, b.pitch), inner, prefetch)

    def add_lines(
        self,
        a: Sequence[Pointer],
        b: Strip,
        outer: Sequence[WalkLoop],
        depth: Depth,
        prefetch: SpreadPrefetch,
        *,
        pitch: int = BLOCK,
    ) -> None:
        """Add the products over the `outer` loops and, inside them, over the words of blocked rows."""
        if depth.whole:
            walk = [*outer, WalkLoop(depth.whole, depth.pitch, BLOCK * BLOCK), WalkLoop(BLOCK, 1, BLOCK)]
            self.add(a, b, walk, prefetch, pitch=pitch)
        if depth.odd:
            with self.k.when(depth.with_odd):
                rest = Strip(b.start + depth.whole * BLOCK * BLOCK, b.pitch)
                walk = [*outer, WalkLoop(depth.odd, 1, BLOCK)]
                self.add([run + depth.whole * depth.pitch for run in a], rest, walk, prefetch, pitch=pitch)


def tile_height(rows: int, most: int) -> int:
    """What wastes least, in rows past the end and in starting tiles. Much lower ones would wait for loads."""
    lowest = ceil_div(rows, ceil_div(rows, most))
    return min(
        range(min(lowest, most - most // 5), lowest + 1), key=lambda height: ceil_div(rows, height) * (height + 0.2)
    )


def _merged(walk: Sequence[WalkLoop]) -> list[WalkLoop]:
    """The same walk in as few loops as it can have."""
    loops = [walk[-1]]
    for loop in reversed(walk[:-1]):
        turns, a, b = loops[0]
        if turns == 1:
            loops[0] = loop
        elif isinstance(turns, int) and (loop.a, loop.b) == (turns * a, turns * b):
            loops[0] = WalkLoop(loop.turns * turns, a, b)
        elif loop.turns != 1:
            loops.insert(0, loop)
    return loops
