"""Picking images and pixels of a tensor, with all their channels: crops, padding, strides and frames of volumes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from math import prod
from operator import mul
from typing import NamedTuple

import numpy as np

from ..codegen.access import Epilogue, Task, reader
from ..codegen.bands import pixels, streaming_bands
from ..codegen.dsl import Index, most
from ..ir.expr import Expr
from ..ir.layout import Array, Dims
from ..ir.tensor import Tensor
from ..plan.builder import Builder
from ..plan.elementwise import Tiled

_NOWHERE = -(2**56)
"""A position that stays negative whatever is added to it."""


class Pick(NamedTuple):
    """Along an axis of `size`, result i comes from `indices[i]`, and is zero if that lies outside."""

    size: int
    indices: Array

    @staticmethod
    def run(size: int, first: int = 0, count: int | None = None, step: int = 1) -> Pick:
        return Pick(size, first + step * np.arange(size if count is None else count))

    @staticmethod
    def joined(picks: list[Pick]) -> Pick:
        """Those of several axes, as that of one."""
        return Pick(
            prod(pick.size for pick in picks), reduce(np.add.outer, _terms(picks), np.zeros(1, np.int64)).ravel()
        )

    @property
    def inside(self) -> Array:
        return (self.indices >= 0) & (self.indices < self.size)

    def reversed(self) -> Pick:
        """What puts each result back where it came from. No index may occur twice."""
        back = np.full(self.size, -1)
        back[self.indices[self.inside]] = np.flatnonzero(self.inside)
        return Pick(len(self.indices), back)


def _terms(picks: list[Pick]) -> list[Array]:
    """What each axis adds to the position of a result's source."""
    strides = [prod(pick.size for pick in picks[axis + 1 :]) for axis in range(len(picks))]
    return [np.where(pick.inside, pick.indices * step, _NOWHERE) for pick, step in zip(picks, strides, strict=True)]


def select(p: Builder, x: Expr, picks: list[Pick], dims: Dims) -> Expr:
    """`picks` has an entry for each axis but the channels. The first of them make up the images of `dims`."""
    if dims == x.dims and all(np.array_equal(pick.indices, range(pick.size)) for pick in picks):
        return x
    terms = _terms(picks)
    batch = list(accumulate(map(len, terms), mul, initial=1)).index(dims.n)
    zero = np.zeros(1, np.int64)
    starts, places = (Tensor.table(reduce(np.add.outer, part, zero)) for part in (terms[:batch], terms[batch:]))
    bands = streaming_bands(dims, p.machine.threads, tasks_each=dims.blocks)
    return p.run(Selection(dims, bands, p.read_once(x), starts, places))


@dataclass(frozen=True)
class Selection(Tiled):
    """A result comes from position `starts[image] + places[pixel]`, counted through the source's images and pixels."""

    source: Expr
    starts: Tensor
    places: Tensor

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        piece, block = self.locate(task)
        read, area = reader(k, self.source, block), self.source.dims.pixels
        with out.block(block, piece) as put:
            for n, pixel, _ in pixels(k, self.bands[piece], self.shape.w):
                position = k.entry(self.starts, n) + k.entry(self.places, pixel)
                safe = most(position, 0)
                put(n, pixel, (position >= 0).pick(read(safe // area, safe % area), 0.0))
