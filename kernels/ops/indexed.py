"""Reading and writing pixels at places that are known only when the program runs.

A place counts through the pixels of one image. Places have one channel, which serves all, or one for each channel.
One that lies outside the image, or is NaN, reads as zero and writes nothing.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..codegen.access import Epilogue, Task, reader
from ..codegen.bands import Bands, pixels, streaming_bands
from ..codegen.dsl import I64, Index, Int, Variable, Vec
from ..codegen.kernel import Kernel
from ..ir.expr import Expr, as_expr, broadcast, load
from ..ir.layout import BLOCK, Dims, ceil_div
from ..ir.tensor import FLOAT, Tensor
from ..plan.builder import Builder
from ..plan.elementwise import Tiled
from .pooling import replaces_maximum

MOST_PLACES = 2**24
"""Places are float32, which counts no further."""


def gather(p: Builder, x: Expr, places: Expr, channels: int) -> Expr:
    """y[n, c, i] = x[n, c, places[n, c, i]], for the first `channels`."""
    return Gather.add(p, x, places, channels, by_image=False)


def gather_rows(p: Builder, x: Expr, places: Expr) -> Expr:
    """y[n, c, i] = x[places[n, 0, i], c], for a matrix `x`."""
    return Gather.add(p, x, places, x.dims.c, by_image=True)


def scatter(
    p: Builder,
    x: Expr,
    places: Expr,
    dims: Dims,
    *,
    adding: bool,
    images: Expr | None = None,
    dtype: np.dtype[Any] | None = None,
) -> Expr:
    """y[images[n], c, places[n, c, i]] = x[n, c, i], and zero elsewhere. By default each image stays where it is.

    Values that meet are added in their order if `adding`; otherwise the last one stays.
    """
    # Each band looks through all the places, so it should be several times as large as they, within 16 MiB.
    most_rows = min(max(8 * x.dims.pixels * ceil_div(x.dims.n, dims.n), 2048), 2**18) // dims.w
    rows = Bands.of(1, dims.h, most_rows=most_rows, fewest=ceil_div(p.machine.threads, dims.n * dims.blocks)).rows
    return p.run(Scatter(dims, Bands(dims.n, dims.h, 1, rows), p.read_once(x), places, images, adding), dtype)


class SparseRows(NamedTuple):
    """An image that is zero but for some pixels: each pixel of `values` is added at its place, of one channel."""

    values: Expr
    places: Expr

    def dense(self, p: Builder, dims: Dims) -> Expr:
        first = broadcast(as_expr(0), Dims(self.values.dims.n))
        return scatter(p, self.values, self.places, dims, adding=True, images=first, dtype=FLOAT)

    def add_to(self, p: Builder, tensor: Tensor, keeping: Expr) -> None:
        """Touch only those pixels of `tensor`, once it has been cleared unless `keeping`."""
        p.add_into(tensor, AddRows(tensor, self.values, self.places, keeping))


def pool_regions(p: Builder, x: Expr, cells: Tensor, height: int, width: int) -> tuple[Expr, Expr]:
    """The maximum of each cell of each region, and its place. `RegionPool` describes `cells`."""
    dims = Dims(cells.dims.n, x.dims.c, height, width)
    bands = streaming_bands(dims, p.machine.threads, tasks_each=dims.blocks)
    y = p.run(RegionPool(dims, bands, p.read_often(x), cells))
    return y, p.second_result(y, FLOAT)


def _within(places: Vec, first: Index, count: Index, otherwise: Index) -> tuple[Int, Int]:
    """Whether each place is among the `count` from `first`, and its distance from that one or else `otherwise`."""
    start, length, spare = (places.k.integer(each).to_float().spread() for each in (first, count, otherwise))
    inside = (places >= start) & (places - start < length)
    return inside, inside.pick(places - start, spare).to_int()


def _lanes(places: Expr, offsets: Int) -> Iterator[tuple[int, Int]]:
    """Each lane that has a place of its own, with its offset."""
    return ((lane, offsets.lane(lane).resized(I64)) for lane in range(min(places.dims.c, BLOCK)))


@dataclass(frozen=True)
class Gather(Tiled):
    """Reads the source at each place: a pixel of the same image or, if `by_image`, an image of one pixel."""

    source: Expr
    places: Expr
    by_image: bool

    @staticmethod
    def add(p: Builder, x: Expr, places: Expr, channels: int, *, by_image: bool) -> Expr:
        dims = places.dims._replace(c=channels)
        bands = streaming_bands(dims, p.machine.threads, tasks_each=dims.blocks)
        return p.run(Gather(dims, bands, load(p.store(x)), places, by_image))

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        piece, block = self.locate(task)
        shared, count = self.places.dims.c == 1, self.source.dims.n if self.by_image else self.source.dims.pixels
        read, read_places = reader(k, self.source, block), reader(k, self.places, 0 if shared else block)
        with out.block(block, piece) as put:
            for n, pixel, _ in pixels(k, self.bands[piece], self.shape.w):
                inside, offsets = _within(read_places(n, pixel), 0, count, otherwise=0)
                value = k.constant(0.0)
                for lane, offset in _lanes(self.places, offsets):
                    found = read(offset, 0) if self.by_image else read(n, offset)
                    value = found if shared else value.with_lane(lane, found.lane(lane))
                put(n, pixel, (inside.lane(0) if shared else inside).pick(value, 0.0))


@dataclass(frozen=True)
class Scatter(Tiled):
    """A task collects its band in scratch. What belongs elsewhere goes to one more pixel, which is never read."""

    source: Expr
    places: Expr
    images: Expr | None
    adding: bool

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        piece, block = self.locate(task)
        band, width, shared = self.bands[piece], self.shape.w, self.places.dims.c == 1
        read, read_places = reader(k, self.source, block), reader(k, self.places, 0 if shared else block)
        count, collected = band.rows * width, k.scratch((self.bands.rows * width + 1) * BLOCK)
        for place in k.range(count + 1):
            (collected + place * BLOCK).store(k.constant(0.0))
        for n in self._sources(k, band.image):
            for pixel in k.range(self.source.dims.pixels):
                value, (_, offsets) = read(n, pixel), _within(read_places(n, pixel), band.row * width, count, count)
                for lane, offset in _lanes(self.places, offsets):
                    to, part = collected + (offset * BLOCK + lane), value if shared else value.lane(lane)
                    to.store((to.load() if shared else to.scalar()) + part if self.adding else part)
        with out.block(block, piece) as put:
            for n, pixel, place in pixels(k, band, width):
                put(n, pixel, (collected + place * BLOCK).load())

    def _sources(self, k: Task, image: Index) -> Iterator[Index]:
        """Loop over the images of the source that go to this one."""
        if self.images is None:
            yield image
            return
        read = reader(k, self.images, 0)
        for n in k.range(self.source.dims.n):
            with k.when(read(n, 0).lane(0).equals(k.integer(image).to_float())):
                yield n


@dataclass(frozen=True)
class AddRows(Kernel):
    """Hands over each pixel of the source as the result at its place, in order. A task takes one block."""

    table: Tensor
    source: Expr
    places: Expr
    keeping: Expr
    """Unless this is true, the task first clears its part of the table, to which the results are to be added."""

    @property
    def title(self) -> str:
        return "add rows"

    @property
    def dims(self) -> Dims:
        return self.table.dims

    @property
    def tasks(self) -> int:
        return self.dims.blocks

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        read, read_places = reader(k, self.source, task), reader(k, self.places, 0)
        with k.when(reader(k, self.keeping, 0)(0, 0).lane(0).equals(0.0)):
            for pixel in k.range(self.dims.pixels):
                k.address(self.table, 0, task, pixel).store(k.constant(0.0))
        with out.block(task, 0) as put:
            for n in k.range(self.source.dims.n):
                for pixel in k.range(self.source.dims.pixels):
                    inside, offsets = _within(read_places(n, pixel), 0, self.dims.pixels, otherwise=0)
                    with k.when(inside.lane(0)):
                        put(0, offsets.lane(0).resized(I64), read(n, pixel))


@dataclass(frozen=True)
class RegionPool(Tiled):
    """The maximum of each cell and, as a second result, the first place that holds it. An empty cell gives 0 and -1."""

    source: Expr
    cells: Tensor
    """Plain, with a row for each region: its image, then the start and stop of each row of cells and of each column.

    All must lie within the source.
    """

    @property
    def title(self) -> str:
        return "region pool"

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        piece, block = self.locate(task)
        read, (_, _, height, width) = reader(k, self.source, block), self.shape

        def entry(region: Index, index: Index) -> Int:
            return (k.address(self.cells, region, 0, 0) + index).scalar().to_int().resized(I64)

        with out.block(block, piece) as put:
            for region, cell, _ in pixels(k, self.bands[piece], width):
                down, across = 1 + 2 * (cell // width), 1 + 2 * (height + cell % width)
                image, left, right = entry(region, 0), entry(region, across), entry(region, across + 1)
                best, choice = Variable(k.constant(0.0)), Variable(k.constant(-1.0))
                for row in k.range(entry(region, down), entry(region, down + 1)):
                    for place in k.range(row * self.source.dims.w + left, row * self.source.dims.w + right):
                        x = read(image, place)
                        better = (choice.value < 0.0) | replaces_maximum(x, best.value)
                        best.value = better.pick(x, best.value)
                        choice.value = better.pick(k.integer(place).to_float().spread(), choice.value)
                put(region, cell, best.value, choice.value)
