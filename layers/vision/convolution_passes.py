"""The three passes of a convolution over any number of axes, in NumPy and on kernels."""

from collections.abc import Iterator
from functools import cache, reduce
from math import prod
from operator import add
from typing import NamedTuple

import numpy as np

from ...kernels.ir.expr import Expr
from ...kernels.ir.layout import Array, Dims, Shape
from ...kernels.ops.convolution.geometry import Geometry
from ...kernels.ops.convolution.passes import ConvolutionPasses
from ...kernels.ops.convolution.plans import Algorithm
from ...kernels.ops.convolution.unfolding import fastest_passes
from ...kernels.ops.selection import Pick, select
from ...kernels.plan.builder import Builder
from .window import Region, Window

MOST_PLANES = 64
"""Taps along the depth of a volume. Each is planned as a convolution of its own, so deeper windows run on NumPy."""
_SCRATCH = 1 << 20
"""Values of the unrolled input that NumPy takes at once, unless the weights are more."""


class NumpyConvolution(NamedTuple):
    """The three passes of a convolution in NumPy, from x of (N, C, *size) to y of (N, K, *outputs)."""

    x: Shape
    y: Shape
    groups: int
    window: Window

    @property
    def geometry(self) -> Geometry:
        """The plane convolution of the last two axes. Each position of y on those before them is one more image."""
        window = Window(*(sizes[-2:] for sizes in self.window)).for_kernels(self.x[2:][-2:], self.y[2:][-2:])
        images = self.y[0] * prod(self.y[2:-2])
        return Geometry(images, self.groups, self.x[1] // self.groups, self.y[1] // self.groups, window)

    def forward(self, x: Array, weights: Array) -> Array:
        y = np.empty(self.y, x.dtype)
        for images, bands in self._pieces():
            taps = self.window.taps(self.window.padded(x[images], self.y[2:]), self.y[2:])
            for band in bands:
                columns = self._grouped(taps[band], y[images][band])
                np.matmul(self._filters(weights), columns, out=self._grouped(y[images][band]))
        return y

    def data_gradient(self, dy: Array, weights: Array) -> Array:
        dx = np.empty(self.x, dy.dtype)
        for images, bands in self._pieces():
            padded, inside = self.window.room(dx[images].shape, self.y[2:], dy.dtype)
            for band in bands:
                columns = self._filters(weights).mT @ self._grouped(dy[images][band])
                self.window.add(self.window.taps(padded, self.y[2:])[band], columns)
            dx[images] = padded[inside]
        return dx

    def weight_gradient(self, x: Array, dy: Array) -> Array:
        shape = (self.y[1], self.x[1] // self.groups, *self.window.kernel)
        dw = self._filters(np.zeros(shape, x.dtype))
        for images, bands in self._pieces():
            taps = self.window.taps(self.window.padded(x[images], self.y[2:]), self.y[2:])
            for band in bands:
                products = self._grouped(dy[images][band]) @ self._grouped(taps[band], dy[images][band]).mT
                dw += products.sum(axis=0) if len(products) > 1 else products[0]
        return dw.reshape(shape)

    def _filters(self, weights: Array) -> Array:
        return weights.reshape(self.groups, self.y[1] // self.groups, -1)

    def _grouped(self, array: Array, y: Array | None = None) -> Array:
        """A matrix for each image and group, with a column for each pixel of a piece of y."""
        return array.reshape(len(array), self.groups, -1, prod((array if y is None else y).shape[2:]))

    def _pieces(self) -> Iterator[tuple[slice, list[Region]]]:
        """Cut the work into a few images at a time, or into bands along the first spatial axis of one."""
        depth, (height, *inner) = self.x[1] * prod(self.window.kernel), self.y[2:] or (1,)
        weights = depth * self.y[1] // self.groups
        rows = max(1, max(_SCRATCH, weights) // (depth * prod(inner)))
        bands: list[Region] = [
            (..., slice(row, row + rows), *[slice(None)] * len(inner)) for row in range(0, height, rows)
        ]
        step = max(1, min(rows // height, _SCRATCH // weights))
        for first in range(0, self.y[0], step):
            yield slice(first, first + step), bands if bands[1:] else [(...,)]


class KernelConvolution:
    """The three passes of a convolution on kernels. In a volume, each tap along the depth is a plane convolution."""

    def __init__(self, p: Builder, filtering: NumpyConvolution, weights: Expr, algorithm: Algorithm) -> None:
        self.p, self.x, self.y, self.weight_dims = p, Dims.of(filtering.x), Dims.of(filtering.y), weights.dims
        g, window, (images, _, *size) = filtering.geometry, filtering.window, filtering.x
        self.x_frames = Dims(g.n, self.x.c, *(axis.inputs for axis in g.window))
        self.y_frames = Dims(g.n, self.y.c, *(axis.outputs for axis in g.window))
        self.y_picks = [Pick.run(extent) for extent in (images, *filtering.y[2:])]
        self.taps: list[tuple[ConvolutionPasses, list[Pick], list[Pick]]] = []
        """The passes of each, and what it picks of x and of the weights."""
        rows = g.weight_dims.h
        for number, tap in enumerate(np.ndindex(window.kernel[:-2])):
            axes = zip(tap, size, filtering.y[2:], *window[1:], strict=False)
            depths = [Pick.run(extent, t * gap - pad, count, step) for t, extent, count, step, pad, gap in axes]
            own = [Pick.run(weights.dims.h, number * rows, rows)]
            passes = fastest_passes(p, g, p.store(select(p, weights, own, weights.dims._replace(h=rows))), algorithm)
            self.taps.append((passes, [Pick.run(images), *depths, *map(Pick.run, size[-2:])], own))
        # Two passes read each. These do not refer to `self`, where a cycle would keep a dropped net's memory.
        x_picks, y_picks, x_dims, y_dims = [tap[1] for tap in self.taps], self.y_picks, self.x_frames, self.y_frames
        self._x_frames = cache(lambda x: [select(p, p.read_often(x), picks, x_dims) for picks in x_picks])
        self._y_frames = cache(lambda y: select(p, y, y_picks, y_dims))

    def forward(self, x: Expr) -> Expr:
        ys = (passes.forward(frames) for (passes, _, _), frames in zip(self.taps, self._x_frames(x), strict=True))
        return select(self.p, reduce(add, ys), self.y_picks, self.y)

    def data_gradient(self, dy: Expr) -> Expr:
        frames = self._y_frames(dy)
        return reduce(add, (self._back(passes.data_gradient(frames), picks, self.x) for passes, picks, _ in self.taps))

    def weight_gradient(self, x: Expr, dy: Expr) -> Expr:
        parts = (
            self._back(passes.weight_gradient(frames, self._y_frames(dy)), own, self.weight_dims)
            for (passes, _, own), frames in zip(self.taps, self._x_frames(x), strict=True)
        )
        return reduce(add, parts)

    def _back(self, part: Expr, picks: list[Pick], dims: Dims) -> Expr:
        return select(self.p, part, [pick.reversed() for pick in picks], dims)
