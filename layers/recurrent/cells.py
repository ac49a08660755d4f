"""The recurrent layers, each stated as one step."""

import numpy as np

from ...kernels.ir.expr import Expr, evaluate, given, tanh
from ...kernels.ir.layout import Array, Dims, Shape
from ...kernels.ops import moves
from ...kernels.plan.builder import Builder
from ..declarations import Port
from ..elementwise import sigmoid
from ..node import Arrays, Exprs, Gradients, Lowered, Node, Shapes, register
from .recurrent import Recurrent, continued


@register("RNN")
class RNN(Recurrent):
    """h = tanh(W_x x + b + W_h (cont * h)) at each step, and y = tanh(W_o h + b_o).

    The bottoms, the tops and the state are as in LSTM, with h as the only state. The parameters are W_x, b, W_static
    if there is a static input, W_h, W_o and b_o.
    """

    gates, states, has_head = 1, 1, True

    @staticmethod
    def cell(z: Exprs, others: Exprs, cont: Expr) -> list[Expr]:
        return [tanh(z[0])]

    @staticmethod
    def advance(z: Array, others: Array, states: Array) -> None:
        np.tanh(z, out=states[0])

    @staticmethod
    def cell_gradients(z: Exprs, others: Exprs, cont: Expr, dy: Exprs) -> list[Expr]:
        return [dy[0] * (1 - tanh(z[0]) * tanh(z[0]))]


@register("LSTM")
class LSTM(Recurrent):
    """Long short-term memory: an LSTMUnit at each step, with the gates W_x x + b + W_h (cont * h).

    x is (T, N, ...) for T steps of N streams, and y is h at each step, (T, N, num_output). cont is (T, N): 0 where a
    sequence starts, and 1 elsewhere. A third bottom, (N, ...), is a static input, which adds to the gates at every
    step. The parameters are W_x, b, W_static if there is a static input, and W_h.

    The state lasts from one pass to the next. With `expose_hidden`, h and c are instead the last two bottoms and tops,
    each (1, N, num_output). Unlike in Caffe, gradients flow through those, and T may change between passes.
    """

    gates, states = 4, 2

    @staticmethod
    def cell(z: Exprs, others: Exprs, cont: Expr) -> list[Expr]:
        i, f, o, g = *map(sigmoid, z[:3]), tanh(z[3])
        c = f * continued(others[0], cont) + i * g
        return [o * tanh(c), c]

    @staticmethod
    def advance(z: Array, others: Array, states: Array) -> None:
        size = states.shape[-1]
        gates = 1 / (1 + np.exp(-z))
        states[1] = c = gates[:, size : 2 * size] * others[0] + gates[:, :size] * np.tanh(z[:, 3 * size :])
        states[0] = gates[:, 2 * size : 3 * size] * np.tanh(c)

    @staticmethod
    def cell_gradients(z: Exprs, others: Exprs, cont: Expr, dy: Exprs) -> list[Expr]:
        i, f, o, g = *map(sigmoid, z[:3]), tanh(z[3])
        kept, squashed = continued(others[0], cont), tanh(LSTM.cell(z, others, cont)[1])
        dh, dc = dy[0], dy[1] + dy[0] * o * (1 - squashed * squashed)
        di, df, do = (d * (gate * (1 - gate)) for d, gate in ((dc * g, i), (dc * kept, f), (dh * squashed, o)))
        return [di, df, do, dc * i * (1 - g * g), continued(dc * f, cont)]


@register("LSTMUnit")
class LSTMUnit(Node):
    """One step of LSTM: c = cont * sigmoid(f) * c_prev + sigmoid(i) * tanh(g), and h = sigmoid(o) * tanh(c).

    c_prev, c and h are (1, N, D), and cont is (1, N). The gates are (1, N, 4 * D), in the order i, f, o, g.
    """

    bottoms = (Port("c_prev"), Port("gates"), Port("cont", differentiable=False))
    tops = (Port("c"), Port("h"))

    def reshape(self, bottoms: Shapes) -> list[Shape]:
        c = bottoms[0]
        if len(c) != 3 or c[0] != 1:
            raise self.shape_error("the state is not that of one step", 0, c, "(1, N, D)")
        for index, expected in enumerate([(*c[:2], 4 * c[2]), c[:2]], 1):
            if bottoms[index] != expected:
                raise self.shape_error("the bottom does not fit the state", index, bottoms[index], f"{expected}")
        return [c, c]

    def forward(self, inputs: Arrays) -> list[Array]:
        return [evaluate(top) for top in LSTM.cell(*_given(*inputs))[::-1]]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        *dz, dc = map(evaluate, LSTM.cell_gradients(*_given(*inputs), [*map(given, top_diffs[::-1])]))
        return [dc, np.dstack(dz), None]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        (_, streams, size), state = bottoms[0], inputs[0].dims
        c, gates, cont = (
            moves.reshape(p, x, Dims(streams, n)) for x, n in zip(inputs, (size, 4 * size, 1), strict=True)
        )
        step = moves.cut(p, gates, [c.dims] * 4, 1), [c], cont

        def backward(dys: Exprs) -> list[Expr | None]:
            *dz, dc = LSTM.cell_gradients(*step, [moves.reshape(p, dy, c.dims) for dy in dys[::-1]])
            return [moves.reshape(p, dc, state), moves.reshape(p, moves.concatenate(p, dz), inputs[1].dims), None]

        return Lowered([moves.reshape(p, top, state) for top in LSTM.cell(*step)[::-1]], backward)


def _given(c: Array, gates: Array, cont: Array) -> tuple[list[Expr], list[Expr], Expr]:
    return [*map(given, np.dsplit(gates, 4))], [given(c)], given(cont[..., None])
