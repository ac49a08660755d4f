"""Translating an ONNX model node by node, and computing what depends only on constants and shapes."""

import math
import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from ....common.errors import DemitasseError
from ....common.files import StrPath, as_path
from ....common.limits import AXES, BLOB_VALUES
from ....kernels.ir.layout import Array, Shape
from ....layers.dtypes import DType
from ....nets.arguments import check_names
from ....nets.graph.steps import needed_for
from ....nets.importing.description import Description, describe
from ....nets.importing.symbols import Operand, Symbol, cast, check_constant, dtype_of, name_layers, source
from ....nets.importing.weight import Weight
from ....nets.net import Net
from ....proto import caffe_pb2 as pb
from .initializers import is_uniform, looks_learned, stated_to_learn
from .loading import FAILURES, array_of, invalid, load, without_functions
from .node import OnnxNode, blob_type, type_name
from .operators import OPERATORS

ON_CONSTANTS = {"Mod", "NonZero", "Range", "ReduceProd", "Round", "ScatterElements", "ScatterND"}
"""Operators that ONNX's own evaluator computes here, if all their inputs are constants."""
_STANDARD = "", "ai.onnx"


def from_onnx(
    model: StrPath | onnx.ModelProto,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    phase: int = pb.TEST,
    **net_options: Any,
) -> Net:
    """A net with the layers and weights of an ONNX model, whose inputs and outputs keep their names.

    `shapes` gives inputs their shapes, by name, where the model leaves more than the first axis open. `net_options` are
    those of `Net`. `backward` takes the outputs' gradients, and needs no loss.
    """
    return OnnxGraph(model).describe(shapes or {}).net(phase, **net_options)


