"""The shape of a convolution, and how its output channels are cut for register tiles and tasks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

from ...codegen.access import Task, streams
from ...codegen.bands import Bands, even_sizes
from ...codegen.dsl import Index, least
from ...codegen.kernel import Machine
from ...codegen.window import PlaneWindow
from ...gemm.microkernel import MicroKernel
from ...ir.expr import Expr
from ...ir.layout import BLOCK, Dims, ceil_div, round_up
from ...ir.tensor import Tensor


def is_lanewise(groups: int, inputs: int, outputs: int) -> bool:
    """Groups so narrow that several share a block, where each lane needs only the lanes beside it."""
    return groups > 1 and inputs == outputs and inputs in (1, 2, 4, 8)


@dataclass(frozen=True)
class Geometry:
    """`inputs` and `outputs` count the channels of one group."""

    n: int
    groups: int
    inputs: int
    outputs: int
    window: PlaneWindow
    batched: bool = False
    """Each image has weights of its own."""

    def reversed(self) -> Geometry:
        """The convolution that gives the data gradient."""
        window = PlaneWindow(*(replace(axis, backward=not axis.backward) for axis in self.window))
        return replace(self, inputs=self.outputs, outputs=self.inputs, window=window)

    @property
    def forward(self) -> Geometry:
        return self.reversed() if self.backward else self

    @property
    def backward(self) -> bool:
        return self.window.down.backward

    def bands(self) -> list[Bands]:
        """The ways to cut its steps, from the largest bands to the smallest. A band has one set of weights."""
        return [
            bands for bands in Bands.options(self.n, self.window.down.steps) if bands.images == 1 or not self.batched
        ]

    @property
    def lanewise(self) -> bool:
        return is_lanewise(self.groups, self.inputs, self.outputs)

    @cached_property
    def in_blocks(self) -> int:
        return ceil_div(self.inputs, BLOCK)

    @cached_property
    def out_blocks(self) -> int:
        return ceil_div(self.outputs, BLOCK)

    @property
    def result_dims(self) -> Dims:
        """Unless lane-wise, each group starts a new block."""
        each = self.outputs if self.groups == 1 or self.lanewise else round_up(self.outputs)
        return Dims(self.n, self.groups * each, self.window.down.results, self.window.across.results)

    @property
    def operations(self) -> int:
        down, across = self.window
        return 2 * self.n * self.groups * self.inputs * self.outputs * self.window.taps * down.outputs * across.outputs

    @property
    def source_dims(self) -> Dims:
        """With each group on a new block."""
        size = (axis.outputs if axis.backward else axis.inputs for axis in self.window)
        return Dims(self.n, self.groups * round_up(self.inputs), *size)

    def share_read(self, source: Expr, tensor: Tensor) -> float:
        """As `Kernel.share_read`, for a kernel that reads `source` through this window."""
        return self.window.down.share_read if tensor in streams(source.tensors, source.dims) else 1.0

    @property
    def weight_dims(self) -> Dims:
        return Dims(self.n if self.batched else 1, round_up(self.result_dims.c), self.window.taps * self.inputs)


@dataclass(frozen=True)
class Strips:
    """A group's output channels as `whole` strips of `width` and a `tail`, with `each` strips to a task."""

    width: int
    whole: int
    tail: int
    each: int

    @staticmethod
    @cache
    def options(channels: int, micro: MicroKernel) -> list[Strips]:
        whole, tail = divmod(round_up(channels, micro.lanes), micro.strip)
        if whole and 0 < tail <= micro.widest - micro.strip:  # a tile one vector wide would be bound by its loads
            whole, tail = whole - 1, tail + micro.strip
        return [Strips(micro.strip, whole, tail, each) for each in even_sizes(whole + bool(tail))]

    @staticmethod
    def for_tasks(channels: int, tasks: int, micro: MicroKernel, machine: Machine) -> list[Strips]:
        """The options worth rating beside so many other tasks. Each split may stage the source again."""
        first, *others = Strips.options(channels, micro)
        return [first, *(strips for strips in others if tasks * strips.splits <= 32 * machine.threads)]

    @cached_property
    def count(self) -> int:
        return self.whole + bool(self.tail)

    @cached_property
    def splits(self) -> int:
        return ceil_div(self.count, self.each)

    @cached_property
    def widest(self) -> int:
        """Blocks in the widest strip."""
        return ceil_div(max(self.width * bool(self.whole), self.tail), BLOCK)

    @cached_property
    def blocks(self) -> int:
        """The most blocks that a task has."""
        return (self.each - 1) * (self.width // BLOCK) + self.widest

    @cached_property
    def typical(self) -> int:
        return self.width if self.whole else self.tail

    @cached_property
    def channels(self) -> float:
        """How many a task multiplies."""
        return (self.whole * self.width + self.tail) * self.each / self.count

    def first_block(self, split: Index) -> Index:
        return split * (self.each * self.width // BLOCK)

    def blocks_of(self, k: Task, split: Index, total: int) -> Iterator[Index]:
        """Loop over a task's blocks, of the group's `total`."""
        is_last = k.integer(split) >= self.splits - 1
        return k.range(self.first_block(split), is_last.pick(k.integer(total), k.integer(self.first_block(split + 1))))

    def after(self, k: Task, split: Index, block: Index) -> tuple[Index, Index]:
        """The first block of the strip that follows in a task, and 1 if that is in the next band."""
        following = k.integer(block + self.width // BLOCK)
        inside = following < least(self.first_block(split + 1), self.count * self.width // BLOCK)
        return inside.pick(following, k.integer(self.first_block(split))), inside.pick(k.integer(0), 1)

    def of(self, k: Task, split: Index) -> Iterator[tuple[Index, int]]:
        """Loop over a task's strips, giving the first block and the channels of each."""
        if self.whole:
            for strip in k.range(split * self.each, least((split + 1) * self.each, self.whole)):
                yield strip * (self.width // BLOCK), self.width
        if self.tail:
            with k.when(split >= self.splits - 1):
                yield self.whole * (self.width // BLOCK), self.tail
