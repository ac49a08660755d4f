"""The micro-kernel of every matrix product: sums[row][channel] += a[row] * b[channel], along a walk."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from ..access import Task
from ..dsl import Index, Int, Pointer, Variable, Vec, known, least
from ..layout import BLOCK, LINE, ceil_div
from ..prefetch import Run
from .cost import tile_height

UNROLL = 4
"""Steps in the innermost loop's body. Eight were no faster."""
BURST = 4 * LINE
SLACK = 10
"""The most rows that a tile has."""


class Step(NamedTuple):
    """One loop of a walk, and how far each of its turns moves in a and in b."""

    turns: Index
    a: int
    b: int


class Inputs(NamedTuple):
    """Staged input channels: `whole` blocks that lie `pitch` apart, and then, if `with_odd`, `odd` channels more."""

    pitch: int
    whole: Index
    odd: int
    with_odd: Int | bool = True


class Strip(NamedTuple):
    """Channels in memory: `start` for the first sixteen, and `pitch` further for each next sixteen."""

    start: Pointer
    pitch: int

    def at(self, channel: int) -> Pointer:
        return self.start + (channel // BLOCK * self.pitch + channel % BLOCK)


def tiles(k: Task, rows: Index, most_rows: int, channels: int, *, overrun: bool) -> Iterator[tuple[Index, list[Index]]]:
    """Loop over register tiles, giving the number and the rows of each.

    The last tile either repeats the last row, or may `overrun` by up to `SLACK` rows into scratch that nothing reads,
    which lets its rows share one address register.
    """
    height = tile_height(most_rows, k.target.rows(channels))
    exact = isinstance(rows, int) and rows % height == 0
    for number in k.range((rows + (height - 1)) // height):
        members = [number * height + i for i in range(height)]
        yield number, members if overrun or exact else [least(row, rows - 1) for row in members]


class Drip:
    """Fetches `runs` in the course of so many steps of tiles.

    Fetched in a burst between tiles, they would stall the arithmetic: 1x1 convolutions of few channels took up to 1.4
    times as long. Only short runs go that way, which spares the loop their instructions.
    """

    def __init__(self, k: Task, runs: Sequence[Run], steps: int) -> None:
        self.runs, self.parts, self.done = [], ceil_div(steps, UNROLL), Variable(k.integer(0))
        for run in runs:
            if run.size > BURST:
                self.runs.append(run)
            else:
                run.fetch()

    def advance(self, steps: int) -> None:
        for _ in range(round(steps / UNROLL) if self.runs else 0):
            for run in self.runs:
                run.fetch(self.done.value, self.parts)
            self.done.value += 1


class Tile:
    """Sums held in registers, one row for each of `places`. If `resume`, they are added to what is stored there.

    They start at zero even so: a long sum that is added up in parts keeps more digits.
    """

    def __init__(
        self, k: Task, places: Sequence[Strip], channels: int, *, resume: Int | bool = False, paired: bool = False
    ) -> None:
        self.k, self.places, self.lanes = k, places, k.target.lanes
        self.plus, self.per_step = (Vec.plus_pairs, 2) if paired else (Vec.plus_product, 1)
        self.columns = range(0, channels, self.lanes)
        k.free_registers()
        self.sums = [[Variable(k.constant(0.0, self.lanes)) for _ in self.columns] for _ in places]
        self.resume = resume

    def store(self) -> None:
        if self.resume is not False:
            with self.k.when(self.resume):
                for place, row in zip(self.places, self.sums, strict=True):
                    for column, total in zip(self.columns, row, strict=True):
                        total.value += place.at(column).load(self.lanes)
        for place, row in zip(self.places, self.sums, strict=True):
            for column, total in zip(self.columns, row, strict=True):
                place.at(column).store(total.value)

    def add(
        self,
        a: Sequence[Pointer],
        b: Strip,
        walk: Sequence[Step],
        *,
        ahead: Index | None = None,
        drip: Drip,
    ) -> None:
        """Add the products along `walk`, outermost loop first. One line at `b + ahead` is fetched every few steps."""
        *outer, inner = _merged(walk)

        def descend(loops: Sequence[Step], in_a: Index, in_b: Index) -> None:
            if loops:
                for turn in self.k.range(loops[0].turns):
                    descend(loops[1:], in_a + turn * loops[0].a, in_b + turn * loops[0].b)
                return

            def unrolled(first: Index, count: int) -> None:
                at_a, at_b = in_a + first * inner.a, Strip(b.start + (in_b + first * inner.b), b.pitch)
                if ahead is not None:
                    for column in range(0, self.columns.stop, BLOCK):
                        (at_b.at(column) + ahead).prefetch()
                drip.advance(count)
                self._steps([row + at_a for row in a], at_b, inner._replace(turns=count))

            if isinstance(inner.turns, int) and inner.turns < 2 * UNROLL:
                unrolled(0, inner.turns)
                return
            bulk = inner.turns // UNROLL * UNROLL
            for first in self.k.range(0, bulk, UNROLL):
                unrolled(first, UNROLL)
            for first in self.k.range(bulk, inner.turns):
                unrolled(first, 1)

        descend(outer, 0, 0)

    def add_inputs(
        self, a: Sequence[Pointer], b: Strip, taps: Sequence[Step], inputs: Inputs, *, ahead: Index | None, drip: Drip
    ) -> None:
        """Add the products over `taps` and, inside those loops, over the input channels."""
        steps = BLOCK // self.per_step
        if inputs.whole:
            walk = [*taps, Step(inputs.whole, inputs.pitch, steps * BLOCK), Step(steps, 1, BLOCK)]
            self.add(a, b, walk, ahead=ahead, drip=drip)
        if inputs.odd:
            with self.k.when(inputs.with_odd):
                rest = (
                    [row + inputs.whole * inputs.pitch for row in a],
                    Strip(b.start + inputs.whole * steps * BLOCK, b.pitch),
                )
                self.add(*rest, [*taps, Step(ceil_div(inputs.odd, self.per_step), 1, BLOCK)], drip=drip)

    def _steps(self, a: Sequence[Pointer], b: Strip, step: Step) -> None:
        sums = [[total.value for total in row] for row in self.sums]
        for turn in range(known(step.turns)):
            weights = [(b.at(column) + turn * step.b).load(self.lanes) for column in self.columns]
            for row, source in zip(sums, a, strict=True):
                x = (source + turn * step.a).scalar().spread(self.lanes)
                row[:] = [self.plus(total, x, weight) for total, weight in zip(row, weights, strict=True)]
            self.k.keep_order(list(chain(*sums)))
        for variable, total in zip(chain(*self.sums), chain(*sums), strict=True):
            variable.value = total


def _merged(walk: Sequence[Step]) -> list[Step]:
    """The same walk in as few loops as it can have."""
    loops = [walk[-1]]
    for step in reversed(walk[:-1]):
        turns, a, b = loops[0]
        if turns == 1:
            loops[0] = step
        elif isinstance(turns, int) and (step.a, step.b) == (turns * a, turns * b):
            loops[0] = Step(step.turns * turns, a, b)
        elif step.turns != 1:
            loops.insert(0, step)
    return loops