class OnnxGraph:
    """A model, checked as far as can be without shapes."""

    def __init__(self, model: StrPath | onnx.ModelProto) -> None:
        self.path = None if isinstance(model, onnx.ModelProto) else Path(as_path(model, "the model"))
        self.model = without_functions(model if isinstance(model, onnx.ModelProto) else load(Path(as_path(model, ""))))
        graph = self.model.graph
        if not graph.output:
            raise DemitasseError("the model has no outputs")
        self.name = self.path.stem if self.path else graph.name
        self.opset = max((each.version for each in self.model.opset_import if each.domain in _STANDARD), default=1)
        self.initializers = {tensor.name: array_of(tensor, self.path) for tensor in graph.initializer}
        self.inputs = {each.name: each.type.tensor_type for each in graph.input if each.name not in self.initializers}
        self.outputs = list(dict.fromkeys(each.name for each in graph.output))

    def declared_shape(self, name: str) -> list[int | str]:
        """An input's shape, with a name or "?" for each open axis."""
        return [dim.dim_value if dim.dim_value > 0 else dim.dim_param or "?" for dim in self.inputs[name].shape.dim]

    def describe(self, shapes: Mapping[str, Sequence[int]]) -> Description:
        """The whole model as a net."""
        inputs = {name: self.source(name, name, shape) for name, shape in self.input_shapes(shapes).items()}
        outputs = self.translate(inputs, self.outputs, by_module=True)
        description = describe(self.name, list(inputs.values()), outputs, self.outputs)
        description.spec.force_backward = True
        ports = {each.name: each.type.tensor_type.elem_type for each in self.model.graph.output}
        ports |= {name: tensor.elem_type for name, tensor in self.inputs.items()}
        for layer in description.spec.layer:
            for kind in (ports[top] for top in layer.top if top in ports):
                if type_name(kind).startswith(("BOOL", "INT", "UINT")):
                    layer.exported_type = type_name(kind).lower()
        return description

    def source(self, name: str, blob: str, shape: Shape, dtype: DType | None = None) -> Symbol:
        """One of the model's inputs as this blob, by default of its own type."""
        try:
            AXES.check(len(shape), "it")
            BLOB_VALUES.check(math.prod(shape), "it")
            return source(blob, shape, dtype or blob_type(self.inputs[name].elem_type))
        except DemitasseError as error:
            raise self._placed(f'the input "{name}"', error) from None

    def input_shapes(self, given: Mapping[str, Sequence[int]], batch: int = 1) -> dict[str, Shape]:
        """The shape of every input. Axes of one name have one extent, and an open first axis is otherwise `batch`."""
        check_names(given, self.inputs, "input")
        shapes, extents = {name: _checked_shape(name, shape) for name, shape in given.items()}, dict[Any, int]()
        for name, shape in shapes.items():
            declared = self.declared_shape(name)
            if self.inputs[name].HasField("shape") and len(declared) != len(shape):
                cause = f'the shape of "{name}" has the wrong number of axes'
                raise DemitasseError(cause, at=self.path, found=f"{shape}", expected=_listed(declared))
            extents |= {dim: n for dim, n in zip(declared, shape, strict=False) if isinstance(dim, str) and dim != "?"}
        open_inputs = []
        for name in (name for name in self.inputs if name not in shapes):
            dims = [extents.get(dim, dim) for dim in self.declared_shape(name)]
            dims[:1] = [dim if isinstance(dim, int) else batch for dim in dims[:1]]
            shapes[name] = tuple(dim for dim in dims if isinstance(dim, int))
            open_inputs += [name] * (len(shapes[name]) < len(dims) or not self.inputs[name].HasField("shape"))
        if open_inputs:
            example = [
                dim if isinstance(dim, int) else 1 if not axis else 128
                for axis, dim in enumerate(self.declared_shape(open_inputs[0]))
            ] or [1, 128]
            raise DemitasseError(
                "the model leaves the shapes of its inputs open",
                at=self.path,
                found=", ".join(f'"{name}" is {_listed(self.declared_shape(name))}' for name in open_inputs),
                fix=f"give them, as in --shape {open_inputs[0]}={','.join(map(str, example))}, "
                f'or in Python shapes={{"{open_inputs[0]}": {tuple(example)}}}',
            )
        return {name: shapes[name] for name in self.inputs}

    def translate(self, inputs: Mapping[str, Operand], outputs: Sequence[str], *, by_module: bool) -> list[Operand]:
        """These outputs, from these inputs. Layers are named after the nodes or, `by_module`, PyTorch's modules."""
        nodes = needed_for(outputs, self.model.graph.node, lambda node: (node.input, filter(None, node.output)))
        self._check_operators(nodes)
        tensors = _Tensors(self, inputs)
        read = {*outputs, *(name for node in nodes for name in node.input if name)}
        for node in nodes:
            place = f'"{node.name or node.output[0]}" ({node.op_type})'
            if missing := [name for name in node.input if name and name not in tensors.operands]:
                cause = f'cannot import {place}: its input "{missing[0]}" is not supported'
                raise invalid(self.model, self.path) or DemitasseError(cause, at=self.path)
            call = tensors.call(node, [name in read for name in node.output])
            try:
                name_layers(tensors.add_results(call), _layer_name(node, by_module=by_module))
            except DemitasseError as error:
                raise self._placed(place, error) from None
            except (*FAILURES, MemoryError):
                cause = f"cannot import {place}: this use of the operator is not supported"
                refusal = DemitasseError(cause, at=self.path, found=call.describe())
                raise invalid(self.model, self.path) or refusal from None
        for name in outputs:
            if name not in tensors.operands or 0 in tensors.operands[name].shape:
                cause = f'the output "{name}" is empty or not supported'
                raise invalid(self.model, self.path) or DemitasseError(cause, at=self.path)
        return [tensors.operands[name] for name in outputs]

    def _check_operators(self, nodes: Sequence[onnx.NodeProto]) -> None:
        """Refuse, in one error, all the operators that cannot be imported."""
        lacking, constants = dict[str, str](), set(self.initializers)
        for node in nodes:
            kind = node.op_type if node.domain in _STANDARD else f"{node.domain}.{node.op_type}"
            on_constants = kind in ("Shape", "Size") or constants.issuperset(filter(None, node.input))
            constants.update(node.output if on_constants else ())
            if kind not in OPERATORS and not (kind in ON_CONSTANTS and on_constants):
                lacking.setdefault(kind, node.name or node.output[0])
        if lacking:
            raise DemitasseError(
                "the model has operators that cannot be imported",
                at=self.path,
                found=", ".join(f'{kind} ("{name}")' for kind, name in lacking.items()),
                expected=f"only {', '.join(sorted(OPERATORS))}",
            )

    def _placed(self, place: str, error: DemitasseError) -> DemitasseError:
        cause = f"cannot import {place}: {error.cause}"
        return DemitasseError(cause, at=self.path, found=error.found, expected=error.expected, fix=error.fix)


