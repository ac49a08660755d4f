"""Exporting LSTM and RNN as a Scan, since ONNX's own cannot restart a sequence in the middle."""

from collections.abc import Sequence

from onnx import TensorProto, ValueInfoProto, helper

from ....kernels.ir.layout import Array
from ....layers.node import Node
from .writer import GraphWriter, merged, translates


@translates("LSTM", "RNN")
def _recurrent(w: GraphWriter, node: Node) -> list[str]:
    """Export an LSTM or RNN. Its state starts from zero at each run, unless it is exposed."""
    settings, (x, marks, *rest) = node.spec.recurrent_param, w.bottoms
    count, size = 2 if node.type == "LSTM" else 1, settings.num_output
    exposed = [rest.pop() for _ in range(count * settings.expose_hidden)][::-1]
    weights, bias, *others = w.parameters
    steps = w.op("Add", w.op("MatMul", w.reshape(x, w.before, (*w.before[:2], merged(w.before[2:]))), weights.T), bias)
    for static in rest:
        steps = w.op("Add", steps, w.op("MatMul", w.op("Flatten", static), others.pop(0).T))
    starts = [w.op("Squeeze", each, w.integers([0])) for each in exposed] or [w.zeros(x, 1, [size])] * count
    marks = w.op("Unsqueeze", marks, w.integers([2]))

    outer, w.nodes = w.nodes, []
    *before, drive, goes_on = inputs = [w.names.fresh(node.name) for _ in range(count + 2)]
    after = _step(w, before, drive, goes_on, others[0])
    outputs = [*after, w.op("Identity", after[0])]
    body, w.nodes = helper.make_graph(w.nodes, node.name, _ports(inputs), _ports(outputs)), outer

    *lasts, y = w.ops(count + 1, "Scan", *starts, steps, marks, body=body, num_scan_inputs=2)
    if node.type == "RNN":
        y = w.op("Tanh", w.op("Add", w.op("MatMul", y, others[1].T), others[2]))
    return [y, *(w.op("Unsqueeze", last, w.integers([0])) for last in lasts if exposed)]


def _step(w: GraphWriter, states: Sequence[str], drive: str, goes_on: str, weights: Array) -> list[str]:
    hidden, *cell = (w.op("Mul", state, goes_on) for state in states)
    total = w.op("Add", drive, w.op("MatMul", hidden, weights.T))
    if not cell:
        return [w.op("Tanh", total)]
    *gates, fresh = w.ops(4, "Split", total, axis=1)
    enter, keep, show = (w.op("Sigmoid", gate) for gate in gates)
    memory = w.op("Add", w.op("Mul", keep, cell[0]), w.op("Mul", enter, w.op("Tanh", fresh)))
    return [w.op("Mul", show, w.op("Tanh", memory)), memory]


def _ports(names: Sequence[str]) -> list[ValueInfoProto]:
    return [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
