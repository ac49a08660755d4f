"""The steps of a recurrent layer as a loop of kernels, in either direction."""

from typing import NamedTuple

import numpy as np

from ...kernels.codegen.window import PlaneWindow
from ...kernels.ir.expr import Expr, as_expr, broadcast, equal, load, where
from ...kernels.ir.layout import Array, Dims
from ...kernels.ops import moves
from ...kernels.ops.convolution.geometry import Geometry
from ...kernels.ops.convolution.passes import ConvolutionPasses
from ...kernels.ops.scan import Scan, State
from ...kernels.plan.builder import Builder
from ..node import Exprs

UNBROKEN = as_expr(1)
"""The markers of sequences that never restart."""


def continued(x: Expr, cont: Expr) -> Expr:
    """x * cont, where a new sequence forgets even inf and NaN."""
    return x if cont is UNBROKEN else where(equal(cont, 0), 0, x * cont)


def continued_array(x: Array, cont: Array) -> Array:
    """`continued` in NumPy."""
    kept: Array = np.where(cont == 0, 0, x) * cont
    return kept


class Timeline(NamedTuple):
    """`steps` steps of `streams` rows each. A sequence has them in the order of time, even if they run in `reverse`."""

    p: Builder
    steps: int
    streams: int
    reverse: bool

    @property
    def rows(self) -> int:
        return self.steps * self.streams

    def markers(self, cont: Expr) -> Expr:
        """For each step, the share that it takes over of the state that the step run before it left."""
        if not self.reverse or cont is UNBROKEN:
            return cont
        if self.steps == 1:
            return UNBROKEN
        later = moves.images_of(self.p, cont, self.streams, self.rows - self.streams)
        return moves.stack(self.p, [later, broadcast(UNBROKEN, Dims(self.streams))])

    def at(self, sequence: Expr, turn: int) -> Expr:
        """The rows of the step that runs at this turn."""
        step = self.steps - 1 - turn if self.reverse else turn
        return (
            sequence if sequence is UNBROKEN else moves.images_of(self.p, sequence, step * self.streams, self.streams)
        )

    def before(self, state: State) -> Expr:
        """What each step found in a state."""
        return moves.images_of(self.p, state.history(), self.streams * self.reverse, self.rows)

    def after(self, state: State) -> Expr:
        """What each step left in a state."""
        return moves.images_of(self.p, state.history(), self.streams * (not self.reverse), self.rows)

    def stored(self, xs: Exprs) -> list[Expr]:
        return [load(self.p.store(x)) for x in xs]

    def product(self, weights: Expr, outputs: int, rows: int) -> ConvolutionPasses:
        """The passes of y = x W' for so many rows. W lies as `layout.Filters` has it."""
        geometry = Geometry(rows, 1, weights.dims.h, outputs, PlaneWindow.pointwise(Dims()))
        return ConvolutionPasses(self.p, geometry, self.p.store(weights), reused=True)


def slice_of(scan: Scan, sequence: Expr, start: int = 0) -> Expr:
    """`Scan.over`, for markers too."""
    return sequence if sequence is UNBROKEN else scan.over(sequence, start)
