"""Kernels that work across the channels of a pixel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ..codegen.access import Epilogue, Task, reader
from ..codegen.bands import Band, Bands, pixels, streaming_bands
from ..codegen.dsl import F32, F64, LONG_SUM, Index, Pointer, RunningSum, Variable, Vec
from ..codegen.kernel import Kernel, Machine
from ..ir.expr import Expr
from ..ir.layout import BLOCK, Array, Dims, ceil_div, round_up
from ..ir.tensor import Tensor
from ..plan.elementwise import Tiled


@dataclass(frozen=True)
class ChannelReduction(Tiled):
    """The sum or the maximum of each pixel's channels, as one channel."""

    source: Expr
    maximum: bool
    second: Expr | None = None
    """Reduced too, as a second result, while the band is in the cache. Its `result` stands for the first."""

    @staticmethod
    def over(source: Expr, machine: Machine, *, maximum: bool = False, second: Expr | None = None) -> ChannelReduction:
        weight = 1 if second is None else ceil_div(source.dims.blocks, 2)
        bands = streaming_bands(source.dims, machine.threads, tasks_each=1, weight=weight)
        return ChannelReduction(source.dims._replace(c=1), bands, source, maximum, second)

    @property
    def title(self) -> str:
        return "channel max" if self.maximum else "channel sum"

    def _combine(self, a: Vec, b: Vec) -> Vec:
        return (b > a).pick(b, a) if self.maximum else a + b

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        band, totals = self.bands[task], [self._reduce(k, self.bands[task], self.source)]
        if self.second is not None:
            totals.append(self._reduce(k, band, self.second, *totals))
        with out.block(0, task) as put:
            for n, pixel, place in pixels(k, band, self.shape.w):
                put(n, pixel, *((each + place * BLOCK).load().resized(F32) for each in totals))

    def _reduce(self, k: Task, band: Band, source: Expr, *earlier: Pointer) -> Pointer:
        """Scratch with a block for each pixel of the band, which has the result in all its lanes."""
        width, empty = self.shape.w, -math.inf if self.maximum else 0.0
        count, wide = self.bands.images * self.bands.rows * width, source.dims.blocks > LONG_SUM
        lanes = replace(k.scratch(count * BLOCK * (1 + wide)), element=F64 if wide else F32)
        for _, _, place in pixels(k, band, width):
            (lanes + place * BLOCK).store(k.constant(empty).resized(lanes.element))
        for block in k.range(source.dims.blocks):
            read = reader(k, source, block, unused=empty)
            for n, pixel, place in pixels(k, band, width):
                at, known = lanes + place * BLOCK, ((each + place * BLOCK).load().resized(F32) for each in earlier)
                at.store(self._combine(at.load(), read(n, pixel, *known).resized(lanes.element)))
        for _, _, place in pixels(k, band, width):
            (lanes + place * BLOCK).store((lanes + place * BLOCK).load().fold(self._combine))
        return lanes


@dataclass(frozen=True)
class _AcrossChannels(Kernel):
    """A task lays each pixel's channels side by side, so that any of them is a load away."""

    source: Expr
    bands: Bands

    @staticmethod
    def _bands(source: Expr, machine: Machine) -> Bands:
        return streaming_bands(source.dims, machine.threads, tasks_each=1, weight=ceil_div(source.dims.blocks, 2))

    @property
    def dims(self) -> Dims:
        return self.source.dims

    @property
    def tasks(self) -> int:
        return self.bands.count

    pieces = tasks

    def _stage(self, k: Task, band: Band, margin: int = 0) -> tuple[Pointer, int]:
        """The first channel of the first pixel, and the pitch of pixels. Each has `margin` zeros on either side."""
        dims = self.dims
        pitch = dims.blocks * BLOCK + 2 * margin
        staged = k.scratch(self.bands.images * self.bands.rows * dims.w * pitch) + margin
        for _, _, place in pixels(k, band, dims.w):
            for lane in k.range(0, margin, BLOCK):
                for side in (-margin, dims.blocks * BLOCK):
                    (staged + place * pitch + (side + lane)).store(k.constant(0.0))
        for block in k.range(dims.blocks):
            read = reader(k, self.source, block)
            for n, pixel, place in pixels(k, band, dims.w):
                (staged + block * BLOCK + place * pitch).store(read(n, pixel))
        return staged, pitch


