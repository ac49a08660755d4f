"""A model's tensors while it is translated: which are weights, which are constants, and which layers compute."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper

from ....common.errors import notice
from ....kernels.ir.layout import Array
from ....nets.importing.symbols import Operand, Symbol, cast, check_constant, dtype_of
from ....nets.importing.weight import Weight
from .node import OnnxNode, is_uniform
from .operators import OPERATORS
from .structure import split_to_sequence

ON_CONSTANTS = {"Mod", "NonZero", "Range", "ReduceProd", "Round", "ScatterElements"}
"""Operators that ONNX's own evaluator computes here, if all their inputs are constants."""
ON_SEQUENCES = {"SequenceAt", "SplitToSequence"}
_FIXED_NAME = re.compile(r"(^|[._/])(\w*mask|pe|inv_freq|(cos|sin)(_cached)?|mean|std)(_\d+)?$")


class Tensors:
    """The tensors so far, by name."""

    def __init__(
        self, model: onnx.ModelProto, opset: int, initializers: Mapping[str, Array], inputs: Mapping[str, Operand]
    ) -> None:
        self._model, self._opset, self._stated = model, opset, _stated_to_learn(model.graph)
        self.operands: dict[str, Operand] = dict(inputs)
        self._sequences: dict[str, list[Operand]] = {}
        self._values: dict[str, Array] = {}
        """Of those that depend on no input, even if layers compute them from weights."""
        self._stored: dict[str, str] = {}
        """The floats that the model stores and may have learned, each with the node that first reads it, if one has."""
        self._from_stored: set[str] = set()
        """Those, and the floats that are made of them and of constants."""
        for name, array in initializers.items():
            if array.dtype.kind not in "OSUc":
                self._add_stored(name, np.asarray(cast(array, dtype_of(array))))
        self._weights_are_nodes = not self._stored and model.producer_name != "pytorch"

    def has(self, name: str, reader: onnx.NodeProto) -> bool:
        return name in (self._sequences if (reader.op_type, name) == ("SequenceAt", reader.input[0]) else self.operands)

    def call(self, node: onnx.NodeProto, used: list[bool]) -> OnnxNode:
        inputs = {name: self._read(name, node) for name in node.input if name in self.operands}

        def as_weight(name: str, fold: bool) -> Operand:
            x = inputs[name]
            if isinstance(x, Weight) or name not in self._values or (isinstance(x, Symbol) and not fold):
                return x
            if isinstance(x, Symbol):
                notice(f"the model computes the weights of a {node.op_type}: the results learn, and not their sources")
            values = self._values[name]
            return Weight.of(self._own_name(name, node), values) if name in self._from_stored else values

        operands, values = list(map(inputs.get, node.input)), list(map(self._values.get, node.input))
        return OnnxNode(node, self._opset, self._model.producer_name, operands, values, used, as_weight)

    def add_results(self, call: OnnxNode) -> list[Operand]:
        """Translate a node, and return what layers may have been added for."""
        inputs, outputs = list(filter(None, call.node.input)), call.node.output
        if call.kind == "SplitToSequence":
            return self._sequences.setdefault(outputs[0], split_to_sequence(call))
        results = [self._sequences[inputs[0]][call.constant(1).item()]] if call.kind == "SequenceAt" else _results(call)
        # Exporters put an Identity in place of a parameter that happens to equal another. Some write no initializers.
        is_copy = call.kind == "Identity" and inputs[0] in self._stored
        if is_copy or (call.kind == "Constant" and self._weights_are_nodes):
            self._add_stored(outputs[0], call.constant(0) if is_copy else np.asarray(results[0]))
            return []
        values = results
        is_from_stored = not self._from_stored.isdisjoint(inputs[: 1 if call.kind == "CastLike" else None])
        if any(isinstance(x, Symbol) for x in results) and self._values.keys() >= set(inputs):
            values = _results(replace(call, inputs=[*call.values], as_weight=lambda name, _: self._values[name]))
        for name, x, value in zip(outputs, results, values, strict=False):
            self.operands[name] = x
            if not isinstance(value, Symbol):
                self._values[name] = value.values if isinstance(value, Weight) else value
                if dtype_of(x).is_float and is_from_stored:
                    self._from_stored.add(name)
        return results

    def _add_stored(self, name: str, array: Array) -> None:
        self._values[name] = self.operands[name] = array
        if array.dtype.kind == "f" and array.size and self._stated.get(name, True):
            self._stored[name] = ""
            self._from_stored.add(name)
            if name in self._stated or _looks_learned(name, array):
                self.operands[name] = Weight.of(name, array)

    def _read(self, name: str, reader: onnx.NodeProto) -> Operand:
        x = self.operands[name]
        if isinstance(x, Weight) and reader.op_type not in ("CastLike", "Identity", "Shape"):
            return x if (own := self._own_name(name, reader)) == name else Weight.of(own, x.values)
        return x

    def _own_name(self, name: str, reader: onnx.NodeProto) -> str:
        """The name of a reader's weight. Equal values are not shared: exporters merge those of an untrained model."""
        if name not in self._stored or not is_uniform(self._values[name]):
            return name
        first = self._stored[name] = self._stored[name] or reader.output[0]
        return name if first == reader.output[0] else f"{name}@{reader.output[0]}"


def _stated_to_learn(graph: onnx.GraphProto) -> dict[str, bool]:
    """For the initializers whose origin PyTorch's newer exporter has noted: whether a parameter went into them."""
    notes = {each.key: each.value for each in graph.metadata_props}
    signature = str(notes.get("pkg.torch.export.ExportedProgram.graph_signature", ""))
    stated = {name: kind == "PARAMETER" for kind, name in re.findall(r": (\w+) target='(.*?)'", signature)}
    parameters = {name for name, learns in stated.items() if learns}
    for value in graph.value_info if stated else ():
        for note in value.metadata_props:
            if note.key == "pkg.onnxscript.optimizer.folded_from":
                stated.setdefault(value.name, not parameters.isdisjoint(re.findall("'(.*?)'", str(note.value))))
    return stated


def _looks_learned(name: str, values: Array) -> bool:
    """Whether floats of unknown origin are weights, and not a number, a mask, places, or sines and cosines."""
    if values.size < 2 or _FIXED_NAME.search(name):
        return False
    low, high = float(values.min()), float(values.max())
    if not -1e4 < low <= high < 1e4:
        return False
    are_whole = low < high and low % 1 == high % 1 == 0 and not (values % 1).any()
    return not (are_whole or (-1 <= low < high == 1 and (values == 0).any()))


@np.errstate(all="ignore")
def _results(call: OnnxNode) -> list[Operand]:
    if call.kind in ON_CONSTANTS:
        return _evaluated(call)
    results = OPERATORS[call.kind](call)
    return results if isinstance(results, list) else [results]


def _evaluated(call: OnnxNode) -> list[Operand]:
    from onnx.reference import ReferenceEvaluator

    node, given = call.node, {name: call.constant(i) for i, name in enumerate(call.node.input) if name}
    if call.kind == "Range":
        start, stop, step = (call.constant(index).item() for index in range(3))
        check_constant((int((stop - start) / step),))
    elif call.kind == "Mod":
        check_constant(np.broadcast_shapes(*(x.shape for x in given.values())))
    inputs, outputs = ([helper.make_empty_tensor_value_info(name) for name in names] for names in (given, node.output))
    graph = helper.make_graph([node], "constant", inputs, outputs)
    return list(map(np.asarray, ReferenceEvaluator(graph, opsets={node.domain: call.opset}).run(None, given)))
