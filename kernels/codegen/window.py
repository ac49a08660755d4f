"""The geometry of a sliding window, one axis at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..ir.layout import BLOCK, Dims, ceil_div
from .bands import Band, Span, StagingBuffer
from .dsl import Code, Index, known, least


class Taps(NamedTuple):
    """Weights `first + j * step` meet the staged positions `offset + j * advance`, for `turns` values of j."""

    turns: Index
    first: Index = 0
    step: int = 0
    offset: Index = 0
    advance: int = 0


@dataclass(frozen=True)
class Axis:
    """Output o reads the inputs o * stride - pad + tap * dilation.

    Run `backward`, it gathers each input's gradient from the outputs. Inputs then fall into `stride` phases, each
    with a sub-kernel of its own, so that no zeros are multiplied. Either way, *step* i yields the results
    `i * period + phase` from a few source positions near `i * pace`.
    """

    inputs: int
    outputs: int
    kernel: int = 1
    stride: int = 1
    pad: int = 0
    dilation: int = 1
    backward: bool = False

    @property
    def results(self) -> int:
        return self.inputs if self.backward else self.outputs

    @property
    def reach(self) -> int:
        """The extent from the first tap to the last."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def period(self) -> int:
        return self.stride if self.backward else 1

    @cached_property
    def steps(self) -> int:
        return ceil_div(self.results, self.period)

    @cached_property
    def _reads(self) -> list[list[tuple[int, int]]]:
        """For each phase, its taps and how far from the step's own source position each reads."""
        reach = [(tap, tap * self.dilation - self.pad) for tap in range(self.kernel)]
        if not self.backward:
            return [reach]
        stride = self.stride
        return [[(tap, (p - at) // stride) for tap, at in reach if (p - at) % stride == 0] for p in range(stride)]

    @cached_property
    def lowest(self) -> int:
        return min(offset for phase in self._reads for _, offset in phase)

    @cached_property
    def extent(self) -> int:
        return max(offset for phase in self._reads for _, offset in phase) - self.lowest + 1

    @property
    def _skip(self) -> int:
        """A strided window of one tap stages only the positions that it reads."""
        return self.stride if self.extent == 1 and not self.backward else 1

    @property
    def share_read(self) -> float:
        return 1 / self._skip

    @cached_property
    def pace(self) -> int:
        """Staged positions from one step to the next."""
        return 1 if self.backward else self.stride // self._skip

    @property
    def phases(self) -> list[Taps]:
        def progression(reads: list[tuple[int, int]]) -> Taps:
            (tap, offset), (next_tap, next_offset) = reads[0], reads[:2][-1]
            return Taps(len(reads), tap, next_tap - tap, offset - self.lowest, next_offset - offset)

        return [progression(reads) if reads else Taps(0) for reads in self._reads]

    def each_phase(self, k: Code) -> Iterator[tuple[Index, Taps]]:
        """Loop over the phases. Only two are unrolled: upsampling by 32 would have a thousand sub-kernels."""
        phases = self.phases
        if len(phases) <= 2:
            yield from enumerate(phases)
            return
        longest = max(phases, key=lambda taps: known(taps.turns))  # all that have two taps step alike
        for i in k.range(len(phases)):
            turns, first, _, offset, _ = (_entry(k, values, i) for values in zip(*phases, strict=True))
            yield i, Taps(turns, first, longest.step, offset, longest.advance)

    def staged(self, steps: int) -> int:
        return (steps - 1) * self.pace + self.extent

    def span(self, first: Index, steps: Index) -> Span:
        """The source positions that some steps read."""
        start = first * (self.pace * self._skip) + self.lowest
        end = self.lowest + (self.staged(self.steps) - 1) * self._skip
        inside = self.lowest >= 0 and end < (self.outputs if self.backward else self.inputs)
        return Span(start, (steps - 1) * self.pace + self.extent, self._skip, inside)


def _entry(k: Code, values: Sequence[int], index: Index) -> Index:
    entry: Index = values[0]
    for i, value in enumerate(values):
        entry = entry if value == values[0] else k.integer(index).equals(i).pick(k.integer(value), k.integer(entry))
    return entry


class PlaneWindow(NamedTuple):
    down: Axis
    across: Axis

    @staticmethod
    def pointwise(dims: Dims) -> PlaneWindow:
        return PlaneWindow(Axis(dims.h, dims.h), Axis(dims.w, dims.w))

    @staticmethod
    def whole(dims: Dims) -> PlaneWindow:
        return PlaneWindow(Axis(dims.h, 1, dims.h), Axis(dims.w, 1, dims.w))

    def each_phase(self, k: Code) -> Iterator[tuple[Index, Taps, Index, Taps]]:
        """Loop over the pairs of phases."""
        for i, r in self.down.each_phase(k):
            for j, s in self.across.each_phase(k):
                yield i, r, j, s

    @property
    def taps(self) -> int:
        return self.down.kernel * self.across.kernel

    @property
    def is_pointwise(self) -> bool:
        """Whether each result comes from the pixel in its own place."""
        return all(axis.kernel == axis.stride == 1 and not axis.pad and axis.inputs == axis.outputs for axis in self)

    @property
    def is_linear(self) -> bool:
        """Whether each result comes from the staged pixel of its own number."""
        return all(axis.extent == axis.period == 1 for axis in self)

    def sheet(self, images: int, rows: int, pitch: int = BLOCK) -> StagingBuffer:
        """Room for the source of a band with that many rows of steps."""
        return StagingBuffer(images, self.down.staged(rows), self.across.staged(self.across.steps), pitch)

    def spans(self, band: Band) -> tuple[Span, Span, Span]:
        """The source of a band of steps."""
        down, across = self
        return Span(band.image, band.images), down.span(band.row, band.rows), across.span(0, across.steps)

    def results(self, band: Band) -> Band:
        """The rows that a band of steps yields."""
        row, rows = band.row * self.down.period, band.rows * self.down.period
        exact = self.down.results % self.down.period == 0
        return band._replace(row=row, rows=rows if exact else least(rows, self.down.results - row))
