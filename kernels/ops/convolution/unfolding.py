"""A strided convolution of few channels, as one of stride 1 that Winograd's algorithm can take.

Each stride x stride patch of the source becomes the channels of one pixel: 11x11 at stride 4 over 3 channels is 3x3
over 48. Where the stride does not divide the kernel, the new one has some zeros.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...codegen.access import Epilogue, Task
from ...codegen.bands import Bands, streaming_bands
from ...codegen.dsl import Index
from ...codegen.kernel import Kernel, Machine
from ...codegen.window import Axis, PlaneWindow
from ...ir.expr import Expr
from ...ir.layout import BLOCK, Array, Dims, ceil_div
from ...ir.tensor import Tensor
from ...plan.builder import Builder
from . import plans
from .geometry import Geometry
from .passes import ConvolutionPasses
from .plans import Algorithm
from .rearrange import Rearrange, places
from .winograd.tiles import WinogradTiles

LARGEST_STRIDE = 4
"""`Unfold` has code for each block of its results."""


def fastest_passes(p: Builder, g: Geometry, weights: Tensor, algorithm: Algorithm) -> ConvolutionPasses:
    unfolds = algorithm is Algorithm.AUTO and _fits(g) and _pays(g, p.machine._replace(tuning=None))
    return (UnfoldedPasses if unfolds else ConvolutionPasses)(p, g, weights, algorithm)


def unfolded(g: Geometry) -> Geometry:
    kernels = [ceil_div(axis.kernel, axis.stride) for axis in g.window]
    window = PlaneWindow(*(Axis(a.outputs + r - 1, a.outputs, r) for a, r in zip(g.window, kernels, strict=True)))
    return replace(g, inputs=g.inputs * g.window.down.stride * g.window.across.stride, window=window)


def _fits(g: Geometry) -> bool:
    strided = all(1 < axis.stride <= LARGEST_STRIDE and axis.dilation == 1 for axis in g.window)
    return strided and g.groups == 1 and g.inputs < BLOCK and bool(WinogradTiles.options(unfolded(g)))


def _pays(g: Geometry, machine: Machine) -> bool:
    new = unfolded(g)
    dims, cpu = new.source_dims, machine.processor
    moving = dims.n * dims.pixels * dims.blocks * (cpu.stage_cycles + 2 * cpu.memory_cycles) / machine.threads

    def cycles(each: Geometry) -> float:
        learning = 0 if machine.steady_weights else min(plans.gradient_tilings(each, Algorithm.AUTO, machine).values())
        return min(plans.tilings(each, Algorithm.AUTO, machine).values()) + learning

    return cycles(new) + moving < cycles(g)


def _unfolded_places(g: Geometry) -> Array:
    """Where each weight goes, as [output][input][row][column]."""
    (down, across), new = g.window, unfolded(g)
    rows, columns = (axis.kernel for axis in new.window)
    by_phase = places(new).reshape(g.outputs, down.stride, across.stride, g.inputs, rows, columns)
    padded = np.einsum("kabcrs->kcrasb", by_phase).reshape(g.outputs, g.inputs, rows * down.stride, -1)
    inside: Array = padded[..., : down.kernel, : across.kernel]
    return inside


class UnfoldedPasses(ConvolutionPasses):
    """The data gradient stays as it is, since a first layer seldom needs one."""

    def __init__(self, p: Builder, geometry: Geometry, weights: Tensor, algorithm: Algorithm) -> None:
        super().__init__(p, geometry, weights, algorithm)
        new, self._places = unfolded(geometry), (places(geometry), _unfolded_places(geometry))
        self._inner = ConvolutionPasses(
            p, new, p.store(p.run(Rearrange.of(weights, *self._places, new.weight_dims))), algorithm
        )
        self._unfoldings: dict[Expr, Expr] = {}

    def forward(self, x: Expr) -> Expr:
        return self._inner.forward(self._unfolded(x))

    def weight_gradient(self, x: Expr, dy: Expr) -> Expr:
        (old, new), dw = self._places, self.p.store(self._inner.weight_gradient(self._unfolded(x), dy))
        return self.p.run(Rearrange.of(dw, new, old, self.geometry.weight_dims))

    def _unfolded(self, x: Expr) -> Expr:
        """Made once, for the two passes that read it."""
        if x not in self._unfoldings:
            kernel = Unfold.over(self.p.read_once(x), self.geometry, self.p.machine)
            self._unfoldings[x] = self.p.run(kernel, self.p.activation_type(kernel.dims))
        return self._unfoldings[x]


@dataclass(frozen=True)
class Unfold(Kernel):
    """Each of the patches that `window` cuts, padding included, as channels in the order [row][column][channel]."""

    source: Expr
    window: PlaneWindow
    bands: Bands

    @staticmethod
    def over(source: Expr, g: Geometry, machine: Machine) -> Unfold:
        dims = unfolded(g).source_dims
        axes = zip(g.window, dims[2:], strict=True)
        window = PlaneWindow(*(replace(axis, outputs=patches, kernel=axis.stride) for axis, patches in axes))
        return Unfold(source, window, streaming_bands(dims, machine.threads, tasks_each=1, weight=2 * dims.blocks))

    @property
    def dims(self) -> Dims:
        (n, c, _, _), (down, across) = self.source.dims, self.window
        return Dims(n, c * self.window.taps, down.outputs, across.outputs)

    @property
    def tasks(self) -> int:
        return self.bands.count

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        band, (down, across) = self.bands[task], self.window
        sheet = self.window.sheet(self.bands.images, self.bands.rows, self.source.dims.c)
        staged, run = k.scratch(sheet.size + 2 * BLOCK) + BLOCK, across.kernel * sheet.pitch
        sheet.fill(k, staged, self.source, 0, *self.window.spans(band))
        for first in range(0, self.dims.c, BLOCK):
            rows = [min((first + lane) // run, down.kernel - 1) for lane in range(BLOCK)]  # where each lane lies
            with out.block(first // BLOCK, task) as put:
                for image in k.range(band.images):
                    for row in k.range(band.rows):
                        for column in k.range(across.outputs):
                            corner = staged + sheet.offset(image, row * down.stride, column * across.stride)
                            value = k.constant(0.0)
                            for r in sorted(set(rows)):
                                line = (corner + (sheet.offset(0, r) + first - r * run)).load()
                                value = value.shuffle([i + BLOCK * (rows[i] == r) for i in range(BLOCK)], line)
                            put(band.image + image, (band.row + row) * across.outputs + column, value)
