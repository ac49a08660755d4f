"""Cutting tensors into bands of rows, and moving a band between memory and a thread's scratch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..ir.expr import Expr
from ..ir.layout import BLOCK, Dims, ceil_div, round_up
from .access import Epilogue, Task, reader
from .dsl import Index, Pointer, Vec, least, most, unravel


class Band(NamedTuple):
    """The same rows of some consecutive images."""

    image: Index
    images: Index
    row: Index
    rows: Index


def portion(index: Index, size: int, total: int) -> tuple[Index, Index]:
    """The start and length of part `index` of `total`, cut into parts of `size`."""
    if size >= total:
        return 0, total
    return index * size, least(size, total - index * size) if total % size else size


def even_sizes(total: int) -> list[int]:
    """The part sizes that cut `total` as evenly as it can be cut, largest first; thinned out when there are many."""
    sizes = [total]
    while sizes[-1] > 1:
        parts = ceil_div(total, sizes[-1] - 1 - sizes[-1] // 8)
        sizes.append(ceil_div(total, parts))
    return sizes


@dataclass(frozen=True)
class Bands:
    """`n` images of height `h`, cut into bands of either several whole images or some rows of one."""

    n: int
    h: int
    images: int
    rows: int

    @staticmethod
    def options(n: int, h: int) -> Iterator[Bands]:
        """From the largest to the smallest."""
        yield from (Bands(n, h, images, h) for images in even_sizes(n)[:-1])
        yield from (Bands(n, h, 1, rows) for rows in even_sizes(h))

    @staticmethod
    def of(n: int, h: int, *, most_rows: int, fewest: int) -> Bands:
        """The largest with at most `most_rows` rows in all, of which there are at least `fewest`."""
        fitting = (b for b in Bands.options(n, h) if b.images * b.rows <= most_rows and b.count >= fewest)
        return next(fitting, Bands(n, h, 1, 1))

    @cached_property
    def count(self) -> int:
        return ceil_div(self.n, self.images) * ceil_div(self.h, self.rows)

    def __getitem__(self, index: Index) -> Band:
        across, down = unravel(index, ceil_div(self.h, self.rows))
        return Band(*portion(across, self.images, self.n), *portion(down, self.rows, self.h))

    def run(self, part: Index, parts: int) -> tuple[Index, Index]:
        """The first band of one of so many even `parts`, and the band after its last."""
        return part * self.count // parts, (part + 1) * self.count // parts

    def unravel(self, place: Index, width: int) -> list[Index]:
        """The image, row and column of a place in a band."""
        return unravel(place, self.rows, width) if self.images > 1 else [0, *unravel(place, width)]


def streaming_bands(dims: Dims, threads: int, *, tasks_each: int, weight: int = 1) -> Bands:
    """Bands for a kernel bound by memory, whose output pixels each hold `weight` blocks in scratch.

    A task moves up to 64 KiB, enough to amortise its start, and every thread gets a few.
    """
    wanted = min(4 * threads, dims.n * dims.pixels * dims.blocks * weight // 64)
    most_rows = 1024 // (dims.w * weight)
    return Bands.of(dims.n, dims.h, most_rows=most_rows, fewest=ceil_div(wanted, tasks_each))


def pixels(k: Task, band: Band, width: int) -> Iterator[tuple[Index, Index, Index]]:
    """Loop over a band, giving the image, the pixel, and the place in the band."""
    count = band.rows * width
    for image in k.range(band.images):
        for pixel in k.range(count):
            yield band.image + image, band.row * width + pixel, image * count + pixel


class Span(NamedTuple):
    """Positions `first + i * step` along an axis, for `length` values of i. Those outside the tensor are padding."""

    first: Index
    length: Index
    step: int = 1
    inside: bool = False
    """None of them is padding, which spares the code for that."""


@dataclass(frozen=True)
class StagingBuffer:
    """One block of a band in scratch, as [image][row][column][pitch]."""

    images: int
    rows: int
    columns: int
    pitch: int = BLOCK

    @property
    def size(self) -> int:
        return self.images * self.rows * self.columns * self.pitch

    @property
    def spacing(self) -> int:
        """From one sheet to the next: an odd number of lines, so that they fall on different sets of the cache."""
        return round_up(self.size) | BLOCK

    def offset(self, image: Index = 0, row: Index = 0, column: Index = 0) -> Index:
        return ((image * self.rows + row) * self.columns + column) * self.pitch

    def fill(
        self,
        k: Task,
        at: Pointer,
        source: Expr,
        block: Index,
        images: Span,
        rows: Span,
        columns: Span,
        *,
        padding: float = 0.0,
        blocks: int = 1,
        store: Callable[[Pointer, list[Vec]], None] | None = None,
    ) -> None:
        """Evaluate a block of `source` into the sheet or, with a function to `store` a pixel of them, several."""
        dims = source.dims
        readers = [reader(k, source, least(block + i, dims.blocks - 1) if i else block) for i in range(blocks)]

        def read(image: Index, pixel: Index) -> list[Vec]:
            return [each(image, pixel) for each in readers]

        def put(to: Pointer, values: list[Vec]) -> None:
            if store:
                return store(to, values)
            return to.store(values[0].shuffle(range(self.pitch)) if self.pitch < BLOCK else values[0])

        def pad(line: Pointer, start: Index, stop: Index) -> None:
            for column in k.range(start, stop):
                put(line + column * self.pitch, [k.constant(padding)] * blocks)

        if (
            rows.inside
            and columns.inside
            and rows.step == columns.step == 1
            and self.columns == dims.w == columns.length
        ):
            for image in k.range(images.length):
                for pixel in k.range(rows.length * dims.w):
                    put(at + self.offset(image, 0, pixel), read(images.first + image, rows.first * dims.w + pixel))
            return
        (top, bottom), (left, right) = _inside(rows, dims.h), _inside(columns, dims.w)
        for image in k.range(images.length):
            pad(at + self.offset(image), 0, top * self.columns)
            for row in k.range(top, bottom):
                line, start = at + self.offset(image, row), (rows.first + row * rows.step) * dims.w + columns.first
                pad(line, 0, left)
                for column in k.range(left, right):
                    put(line + column * self.pitch, read(images.first + image, start + column * columns.step))
                pad(line, right, columns.length)
            if not rows.inside:
                pad(at + self.offset(image), bottom * self.columns, rows.length * self.columns)

    def drain(self, k: Task, at: Pointer, out: Epilogue, block: Index, band: Band, piece: Index) -> None:
        """Hand the sheet over as the results of a band."""
        width = out.dims.w
        rows, columns = (1, band.rows * width) if self.columns == width else (band.rows, width)
        with out.block(block, piece) as put:
            for image in k.range(band.images):
                for row in k.range(rows):
                    for column in k.range(columns):
                        value = (at + self.offset(image, row, column)).load()
                        put(band.image + image, (band.row + row) * width + column, value)


def _inside(span: Span, size: int) -> tuple[Index, Index]:
    """The range of i that falls inside an axis of `size`."""
    if span.inside:
        return 0, span.length
    start, stop = ((most(edge - span.first, 0) + (span.step - 1)) // span.step for edge in (0, size))
    return least(start, span.length), least(stop, span.length)