class _Tensors:
    """The tensors of a model so far, by name."""

    def __init__(self, graph: OnnxGraph, inputs: Mapping[str, Operand]) -> None:
        self._graph, self._stated = graph, stated_to_learn(graph.model.graph)
        self.operands: dict[str, Operand] = dict(inputs)
        self._values: dict[str, Array] = {}
        """Of those that depend on no input, even if layers compute them from weights."""
        self._stored: dict[str, Operand] = {}
        """What a place that holds weights has made of each."""
        self._first_readers: dict[str, str] = {}
        self._has_weights = any(dtype_of(array).is_float for array in graph.initializers.values())
        for name, array in graph.initializers.items():
            if array.dtype.kind not in "OSUc":
                self._add_stored(name, np.asarray(cast(array, dtype_of(array))))

    def call(self, node: onnx.NodeProto, used: list[bool]) -> OnnxNode:
        inputs = [self._untied(self.operands[name], node) if name else None for name in node.input]
        values, graph = [self._values.get(name) for name in node.input], self._graph

        def as_weight(name: str) -> Operand:
            return self._untied(self._as_weight(name), node)

        return OnnxNode(node, graph.opset, graph.model.producer_name, inputs, values, used, as_weight)

    def add_results(self, call: OnnxNode) -> list[Operand]:
        names, results = call.node.output, _results(call)
        # Exporters put an Identity in place of a parameter that happens to equal another. Some write no initializers.
        is_copy = call.kind == "Identity" and call.node.input[0] in self._graph.initializers
        if is_copy or (call.kind == "Constant" and not self._has_weights):
            self._add_stored(names[0], call.constant(0) if is_copy else np.asarray(results[0]))
            return []
        values = results
        known = all(name in self._values for name in call.node.input if name)
        if known and any(isinstance(x, Symbol) for x in results):
            values = _results(replace(call, inputs=[*call.values], as_weight=self._values.__getitem__))
        for name, x, value in zip(names, results, values, strict=False):
            self.operands[name] = x
            if not isinstance(value, Symbol):
                self._values[name] = value.values if isinstance(value, Weight) else value
        return results

    def _add_stored(self, name: str, array: Array) -> None:
        may_learn = array.dtype.kind == "f" and self._stated.get(name, True) and array.size
        learns = may_learn and (name in self._stated or looks_learned(name, array))
        self._values[name], self.operands[name] = array, Weight.of(name, array) if learns else array

    def _as_weight(self, name: str) -> Operand:
        x, values = self.operands[name], self._values.get(name)
        if isinstance(x, Weight) or values is None or values.dtype.kind != "f" or not self._stated.get(name, True):
            return x
        return self._stored.setdefault(name, Weight.of(name, values))

    def _untied(self, x: Operand, reader: onnx.NodeProto) -> Operand:
        """The reader's own copy of a vector of equal weights, since exporters merge those of an untrained model."""
        if isinstance(x, Weight) and x.values.ndim == 1 and is_uniform(x.values):
            first = self._first_readers.setdefault(x.name, reader.output[0])
            return x if first == reader.output[0] else Weight.of(f"{x.name}@{reader.output[0]}", x.values)
        return x


def _checked_shape(name: str, shape: Sequence[int]) -> Shape:
    try:
        extents = tuple(map(operator.index, shape))
    except TypeError:
        extents = (0,)
    if min(extents, default=1) < 1:
        raise DemitasseError(f'cannot use the shape of "{name}"', found=f"{shape}", expected="whole numbers from 1 up")
    return extents


def _listed(dims: Sequence[int | str]) -> str:
    return f"({', '.join(map(str, dims))})"


def _layer_name(node: onnx.NodeProto, *, by_module: bool) -> str:
    """PyTorch's "/layer1/layer1.0/conv1/Conv" becomes "layer1.0/conv1/Conv". Its newer exporter notes the module."""
    for note in node.metadata_props if by_module else ():
        if note.key == "pkg.torch.onnx.name_scopes" and (scopes := re.findall("'(.*?)'", str(note.value))[:-1]):
            return f"{scopes[-1]}/{node.op_type}".strip("/")
    return re.sub(r"([^/]+)/(?=\1\.)", "", node.name or node.output[0]).strip("/") or node.op_type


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