@dataclass(frozen=True)
class ChannelWindow(_AcrossChannels):
    """The sum of the `size` channels around each one."""

    size: int

    @staticmethod
    def over(source: Expr, size: int, machine: Machine) -> ChannelWindow:
        return ChannelWindow(source, ChannelWindow._bands(source, machine), size)

    @property
    def title(self) -> str:
        return "channel window"

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        band, reach = self.bands[task], min(self.size // 2, self.dims.c - 1)
        staged, pitch = self._stage(k, band, margin=round_up(reach))
        for block in k.range(self.dims.blocks):
            with out.block(block, task) as put:
                for n, pixel, place in pixels(k, band, self.dims.w):
                    centre = staged + block * BLOCK + place * pitch
                    total = RunningSum(k, 2 * reach + 1)
                    for shift in (range if reach < 8 else k.range)(-reach, reach + 1):
                        total.add((centre + shift).load())
                    put(n, pixel, total.value)


@dataclass(frozen=True)
class ChannelOrder(_AcrossChannels):
    """Channel c of the result is channel `order[c]` of the source."""

    order: Tensor

    @staticmethod
    def over(source: Expr, order: Array, machine: Machine) -> ChannelOrder:
        table = Tensor.table(np.resize(order, round_up(len(order))))
        return ChannelOrder(source, ChannelOrder._bands(source, machine), table)

    @property
    def title(self) -> str:
        return "channel order"

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        band = self.bands[task]
        staged, pitch = self._stage(k, band)
        for block in k.range(self.dims.blocks):
            sources = [staged + k.entry(self.order, block * BLOCK + lane) for lane in range(BLOCK)]
            with out.block(block, task) as put:
                for n, pixel, place in pixels(k, band, self.dims.w):
                    value = k.constant(0.0)
                    for lane, source in enumerate(sources):
                        value = value.with_lane(lane, (source + place * pitch).scalar())
                    put(n, pixel, value)


class ChannelRun(NamedTuple):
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
    def over(sources: Sequence[Expr], runs: Sequence[ChannelRun], channels: int, machine: Machine) -> ChannelCopy:
        dims = sources[0].dims._replace(c=channels)
        lists: list[list[tuple[int, ...]]] = [[] for _ in range(dims.blocks * len(sources))]
        for source, start, count, to in runs:
            done = 0
            while done < count:
                (block, lane), (to_block, to_lane) = divmod(start + done, BLOCK), divmod(to + done, BLOCK)
                lanes = min(count - done, BLOCK - lane, BLOCK - to_lane)
                lists[to_block * len(sources) + source].append((block, lane, to_lane, lanes))
                done += lanes
        starts = Tensor.table([0, *accumulate(map(len, lists))])
        moves = Tensor.table([move for moves in lists for move in moves])
        bands = streaming_bands(dims, machine.threads, tasks_each=dims.blocks, weight=2)
        return ChannelCopy(dims, bands, tuple(sources), starts, moves)

    @property
    def title(self) -> str:
        return "channel copy"

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        piece, block = self.locate(task)
        band, width = self.bands[piece], self.shape.w
        size, count = self.bands.images * self.bands.rows * width * BLOCK, band.images * band.rows * width
        merged, staged = k.scratch(size), k.scratch(size + 2 * BLOCK) + BLOCK
        for place in k.range(count):
            (merged + place * BLOCK).store(k.constant(0.0))
        for i, source in enumerate(self.sources):
            at = block * len(self.sources) + i
            for move in k.range(k.entry(self.starts, at), k.entry(self.starts, at + 1)):
                from_block, lane, to_lane, lanes = (k.entry(self.moves, move * 4 + j) for j in range(4))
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


@dataclass(frozen=True)
class GroupSums(Kernel):
    """In float64, for each image and channel, the sum over its group of `size` channels and its run of partial sums."""

    source: Expr
    images: int
    size: int

    @property
    def title(self) -> str:
        return "group sums"

    @property
    def dims(self) -> Dims:
        return self.source.dims._replace(n=self.images)

    @property
    def tasks(self) -> int:
        return self.images

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        run, blocks = self.source.dims.n // self.images, self.dims.blocks
        sums = replace(k.scratch(2 * blocks * BLOCK), element=F64)
        for block in k.range(blocks):
            read, total = reader(k, self.source, block, element=F64), RunningSum(k, run, F64)
            for piece in k.range(run):
                total.add(read(task * run + piece, 0))
            (sums + block * BLOCK).store(total.value)
        for first in k.range(0, self.dims.c if self.size > 1 else 0, self.size):
            group = Variable((sums + first).scalar())
            for channel in k.range(1, self.size):
                group.value += (sums + first + channel).scalar()
            for channel in k.range(self.size):
                (sums + first + channel).store(group.value)
        for block in k.range(blocks):
            with out.block(block, 0) as put:
                put(task, 0, (sums + block * BLOCK).load())
