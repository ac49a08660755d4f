"""Kernels that work across the channels of a pixel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from .access import Task, Writer, reader
from .bands import Bands, pixels, streaming_bands
from .dsl import I64, Index, Int, Vec
from .elementwise import Tiled
from .expr import Expr
from .kernel import Kernel, Machine
from .layout import BLOCK, Dims, ceil_div, round_up
from .tensor import WORD, Tensor


@dataclass(frozen=True)
class ChannelReduction(Tiled):
    """The sum or the maximum of each pixel's channels, as one channel."""

    source: Expr
    maximum: bool

    @staticmethod
    def over(source: Expr, machine: Machine, *, maximum: bool = False) -> ChannelReduction:
        bands = streaming_bands(source.dims, machine.threads, tasks_each=1)
        return ChannelReduction(source.dims._replace(c=1), bands, source, maximum)

    @property
    def title(self) -> str:
        return "channel max" if self.maximum else "channel sum"

    def _combine(self, a: Vec, b: Vec) -> Vec:
        return (b > a).pick(b, a) if self.maximum else a + b

    def emit(self, k: Task, task: Index, out: Writer) -> None:
        band, width, empty = self.bands[task], self.shape.w, -math.inf if self.maximum else 0.0
        lanes = k.scratch(self.bands.images * self.bands.rows * width * BLOCK)
        for _, _, place in pixels(k, band, width):
            (lanes + place * BLOCK).store(k.constant(empty))
        for block in k.range(self.source.dims.blocks):
            read = reader(k, self.source, block, unused=empty)
            for n, pixel, place in pixels(k, band, width):
                (lanes + place * BLOCK).store(self._combine((lanes + place * BLOCK).load(), read(n, pixel)))
        with out.block(0, task) as put:
            for n, pixel, place in pixels(k, band, width):
                put(n, pixel, (lanes + place * BLOCK).load().fold(self._combine))


@dataclass(frozen=True)
class ChannelWindow(Kernel):
    """The sum of the `size` channels around each one."""

    source: Expr
    size: int
    bands: Bands

    @staticmethod
    def over(source: Expr, size: int, machine: Machine) -> ChannelWindow:
        weight = ceil_div(source.dims.blocks, 2)
        return ChannelWindow(source, size, streaming_bands(source.dims, machine.threads, tasks_each=1, weight=weight))

    @property
    def title(self) -> str:
        return "channel window"

    @property
    def dims(self) -> Dims:
        return self.source.dims

    @property
    def tasks(self) -> int:
        return self.bands.count

    pieces = tasks

    def emit(self, k: Task, task: Index, out: Writer) -> None:
        band, dims, reach = self.bands[task], self.dims, self.size // 2
        # A pixel's channels lie side by side between margins of zeros, so a neighbour is an unaligned load.
        margin = round_up(reach)
        pitch = dims.blocks * BLOCK + 2 * margin
        staged = k.scratch(self.bands.images * self.bands.rows * dims.w * pitch) + margin
        for _, _, place in pixels(k, band, dims.w):
            for lane in range(0, margin, BLOCK):
                for side in (-margin, dims.blocks * BLOCK):
                    (staged + place * pitch + (side + lane)).store(k.constant(0.0))
        for block in k.range(dims.blocks):
            read = reader(k, self.source, block)
            for n, pixel, place in pixels(k, band, dims.w):
                (staged + block * BLOCK + place * pitch).store(read(n, pixel))
        for block in k.range(dims.blocks):
            with out.block(block, task) as put:
                for n, pixel, place in pixels(k, band, dims.w):
                    centre = staged + block * BLOCK + place * pitch
                    first, *rest = ((centre + shift).load() for shift in range(-reach, reach + 1))
                    put(n, pixel, sum(rest, first))


class Run(NamedTuple):
    """`length` channels from `start` of source number `source`, going to the channels from `to`."""

    source: int
    start: int
    length: int
    to: int


@dataclass(frozen=True)
class ChannelCopy(Tiled):
    """Moves runs of channels that do not line up with blocks. Channels that no run fills are zero."""

    sources: tuple[Expr, ...]
    starts: Tensor
    """For each block of the result and each source, where its rows of `moves` begin."""
    moves: Tensor
    """Rows of (source block, source lane, result lane, lanes)."""

    @staticmethod
    def over(sources: Sequence[Expr], runs: Sequence[Run], channels: int, machine: Machine) -> ChannelCopy:
        dims = sources[0].dims._replace(c=channels)
        lists: list[list[tuple[int, ...]]] = [[] for _ in range(dims.blocks * len(sources))]
        for source, start, count, to in runs:
            done = 0
            while done < count:
                (block, lane), (to_block, to_lane) = divmod(start + done, BLOCK), divmod(to + done, BLOCK)
                lanes = min(count - done, BLOCK - lane, BLOCK - to_lane)
                lists[to_block * len(sources) + source].append((block, lane, to_lane, lanes))
                done += lanes
        starts = np.array([0, *accumulate(map(len, lists))], WORD)
        moves = np.array([move for moves in lists for move in moves], WORD)
        tables = (Tensor(Dims(), WORD, plain=True, memory=table) for table in (starts, moves))
        bands = streaming_bands(dims, machine.threads, tasks_each=dims.blocks, weight=2)
        return ChannelCopy(dims, bands, tuple(sources), *tables)

    @property
    def title(self) -> str:
        return "channel copy"

    def emit(self, k: Task, task: Index, out: Writer) -> None:
        piece, block = self.locate(task)
        band, width = self.bands[piece], self.shape.w
        size, count = self.bands.images * self.bands.rows * width * BLOCK, band.images * band.rows * width
        merged, staged = k.scratch(size), k.scratch(size + 2 * BLOCK) + BLOCK

        def entry(table: Tensor, index: Index) -> Int:
            return (k.base[table] + index).integer().resized(I64)

        for place in k.range(count):
            (merged + place * BLOCK).store(k.constant(0.0))
        for i, source in enumerate(self.sources):
            at = block * len(self.sources) + i
            for move in k.range(entry(self.starts, at), entry(self.starts, at + 1)):
                from_block, lane, to_lane, lanes = (entry(self.moves, move * 4 + j) for j in range(4))
                read = reader(k, source, from_block)
                for n, pixel, place in pixels(k, band, width):
                    (staged + place * BLOCK).store(read(n, pixel))
                wanted = k.lanes_below(to_lane + lanes) ^ k.lanes_below(to_lane)
                for place in k.range(count):
                    moved, to = (staged + (lane - to_lane) + place * BLOCK).load(), merged + place * BLOCK
                    to.store(wanted.pick(moved, to.load()))
        with out.block(block, piece) as put:
            for n, pixel, place in pixels(k, band, width):
                put(n, pixel, (merged + place * BLOCK).load())
