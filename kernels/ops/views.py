"""Values that carry their layout, so that reshaping and permuting move nothing until a kernel needs another order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from math import isqrt, prod
from typing import Any, NamedTuple

import numpy as np

from ..codegen.access import Epilogue, Task
from ..codegen.bands import pixels, streaming_bands
from ..codegen.dsl import Index
from ..codegen.formats import FORMATS
from ..ir.axis_map import CHANNELS, COLUMNS, IMAGES, ROWS, AxisMap
from ..ir.expr import Expr, broadcast
from ..ir.layout import BLOCK, Shape, round_up
from ..ir.tensor import INT, Tensor
from ..plan.builder import Builder
from ..plan.elementwise import Tiled
from . import moves
from .channels import ChannelRun
from .selection import Pick, select

_PARTS = (IMAGES,), (CHANNELS,), (ROWS, COLUMNS)
_MOST_SUMMED = 8
"""Parts that are joined along pixels by padding each with zeros, which takes a pass for each."""


class View(NamedTuple):
    """A logical array, as a formula and the map from its axes to the formula's."""

    values: Expr
    axes: AxisMap

    @staticmethod
    def standard(values: Expr, shape: Shape) -> View:
        return View(values, AxisMap.standard(shape))

    @property
    def shape(self) -> Shape:
        return self.axes.shape

    def holding(self, values: Expr) -> View:
        """Other values under the same map."""
        return View(broadcast(values, self.axes.dims), self.axes)

    def reshaped(self, shape: Shape) -> View:
        return View(self.values, self.axes.reshaped(shape))

    def permuted(self, p: Builder, order: Sequence[int]) -> View:
        """Axis i of the result is axis `order[i]` of this."""
        values, axes = self.aligned(p)
        return View(values, axes.permuted(order))

    def aligned(self, p: Builder) -> View:
        return self.to(p, self.axes.aligned())

    def with_channels(self, p: Builder, axes: range) -> View:
        return self.to(p, self.axes.with_channels(axes))

    def to_standard(self, p: Builder) -> Expr:
        return self.to(p, AxisMap.standard(self.shape)).values

    def to(self, p: Builder, axes: AxisMap) -> View:
        """The same elements under another map, which may have another shape. This is where copies come from."""
        x, dims = self.values, axes.dims
        if x.dims == dims and self.axes.order == axes.order:
            return View(x, axes)
        if x.op == "positive" and x.args[0].op == "constant":
            return View(broadcast(x.args[0], dims), axes)
        if self.axes.order == axes.order:
            return View(p.once(x, dims, lambda: moves.reshape(p, x, dims)), axes)
        if not self.axes.nests([axes]):
            return self.to(p, _row_major(self.axes)).to(p, _row_major(axes)).to(p, axes)
        return View(p.once(x, (self.axes.roles, axes.roles), lambda: LayoutCopy.add(p, self, axes)), axes)


