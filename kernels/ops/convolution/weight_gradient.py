"""What the direct and Winograd's weight gradient share: the cut into tasks, and the handing over of sums."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import TypeVar

from ...codegen.access import Epilogue, Task
from ...codegen.bands import Bands, even_sizes, portion
from ...codegen.dsl import Index, Pointer, unravel
from ...codegen.kernel import Kernel, Machine
from ...gemm.microkernel import MicroKernel
from ...ir.expr import Expr
from ...ir.layout import BLOCK, Dims, ceil_div, round_up
from ...ir.tensor import Tensor
from . import cost
from .geometry import Geometry, Strips
from .winograd.tiles import WinogradTiles

T = TypeVar("T")


@dataclass(frozen=True)
class GradientTiling:
    """A task owns `chunk` blocks of one group's inputs by some strips, and sums over one of `parts` runs of bands."""

    geometry: Geometry
    bands: Bands
    strips: Strips
    chunk: int
    parts: int
    micro: MicroKernel
    winograd: WinogradTiles | None
    """Winograd's tiles, or None for the direct sum."""

    @staticmethod
    def options(
        geometry: Geometry, bands: Bands, micro: MicroKernel, machine: Machine, winograd: WinogradTiles | None = None
    ) -> Iterator[GradientTiling]:
        most = min(bands.count, most_parts(geometry))
        wanted = [rounds * machine.threads for rounds in (1, 4, 8)]
        for chunk in _thinned(even_sizes(geometry.in_blocks)):
            chunks = geometry.groups * ceil_div(geometry.in_blocks, chunk)
            for strips in _thinned(Strips.for_tasks(geometry.outputs, chunks, micro, machine)):
                counts = {min(ceil_div(tasks, chunks * strips.splits), most) for tasks in wanted}
                for parts in [geometry.n] if geometry.batched else sorted(counts):
                    yield GradientTiling(geometry, bands, strips, chunk, parts, micro, winograd)

    @property
    def chunks(self) -> int:
        return ceil_div(self.geometry.in_blocks, self.chunk)

    @property
    def channels(self) -> int:
        return min(self.chunk * BLOCK, self.geometry.inputs)

    @property
    def rows(self) -> int:
        """Of one tap's sums: the channels, in whole runs."""
        return round_up(self.channels, self.micro.run)

    @property
    def tasks(self) -> int:
        return self.parts * self.geometry.groups * self.chunks * self.strips.splits

    def elapsed(self, per_band: float, per_task: float, machine: Machine) -> float:
        """Cycles in all, with handing over each task's sums and adding up the parts."""
        lines = self.geometry.window.taps * self.channels * self.strips.blocks
        per_task += ceil_div(self.bands.count, self.parts) * per_band + lines * machine.processor.stage_cycles
        per_task += cost.through_memory(lines, machine) if self.parts > 1 else 0
        return cost.elapsed(self.tasks, per_task, machine)

    def locate(self, task: Index) -> list[Index]:
        """Part, group, chunk and split."""
        return unravel(task, self.geometry.groups, self.chunks, self.strips.splits)

    def hand_over(self, k: Task, task: Index, out: Epilogue, block: Index, sums: Pointer) -> None:
        """Give `out` one block of the task's sums, which lie as [tap][row][16]."""
        g, (part, group, chunk, _) = self.geometry, self.locate(task)
        first, channels = portion(chunk, self.channels, g.inputs)
        used = k.lanes_below(g.outputs - block * BLOCK)
        with out.block(group * g.out_blocks + block, 0) as put:
            for tap in k.range(g.window.taps):
                for channel in k.range(channels):
                    value = (sums + (tap * self.rows + channel) * BLOCK).load()
                    put(part, tap * g.inputs + first + channel, used.pick(value, 0.0) if g.outputs % BLOCK else value)


def most_parts(geometry: Geometry) -> int:
    """A weight gradient's partial sums take no more memory than its operands, however many threads there are."""
    return max(1, (prod(geometry.source_dims) + prod(geometry.result_dims)) // prod(geometry.weight_dims))


def _thinned(options: list[T]) -> list[T]:
    """Neighbours among the finer cuts differ little, and the search is over a product of lists."""
    return options[:4] + options[5:-1:2] + options[4:][-1:]


@dataclass(frozen=True)
class WeightGradient(Kernel):
    """A weight gradient, as one image of partial sums for each part."""

    x: Expr
    dy: Expr
    tiling: GradientTiling

    @property
    def dims(self) -> Dims:
        return self.tiling.geometry.weight_dims._replace(n=self.tiling.parts)

    @property
    def tasks(self) -> int:
        return self.tiling.tasks

    @property
    def operations(self) -> int:
        return (self.tiling.winograd or self.tiling.geometry).operations

    @property
    def speed(self) -> float:
        return self.tiling.micro.speed

    def share_read(self, tensor: Tensor) -> float:
        return self.tiling.geometry.share_read(self.x, tensor)
