"""The micro-kernel of float32 vectors: each word of `a` is broadcast, and multiplied with a few vectors of `b`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

from ..codegen.access import Task
from ..codegen.dsl import Index, Int, Pointer, Variable, Vec
from ..codegen.prefetch import MemoryRange, SpreadPrefetch
from ..codegen.processors import Processor
from ..codegen.target import Target
from ..ir.layout import BLOCK, ceil_div
from .microkernel import MicroKernel, RegisterTile, Strip, WalkLoop

LATENCY = 4
"""Cycles before a sum can be added to again."""
START_AND_STORE = 30.0
"""Cycles for a tile beside its loop."""


@dataclass(frozen=True)
class MultiplyAdd(MicroKernel):
    registers: int = 16

    @classmethod
    def on(cls, target: Target) -> Self:
        """A strip is whole blocks, few enough to leave registers for several rows."""
        return cls(target.lanes, max(BLOCK, target.lanes * target.registers // 8), registers=target.registers)

    @property
    def widest(self) -> int:
        return self.strip + self.lanes

    @property
    def unroll(self) -> int:
        """Steps in the innermost loop's body: about fifty multiply-adds. More were no faster, and compile slowly."""
        return 64 // self.registers

    def height(self, channels: int) -> int:
        """Each row needs an address register, so ten is the most."""
        vectors = ceil_div(channels, self.lanes)
        return min(10, (self.registers - vectors - 1) // vectors)

    def rate(self, processor: Processor) -> float:
        """Its instructions that start in a cycle."""
        return processor.vector_units

    def tile_cycles(self, runs: int, words: int, channels: int, processor: Processor) -> float:
        vectors = ceil_div(channels, self.lanes)
        step = max(runs * vectors / self.rate(processor), (runs + vectors) / processor.load_ports, LATENCY)
        return words * step + START_AND_STORE

    def broadcast(self, word: Vec) -> Vec:
        return word.spread(self.lanes)

    def plus_product(self, total: Vec, word: Vec, vector: Vec) -> Vec:
        return total.plus_product(word, vector)

    def tile(self, k: Task, places: Sequence[Strip], channels: int, *, pitch: int = BLOCK) -> RegisterTile:
        return _VectorTile(k, self, places, channels, pitch)

    def prefetch(self, k: Task, ranges: Sequence[MemoryRange], words: int) -> SpreadPrefetch:
        return SpreadPrefetch(k, ranges, ceil_div(words, self.unroll))


class _VectorTile(RegisterTile):
    micro: MultiplyAdd

    def start(self, resume: Int | bool = False) -> Self:
        """What is stored is added at the end: a long sum that is added up in parts keeps more digits."""
        self.k.free_registers()
        self._resume = resume
        self._sums = [[Variable(self.k.constant(0.0, self.micro.lanes)) for _ in self.columns] for _ in self.places]
        return self

    def store(self) -> None:
        places = [place.at(column) for place in self.places for column in self.columns]
        if self._resume is not False:
            with self.k.when(self._resume):
                for place, total in zip(places, chain(*self._sums), strict=True):
                    total.value += place.load(self.micro.lanes)
        for place, total in zip(places, chain(*self._sums), strict=True):
            place.store(total.value)

    def _add_along(self, a: Sequence[Pointer], pitch: int, b: Strip, loop: WalkLoop, prefetch: SpreadPrefetch) -> None:
        unroll = self.micro.unroll

        def unrolled(first: Index, count: int) -> None:
            at_a, at_b = (
                [row + first * loop.a for row in a],
                list(map(Strip(b.start + first * loop.b, b.pitch).at, self.columns)),
            )
            prefetch.advance(round(count / unroll))
            sums = [[total.value for total in row] for row in self._sums]
            for turn in range(count):
                vectors = [(start + turn * loop.b).load(self.micro.lanes) for start in at_b]
                for row, source in zip(sums, at_a, strict=True):
                    word = self.micro.broadcast((source + turn * loop.a).scalar())
                    row[:] = map(self.micro.plus_product, row[:], [word] * len(row), vectors)
                self.k.keep_order(list(chain(*sums)))
            for variable, total in zip(chain(*self._sums), chain(*sums), strict=True):
                variable.value = total

        if isinstance(loop.turns, int) and loop.turns < 2 * unroll:
            unrolled(0, loop.turns)
            return
        bulk = loop.turns // unroll * unroll
        for first in self.k.range(0, bulk, unroll):
            unrolled(first, unroll)
        for first in self.k.range(bulk, loop.turns):
            unrolled(first, 1)
