"""1x1 convolutions that take on a neighbour's work, so that a band comes from memory once for both.

With few channels they have little arithmetic for each byte, and the cores of a large node would wait for memory.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from ...codegen.access import Epilogue, Task
from ...codegen.bands import Band, Span, pixels
from ...codegen.dsl import Index, Int, least
from ...codegen.kernel import Kernel, Machine
from ...codegen.prefetch import prefetch_source
from ...codegen.window import PlaneWindow
from ...gemm.microkernel import Strip, WalkLoop
from ...ir.expr import Expr, load, result
from ...ir.layout import BLOCK, ceil_div
from ...ir.tensor import Tensor
from ...plan.elementwise import ElementwiseKernel
from . import cost
from .direct import Direct, DirectTiling
from .direct_gradient import DirectGradient
from .geometry import Geometry, Strips
from .weight_gradient import GradientTiling, most_parts


class Pointwise(Direct):
    """A 1x1 convolution of one group, whose bands divide the rows of its source among them."""

    @staticmethod
    def fits(g: Geometry) -> bool:
        sizes = zip(g.window, g.source_dims[2:], strict=True)
        divided = all(not axis.pad and axis.steps * axis.stride >= size for axis, size in sizes)
        return g.groups == 1 and g.window.taps == 1 and g.window.is_linear and divided

    @property
    def title(self) -> str:
        return "direct"

    def after(self, first: Kernel, stored: Tensor, formula: Expr, machine: Machine) -> Kernel | None:
        t = self.tiling
        if isinstance(first, ElementwiseKernel) and self.source is load(stored) and t.stages_once(machine):
            return Storing(formula, self.weights, t, self.packing, stored=stored)
        if not isinstance(first, DirectGradient) or first.dy is not self.source or self.packing:
            return None
        if formula is result(stored.dims) and JointTiling(t, first.tiling).is_possible:
            return BothGradients(self.source, self.weights, t, x=first.x, gradient=first.tiling, partial=stored)
        return None


@dataclass(frozen=True)
class Storing(Direct):
    """It first stores each band of its source, such as a residual sum, which others read too.

    The operands of that formula arrive while the band before multiplies. Threads that share a band store equal values.
    """

    stored: Tensor = field(kw_only=True)

    @property
    def title(self) -> str:
        return "storing direct"

    @property
    def filled(self) -> list[Tensor]:
        return [self.stored]

    def share_read(self, tensor: Tensor) -> float:
        return 1.0

    @property
    def _multiplied(self) -> Expr:
        return load(self.stored)

    @property
    def _fetched(self) -> tuple[Expr, PlaneWindow]:
        return self.source + load(self.stored), self.tiling.geometry.window

    def _stage_lines(self, k: Task, band: Band, group: Index, lines: Span, to: Strip) -> None:
        dims, packing = self.stored.dims, self.tiling.micro.packing
        out, stride = Epilogue(k, dims, {self.stored: self.source}, {}), self.tiling.geometry.window.down.stride
        own = band._replace(row=band.row * stride, rows=least(band.rows * stride, dims.h - band.row * stride))
        for block in k.range(lines.first * packing, least((lines.first + lines.length) * packing, dims.blocks)):
            with out.block(block, 0) as put:
                for image, pixel, _ in pixels(k, own, dims.w):
                    put(image, pixel)
        super()._stage_lines(k, band, group, lines, to)


class JointTiling(NamedTuple):
    """Tilings of the two gradients that one kernel can follow: a task takes a run of bands, with all channels."""

    data: DirectTiling
    weights: GradientTiling

    @staticmethod
    def options(g: Geometry, machine: Machine) -> Iterator[JointTiling]:
        """The weights and their sums should stay in the second-level cache."""
        if not _is_one_product(g) or 4 * prod(g.weight_dims) > machine.processor.l2 / 2:
            return
        for data in DirectTiling.options(g.reversed(), machine):
            micro, most = data.micro.fitted(BLOCK, BLOCK), min(data.bands.count, most_parts(g))
            strips = Strips.options(g.outputs, micro)[0]
            for parts in sorted({min(rounds * machine.threads, most) for rounds in (1, 2, 4, 8, 16)}):
                joint = JointTiling(data, GradientTiling(g, data.bands, strips, g.in_blocks, parts, micro, None))
                if joint.is_possible:
                    yield joint

    @property
    def is_possible(self) -> bool:
        data, weights = self
        alike = data.geometry == weights.geometry.reversed() and data.bands == weights.bands
        whole = data.chunks == data.strips.splits == weights.chunks == weights.strips.splits == 1
        plain = data.micro.packing == weights.micro.packing == 1 and min(data.words, weights.channels) >= BLOCK
        return alike and whole and plain and weights.parts > 1 and _is_one_product(weights.geometry)

    def cycles(self, machine: Machine) -> float:
        """To set beside those of the two passes alone. What they would spend on a second reading is taken off."""
        data, weights = self
        g, bands = weights.geometry, data.bands
        lines = bands.images * bands.rows * g.window.across.steps * (g.in_blocks + g.out_blocks)
        each = data.cycles(machine._replace(threads=1, steady_weights=True)) / bands.count
        each += cost.spilling(2 * lines + 2 * prod(g.weight_dims) / BLOCK, 2 * lines, machine)
        each -= lines * max(machine.processor.stage_cycles, cost.crowded_line(machine))
        rounds = cost.rounds(weights.parts, machine) * ceil_div(bands.count, weights.parts)
        return DirectGradient.cycles(weights, machine) + rounds * each


def _is_one_product(g: Geometry) -> bool:
    return g.window.is_pointwise and g.groups == 1 and not g.batched


@dataclass(frozen=True)
class BothGradients(Direct):
    """The data gradient, which also multiplies each staged band by `x`, for the weight gradient's `partial` sums."""

    x: Expr = field(kw_only=True)
    gradient: GradientTiling = field(kw_only=True)
    partial: Tensor = field(kw_only=True)

    @property
    def title(self) -> str:
        return "both gradients"

    @property
    def tasks(self) -> int:
        return self.gradient.parts

    @property
    def operations(self) -> int:
        return 2 * super().operations

    @property
    def filled(self) -> list[Tensor]:
        return [self.partial]

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        t, g = self.gradient, self.gradient.geometry
        sums = Strip(k.scratch(t.strips.blocks * t.rows * BLOCK), t.rows * BLOCK)
        first, stop = t.bands.run(task, t.parts)
        for piece in k.range(first, stop):
            self._emit_band(k, piece, out, lambda dy: self._correlate(k, piece, dy, sums, piece > first))  # noqa: B023
        partial = Epilogue(k, self.partial.dims, {self.partial: result(self.partial.dims)}, {})
        for block in k.range(g.out_blocks):
            t.hand_over(k, task, partial, block, sums.start + block * sums.pitch)

    def _correlate(self, k: Task, piece: Index, dy: Strip, sums: Strip, resume: Int | bool) -> None:
        """Add a band's products of x and dy to the sums."""
        t, g, micro = self.gradient, self.gradient.geometry, self.gradient.micro
        band, sheet = t.bands[piece], g.window.sheet(t.bands.images, t.bands.rows, BLOCK)
        x = k.scratch(g.in_blocks * sheet.spacing)
        for block in k.range(g.in_blocks):
            sheet.fill(k, x + block * sheet.spacing, self.x, block, *g.window.spans(band))
        steps = micro.tile_count(t.rows, t.strips.typical) * t.strips.each
        next_x = prefetch_source(k, self.x, g.window, t.bands, piece + 1, Span(0, g.in_blocks), steps)
        walk = [WalkLoop(band.images * band.rows * g.window.across.steps, BLOCK, BLOCK)]
        for block, channels in t.strips.of(k, 0):
            for _, rows in micro.tiles(k, t.rows, t.rows, channels, overrun=False):
                prefetch = micro.prefetch(k, next_x.ranges(), sheet.size // BLOCK)
                places = [Strip(sums.start + (block * sums.pitch + row * BLOCK), sums.pitch) for row in rows]
                sources = [(x + (row // BLOCK * sheet.spacing + row % BLOCK)).opaque() for row in rows]
                tile = micro.tile(k, places, channels).start(resume)
                tile.add(sources, Strip(dy.start + block * dy.pitch, dy.pitch), walk, prefetch)
                tile.store()
