"""RNN and LSTM, each stated as one step."""

import numpy as np

from ...kernels.ir.expr import Expr, evaluate, given, maximum, tanh, where
from ...kernels.ir.layout import Array, Dims, Shape
from ...kernels.ops import moves
from ...kernels.plan.builder import Builder
from ...proto import caffe_pb2 as pb
from ..declarations import Attribute, Port
from ..elementwise import sigmoid
from ..node import Arrays, Exprs, Gradients, Lowered, Node, Shapes, register
from .summed_gates import SummedGates
from .timeline import continued


@register("RNN")
class RNN(SummedGates):
    """h = tanh(W_x x + b + W_h (cont * h) + b_h) at each step, and y = tanh(W_o h + b_o).

    Without `output_layer`, y is h, as in PyTorch and ONNX. `activation` may replace the tanh of h. All else is as in
    LSTM, with h as the only state. W_o and b_o are a direction's last parameters.
    """

    gates, states = 1, 1
    activation = Attribute[int]("recurrent_param.activation")
    output_layer = Attribute[bool]("recurrent_param.output_layer")

    @property
    def rectified(self) -> bool:
        return self.activation == pb.RecurrentParameter.RELU

    def cell(self, z: Exprs, others: Exprs, cont: Expr, peepholes: Exprs) -> list[Expr]:
        return [maximum(z[0], 0) if self.rectified else tanh(z[0])]

    def advance(self, z: Array, others: Array, peepholes: Arrays, states: Array) -> None:
        states[0] = np.maximum(z, 0) if self.rectified else np.tanh(z)

    def cell_gradients(self, z: Exprs, others: Exprs, cont: Expr, peepholes: Exprs, dy: Exprs) -> list[Expr]:
        return [where(z[0] > 0, dy[0], 0) if self.rectified else dy[0] * (1 - tanh(z[0]) * tanh(z[0]))]


@register("LSTM")
class LSTM(SummedGates):
    """Long short-term memory: an LSTMUnit at each step, with the gates W_x x + b + W_h (cont * h) + b_h.

    x is (T, N, ...) for T steps of N streams, and y is h at each step, (T, N, num_output). cont is (T, N): 0 where a
    sequence starts, and 1 elsewhere. A bottom after it, (N, ...), is a static input, which adds to the gates at every
    step. With `peephole`, the gates i and f also add the old c, and o the new c, each times a learned vector,
    which `bias_filler` fills.

    With cont, the state lasts from one pass to the next. Without it, each stream is one sequence, and starts from zero.
    With `expose_hidden`, the first h and c are instead the last two bottoms, each (1, N, num_output). Further tops are
    the last h and c. Unlike in Caffe, gradients flow through those, and T may change between passes.

    The REVERSE `direction` walks each sequence from its end, and keeps no state between passes. BIDIRECTIONAL walks
    both ways, forward first: y is (T, N, 2 * num_output), and the states are (2, N, num_output).

    The parameters are W_x, b (`bias_term`), W_static, W_h, b_h (`hidden_bias_term`) and the peepholes of i, f and o, as
    far as the layer has them, and then those of a second direction. Their rows are in the order i, f, o, g.
    """

    gates, states = 4, 2
    peephole = Attribute[bool]("recurrent_param.peephole")

    def cell(self, z: Exprs, others: Exprs, cont: Expr, peepholes: Exprs) -> list[Expr]:
        return _lstm(z, others, cont, peepholes)

    def advance(self, z: Array, others: Array, peepholes: Arrays, states: Array) -> None:
        i, f, o, g = z.reshape(len(z), 4, -1).swapaxes(0, 1)
        if peepholes:
            i, f = i + peepholes[0] * others[0], f + peepholes[1] * others[0]
        states[1] = c = others[0] / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
        states[0] = np.tanh(c) / (1 + np.exp(-(o + peepholes[2] * c if peepholes else o)))

    def cell_gradients(self, z: Exprs, others: Exprs, cont: Expr, peepholes: Exprs, dy: Exprs) -> list[Expr]:
        return _lstm_gradients(z, others, cont, peepholes, dy)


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
        return [evaluate(top) for top in _lstm(*_given(*inputs))[::-1]]

    def backward(self, inputs: Arrays, tops: Arrays, top_diffs: Arrays) -> Gradients:
        *dz, dc = map(evaluate, _lstm_gradients(*_given(*inputs), [*map(given, top_diffs[::-1])]))
        return [dc, np.dstack(dz), None]

    def lower(self, p: Builder, inputs: Exprs, bottoms: Shapes) -> Lowered:
        (_, streams, size), state = bottoms[0], inputs[0].dims
        c, gates, cont = (
            moves.reshape(p, x, Dims(streams, n)) for x, n in zip(inputs, (size, 4 * size, 1), strict=True)
        )
        step = moves.cut(p, gates, [c.dims] * 4, 1), [c], cont, ()

        def backward(dys: Exprs) -> list[Expr | None]:
            *dz, dc = _lstm_gradients(*step, [moves.reshape(p, dy, c.dims) for dy in dys[::-1]])
            return [moves.reshape(p, dc, state), moves.reshape(p, moves.concatenate(p, dz), inputs[1].dims), None]

        return Lowered([moves.reshape(p, top, state) for top in _lstm(*step)[::-1]], backward)


def _given(c: Array, gates: Array, cont: Array) -> tuple[list[Expr], list[Expr], Expr, Exprs]:
    return [*map(given, np.dsplit(gates, 4))], [given(c)], given(cont[..., None]), ()


def _lstm_gates(z: Exprs, kept: Expr, peepholes: Exprs) -> list[Expr]:
    """i, f, o and g, and then the new c, from what is `kept` of the old."""

    def gate(index: int, c: Expr) -> Expr:
        return sigmoid(z[index] + peepholes[index] * c if peepholes else z[index])

    i, f, g = gate(0, kept), gate(1, kept), tanh(z[3])
    c = f * kept + i * g
    return [i, f, gate(2, c), g, c]


def _lstm(z: Exprs, others: Exprs, cont: Expr, peepholes: Exprs) -> list[Expr]:
    _, _, o, _, c = _lstm_gates(z, continued(others[0], cont), peepholes)
    return [o * tanh(c), c]


def _lstm_gradients(z: Exprs, others: Exprs, cont: Expr, peepholes: Exprs, dy: Exprs) -> list[Expr]:
    kept = continued(others[0], cont)
    i, f, o, g, c = _lstm_gates(z, kept, peepholes)
    squashed = tanh(c)
    do = dy[0] * squashed * (o * (1 - o))
    dc = sum((do * each for each in peepholes[2:]), dy[1] + dy[0] * o * (1 - squashed * squashed))
    di, df = dc * g * (i * (1 - i)), dc * kept * (f * (1 - f))
    dkept = sum((d * each for d, each in zip((di, df), peepholes, strict=False)), dc * f)
    return [di, df, do, dc * i * (1 - g * g), continued(dkept, cont)]
