"""The walk through time of LSTM and RNN, whose step is one product and then an element-wise cell."""

from collections.abc import Sequence

import numpy as np

from ...kernels.ir.expr import Expr, as_expr, evaluate, given
from ...kernels.ir.layout import Array
from ...kernels.ops import moves
from ...kernels.ops.scan import Scan, State
from ..node import Arrays, Exprs
from .recurrent import Recurrent, StepGradients, ThroughTime, Weights, outer
from .timeline import UNBROKEN, Timeline, continued, continued_array, slice_of

_SCRATCH = 1 << 16
"""Values of one state, over several steps, for which NumPy works out derivatives at once."""


class SummedGates(Recurrent):
    """Each step computes the gates z = drive + W_h (cont * h) + b_h, and from them the new states.

    `others` are the old states other than h. Any peepholes see the first of those: the last one its new value.
    """

    def cell(self, z: Exprs, others: Exprs, cont: Expr, peepholes: Exprs) -> list[Expr]:
        """The new states."""
        raise NotImplementedError

    def advance(self, z: Array, others: Array, peepholes: Arrays, states: Array) -> None:
        """`cell` in NumPy, since evaluating formulas step by step is slow. `others` are already multiplied by cont."""
        raise NotImplementedError

    def cell_gradients(self, z: Exprs, others: Exprs, cont: Expr, peepholes: Exprs, dy: Exprs) -> list[Expr]:
        """The gradients of the gates and then of `others`, from those of the new states."""
        raise NotImplementedError

    def walk(self, drive: Array, cont: Array, initial: Array, w: Weights[Array]) -> tuple[Array, ThroughTime[Array]]:
        z, (w_h,), whole = sum(w.hidden_bias, drive), w.w_h, (cont == 1).all(axis=(1, 2)).tolist()
        states = np.empty((len(z) + 1, *initial.shape), z.dtype)
        states[0] = initial
        for t in range(len(z)):
            old = states[t] if whole[t] else continued_array(states[t], cont[t])
            z[t] += old[0] @ w_h.T
            self.advance(z[t], old[1:], w.peepholes, states[t + 1])

        def through_time(dh: Array, dfinals: Arrays) -> StepGradients[Array]:
            later, dz, span = np.stack(dfinals), np.empty(z.shape, z.dtype), max(_SCRATCH // max(dh[0].size, 1), 1)
            by_gate = np.moveaxis(dz.reshape(*z.shape[:2], self.gates, self.num_output), 2, 1)
            for first in reversed(range(0, len(z), span)):
                part = slice(first, min(first + span, len(z)))
                derivatives = self._derivatives(z[part], states[part], cont[part], w.peepholes)
                for t in reversed(range(part.start, part.stop)):
                    later[0] += dh[t]
                    gradients = (derivatives[t - first] * later).sum(axis=1)
                    by_gate[t], later[1:] = gradients[: self.gates], gradients[self.gates :]
                    later[0] = dz[t] @ w_h
                    if not whole[t]:
                        later = continued_array(later, cont[t])
            before = continued_array(states[:-1], cont[:, None])
            seen = [before[:, 1], before[:, 1], states[1:, 1]] if w.peepholes else []
            dpeepholes = [(by_gate[:, gate] * c).sum(axis=(0, 1)) for gate, c in enumerate(seen)]
            dbias = [dz.sum(axis=(0, 1)) for _ in w.hidden_bias]
            return StepGradients(dz, [*later], outer(dz, before[:, 0]), dbias, dpeepholes)

        return states, through_time

    def lower_steps(
        self, time: Timeline, scan: Scan, drive: Expr, cont: Expr, states: Sequence[State], w: Weights[Expr]
    ) -> ThroughTime[Expr]:
        p, gate, width, go = time.p, states[0].old.dims, drive.dims.c, slice_of(scan, cont)
        of_h = time.product(w.w_h[0], width, time.streams)
        with scan.step():
            old_h, *others = (each.old for each in states)
            total = sum(w.hidden_bias, of_h.forward(continued(old_h, go)) + drive)
            z = time.stored(moves.cut(p, total, [gate] * self.gates, 1))
            for each, new in zip(states, self.cell(z, others, go, w.peepholes), strict=True):
                each.set(new)

        def through_cell(later: Exprs, go: Expr, from_top: Expr, *kept: Expr) -> list[Expr]:
            dy = [later[0] + from_top, *later[1:]]
            gradients = time.stored(self.cell_gradients(kept[: self.gates], kept[self.gates :], go, w.peepholes, dy))
            return [moves.concatenate(p, gradients[: self.gates]), *gradients[self.gates :]]

        def through_product(go: Expr, dz: Expr, *dothers: Expr) -> list[Expr]:
            return [continued(of_h.data_gradient(dz), go), *dothers]

        def through_time(dh: Expr, dfinals: Exprs) -> StepGradients[Expr]:
            """A turn takes a step's product and then the cell of the step before, so that the two are one kernel."""
            before = [*map(time.before, states)]
            sequences = [cont, dh, *map(scan.stacked, z), *before[1:]]
            back = Scan(p, time.steps - 1, time.streams, reverse=not time.reverse)
            slices = [slice_of(back, each, int(time.reverse)) for each in sequences]
            next_go = slice_of(back, cont, int(not time.reverse))
            last = through_cell(dfinals, *(time.at(each, time.steps - 1) for each in sequences))
            gradients = [State(back, each) for each in last]
            with back.step():
                later = through_product(next_go, *(each.old for each in gradients))
                for each, new in zip(gradients, through_cell(later, *slices), strict=True):
                    each.set(new)
            dz, dpeepholes = gradients[0].history(), []
            dinitial = through_product(time.at(cont, 0), *(each.final() for each in gradients))
            if w.peepholes:
                seen = [continued(before[1], cont)] * 2 + [time.after(states[1])]
                dpeepholes = [p.sum(moves.channels_of(p, dz, i * gate.c, gate.c) * c) for i, c in enumerate(seen)]
            dw = time.product(w.w_h[0], width, time.rows).weight_gradient(continued(before[0], cont), dz)
            return StepGradients(dz, dinitial, dw, [p.sum(dz) for _ in w.hidden_bias], dpeepholes)

        return through_time

    def _derivatives(self, z: Array, states: Array, cont: Array, peepholes: Arrays) -> Array:
        """The derivatives of each new state by each gate and by each old state other than h, for several steps.

        They are (steps, gates + others, states, streams, size): `cell_gradients` is linear in the states' gradients.
        """
        others = [given(continued_array(states[:, index], cont)) for index in range(1, self.states)]
        gates, units = [*map(given, np.split(z, self.gates, axis=2))], np.eye(self.states).tolist()
        step = gates, others, UNBROKEN, [*map(given, peepholes)]
        columns = [self.cell_gradients(*step, [*map(as_expr, unit)]) for unit in units]
        return np.moveaxis(np.array([[*map(evaluate, row)] for row in zip(*columns, strict=True)], z.dtype), 2, 0)
