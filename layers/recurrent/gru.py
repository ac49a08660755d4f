"""The gated recurrent unit (Cho et al., 2014)."""

from collections.abc import Sequence

import numpy as np

from ...kernels.ir.expr import Expr, tanh
from ...kernels.ir.layout import Array, round_up
from ...kernels.ir.tensor import FLOAT
from ...kernels.ops import moves
from ...kernels.ops.channels import ChannelCopy, ChannelRun
from ...kernels.ops.scan import Scan, State
from ...kernels.plan.builder import Builder
from ..elementwise import sigmoid
from ..node import Arrays, Attribute, Exprs, register
from .recurrent import Recurrent, StepGradients, ThroughTime, Weights, outer
from .timeline import Timeline, continued, continued_array, slice_of


@register("GRU")
class GRU(Recurrent):
    """h' = u * h + (1 - u) * n at each step, with the gates r and u = sigmoid(W_x x + b + W_h h + b_h).

    The candidate is n = tanh(W_x x + b + r * (W_h h + b_h)), as in PyTorch, or without `reset_after`
    tanh(W_x x + b + W_h (r * h) + b_h), as in ONNX by default. The rows of the parameters are in the order r, u, n.
    All else is as in LSTM, with h as the only state.
    """

    gates, states = 3, 1
    reset_after = Attribute[bool]("recurrent_param.reset_after")

    def walk(self, drive: Array, cont: Array, initial: Array, w: Weights[Array]) -> tuple[Array, ThroughTime[Array]]:
        size, steps = self.num_output, len(drive)
        bias = sum(w.hidden_bias, np.zeros(3 * size, drive.dtype))
        (w_gates, w_n), (b_gates, b_n), (x_gates, x_n) = (
            np.split(array, [2 * size], axis) for array, axis in ((w.w_h[0], 0), (bias, 0), (drive, 2))
        )
        h = np.empty((steps + 1, *initial.shape[1:]), drive.dtype)
        h[0], (old, r, u, n, gated) = initial[0], np.empty((5, *h[1:].shape), drive.dtype)
        for t in range(steps):
            old[t] = continued_array(h[t], cont[t])
            r[t], u[t] = np.split(1 / (1 + np.exp(-(x_gates[t] + old[t] @ w_gates.T + b_gates))), 2, 1)
            gated[t] = old[t] @ w_n.T + b_n if self.reset_after else old[t]
            n[t] = np.tanh(x_n[t] + (r[t] * gated[t] if self.reset_after else (r[t] * gated[t]) @ w_n.T + b_n))
            h[t + 1] = n[t] + u[t] * (old[t] - n[t])

        def through_time(dh: Array, dfinals: Arrays) -> StepGradients[Array]:
            (later,), ddrive = dfinals, np.empty(drive.shape, drive.dtype)
            dr, du, dn = np.split(ddrive, 3, 2)
            for t in reversed(range(steps)):
                d = later + dh[t]
                dn[t], du[t] = d * (1 - u[t]) * (1 - n[t] ** 2), d * (old[t] - n[t]) * u[t] * (1 - u[t])
                dreset = dn[t] if self.reset_after else dn[t] @ w_n
                dr[t] = dreset * gated[t] * r[t] * (1 - r[t])
                through_n = (dreset * r[t]) @ w_n if self.reset_after else dreset * r[t]
                later = continued_array(d * u[t] + through_n + ddrive[t, :, : 2 * size] @ w_gates, cont[t])
            pairs = (dr, old), (du, old), (dn * r, old) if self.reset_after else (dn, r * old)
            dbias = [np.concatenate([dz.sum(axis=(0, 1)) for dz, _ in pairs]) for _ in w.hidden_bias]
            return StepGradients(ddrive, [later], np.concatenate([outer(*pair) for pair in pairs]), dbias)

        return h[:, None], through_time

    def lower_steps(
        self, time: Timeline, scan: Scan, drive: Expr, cont: Expr, states: Sequence[State], w: Weights[Expr]
    ) -> ThroughTime[Expr]:
        """With `reset_after` a step is one product. Otherwise the candidate's product must wait for the gates'."""
        p, size, (h,), go = time.p, self.num_output, states, slice_of(scan, cont)
        parts = [(0, 3 * size)] if self.reset_after else [(0, 2 * size), (2 * size, size)]
        weights = [_rows(p, w.w_h, [ChannelRun(0, *part, 0)], part[1]) for part in parts] if parts[1:] else w.w_h
        first, *second = (time.product(each, n, time.streams) for each, (_, n) in zip(weights, parts, strict=True))
        with scan.step():
            old = continued(h.old, go)
            if second:
                x_r, x_u, x_n = moves.cut(p, sum(w.hidden_bias, drive), [old.dims] * 3, 1)
                h_r, h_u = moves.cut(p, first.forward(old), [old.dims] * 2, 1)
                r, u = kept = time.stored([sigmoid(x_r + h_r), sigmoid(x_u + h_u)])
                kept += time.stored([tanh(x_n + second[0].forward(r * old))])
            else:
                x_r, x_u, x_n = moves.cut(p, drive, [old.dims] * 3, 1)
                h_r, h_u, h_n = time.stored(moves.cut(p, sum(w.hidden_bias, first.forward(old)), [old.dims] * 3, 1))
                r, u = kept = time.stored([sigmoid(x_r + h_r), sigmoid(x_u + h_u)])
                kept += [*time.stored([tanh(x_n + r * h_n)]), h_n]
            h.set(kept[2] + u * (old - kept[2]))

        def through_time(dh: Expr, dfinals: Exprs) -> StepGradients[Expr]:
            back = Scan(p, time.steps, time.streams, reverse=not time.reverse)
            sequences = [cont, dh, time.before(h), *map(scan.stacked, kept)]
            go, from_top, found, r, u, n, *h_n = (slice_of(back, each) for each in sequences)
            later = State(back, dfinals[0])
            with back.step():
                old, d = continued(found, go), later.old + from_top
                du, dn = time.stored([d * (old - n) * (u * (1 - u)), d * (1 - u) * (1 - n * n)])
                if second:
                    (dreset,) = time.stored([second[0].data_gradient(dn)])
                    dgates, direct = [dreset * old * (r * (1 - r)), du], d * u + dreset * r
                else:
                    dgates, direct = [dn * h_n[0] * (r * (1 - r)), du, dn * r], d * u
                dgates = time.stored(dgates)
                dproduct = moves.concatenate(p, dgates)
                later.set(continued(direct + first.data_gradient(dproduct), go))
            dproduct, dn, before = back.stacked(dproduct), back.stacked(dn), continued(time.before(h), cont)
            ddrive = moves.concatenate(p, [moves.channels_of(p, dproduct, 0, 2 * size), dn])
            pairs = (before, dproduct), (before * sequences[3], dn)
            dws = [
                time.product(each, dz.dims.c, time.rows).weight_gradient(x, dz)
                for each, (x, dz) in zip(weights, pairs, strict=False)
            ]
            runs = [ChannelRun(index, 0, count, start) for index, (start, count) in enumerate(parts)]
            dbias = [p.sum(ddrive if second else dproduct) for _ in w.hidden_bias]
            return StepGradients(ddrive, [later.final()], _rows(p, dws, runs, 3 * size) if second else dws[0], dbias)

        return through_time


def _rows(p: Builder, matrices: Exprs, runs: Sequence[ChannelRun], count: int) -> Expr:
    """Weights of `count` rows, put together from runs of the rows of others."""
    return p.run(ChannelCopy.over(matrices, runs, round_up(count), p.machine), FLOAT)
