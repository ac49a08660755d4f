"""Exporting LSTM, GRU and RNN as ONNX's own. Those cannot restart a sequence, so with markers a Scan runs each step."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from ....kernels.ir.layout import Array
from ....layers.recurrent.cells import RNN
from ....layers.recurrent.gru import GRU
from ....layers.recurrent.recurrent import Recurrent, Weights
from .writer import GraphWriter, merged, translates

_GATES = {"LSTM": [0, 2, 1, 3], "GRU": [1, 0, 2], "RNN": [0]}
"""Ours, in ONNX's order."""


@translates(*_GATES)
def _recurrent(w: GraphWriter, node: Recurrent) -> list[str]:
    """Export a recurrent layer. Its state starts from zero at each run, unless it is exposed."""
    (x, *statics), markers, initial = node.split_bottoms(w.bottoms)
    x, directions = w.reshape(x, w.before, (*w.before[:2], merged(w.before[2:]))), []
    for index, (reverse, weights) in enumerate(zip(node.reversals, node.split_parameters(w.parameters), strict=True)):
        starts = [_part(w, each, index, index + 1) if node.reversals[1:] else each for each in initial]
        run = partial(_operator, w, node, weights)
        if markers:
            starts = starts or [_unsqueezed(w, w.zeros(x, 1, [node.num_output]), 0)] * node.states
            y, *finals = _scan(w, run, x, markers[0], statics, starts, reverse=reverse)
        else:
            y, *finals = run(x, starts, "reverse" if reverse else "forward")
        y = w.op("Squeeze", y, w.integers([1]))
        if weights.head:
            y = w.op("Tanh", w.op("Add", w.op("MatMul", y, weights.head[0].T), weights.head[1]))
        directions.append([y, *finals][: len(node.top_ports)])
    tops = zip(zip(*directions, strict=True), (2, 0, 0), strict=False)
    return [w.op("Concat", *parts, axis=axis) if parts[1:] else parts[0] for parts, axis in tops]


def _operator(
    w: GraphWriter, node: Recurrent, weights: Weights[Array], x: str, starts: Sequence[str], direction: str
) -> list[str]:
    """One direction as ONNX's operator, which takes any static input as more values of x."""

    def reordered(rows: Array) -> Array:
        return rows.reshape(node.gates, node.num_output, -1)[_GATES[node.type]].reshape(1, *rows.shape)

    zeros = np.zeros(node.gates * node.num_output)
    bias = np.hstack([reordered(sum(each, zeros)) for each in (weights.bias, weights.hidden_bias)])
    inputs = x, reordered(np.hstack([*weights.w_x, *weights.w_static])), reordered(weights.w_h[0]), bias, ""
    peepholes = [np.hstack([weights.peepholes[gate] for gate in (0, 2, 1)])[None]] if weights.peepholes else []
    options: dict[str, object] = {"hidden_size": node.num_output, "direction": direction}
    if isinstance(node, GRU):
        options["linear_before_reset"] = int(node.reset_after)
    if isinstance(node, RNN):
        options["activations"] = ["Relu" if node.rectified else "Tanh"]
    return w.ops(1 + node.states, node.type, *inputs, *(starts or [""] * node.states), *peepholes, **options)


def _scan(
    w: GraphWriter,
    run: Callable[[str, Sequence[str], str], list[str]],
    x: str,
    cont: str,
    statics: Sequence[str],
    starts: Sequence[str],
    *,
    reverse: bool,
) -> list[str]:
    """The results of `run`, from running it on each step, with the states multiplied by the markers."""
    if reverse:
        cont = w.op("Pad", _part(w, cont, 1, 2**31), w.integers([0, 0, 1, 0]), 1)
    cont, statics = _unsqueezed(w, cont, 2), [w.op("Flatten", each) for each in statics]
    outer, w.nodes = w.nodes, []
    *before, step, goes_on = inputs = [w.names.fresh(w.step.node.name) for _ in range(len(starts) + 2)]
    step = _unsqueezed(w, w.op("Concat", step, *statics, axis=1), 0)
    _, *after = run(step, [w.op("Mul", state, goes_on) for state in before], "forward")
    outputs = [*after, w.op("Identity", after[0])]
    body, w.nodes = helper.make_graph(w.nodes, w.step.node.name, _ports(inputs), _ports(outputs)), outer
    ways = {"scan_input_directions": [int(reverse)] * 2, "scan_output_directions": [int(reverse)]}
    *finals, y = w.ops(len(outputs), "Scan", *starts, x, cont, body=body, num_scan_inputs=2, **ways)
    return [y, *finals]


def _part(w: GraphWriter, x: str, start: int, stop: int) -> str:
    return w.op("Slice", x, *(w.integers([each]) for each in (start, stop, 0)))


def _unsqueezed(w: GraphWriter, x: str, axis: int) -> str:
    return w.op("Unsqueeze", x, w.integers([axis]))


def _ports(names: Sequence[str]) -> list[ValueInfoProto]:
    return [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