def _row_major(like: AxisMap) -> AxisMap:
    """A map of one channel in the logical order, that nests with `like`."""
    count = prod(like.shape)
    width = min((stride for _, stride in chain(*like.roles)), key=lambda stride: abs(stride - isqrt(count)))
    return AxisMap.of((count // width, width), [0], [], [1])


def join(p: Builder, parts: Sequence[View], axis: int) -> View:
    """The parts end to end along a logical axis, under the map of the longest if that allows it."""
    shapes, longest = [part.shape for part in parts], max(parts, key=lambda part: part.shape[axis]).axes.aligned()
    *starts, length = 0, *accumulate(shape[axis] for shape in shapes)
    shape, (role, outer, inner) = (*shapes[0][:axis], length, *shapes[0][axis + 1 :]), _place(longest, axis)
    summable = len(parts) <= _MOST_SUMMED and longest.dims.c >= BLOCK // 2 and parts[0].values.dtype != INT
    if role < 0 or (role >= ROWS and not summable):
        return View.standard(moves.join(p, [part.to_standard(p) for part in parts], shapes, axis), shape)
    whole = longest.resized(shape)
    xs = [part.to(p, whole.resized(part.shape)).values for part in parts]
    sizes = [shape[axis] for shape in shapes]
    if role == IMAGES:
        return View(moves.stack(p, xs), whole)
    if role == CHANNELS and outer == 1:
        return View(moves.concatenate(p, xs), whole)
    if role == CHANNELS:
        runs = [
            ChannelRun(i, turn * size * inner, size * inner, (turn * length + start) * inner)
            for i, (start, size) in enumerate(zip(starts, sizes, strict=True))
            for turn in range(outer)
        ]
        return View(moves.copy_channels(p, xs, runs, whole.dims.c), whole)
    places = zip(xs, starts, sizes, strict=True)
    first, *rest = (_pixels(p, x, whole, axis, Pick.run(size, -start, length)) for x, start, size in places)
    return View(sum(rest, first), whole)


def cut(p: Builder, x: View, sizes: Sequence[int], axis: int) -> list[View]:
    """The reverse of `join`: parts that have these sizes along the axis."""
    values, whole = x.aligned(p)
    shapes, length = [(*x.shape[:axis], size, *x.shape[axis + 1 :]) for size in sizes], x.shape[axis]
    role, outer, inner = _place(whole, axis)
    if role < 0:
        return list(map(View.standard, moves.cut(p, x.to_standard(p), shapes, axis), shapes))
    parts = []
    for start, size, shape in zip(accumulate(sizes, initial=0), sizes, shapes, strict=False):
        if role == IMAGES:
            part = moves.images_of(p, values, start * inner, size * inner)
        elif role == CHANNELS and outer == 1:
            part = moves.channels_of(p, p.read_often(values), start * inner, size * inner)
        elif role == CHANNELS:
            runs = [ChannelRun(0, (i * length + start) * inner, size * inner, i * size * inner) for i in range(outer)]
            part = moves.copy_channels(p, [p.read_often(values)], runs, outer * size * inner)
        else:
            part = _pixels(p, p.read_often(values), whole, axis, Pick.run(length, start, size))
        parts.append(View(part, whole.resized(shape)))
    return parts


def _place(axes: AxisMap, axis: int) -> tuple[int, int, int]:
    """As `AxisMap.locate`, with a role of -1 where the axis cannot be joined or cut in place."""
    role, outer, inner = axes.locate(axis) or (-1, 1, 1)
    return -1 if role == IMAGES and outer > 1 else role, outer, inner


def _pixels(p: Builder, x: Expr, whole: AxisMap, axis: int, pick: Pick) -> Expr:
    """Pick along a logical axis that lies among the pixels of `whole`."""
    (role, outer, inner), (n, _, h, w) = _place(whole, axis), whole.dims
    outer, inner = (outer, inner * w) if role == ROWS else (outer * h, inner)
    dims = whole.resized((*whole.shape[:axis], len(pick.indices), *whole.shape[axis + 1 :])).dims
    return select(p, x, [Pick.run(n), Pick.run(outer), pick, Pick.run(inner)], dims)


@dataclass(frozen=True)
class LayoutCopy(Tiled):
    """A result is element `images[image] + channels[channel] + places[pixel]` of the source's memory."""

    source: Tensor
    images: Tensor
    channels: Tensor
    places: Tensor
    whole_blocks: bool
    """Each block of the result is one of the source, and takes one load in place of sixteen."""

    @staticmethod
    def add(p: Builder, x: View, axes: AxisMap) -> Expr:
        """The two maps must nest, so that each of an element's three indices adds its own part to the address."""
        parts = [[x.axes.indices(axes.positions(*own), *roles) for roles in _PARTS] for own in _PARTS]
        source, dims = p.store(x.values), axes.dims
        carries = sum((channel % BLOCK).max() for _, channel, _ in parts) >= BLOCK
        if source.sliced or (carries and not source.plain):  # A later Concat may yet move a slice's images apart.
            p.write({(source := Tensor(source.dims, source.dtype, source.plain or carries)): x.values})
        p.pinned.add(source)
        area, lanes = source.dims.pixels, 1 if source.plain else BLOCK
        images, channels, places = (
            n * source.image_size + c // lanes * (area * lanes) + c % lanes + pixel * lanes for n, c, pixel in parts
        )
        in_step = np.array_equal(channels, np.repeat(channels[::BLOCK], BLOCK)[: dims.c] + np.arange(dims.c) % BLOCK)
        whole_blocks = in_step and (dims.c % BLOCK == 0 or (not source.plain and dims.c == source.dims.c))
        tables = Tensor.table(images), Tensor.table(np.resize(channels, round_up(dims.c))), Tensor.table(places)
        bands = streaming_bands(dims, p.machine.threads, tasks_each=dims.blocks)
        return p.run(LayoutCopy(dims, bands, source, *tables, whole_blocks), source.dtype)

    @property
    def title(self) -> str:
        return "layout copy"

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        piece, block = self.locate(task)
        lanes = 1 if self.whole_blocks else min(self.shape.c, BLOCK)
        first, *others = (k.entry(self.channels, block * BLOCK + lane) for lane in range(lanes))
        with out.block(block, piece) as put:
            for n, pixel, _ in pixels(k, self.bands[piece], self.shape.w):
                start = k.base[self.source] + (k.entry(self.images, n) + k.entry(self.places, pixel))
                value: Any = (start + first).stored(BLOCK) if self.whole_blocks else (start + first).stored().spread()
                for lane, offset in enumerate(others, 1):
                    value = value.with_lane(lane, (start + offset).stored())
                put(n, pixel, FORMATS[self.source.dtype.name].decode(value))
