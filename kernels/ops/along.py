"""Work along any axes of a blob, which become the pixels of an image: running sums and maxima."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

from ..codegen.access import Epilogue, Task, reader
from ..codegen.bands import Bands
from ..codegen.dsl import F64, Index, Variable
from ..codegen.window import PlaneWindow
from ..ir.axis_map import AxisMap
from ..ir.expr import Expr, cast, double, equal, floor, load, where
from ..ir.layout import BLOCK, Shape
from ..ir.tensor import INT
from ..plan.builder import Builder
from ..plan.elementwise import Tiled
from .pooling import Pool

_HALF_WORD = 2**16


def as_rows(shape: Shape, axes: Sequence[int]) -> AxisMap:
    """The map with these axes as the rows. Tokens of (B, T, D) have it for T, and feature maps for H and W together."""
    others = [axis for axis in range(len(shape)) if axis not in axes]
    images = int(prod(shape[axis] for axis in others[1:]) >= BLOCK)
    return AxisMap.of(shape, others[:images], others[images:], axes)


def exactly(p: Builder, x: Expr, move: Callable[[Expr], Expr]) -> Expr:
    """Apply kernels that only move values. They hold float32, so an int32 goes through them in two halves."""
    return _joined(*map(move, _halves(p, x))) if x.dtype == INT else move(x)


def _halves(p: Builder, x: Expr) -> tuple[Expr, Expr]:
    x = load(p.store(x, INT))
    high = floor(x * (1 / _HALF_WORD))
    return high, x - high * _HALF_WORD


def _joined(high: Expr, low: Expr) -> Expr:
    return cast(double(high) * _HALF_WORD + low, INT)


def largest(p: Builder, x: Expr) -> Expr:
    """The maximum of each channel of each image. That of int32 is found a half at a time."""

    def of(values: Expr) -> Expr:
        return p.run(Pool.over(p.read_once(values), PlaneWindow.whole(x.dims), p.machine, maximum=True))

    if x.dtype != INT:
        return of(x)
    high, low = _halves(p, x)
    return _joined(best := of(high), of(where(equal(high, best), low, 0)))


def running_sum(p: Builder, x: Expr, *, exclusive: bool, reverse: bool) -> Expr:
    """The sums from the first pixel, or from the last, up to each one: with it, or `exclusive` of it."""
    kernel = RunningSums(x.dims, Bands(x.dims.n, x.dims.h, 1, x.dims.h), p.read_once(x), exclusive, reverse)
    return p.run(kernel, INT if x.dtype == INT else None)


@dataclass(frozen=True)
class RunningSums(Tiled):
    """A task walks through one block of one image, and adds in float64."""

    source: Expr
    exclusive: bool
    reverse: bool

    @property
    def title(self) -> str:
        return "running sum"

    def emit(self, k: Task, task: Index, out: Epilogue) -> None:
        (image, block), count = self.locate(task), self.shape.pixels
        read, total = reader(k, self.source, block, element=F64), Variable(k.constant(0.0).resized(F64))
        with out.block(block, image) as put:
            for step in k.range(count):
                pixel, before = count - 1 - step if self.reverse else step, total.value
                total.value = before + read(image, pixel)
                put(image, pixel, before if self.exclusive else total.value)
