"""Putting the axes of a tensor in another order."""

from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from ..codegen.access import Epilogue, Task
from ..codegen.bands import pixels, streaming_bands
from ..codegen.dsl import Index
from ..codegen.formats import FORMATS
from ..ir.expr import Expr
from ..ir.layout import BLOCK, Array, Dims, Shape, round_up
from ..ir.tensor import Tensor
from ..plan.builder import Builder
from ..plan.elementwise import Tiled
from .moves import copy, reshape


def permute(p: Builder, x: Expr, shape: Shape, axes: Shape) -> Expr:
    """Axis i of the result is axis `axes[i]` of `x`, whose logical shape is `shape`."""
    dims = Dims.of(tuple(shape[axis] for axis in axes))
    if (moved := [axis for axis in axes if shape[axis] > 1]) == sorted(moved):
        return reshape(p, x, dims)
    source = p.store(x)
    if source.sliced:  # A later Concat may yet change the distance between its images.
        source = copy(p, x)
    p.pinned.add(source)
    images, channels, *others = (_offsets(source, shape, axis) for axis in axes)
    places = reduce(np.add.outer, others, np.zeros(1, np.int64))
    tables = map(Tensor.table, (images, np.resize(channels, round_up(dims.c)), places))
    return p.run(Permutation(dims, streaming_bands(dims, p.machine.threads, tasks_each=dims.blocks), source, *tables))


def _offsets(tensor: Tensor, shape: Shape, axis: int) -> Array:
    """How many elements into the tensor's memory each index along an axis leads."""
    index = np.arange(shape[axis])
    if tensor.plain:
        return index * prod(shape[axis + 1 :])
    if axis == 1:
        return index // BLOCK * (tensor.dims.pixels * BLOCK) + index % BLOCK
    return index * (prod(shape[axis + 1 :]) * BLOCK if axis else tensor.image_size)


@dataclass(frozen=True)
class Permutation(Tiled):
    """A result is element `images[image] + channels[channel] + places[pixel]` of the source's memory."""

    source: Tensor
    images: Tensor
    channels: Tensor
    places: Tensor

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        piece, block = self.locate(task)
        first, *others = (k.entry(self.channels, block * BLOCK + lane) for lane in range(min(self.shape.c, BLOCK)))
        with out.block(block, piece) as put:
            for n, pixel, _ in pixels(k, self.bands[piece], self.shape.w):
                start = k.base[self.source] + (k.entry(self.images, n) + k.entry(self.places, pixel))
                value: Any = (start + first).stored().spread()
                for lane, offset in enumerate(others, 1):
                    value = value.with_lane(lane, (start + offset).stored())
                put(n, pixel, FORMATS[self.source.dtype.name].decode(value))
